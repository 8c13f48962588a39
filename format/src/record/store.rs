//! Records about the store as a whole.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use super::{Clock, are_counts, are_ids};
use crate::seal::Record;
use crate::tagged::record;
use crate::{FileKey, Version};

record! {
    /// What never changes about a store. One of format 1 gets this record when it is upgraded.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct StoreRecord {
        /// Random. A copy of the store has the same.
        pub id: u128,
        /// The first directory that is stored as a name for each table. Earlier ones are format 1's lists.
        pub names_from: Version,
    }
    tagged {}
}

impl Record for StoreRecord {}

record! {
    /// Where the store stands.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Head {
        /// The newest version.
        pub version: Version,
        /// Main's newest version that is not maintenance.
        pub last_write: Version,
        /// The newest version that created, renamed or dropped a table.
        pub directory: Version,
        /// The last table id given out.
        pub last_table: u32,
        /// The end of the log in format 1. Format 2 has none here.
        pub tail: Option<Tail>,
        /// How many segments format 1 had begun.
        pub segments: u64,
        /// Roughly the bytes that may be written before a vacuum is due.
        pub allowance: u64,
        /// When the last vacuum ran, in steady time.
        pub vacuumed_at: i64,
    }
    tagged {
        /// The clock as of the last commit or vacuum.
        1 => pub clock: Clock,
        /// Features that a release must know to read the store.
        2 => pub read_features: Vec<String>,
        /// Features that it must also know to write it.
        3 => pub write_features: Vec<String>,
        /// How many tables have a name, by which a rescue knows that it has found them all.
        4 => pub tables: u32,
        /// The bytes that the directory may take.
        5 => pub max_size: Option<u64>,
        /// No table's rows expire at a lower age, in microseconds. Absent if none expire.
        6 => pub shortest_expiry: Option<u64>,
        /// How many branches are open.
        20 => pub branches: u32,
        /// How many versions have been made on branches since main's newest.
        21 => pub branch_commits: u64,
    }
}

impl Head {
    /// The newest version that is not a branch's.
    pub fn newest_on_main(&self) -> Version {
        Version(self.version.0.saturating_sub(self.branch_commits))
    }
}

impl Record for Head {
    fn is_sound(&self) -> bool {
        let tail = self.tail.map_or(0, |tail| tail.len);
        are_counts([self.version.0, self.segments, tail])
            && are_ids([self.last_table, self.branches])
            && self.branch_commits <= self.version.0
            && self.last_write.max(self.directory) <= self.version
    }
}

/// The end of the log in format 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Tail {
    /// The segment.
    pub segment: FileKey,
    /// Its committed length. Later bytes are garbage.
    pub len: u64,
}

record! {
    /// How long history is kept. `None` is for ever.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Retention {
        /// Seconds for which every version is kept.
        pub age: Option<u64>,
        /// How many of each table's newest user commits are kept, whatever their age.
        pub commits: u64,
        /// Seconds for which a commit key is kept.
        pub commit_keys: Option<u64>,
    }
    tagged {}
}

impl Default for Retention {
    fn default() -> Self {
        const DAY: u64 = 86_400;
        Self { age: Some(7 * DAY), commits: 100, commit_keys: Some(30 * DAY) }
    }
}

impl Record for Retention {}

record! {
    /// A name for a version. The name is in its key.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Tag {
        /// The version.
        pub version: Version,
    }
    tagged {}
}

impl Record for Tag {
    fn is_sound(&self) -> bool {
        are_counts([self.version.0])
    }
}

/// Format 1's one record of all tags.
pub type TagList = BTreeMap<String, Version>;

impl Record for TagList {
    fn is_sound(&self) -> bool {
        are_counts(self.values().map(|version| version.0))
    }
}
