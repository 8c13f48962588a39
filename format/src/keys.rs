//! Catalog keys. Numbers are big-endian, so that keys sort by them.
//!
//! What every commit writes lies side by side, since redb rewrites a page for each place touched: the newest
//! version beside the head, and a table's newly retired records beside its live ones.

use std::ops::Range;

use crate::{BranchId, DefinitionId, EntryId, TableId, Version};

/// The format version.
pub const FORMAT: &[u8] = &[0x00];
/// The retention rule.
pub const RETENTION: &[u8] = &[0x01];
/// Format 1's list of tags.
pub const TAG_LIST: &[u8] = &[0x02];
/// The versions that are marked as expired.
pub const EXPIRED: &[u8] = &[0x03];
/// The last failure of automatic maintenance.
pub const FAILURE: &[u8] = &[0x04];
/// The store's id.
pub const STORE: &[u8] = &[0x05];
/// The versions that have expired for some tables only.
pub const EXPIRED_EARLY: &[u8] = &[0x06];
/// The first byte of the key of a counter of automatic ids.
pub const SEQUENCE: u8 = 0x0d;
/// The end of the log.
pub const POSITION: &[u8] = &[0x22];
/// The first byte of the key of the ids that a table shares with its clones on branches.
pub const SHARED_IDS: u8 = 0x0a;
/// The first byte of a branch's key.
pub const BRANCH: u8 = 0x0b;
/// The first byte of a tag's key.
pub const TAG: u8 = 0x0f;
/// The first byte of a commit key's key.
pub const COMMIT_KEY: u8 = 0x10;
/// The first byte of the key of one of format 1's lists of tables.
pub const TABLE_LIST: u8 = 0x11;
/// The first byte of a definition's key.
pub const DEFINITION: u8 = 0x12;
/// The first byte of the key of a table's name.
pub const NAME: u8 = 0x13;
/// The first byte of the key of a table's properties.
pub const PROPERTIES: u8 = 0x14;
/// The first byte of a cursor's key.
pub const CURSOR: u8 = 0x18;
/// The first byte of a version's key.
pub const VERSION: u8 = 0x20;
/// The head.
pub const HEAD: &[u8] = &[0x21];
/// The first byte of the key of a table's state or entry.
pub const TABLE: u8 = 0x30;

/// Every key with this first byte.
pub fn all(first: u8) -> Range<Vec<u8>> {
    vec![first]..vec![first + 1]
}

/// The key of a commit key's record.
pub fn commit_key(text: &str) -> Vec<u8> {
    [&[COMMIT_KEY], text.as_bytes()].concat()
}

/// The key of a counter of automatic ids.
pub fn sequence(id: u64) -> Vec<u8> {
    [&[SEQUENCE][..], &id.to_be_bytes()].concat()
}

/// The key of the record of a commit key that was used on main or on a branch.
pub fn commit_key_on(branch: BranchId, text: &str) -> Vec<u8> {
    /// No text has this byte.
    const ON_A_BRANCH: u8 = 0xff;
    match branch {
        BranchId::MAIN => commit_key(text),
        _ => [&[COMMIT_KEY, ON_A_BRANCH][..], &branch.0.to_be_bytes(), text.as_bytes()].concat(),
    }
}

/// The key of a branch.
pub fn branch(branch: BranchId) -> Vec<u8> {
    [&[BRANCH][..], &branch.0.to_be_bytes()].concat()
}

/// The key of the ids that this table of main shares with its clones on branches.
pub fn shared_ids(table: TableId) -> Vec<u8> {
    [&[SHARED_IDS][..], &table.0.to_be_bytes()].concat()
}

/// The key of a tag.
pub fn tag(name: &str) -> Vec<u8> {
    [&[TAG], name.as_bytes()].concat()
}

/// The key of the list of tables that `version` wrote in format 1.
pub fn table_list(version: Version) -> Vec<u8> {
    [&[TABLE_LIST][..], &version.0.to_be_bytes()].concat()
}

/// The key of the name that a table had until just before `until`.
pub fn name(table: TableId, until: Version) -> Vec<u8> {
    [&[NAME][..], &table.0.to_be_bytes(), &until.0.to_be_bytes()].concat()
}

/// The parts of a key that [`name`] made.
pub fn parse_name(key: &[u8]) -> Option<(TableId, Version)> {
    Some((table_in(key)?, Version(u64::from_be_bytes(key.get(5..)?.try_into().ok()?))))
}

/// The key of a version's record.
pub fn version(version: Version) -> Vec<u8> {
    [&[VERSION][..], &version.0.to_be_bytes()].concat()
}

/// The version in the key of a list of tables or a version.
pub fn version_in(key: &[u8]) -> Option<Version> {
    Some(Version(u64::from_be_bytes(key.get(1..)?.try_into().ok()?)))
}

/// The key of a table's cursor.
pub fn cursor(table: TableId, name: &str) -> Vec<u8> {
    [&[CURSOR][..], &table.0.to_be_bytes(), name.as_bytes()].concat()
}

/// The parts of a key that [`cursor`] made.
pub fn parse_cursor(key: &[u8]) -> Option<(TableId, &str)> {
    Some((table_in(key)?, std::str::from_utf8(key.get(5..)?).ok()?))
}

/// The key of a definition.
pub fn definition(table: TableId, id: DefinitionId) -> Vec<u8> {
    [&[DEFINITION][..], &table.0.to_be_bytes(), &id.0.to_be_bytes()].concat()
}

/// The key of a table's properties.
pub fn properties(table: TableId) -> Vec<u8> {
    [&[PROPERTIES][..], &table.0.to_be_bytes()].concat()
}

/// The table in the key of a definition, properties, a state or an entry.
pub fn table_in(key: &[u8]) -> Option<TableId> {
    Some(TableId(u32::from_be_bytes(*key.get(1..)?.first_chunk()?)))
}

/// The key of a table's state or of one of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableKey {
    /// The table.
    pub table: TableId,
    /// The version that removed the record, or [`Version::LIVE`].
    pub until: Version,
    /// The entry, or [`TableKey::STATE`].
    pub entry: EntryId,
}

impl TableKey {
    /// Takes the place of the entry id in the key of a state.
    pub const STATE: EntryId = EntryId(0);

    /// The key with these parts.
    pub fn bytes(table: TableId, until: Version, entry: EntryId) -> Vec<u8> {
        [&[TABLE][..], &table.0.to_be_bytes(), &until.0.to_be_bytes(), &entry.0.to_be_bytes()].concat()
    }

    /// The parts of a key.
    pub fn parse(key: &[u8]) -> Option<Self> {
        let (until, entry) = key.get(5..)?.split_first_chunk()?;
        Some(Self {
            table: table_in(key).filter(|_| key[0] == TABLE)?,
            until: Version(u64::from_be_bytes(*until)),
            entry: EntryId(u64::from_be_bytes(entry.try_into().ok()?)),
        })
    }
}
