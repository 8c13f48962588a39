//! Reads CSV, JSON, Parquet, Arrow and xlsx files into Bergy tables
