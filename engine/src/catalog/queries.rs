//! The questions that the engine asks of the catalog.

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{Expired, Head, KeyedCommit, Retention, TableRecord, Tags, VersionRecord};
use bergy_format::{EntryId, TableId, Version};

use super::{Order, Reader};
use crate::Result;

/// The first key of what `version` removed from a table.
pub(crate) fn removed_at(table: TableId, version: Version) -> Vec<u8> {
    TableKey::bytes(table, version, TableKey::STATE)
}

/// The first key of what was removed from a table after `version`.
pub(crate) fn removed_after(table: TableId, version: Version) -> Vec<u8> {
    removed_at(table, Version(version.0.saturating_add(1)))
}

impl Reader<'_> {
    pub fn head(&self) -> Result<Head> {
        self.require(keys::HEAD)
    }

    pub fn expired(&self) -> Result<Expired> {
        self.require(keys::EXPIRED)
    }

    pub fn retention(&self) -> Result<Retention> {
        self.require(keys::RETENTION)
    }

    pub fn tags(&self) -> Result<Tags> {
        self.require(keys::TAGS)
    }

    pub fn keyed_commit(&self, key: &str) -> Result<Option<KeyedCommit>> {
        self.get(&keys::commit_key(key))
    }

    pub fn table_key(&self, key: &[u8]) -> Result<TableKey> {
        TableKey::parse(key).ok_or_else(|| self.corrupt("a key is malformed"))
    }

    pub fn newest_table_record(&self, table: TableId) -> Result<TableRecord> {
        self.require(&removed_at(table, Version::LIVE))
    }

    /// A table as of a retained version in which it exists, and the version that next changed it.
    pub fn table_record(&self, table: TableId, version: Version) -> Result<(TableRecord, Version)> {
        let newest = self.newest_table_record(table)?;
        if newest.from <= version {
            return Ok((newest, Version::LIVE));
        }
        let mut found = None;
        self.scan(
            removed_after(table, version)..removed_at(table, Version::LIVE),
            Order::Ascending,
            |key, stored| {
                let TableKey { until, entry, .. } = self.table_key(key)?;
                if entry == TableKey::STATE {
                    found = Some((self.decode::<TableRecord>(key, stored)?, until));
                }
                Ok(false)
            },
        )?;
        found
            .filter(|(record, _)| record.from <= version)
            .ok_or_else(|| self.corrupt("a table's state is missing"))
    }

    /// Visits a table's entries that were removed in a range of versions, or are live, from an id on.
    pub fn scan_entries(
        &self,
        range: std::ops::Range<Vec<u8>>,
        mut visit: impl FnMut(EntryId, &[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        self.scan(range, Order::Ascending, |key, stored| match self.table_key(key)?.entry {
            TableKey::STATE => Ok(true),
            entry => visit(entry, key, stored),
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
        let (mut next, mut wanted) = (unexpired(newest), true);
        let range = keys::version(Version(1))..keys::version(Version(next.0.saturating_add(1)));
        self.scan(range, Order::Descending, |key, stored| {
            if keys::version_in(key) == Some(next) {
                wanted = visit(next, self.decode(key, stored)?)?;
                next = unexpired(Version(next.0 - 1));
            }
            Ok(wanted && next.0 > 0)
        })?;
        if wanted && next.0 > 0 { Err(self.corrupt(format!("version {next} is missing"))) } else { Ok(()) }
    }
}
