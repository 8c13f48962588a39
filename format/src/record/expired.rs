//! Sets of versions.

use std::collections::BTreeMap;

use super::are_counts;
use crate::seal::Record;
use crate::tagged::record;
use crate::{TableId, Version};

record! {
    /// The versions that are marked as expired, or any other set of versions.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Expired {
        /// Sorted and apart, with both ends included.
        pub ranges: Vec<(Version, Version)>,
    }
    tagged {}
}

impl Record for Expired {
    fn is_sound(&self) -> bool {
        self.ranges.iter().all(|(first, last)| first <= last && are_counts([last.0]))
            && self.ranges.is_sorted_by(|(_, last), (next, _)| last < next)
    }
}

impl Expired {
    /// The versions of ranges that may overlap, and may be in any order.
    pub fn of(mut ranges: Vec<(Version, Version)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|(next_first, next_last), (_, last)| {
            let joins = next_first.0 <= last.0.saturating_add(1);
            if joins {
                *last = (*last).max(*next_last);
            }
            joins
        });
        Self { ranges }
    }

    /// The versions before this one. Version 0 never expires, so it is left out.
    pub fn before(version: Version) -> Self {
        Self { ranges: Vec::from_iter((version.0 > 1).then(|| (Version(1), Version(version.0 - 1)))) }
    }

    /// This version and all later ones. Such a set cannot be stored.
    pub fn since(version: Version) -> Self {
        Self { ranges: vec![(version, Version(Version::LIVE.0 - 1))] }
    }

    /// The range that holds `version`.
    pub fn range_of(&self, version: Version) -> Option<(Version, Version)> {
        let at = self.ranges.partition_point(|(_, last)| *last < version);
        self.ranges.get(at).copied().filter(|(first, _)| *first <= version)
    }

    /// Whether `version` is in the set.
    pub fn contains(&self, version: Version) -> bool {
        self.range_of(version).is_some()
    }

    /// How many versions it has.
    pub fn count(&self) -> u64 {
        self.ranges.iter().map(|(first, last)| last.0 - first.0 + 1).sum()
    }

    /// The versions that are in either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self::of([&self.ranges[..], &other.ranges[..]].concat())
    }

    /// Its versions that are not in `other`.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut ranges = Vec::new();
        for &(mut first, last) in &self.ranges {
            let later_holes = &other.ranges[other.ranges.partition_point(|(_, to)| *to < first)..];
            for (from, to) in later_holes.iter().take_while(|(from, _)| *from <= last) {
                ranges.extend((first < *from).then(|| (first, Version(from.0 - 1))));
                first = Version(to.0.saturating_add(1));
            }
            ranges.extend((first <= last).then_some((first, last)));
        }
        Self { ranges }
    }

    /// Whether a record that lives from `from` until just before `until` belongs to a version in the set.
    pub fn meets(&self, from: Version, until: Version) -> bool {
        let at = self.ranges.partition_point(|(_, last)| *last < from);
        self.ranges.get(at).is_some_and(|(first, _)| *first < until)
    }

    /// Whether a record that lives from `from` until just before `until` belongs to a version outside the set.
    pub fn spares(&self, from: Version, until: Version) -> bool {
        self.range_of(from).is_none_or(|(_, last)| last.0.saturating_add(1) < until.0)
    }
}

record! {
    /// A set of versions for each table.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct TableVersions {
        /// The set of every table that is not listed.
        pub others: Expired,
        /// The tables that have a set of their own.
        pub tables: BTreeMap<TableId, Expired>,
    }
    tagged {}
}

impl Record for TableVersions {
    fn is_sound(&self) -> bool {
        self.others.is_sound() && self.tables.values().all(Expired::is_sound)
    }
}

impl TableVersions {
    /// The same set for every table.
    pub fn for_all(others: Expired) -> Self {
        Self { others, tables: BTreeMap::new() }
    }

    /// One table's set.
    pub fn of(&self, table: TableId) -> &Expired {
        self.tables.get(&table).unwrap_or(&self.others)
    }

    /// Adds versions to one table's set.
    pub fn add(&mut self, table: TableId, versions: &Expired) {
        self.tables.insert(table, self.of(table).union(versions));
    }

    /// Changes every set in the same way.
    #[must_use]
    pub fn map(&self, change: impl Fn(&Expired) -> Expired) -> Self {
        let tables = self.tables.iter().map(|(table, versions)| (*table, change(versions))).collect();
        Self { others: change(&self.others), tables }
    }

    /// For each table, the versions that are in either of its sets.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let listed = self.tables.keys().chain(other.tables.keys());
        let tables = listed.map(|table| (*table, self.of(*table).union(other.of(*table)))).collect();
        Self { others: self.others.union(&other.others), tables }
    }
}

/// A version expires for each table by that table's rule, and for the store once no table needs it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expirations {
    /// The versions that are gone from the history.
    pub store: Expired,
    /// The versions at which each table cannot be read. Each set includes the store's.
    pub tables: TableVersions,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_of(bits: u64) -> Expired {
        Expired::of((0..6).filter(|at| bits >> at & 1 == 1).map(|at| (Version(at), Version(at))).collect())
    }

    #[test]
    fn sets_agree_with_bit_masks() {
        for left in 0..64 {
            for right in 0..64 {
                assert_eq!(set_of(left).without(&set_of(right)), set_of(left & !right));
                assert_eq!(set_of(left).union(&set_of(right)), set_of(left | right));
            }
            assert_eq!(set_of(left).meets(Version(2), Version(4)), left & 0b1100 != 0);
            assert_eq!(set_of(left).spares(Version(2), Version(4)), !left & 0b1100 != 0);
        }
    }
}
