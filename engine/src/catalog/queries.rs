//! The questions that the engine asks of the catalog.

mod branches;
mod cursors;
mod upkeep;

use std::ops::Range;

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{
    Definition, Entry, EntryStart, Expired, Head, KeyedCommit, Retention, Sequence, StoreRecord, TableList,
    TableName, TableRecord, Tag, TagList, VersionRecord,
};
use bergy_format::{BranchId, DefinitionId, EntryId, FEATURES, TableId, Version, seal};

use super::records::{Order, Reader};
use crate::{Error, Result};

/// Which of a table's entries to visit.
pub(crate) enum Entries {
    /// Those of the newest version whose ids are above the first, and at most the second.
    Live(EntryId, EntryId),
    /// Those that were retired after the first version, and by the second.
    Retired(Version, Version),
}

impl Entries {
    pub const ALL_LIVE: Self = Self::Live(EntryId(0), EntryId(u64::MAX - 1));

    /// Those that were retired after this version.
    pub fn retired_after(version: Version) -> Self {
        Self::Retired(version, Version(Version::LIVE.0 - 1))
    }

    fn keys(&self, table: TableId) -> Range<Vec<u8>> {
        let live_after = |id: EntryId| TableKey::bytes(table, Version::LIVE, EntryId(id.0.saturating_add(1)));
        match *self {
            Self::Live(after, last) => live_after(after)..live_after(last),
            Self::Retired(after, last) => retired_after(table, after)..retired_after(table, last),
        }
    }
}

/// An entry that is decoded only on request.
pub(crate) struct StoredEntry<'a> {
    reader: Reader<'a>,
    key: &'a [u8],
    stored: &'a [u8],
}

impl StoredEntry<'_> {
    pub fn decode(&self) -> Result<Entry> {
        self.reader.decode(self.key, self.stored)
    }

    pub fn decode_start(&self) -> Result<EntryStart> {
        seal::open_start(self.key, self.stored).map_err(|error| Error::decoding(self.reader.path, error))
    }
}

/// The first key of what was retired from a table after `version`.
fn retired_after(table: TableId, version: Version) -> Vec<u8> {
    TableKey::bytes(table, Version(version.0.saturating_add(1)), TableKey::STATE)
}

fn live_state(table: TableId) -> Vec<u8> {
    TableKey::bytes(table, Version::LIVE, TableKey::STATE)
}

