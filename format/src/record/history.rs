//! Records of commits.

use std::fmt;

use bincode::{Decode, Encode};

use super::are_counts;
use crate::seal::Record;
use crate::tagged::record;
use crate::{BranchId, TableId, Version};

record! {
    /// What the first commit with a key did.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct KeyedCommit {
        /// The version that it made, or the newest if it changed nothing.
        pub version: Version,
        /// The wall clock, in microseconds since 1970.
        pub time: i64,
        /// Rows added, over all tables.
        pub rows_added: u64,
        /// Rows deleted, over all tables.
        pub rows_deleted: u64,
    }
    tagged {
        /// How far the steady time was ahead of `time`.
        1 => pub skew: i64,
        /// The tables that it changed. Format 1 did not record them.
        2 => pub tables: Vec<TableId>,
        /// The first automatic id that it gave out.
        5 => pub first_id: Option<i64>,
    }
}

impl KeyedCommit {
    /// When it was made, in the time by which it ages.
    pub fn steady_time(&self) -> i64 {
        self.time.saturating_add(self.skew)
    }
}

impl Record for KeyedCommit {
    fn is_sound(&self) -> bool {
        are_counts([self.version.0, self.rows_added, self.rows_deleted])
    }
}

record! {
    /// One commit.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct VersionRecord {
        /// The wall clock, in microseconds since 1970.
        pub time: i64,
        /// The newest version up to this one that created, renamed or dropped a table.
        pub directory: Version,
        /// The writer's message.
        pub message: Option<String>,
        /// The writer's commit key.
        pub commit_key: Option<String>,
        /// One for each table that it changed.
        pub changes: Vec<Change>,
    }
    tagged {
        /// How far the steady time was ahead of `time`.
        1 => pub skew: i64,
        /// The branch that it is a commit of.
        10 => pub branch: BranchId,
    }
}

impl VersionRecord {
    /// When it was made, in the time by which it ages.
    pub fn steady_time(&self) -> i64 {
        self.time.saturating_add(self.skew)
    }
}

impl Record for VersionRecord {
    fn is_sound(&self) -> bool {
        are_counts([self.directory.0])
            && are_counts(self.changes.iter().flat_map(|change| [change.rows_added, change.rows_deleted]))
    }
}

record! {
    /// What a commit did to one table.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Change {
        /// The table.
        pub table: TableId,
        /// Its name then.
        pub name: String,
        /// The kind of change.
        pub operation: Operation,
        /// Rows added.
        pub rows_added: u64,
        /// Rows deleted.
        pub rows_deleted: u64,
    }
    tagged {}
}

/// What a commit did to a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub enum Operation {
    /// Created it, perhaps with rows.
    #[default]
    Create,
    /// Added rows.
    Append,
    /// Replaced a range of rows.
    Overwrite,
    /// Removed rows.
    Delete,
    /// Changed rows.
    Update,
    /// Replaced or added rows by key.
    Upsert,
    /// Updated, deleted or added rows by the keys of a source, or took in a branch.
    Merge,
    /// Did several kinds of thing in one transaction.
    Mixed,
    /// Changed its schema, partitioning or sort order.
    Alter,
    /// Changed its name.
    Rename,
    /// Dropped it.
    Drop,
    /// Made an earlier state current.
    Restore,
    /// Moved rows from the log to Parquet files.
    Flush,
    /// Merged pieces.
    Compact,
    /// Merged or moved bitmaps of deleted rows.
    Fold,
    /// Created it with the rows of another table.
    Clone,
    /// Gave it to a new branch.
    Branch,
    /// Undid an earlier commit.
    Revert,
}

impl Operation {
    /// Whether the operation leaves every row as it was.
    pub fn is_maintenance(self) -> bool {
        matches!(self, Self::Flush | Self::Compact | Self::Fold)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_lowercase())
    }
}
