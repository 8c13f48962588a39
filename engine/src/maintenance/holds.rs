//! What keeps versions beyond the retention rule.

use bergy_format::record::{Expirations, Expired as VersionSet, TableVersions};
use bergy_format::{TableId, Version};

use super::retention::{Retained, Sacrifice};
use crate::Result;
use crate::catalog::Reader;

/// Versions that do not expire. A hold brings back none that has, so whoever adds one checks
/// [`Reader::expired_for`] in the same edit.
#[allow(dead_code, reason = "each kind is there for a feature that may use it")]
pub(super) enum Held {
    /// One version of every table, as for a tag or the fork of a branch.
    Version(Version),
    /// One version of some tables. What a table has in the newest version needs no hold.
    Tables(Version, Vec<TableId>),
    /// One table at a version and at each later change, as for a cursor. The size cap overrides only this kind.
    ChangesSince(Version, TableId),
}

/// Every hold. A vacuum asks under the write lock, in the edit that expires versions, so it misses none.
pub(super) fn holds(reader: Reader<'_>) -> Result<Vec<Held>> {
    let mut holds: Vec<_> = reader.tags()?.into_values().map(Held::Version).collect();
    holds.extend(reader.versions_held_by_branches()?.into_iter().map(Held::Version));
    for (table, cursor) in reader.holding_cursors()? {
        holds.push(Held::ChangesSince(cursor.anchor, table));
    }
    Ok(holds)
}

/// The versions that are kept for each table, by the reason for it.
pub(super) struct Kept {
    pub by_rule: TableVersions,
    /// By tags, and by whatever else the size cap does not override.
    pub by_tags: TableVersions,
    pub by_cursors: TableVersions,
}

impl Kept {
    pub fn new(reader: Reader<'_>, retained: &Retained, sacrifice: &Sacrifice) -> Result<Self> {
        let mut tagged = Vec::new();
        let mut by_forks = TableVersions::default();
        let mut by_cursors = TableVersions::default();
        let only = |version| VersionSet::of(vec![(version, version)]);
        for held in holds(reader)? {
            match held {
                Held::Version(version) => tagged.push((version, version)),
                Held::Tables(version, tables) => {
                    tables.into_iter().for_each(|table| by_forks.add(table, &only(version)));
                }
                Held::ChangesSince(start, table) => {
                    let mut versions =
                        retained.changes.of(table).without(&VersionSet::before(start)).union(&only(start));
                    if sacrifice.includes_cursors && sacrifice.tables.contains(&table) {
                        versions = versions.without(&sacrifice.versions());
                    }
                    by_cursors.add(table, &versions);
                }
            }
        }
        let tagged = VersionSet::of(tagged);
        let by_tags = by_forks.map(|versions| versions.union(&tagged));
        let mut kept = Self { by_rule: retained.by_rule.clone(), by_tags, by_cursors };
        for table in reader.tables_of_ended_branches()? {
            for versions in [&mut kept.by_rule, &mut kept.by_tags, &mut kept.by_cursors] {
                versions.tables.insert(table, VersionSet::default());
            }
        }
        Ok(kept)
    }

    /// What has expired already, and whatever else is not kept.
    pub fn expire_the_rest(&self, before: &Expirations, newest: Version) -> Expirations {
        let kept = self.by_rule.union(&self.by_tags).union(&self.by_cursors);
        let old = VersionSet::before(newest);
        let kept_for_some = kept.tables.values().chain([&kept.others]).flat_map(|set| &set.ranges);
        let store = before.store.union(&old.without(&VersionSet::of(kept_for_some.copied().collect())));
        Expirations { store, tables: before.tables.union(&kept.map(|kept| old.without(kept))) }
    }
}
