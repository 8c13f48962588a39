//! SQL through the public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bad_input;
mod changes;
mod conflicts;
mod constraints;
mod db;
mod definitions;
mod filters;
mod merge;
mod numbers;
mod pages;
mod queries;
mod sources;
mod upsert;
