//! The types and encodings of a Bergy store
