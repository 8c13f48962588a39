//! The Python package of Bergy