impl Reader<'_> {
    /// Every call reads this first, so a feature that another release has begun to use is noticed at once.
    pub fn head(&self) -> Result<Head> {
        let head: Head = self.require(keys::HEAD)?;
        self.check_features(&head.read_features, "reading")?;
        Ok(head)
    }

    pub(super) fn check_features(&self, features: &[String], purpose: &str) -> Result<()> {
        match features.iter().find(|feature| !FEATURES.contains(&feature.as_str())) {
            Some(feature) => {
                Err(Error::newer(self.path, &format!("{purpose} it takes the feature {feature:?}")))
            }
            None => Ok(()),
        }
    }

    /// Absent in a store of format 1.
    pub fn store(&self) -> Result<Option<StoreRecord>> {
        self.get(keys::STORE)
    }

    pub fn expired(&self) -> Result<Expired> {
        self.require(keys::EXPIRED)
    }

    pub fn retention(&self) -> Result<Retention> {
        self.require(keys::RETENTION)
    }

    pub fn maintenance_failure(&self) -> Result<Option<String>> {
        self.get(keys::FAILURE)
    }

    pub fn tags(&self) -> Result<TagList> {
        let mut tags: TagList = self.get(keys::TAG_LIST)?.unwrap_or_default();
        self.scan(keys::all(keys::TAG), Order::Ascending, |key, stored| {
            let Tag { version } = self.decode(key, stored)?;
            tags.insert(String::from_utf8_lossy(&key[1..]).into_owned(), version);
            Ok(true)
        })?;
        Ok(tags)
    }

    pub fn tag(&self, name: &str) -> Result<Option<Version>> {
        match self.get::<Tag>(&keys::tag(name))? {
            Some(tag) => Ok(Some(tag.version)),
            None => Ok(self.get::<TagList>(keys::TAG_LIST)?.and_then(|tags| tags.get(name).copied())),
        }
    }

    /// The highest automatic id that a commit has written.
    pub fn sequence(&self, id: u64) -> Result<Sequence> {
        Ok(self.get(&keys::sequence(id))?.unwrap_or_default())
    }

    pub fn keyed_commit(&self, key: &str) -> Result<Option<KeyedCommit>> {
        self.get(&keys::commit_key(key))
    }

    /// The commit keys that were used on a branch.
    pub fn keyed_commits_on(&self, branch: BranchId) -> Result<Vec<(String, KeyedCommit)>> {
        let prefix = keys::commit_key_on(branch, "");
        let end = keys::commit_key_on(BranchId(branch.0 + 1), "");
        let mut commits = Vec::new();
        self.scan(prefix.clone()..end, Order::Ascending, |key, stored| {
            let text = String::from_utf8_lossy(key.strip_prefix(&prefix[..]).unwrap_or_default());
            commits.push((text.into_owned(), self.decode(key, stored)?));
            Ok(true)
        })?;
        Ok(commits)
    }

    /// The record of a version that is retained or pinned.
    pub fn version(&self, version: Version) -> Result<VersionRecord> {
        self.require(&keys::version(version))
    }

    /// The record of any version, unless a vacuum has removed it.
    pub fn version_if_kept(&self, version: Version) -> Result<Option<VersionRecord>> {
        self.get(&keys::version(version))
    }

    pub fn definition(&self, table: TableId, id: DefinitionId) -> Result<Definition> {
        let stored: Definition = self.require(&keys::definition(table, id.stored()))?;
        Ok(if id.has_origins() { stored.with_origins() } else { stored })
    }

    /// Whether the directory that this version wrote is stored as a name for each table.
    pub fn has_name_records(&self, directory: Version) -> Result<bool> {
        Ok(self.store()?.is_some_and(|store| store.names_from <= directory))
    }

    /// The tables of the directory that this version wrote, on main and on every branch.
    pub fn table_names(&self, directory: Version) -> Result<Vec<(TableId, TableName)>> {
        if !self.has_name_records(directory)? {
            let list: TableList = self.require(&keys::table_list(directory))?;
            let listed = |(name, table)| (table, TableName { from: directory, name, ..TableName::default() });
            return Ok(list.into_iter().map(listed).collect());
        }
        self.names_in(keys::all(keys::NAME), directory)
    }

    /// A table's name in a directory that has name records.
    pub fn table_name(&self, table: TableId, directory: Version) -> Result<Option<TableName>> {
        let records = keys::name(table, directory)..keys::name(TableId(table.0 + 1), Version(0));
        Ok(self.names_in(records, directory)?.pop().map(|(_, name)| name))
    }

    fn names_in(&self, records: Range<Vec<u8>>, at: Version) -> Result<Vec<(TableId, TableName)>> {
        let mut names = Vec::new();
        self.scan(records, Order::Ascending, |key, stored| {
            let name: TableName = self.decode(key, stored)?;
            let (table, until) = keys::parse_name(key).ok_or_else(|| self.malformed_key())?;
            names.extend((name.from..until).contains(&at).then_some((table, name)));
            Ok(true)
        })?;
        Ok(names)
    }

    pub(super) fn malformed_key(&self) -> Error {
        self.corrupt("a key is malformed")
    }

    pub(super) fn table_key(&self, key: &[u8]) -> Result<TableKey> {
        TableKey::parse(key).ok_or_else(|| self.malformed_key())
    }

    pub fn newest_table_record(&self, table: TableId) -> Result<TableRecord> {
        self.require(&live_state(table))
    }

    /// A table as of a retained version in which it exists, and the version that next changed it.
    pub fn table_record(&self, table: TableId, version: Version) -> Result<(TableRecord, Version)> {
        let newest = self.newest_table_record(table)?;
        if newest.from <= version {
            return Ok((newest, Version::LIVE));
        }
        let mut found = None;
        self.scan(retired_after(table, version)..live_state(table), Order::Ascending, |key, stored| {
            let TableKey { until, entry, .. } = self.table_key(key)?;
            if entry == TableKey::STATE {
                found = Some((self.decode::<TableRecord>(key, stored)?, until));
            }
            Ok(false)
        })?;
        found
            .filter(|(record, _)| record.from <= version)
            .ok_or_else(|| self.corrupt("a table's state is missing"))
    }

    /// Visits some of a table's entries, for as long as `visit` returns true.
    pub fn scan_entries(
        &self,
        table: TableId,
        entries: Entries,
        mut visit: impl FnMut(EntryId, StoredEntry<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.scan(entries.keys(table), Order::Ascending, |key, stored| match self.table_key(key)?.entry {
            TableKey::STATE => Ok(true),
            entry => visit(entry, StoredEntry { reader: *self, key, stored }),
        })
    }

    /// Visits the unexpired versions from `newest` down, for as long as `visit` returns true.
    pub fn scan_versions(
        &self,
        newest: Version,
        expired: &Expired,
        mut visit: impl FnMut(Version, VersionRecord) -> Result<bool>,
    ) -> Result<()> {
        let unexpired = |version: Version| match expired.range_of(version) {
            Some((first, _)) => Version(first.0.saturating_sub(1)),
            None => version,
        };
        let mut next = unexpired(newest);
        let mut is_wanted = true;
        let range = keys::version(Version(1))..keys::version(Version(next.0.saturating_add(1)));
        self.scan(range, Order::Descending, |key, stored| {
            if keys::version_in(key) == Some(next) {
                is_wanted = visit(next, self.decode(key, stored)?)?;
                next = unexpired(Version(next.0 - 1));
            }
            Ok(is_wanted && next.0 > 0)
        })?;
        if is_wanted && next.0 > 0 { Err(self.corrupt(format!("version {next} is missing"))) } else { Ok(()) }
    }
}
