//! Cursors.

use super::are_counts;
use crate::seal::Record;
use crate::tagged::record;
use crate::{TableId, Version};

record! {
    /// How far a reader has come in one table's changes. The table and the name are in its key.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Cursor {
        /// The last version whose changes it has read.
        pub version: Version,
        /// The first version that it holds. That is `version`, or if that had expired when the cursor came to it, an
        /// earlier one at which the table had the same rows.
        pub anchor: Version,
    }
    tagged {}
}

impl Record for Cursor {
    fn is_sound(&self) -> bool {
        self.anchor <= self.version && are_counts([self.version.0])
    }
}

impl Cursor {
    /// The first byte of a cursor's key.
    pub const PREFIX: u8 = 0x18;

    /// The key of a table's cursor.
    pub fn key(table: TableId, name: &str) -> Vec<u8> {
        [&[Self::PREFIX][..], &table.0.to_be_bytes(), name.as_bytes()].concat()
    }

    /// The parts of a key that [`Self::key`] made.
    pub fn parse_key(key: &[u8]) -> Option<(TableId, &str)> {
        Some((crate::keys::table_in(key)?, std::str::from_utf8(key.get(5..)?).ok()?))
    }
}
