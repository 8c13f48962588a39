//! The `bergy` binary, run as a user runs it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backups;
mod bad_input;
mod branches;
mod changes;
mod constraints;
mod desk;
mod export;
mod feeds;
mod history;
mod output;
mod processes;
#[cfg(feature = "sql")]
mod sql;
mod upkeep;

// These need a POSIX shell, signals and pseudo-terminals.
#[cfg(unix)]
mod examples;
#[cfg(unix)]
mod terminal;
