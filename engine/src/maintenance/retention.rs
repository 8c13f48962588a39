//! Which versions expire, and sets of those.

use std::collections::HashMap;

use bergy_format::record::{Expired, Head};
use bergy_format::{TableId, Version};

use crate::Result;
use crate::catalog::Reader;
use crate::payload::Files;
use crate::snapshot::load_directory;

/// The retention rule in force. An age of `None` is for ever.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub age_micros: Option<u64>,
    pub commits: u64,
}

pub(super) fn is_older(time: i64, now: i64, age_micros: Option<u64>) -> bool {
    // An age of zero also takes what a clock that ran ahead has stamped.
    age_micros.is_some_and(|age| age == 0 || now > time && now.abs_diff(time) > age)
}

/// All that the rule lets go, what has expired already included. Tags are not considered.
pub(super) fn beyond(files: &Files, reader: Reader<'_>, head: &Head, rule: Rule) -> Result<Expired> {
    let (expired, now) = (reader.expired()?, files.dir.now());
    // A dropped table's commits do not count, or it would never go.
    let directory = load_directory(files, reader, head.directory)?;
    let mut commits: HashMap<TableId, u64> = directory.values().map(|table| (*table, 0)).collect();
    let mut ranges: Vec<(Version, Version)> = Vec::new();
    reader.scan_versions(head.version, &expired, |version, record| {
        let mut is_kept = version == head.version || !is_older(record.time, now, rule.age_micros);
        for change in record.changes.iter().filter(|change| !change.operation.is_maintenance()) {
            if let Some(newer) = commits.get_mut(&change.table) {
                is_kept |= *newer < rule.commits;
                *newer += 1;
            }
        }
        match ranges.last_mut() {
            _ if is_kept => {}
            Some((first, _)) if first.0 == version.0 + 1 => *first = version,
            _ => ranges.push((version, version)),
        }
        Ok(true)
    })?;
    Ok(union(&expired, &Expired(ranges)))
}

pub(super) fn union(a: &Expired, b: &Expired) -> Expired {
    let mut ranges = [&a.0[..], &b.0[..]].concat();
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let joins = next.0.0 <= kept.1.0.saturating_add(1);
        kept.1 = if joins { kept.1.max(next.1) } else { kept.1 };
        joins
    });
    Expired(ranges)
}

/// `set` without the versions from `first` to `last`.
pub(super) fn without(set: Expired, first: Version, last: Version) -> Expired {
    let sides = set.0.into_iter().flat_map(|(from, to)| {
        let below = (from < first).then(|| (from, to.min(Version(first.0 - 1))));
        [below, (to > last).then(|| (from.max(Version(last.0 + 1)), to))]
    });
    Expired(sides.flatten().collect())
}

pub(super) fn count(set: &Expired) -> u64 {
    set.0.iter().map(|(first, last)| last.0.saturating_sub(first.0) + 1).sum()
}

/// Whether a record that lives from `from` until just before `until` belongs to a version outside `set`.
pub(super) fn outlives(set: &Expired, from: Version, until: Version) -> bool {
    set.range_of(from).is_none_or(|(_, last)| last.0.saturating_add(1) < until.0)
}
