//! Cursors.

use super::are_counts;
use crate::Version;
use crate::seal::Record;
use crate::tagged::record;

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
