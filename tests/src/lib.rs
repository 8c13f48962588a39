//! Black-box suites for Bergy
