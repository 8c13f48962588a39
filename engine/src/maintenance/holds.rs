//! What keeps versions beyond the retention rule: tags, branches and cursors.
//!
//! A hold brings back no version that has expired, so whoever adds one checks [`Reader::expired_for`] in the same edit.

use std::collections::{BTreeMap, BTreeSet};

use bergy_format::record::{Expirations, Expired as VersionSet, TableVersions};
use bergy_format::{TableId, Version};

use super::retention::{Retained, Sacrifice};
use crate::Result;
use crate::catalog::Reader;

/// The versions that are kept for each table, by the reason for it.
pub(super) struct Kept {
    /// It includes the newest version of the table's own line.
    pub by_rule: TableVersions,
    pub by_tags: TableVersions,
    /// Where each branch began, which its merge compares both sides with.
    pub by_forks: TableVersions,
    /// The size cap overrides only this hold.
    pub by_cursors: TableVersions,
    /// The tables of the branches that have not ended.
    pub on_branches: BTreeSet<TableId>,
    /// The first and the newest version of each branch, which stay in the history even if it has no table.
    branch_ends: VersionSet,
}

fn set_of(versions: impl IntoIterator<Item = Version>) -> VersionSet {
    VersionSet::of(versions.into_iter().map(|version| (version, version)).collect())
}

impl Kept {
    /// A vacuum asks under the write lock, in the edit that expires versions, so it misses no hold.
    pub fn new(reader: Reader<'_>, retained: &Retained, sacrifice: &Sacrifice) -> Result<Self> {
        let branches = BTreeMap::from_iter(reader.branches()?);
        let newest_on_main = set_of([reader.head()?.newest_on_main()]);
        let mut kept = Self {
            by_rule: retained.by_rule.map(|versions| versions.union(&newest_on_main)),
            by_tags: TableVersions::for_all(set_of(reader.tags()?.into_values())),
            by_forks: TableVersions::for_all(set_of(branches.values().map(|branch| branch.fork))),
            by_cursors: held_by_cursors(reader, retained, sacrifice)?,
            on_branches: BTreeSet::new(),
            branch_ends: set_of(branches.iter().flat_map(|(id, branch)| [id.first_version(), branch.newest])),
        };
        // A line's versions are held for its own tables only, or each branch would keep several states of main.
        for (table, id) in reader.branch_tables()? {
            if let Some(branch) = branches.get(&id) {
                kept.on_branches.insert(table);
                kept.by_rule.tables.insert(table, retained.by_rule.of(table).union(&set_of([branch.newest])));
                kept.by_forks.tables.insert(table, set_of([id.first_version()]));
            } else {
                // No version can read a table whose branch has ended.
                for reason in [&mut kept.by_rule, &mut kept.by_tags, &mut kept.by_forks] {
                    reason.tables.insert(table, VersionSet::default());
                }
            }
        }
        Ok(kept)
    }

    /// What has expired already, and whatever else is not kept.
    pub fn expire_the_rest(&self, reader: Reader<'_>) -> Result<Expirations> {
        let before = reader.expirations()?;
        let old = VersionSet::before(reader.head()?.version);
        let kept = self.by_rule.union(&self.by_tags).union(&self.by_forks).union(&self.by_cursors);
        let kept_for_some = kept.tables.values().chain([&kept.others, &self.branch_ends]);
        let kept_for_some = VersionSet::of(kept_for_some.flat_map(|set| &set.ranges).copied().collect());

        let mut tables = before.tables.union(&kept.map(|kept| old.without(kept)));
        // Otherwise the stored list would grow with every branch that there ever was.
        for table in before.tables.tables.keys() {
            if reader.is_forgotten(*table)? {
                tables.tables.remove(table);
            }
        }
        Ok(Expirations { store: before.store.union(&old.without(&kept_for_some)), tables })
    }
}

/// A cursor keeps its table as it was at the cursor, and at each later change.
fn held_by_cursors(reader: Reader<'_>, retained: &Retained, sacrifice: &Sacrifice) -> Result<TableVersions> {
    let mut held = TableVersions::default();
    for (table, cursor) in reader.holding_cursors()? {
        let changes = retained.changes.of(table).without(&VersionSet::before(cursor.anchor));
        let mut versions = changes.union(&set_of([cursor.anchor]));
        if sacrifice.includes_cursors && sacrifice.tables.contains(&table) {
            versions = versions.without(&sacrifice.versions());
        }
        held.add(table, &versions);
    }
    Ok(held)
}
