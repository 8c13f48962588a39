//! The C interface. `include/bergy.h` is generated from the items and comments here.
//!
//! Options and definitions are JSON objects, so a new one changes no signature and no struct.
//!
//! Every function has the same contract: each pointer is null, or valid for its type until the call returns.
//! Pointers to handles and results are references, so that only text, streams and ownership need `unsafe`.

#![allow(unsafe_code, clippy::missing_safety_doc)]

mod db;
mod error;
mod json;
mod options;
mod pointers;
mod read;
mod rows;
mod stream;
mod tables;
mod write;
