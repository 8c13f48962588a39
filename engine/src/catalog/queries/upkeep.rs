//! The records by which tables are looked after: their properties, and the versions that have expired for each.

use std::collections::BTreeMap;

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{Expirations, Expired, Properties, TableRecord, TableVersions};
use bergy_format::{TableId, Version};

use crate::Result;
use crate::catalog::Edit;
use crate::catalog::records::{Order, Reader};

impl Reader<'_> {
    pub fn expirations(&self) -> Result<Expirations> {
        let store = self.expired()?;
        Ok(Expirations { tables: self.expired_early()?.map(|early| early.union(&store)), store })
    }

    /// The versions that the store retains, but not for these tables.
    pub fn expired_early(&self) -> Result<TableVersions> {
        Ok(self.get(keys::EXPIRED_EARLY)?.unwrap_or_default())
    }

    /// The versions at which this table can no longer be read.
    pub fn expired_for(&self, table: TableId) -> Result<Expired> {
        Ok(self.expired()?.union(self.expired_early()?.of(table)))
    }

    /// Whether the table is the same in the newest version as in this one, even if that has expired for it.
    pub fn is_unchanged_since(&self, table: TableId, version: Version) -> Result<bool> {
        let newest = self.get::<TableRecord>(&TableKey::bytes(table, Version::LIVE, TableKey::STATE))?;
        Ok(newest.is_some_and(|newest| newest.from <= version))
    }

    /// Whether a vacuum has removed the last record of a table that was dropped.
    pub fn is_forgotten(&self, table: TableId) -> Result<bool> {
        Ok(self.get::<TableRecord>(&TableKey::bytes(table, Version::LIVE, TableKey::STATE))?.is_none())
    }

    pub fn properties(&self, table: TableId) -> Result<Properties> {
        Ok(self.get(&keys::properties(table))?.unwrap_or_default())
    }

    /// Those of every table that has any. A dropped table keeps its own for as long as it can be restored.
    pub fn all_properties(&self) -> Result<BTreeMap<TableId, Properties>> {
        let mut all = BTreeMap::new();
        self.scan(keys::all(keys::PROPERTIES), Order::Ascending, |key, stored| {
            all.insert(keys::table_in(key).ok_or_else(|| self.malformed_key())?, self.decode(key, stored)?);
            Ok(true)
        })?;
        Ok(all)
    }
}

impl Edit {
    pub fn set_expirations(&mut self, expired: &Expirations) -> Result<()> {
        self.set_expired(&expired.store)?;
        let mut early = expired.tables.map(|versions| versions.without(&expired.store));
        early.tables.retain(|_, versions| *versions != early.others);
        if early == TableVersions::default() {
            self.remove_key(keys::EXPIRED_EARLY);
            return Ok(());
        }
        self.put(keys::EXPIRED_EARLY, &early)
    }

    pub fn set_properties(&mut self, table: TableId, properties: &Properties) -> Result<()> {
        if *properties == Properties::default() {
            self.remove_key(keys::properties(table));
            return Ok(());
        }
        self.put(keys::properties(table), properties)
    }
}
