//! Imports files through the public API, and reads the tables back.
#![cfg(test)]

mod commits;
mod containers;
mod delimited;
mod desk;
mod existing;
mod folders;
mod json;
mod keys;
mod modes;
mod round_trip;
mod sheets;
mod transactions;
mod types;
