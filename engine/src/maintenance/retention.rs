//! Which versions expire.

use std::collections::HashMap;

use bergy_format::record::{Expired, Head, VersionRecord};
use bergy_format::{TableId, Version};

use crate::Result;
use crate::catalog::Reader;
use crate::piece::Files;
use crate::read::Directory;

/// The retention rule in force. An age of `None` is for ever.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub age_micros: Option<u64>,
    pub commits: u64,
    pub now: Now,
}

/// The present, on the clock by which a rule measures age.
#[derive(Clone, Copy)]
pub(super) enum Now {
    /// The store's own time, which a step of the wall clock cannot hurry.
    Steady(i64),
    /// The wall clock, for an age that the caller gives.
    Wall(i64),
}

impl Rule {
    fn is_too_old(&self, version: &VersionRecord) -> bool {
        match self.now {
            Now::Steady(now) => is_older(version.steady_time(), now, self.age_micros),
            Now::Wall(now) => is_older(version.time, now, self.age_micros),
        }
    }
}

pub(super) fn is_older(time: i64, now: i64, age_micros: Option<u64>) -> bool {
    // An age of zero also takes what a clock that ran ahead has stamped.
    age_micros.is_some_and(|age| age == 0 || now > time && now.abs_diff(time) > age)
}

/// All that the rule lets go, what has expired already included. Tags are not considered.
pub(super) fn expirable_versions(
    files: &Files,
    reader: Reader<'_>,
    head: &Head,
    rule: Rule,
) -> Result<Expired> {
    let expired = reader.expired()?;
    // A dropped table's commits do not count, or it would never go.
    let directory = Directory::load(files, reader, head.directory)?;
    let mut commits: HashMap<TableId, u64> = directory.ids().map(|table| (table, 0)).collect();
    let mut ranges: Vec<(Version, Version)> = Vec::new();
    reader.scan_versions(head.version, &expired, |version, record| {
        let mut is_kept = version == head.version || !rule.is_too_old(&record);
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
    Ok(expired.union(&Expired::of(ranges)))
}
