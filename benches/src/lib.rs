//! Benchmarks of Bergy
