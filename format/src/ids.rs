use std::fmt;

use bincode::{Decode, Encode};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        pub struct $name(pub $int);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// One commit, numbered store-wide from 1. Version 0 is the empty store.
    Version(u64)
}
id! {
    /// A table, whatever its name. Never reused.
    TableId(u32)
}
id! {
    /// A column or a part of one, whatever its name. Never reused within a table.
    FieldId(u32)
}
id! {
    /// One schema of a table, with its partitioning, key and sort order.
    DefinitionId(u32)
}
id! {
    /// A piece or bitmap of a table, numbered from 1 in the order added.
    EntryId(u64)
}

id! {
    /// A branch. It is the number of the version that began it.
    BranchId(u64)
}

impl BranchId {
    /// Main, which begins with the empty store.
    pub const MAIN: Self = Self(0);

    /// The version that began it.
    pub fn first_version(self) -> Version {
        Version(self.0)
    }
}

impl Version {
    /// Stands for "not removed" where a catalog key holds the version that removed a record.
    #[doc(hidden)]
    pub const LIVE: Self = Self(u64::MAX);
}

impl FieldId {
    /// The hidden column of row ids. Iceberg reserves this id for the same purpose.
    pub const ROW_ID: Self = Self(2_147_483_540);
    /// The hidden column of origins. It is just below the ids that Iceberg reserves, so its readers pass over it.
    #[doc(hidden)]
    pub const ORIGIN: Self = Self(2_147_483_400);
}

/// The name of a data file or log segment, without its extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct FileKey {
    /// For a data file, the lock that its writer holds. For a segment, its number in the log.
    pub origin: u64,
    /// Makes the key unique, also across copies of a store.
    pub random: u64,
}

impl FileKey {
    /// Reads a key, only as [`Display`](fmt::Display) writes it.
    pub fn parse(text: &str) -> Option<Self> {
        let number = u128::from_str_radix(text, 16).ok()?;
        let key = Self { origin: (number >> 64) as u64, random: number as u64 };
        (key.to_string() == text).then_some(key)
    }
}

impl fmt::Display for FileKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.origin, self.random)
    }
}
