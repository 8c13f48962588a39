//! The bergy command
