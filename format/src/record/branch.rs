//! Branches, and what lets their rows and columns be merged.

use super::{Counters, Definition, are_counts, are_ids};
use crate::seal::Record;
use crate::tagged::record;
use crate::{DefinitionId, Field, FieldId, Type, Version};

record! {
    /// A branch that has not been merged or dropped. Its id is in its key.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct BranchRecord {
        /// Its name.
        pub name: String,
        /// The version of main that its tables were cloned from.
        pub fork: Version,
        /// The first version from which main had those same rows. Only maintenance may lie between it and the fork.
        pub same_since: Version,
        /// Its newest version.
        pub newest: Version,
        /// Its newest version that is not maintenance.
        pub last_write: Version,
    }
    tagged {}
}

impl Record for BranchRecord {
    fn is_sound(&self) -> bool {
        are_counts([self.newest.0])
            && self.same_since <= self.fork
            && self.fork < self.last_write
            && self.last_write <= self.newest
    }
}

record! {
    /// The ids that a table of main and its clones on branches have given out between them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SharedIds {
        /// The next row id.
        pub next_row: u64,
        /// The ids that their definitions have used.
        pub counters: Counters,
    }
    tagged {}
}

impl Record for SharedIds {
    fn is_sound(&self) -> bool {
        let Counters { definitions, fields, partition_fields } = self.counters;
        are_counts([self.next_row]) && are_ids([definitions, fields, partition_fields])
    }
}

impl Counters {
    /// The ids that either has used.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            definitions: self.definitions.max(other.definitions),
            fields: self.fields.max(other.fields),
            partition_fields: self.partition_fields.max(other.partition_fields),
        }
    }
}

/// The hidden column in which an updated row has the id of the row that it comes from.
pub fn origin_field() -> Field {
    Field { id: FieldId::ORIGIN, ..Field::new("_row_origin", Type::Long) }
}

/// Set in the definition id of a piece that has the column of origins.
const WITH_ORIGINS: u32 = 1 << 30;

impl DefinitionId {
    /// Stands for the same definition with [`origin_field`] as its last column. That is not stored.
    #[must_use]
    pub fn with_origins(self) -> Self {
        Self(self.0 | WITH_ORIGINS)
    }

    /// The stored definition that it stands for.
    #[must_use]
    pub fn stored(self) -> Self {
        Self(self.0 & !WITH_ORIGINS)
    }

    /// Whether it is from [`Self::with_origins`].
    pub fn has_origins(self) -> bool {
        self != self.stored()
    }
}

impl Definition {
    /// See [`DefinitionId::with_origins`].
    #[must_use]
    pub fn with_origins(mut self) -> Self {
        self.columns.push(origin_field());
        self
    }
}
