//! Comparing and combining the states of tables: diff, revert, and the life of a branch.
//!
//! `net` finds the rows that two states do not share, by id. `groups` brings together the versions of one row, and
//! `listing` prints such groups. On those, `rows` and `definition` decide a three-way merge of one table, which `table` combines, and `merge`
//! and `revert` turn into statements of a transaction. That commits as any other does.

mod conflict;
mod constraints;
mod definition;
mod diff;
mod fetched;
mod fork;
mod groups;
mod identity;
mod listing;
mod merge;
mod net;
mod revert;
mod rows;
mod table;

pub(crate) use conflict::{RowListing, TableConflict};
pub(crate) use diff::{Endpoint, diff};
pub(crate) use fork::{create_branch, drop_branch};
pub(crate) use merge::MergePlan;
pub(crate) use revert::revert;
pub use rows::OnConflict;

use std::sync::Arc;

use crate::call::CallContext;
use crate::piece::Files;

/// What every comparison reads with.
#[derive(Clone)]
struct Context {
    files: Arc<Files>,
    call: CallContext,
}

impl Context {
    fn new(files: &Arc<Files>, call: &CallContext) -> Self {
        Self { files: files.clone(), call: call.clone() }
    }
}
