//! SQL for Bergy stores, on DataFusion
