//! What comes of a proposal.

use std::collections::BTreeMap;

use bergy_format::record::{Head, KeyedCommit, TableRecord};
use bergy_format::{TableId, Version};

/// What a write did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The version that it made, or the newest if it changed nothing.
    /// For a statement inside a transaction, which makes none, it is the transaction's base.
    pub version: Version,
    /// Rows added. An update adds each row that it changes.
    pub rows_added: u64,
    /// Rows deleted. An update deletes each row that it changes.
    pub rows_deleted: u64,
    /// Its commit key had been used, so nothing was written, and this describes that first commit.
    pub repeated: bool,
    /// It is a repeat, and the first commit changed none of the tables that this call wrote to. The key was most
    /// likely used again by mistake: give the write a key of its own.
    pub key_used_elsewhere: bool,
    /// The first [automatic id](crate::TableDef::auto_id) that it gave out. One write's are consecutive, in the order
    /// of its rows. For a whole transaction, it is the first in the oldest table that got any.
    pub first_id: Option<i64>,
}

impl Commit {
    pub(crate) fn new(version: Version, rows_added: u64, rows_deleted: u64) -> Self {
        Self { version, rows_added, rows_deleted, repeated: false, key_used_elsewhere: false, first_id: None }
    }

    pub(crate) fn repeating(first: &KeyedCommit) -> Self {
        Self {
            repeated: true,
            first_id: first.first_id,
            ..Self::new(first.version, first.rows_added, first.rows_deleted)
        }
    }
}

/// What the holder of the write lock decided, short of a failure.
pub(crate) enum Verdict {
    Published(Published),
    /// Another writer has this table's turn.
    AfterTurn(TableId),
    /// This table has changed in a way that takes too long to validate under the lock.
    Stale(TableId),
}

pub(crate) struct Published {
    pub commit: Commit,
    /// The lasting id of each new table, by its provisional one.
    pub new_tables: BTreeMap<TableId, TableId>,
    /// Absent if it made no version.
    pub summary: Option<Box<CommitSummary>>,
}

impl Published {
    pub fn unchanged(commit: Commit) -> Self {
        Self { commit, new_tables: BTreeMap::new(), summary: None }
    }
}

/// What a new version changed, from which maintenance tells what is due.
pub(crate) struct CommitSummary {
    pub head: Head,
    pub tables: Vec<TableSummary>,
    /// It went to a new segment of the log, which has made some other segment old.
    pub began_segment: bool,
}

pub(crate) struct TableSummary {
    pub id: TableId,
    pub before: TableRecord,
    pub after: TableRecord,
    /// The size in memory of the rows added.
    pub raw_bytes_added: u64,
    pub adds_data_file: bool,
    pub rows_removed: u64,
}
