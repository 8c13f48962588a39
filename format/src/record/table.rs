//! A table's name and state over time.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use super::{Counters, Operation, are_counts, are_ids};
use crate::seal::Record;
use crate::tagged::record;
use crate::{BranchId, DefinitionId, EntryId, FieldId, TableId, Version};

record! {
    /// A table's name, from the version that gave it until the version in its key.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct TableName {
        /// The version that gave it.
        pub from: Version,
        /// The name.
        pub name: String,
    }
    tagged {
        /// The branch that has the table.
        1 => pub branch: BranchId,
    }
}

impl Record for TableName {
    fn is_sound(&self) -> bool {
        are_counts([self.from.0])
    }
}

/// Format 1's one record of all the tables of a version.
pub type TableList = BTreeMap<String, TableId>;

impl Record for TableList {
    fn is_sound(&self) -> bool {
        are_ids(self.values().map(|table| table.0))
    }
}

record! {
    /// A table, from one commit that changed it until the next.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct TableRecord {
        /// The version that wrote this state.
        pub from: Version,
        /// What that version did.
        pub operation: Operation,
        /// Whether that version's transaction did nothing but delete, in any table.
        pub only_deletes: bool,
        /// The table's newest user commit.
        pub last_write: Version,
        /// The user commit before that, or 0.
        pub previous_write: Version,
        /// Its newest drop or restore, or 0.
        pub epoch: Version,
        /// Its newest change of definition or name.
        pub altered: Version,
        /// Its definition.
        pub definition: DefinitionId,
        /// The ids that its definitions have used.
        pub counters: Counters,
        /// The next row id to give out.
        pub next_row: u64,
        /// The last entry id given out.
        pub last_entry: EntryId,
        /// Its live rows.
        pub rows: u64,
        /// Its live entries.
        pub entries: EntryDigest,
    }
    tagged {
        /// What the payloads of its live entries take on the disk. Format 1 did not record it.
        1 => pub bytes: u64,
        /// For a table that a branch began with, the table of main that it is a clone of.
        10 => pub origin: Option<TableId>,
        /// Where it has no primary key, the columns that upserts have matched rows on, each with the last version that did.
        11 => pub upsert_keys: Vec<(Vec<FieldId>, Version)>,
    }
}

impl Record for TableRecord {
    fn is_sound(&self) -> bool {
        let versions = [self.from, self.last_write, self.previous_write, self.epoch, self.altered];
        are_counts(versions.map(|version| version.0))
            && are_counts([self.next_row, self.last_entry.0, self.rows, self.entries.count, self.bytes])
            && are_ids([self.counters.definitions, self.counters.fields, self.counters.partition_fields])
    }
}

/// The count and digest of a set of entries, by which a lost one is noticed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct EntryDigest {
    /// How many entries.
    pub count: u64,
    /// The sum of the hashes of their ids, which wraps.
    pub digest: u64,
}

impl EntryDigest {
    /// The digest of one entry.
    pub fn of(id: EntryId) -> Self {
        Self { count: 1, digest: xxhash_rust::xxh3::xxh3_64(&id.0.to_le_bytes()) }
    }

    /// Adds the entries of `other`.
    pub fn add(&mut self, other: Self) {
        *self = Self {
            count: self.count.wrapping_add(other.count),
            digest: self.digest.wrapping_add(other.digest),
        };
    }

    /// Takes away the entries of `other`.
    pub fn remove(&mut self, other: Self) {
        self.add(Self { count: other.count.wrapping_neg(), digest: other.digest.wrapping_neg() });
    }
}
