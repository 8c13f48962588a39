//! Exports Bergy tables as Apache Iceberg tables
