//! How a table is looked after.

use bincode::{Decode, Encode};

use crate::seal::Record;
use crate::tagged::record;
use crate::{EntryId, FieldId, Type};

record! {
    /// A table's own settings. They have no history, so a restore leaves them as they are.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Properties {}
    tagged {
        /// In place of the store's age of history: seconds, or `Some(None)` for ever.
        1 => pub retention_age: Option<Option<u64>>,
        /// In place of the store's count of commits that are kept at any age.
        2 => pub retention_commits: Option<u64>,
        /// When its rows expire.
        3 => pub expiry: Option<Expiry>,
        /// The steady time until which no row expires, since the clock has stepped forward.
        4 => pub expiry_waits_until: Option<i64>,
        /// Pieces that maintenance could not read. Each process tries them once more, and then works round them.
        5 => pub damaged: Vec<EntryId>,
    }
}

impl Record for Properties {}

impl Properties {
    /// Whether only its own commits hold the table's old files.
    pub fn has_own_rule(&self) -> bool {
        self.retention_age.is_some() || self.retention_commits.is_some() || self.expiry.is_some()
    }
}

/// Rows expire once a column's time is older than an age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Expiry {
    /// A date or a timestamp.
    pub column: FieldId,
    /// Microseconds.
    pub age: u64,
}

impl Expiry {
    /// The nanoseconds in one step of a column's values, if rows can expire by a column of this type.
    pub fn unit_nanos(ty: &Type) -> Option<i64> {
        match ty {
            Type::Date => Some(86_400_000_000_000),
            Type::Timestamp | Type::Timestamptz => Some(1000),
            Type::TimestampNs | Type::TimestamptzNs => Some(1),
            _ => None,
        }
    }
}
