//! What is alive at a version: pinning the version, loading a table's pieces, and comparing two states.

mod at;
mod diff;
mod load;
mod parts;
mod view;

pub use at::At;
pub(crate) use at::system_time;
pub(crate) use diff::Diff;
pub(crate) use load::{TableState, load_directory, load_schema};
pub(crate) use parts::{Group, Part, Parts};
pub(crate) use view::{Hold, View, expired_error, find_table, missing_table, resolve_version};
