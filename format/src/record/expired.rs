//! Sets of versions.

use super::are_counts;
use crate::Version;
use crate::seal::Record;
use crate::tagged::record;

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

    /// Takes out the versions from `first` to `last`.
    pub fn remove(&mut self, first: Version, last: Version) {
        let start = self.ranges.partition_point(|(_, to)| *to < first);
        let end = self.ranges.partition_point(|(from, _)| *from <= last);
        if first > last || start >= end {
            return;
        }
        let (from, _) = self.ranges[start];
        let (_, to) = self.ranges[end - 1];
        let below = (from < first).then(|| (from, Version(first.0 - 1)));
        let above = (to > last).then(|| (Version(last.0 + 1), to));
        self.ranges.splice(start..end, below.into_iter().chain(above));
    }

    /// Whether a record that lives from `from` until just before `until` belongs to a version outside the set.
    pub fn spares(&self, from: Version, until: Version) -> bool {
        self.range_of(from).is_none_or(|(_, last)| last.0.saturating_add(1) < until.0)
    }
}
