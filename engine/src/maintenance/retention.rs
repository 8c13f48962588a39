//! Which versions expire.
//!
//! A version is kept for a table by a retention rule, or by a hold. It expires for the store once it is kept for none.

use std::collections::{BTreeMap, BTreeSet};

use bergy_format::record::{Expired as VersionSet, TableVersions, VersionRecord};
use bergy_format::{TableId, Version};

use crate::Result;
use crate::catalog::Reader;
use crate::piece::Files;

/// What takes the place of every stored rule for one vacuum.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overrides {
    /// Microseconds, on the wall clock.
    pub age: Option<u64>,
    pub commits: Option<u64>,
}

/// What the size cap takes beyond the rules: the versions before `floor`.
#[derive(Clone, Debug, Default)]
pub(super) struct Sacrifice {
    pub floor: Version,
    /// These lose all of those versions. Other tables keep their newest commits among them.
    pub tables: BTreeSet<TableId>,
    /// Whether the cursors of those tables lose them too.
    pub includes_cursors: bool,
}

impl Sacrifice {
    pub fn versions(&self) -> VersionSet {
        VersionSet::before(self.floor)
    }
}

/// The earliest time that an age keeps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Horizon {
    /// An age, and the store's own time, which a step of the wall clock cannot hurry.
    Steady(Option<u64>, i64),
    /// An age that the caller gives, and the wall clock.
    Wall(u64, i64),
}

impl Horizon {
    fn keeps(self, version: &VersionRecord) -> bool {
        !match self {
            Self::Steady(age, now) => is_older(version.steady_time(), now, age),
            Self::Wall(age, now) => is_older(version.time, now, Some(age)),
        }
    }
}

/// An age of `None` is for ever.
pub(super) fn is_older(time: i64, now: i64, age_micros: Option<u64>) -> bool {
    // An age of zero also takes what a clock that ran ahead has stamped.
    age_micros.is_some_and(|age| age == 0 || now > time && now.abs_diff(time) > age)
}

pub(super) fn micros_of(seconds: u64) -> u64 {
    seconds.saturating_mul(1_000_000)
}

#[derive(Clone, Copy)]
struct Rule {
    horizon: Horizon,
    commits: u64,
}

/// What the rules keep. It takes a scan of the history, so it is worked out before the write lock is taken.
pub(super) struct Retained {
    /// Each set has the version that was the newest at the scan, and all later ones.
    pub by_rule: TableVersions,
    /// The versions that changed each table, and likewise all from the newest on.
    pub changes: TableVersions,
}

/// Versions that arrive newest first.
#[derive(Default)]
struct Gathered(Vec<(Version, Version)>);

impl Gathered {
    fn add(&mut self, version: Version) {
        match self.0.last_mut() {
            Some((first, _)) if first.0 <= version.0 + 1 => *first = version,
            _ => self.0.push((version, version)),
        }
    }

    fn finish(self) -> VersionSet {
        VersionSet::of(self.0)
    }
}

/// What the scan has found of one table.
#[derive(Default)]
struct TableHistory {
    user_commits: u64,
    kept_commits: Gathered,
    changes: Gathered,
}

pub(super) fn retained(
    files: &Files,
    reader: Reader<'_>,
    overrides: Overrides,
    sacrifice: &Sacrifice,
) -> Result<Retained> {
    let head = reader.head()?;
    let stored = reader.retention()?;
    let clock = head.clock.observing(files.dir.now());
    let rule = |age: Option<u64>, commits: u64| Rule {
        horizon: match overrides.age {
            Some(age) => Horizon::Wall(age, clock.wall),
            None => Horizon::Steady(age.map(micros_of), clock.steady),
        },
        commits: overrides.commits.unwrap_or(commits),
    };
    let general = rule(stored.age, stored.commits);
    let mut own_rules = BTreeMap::new();
    for (table, own) in reader.all_properties()?.into_iter().filter(|(_, own)| own.has_own_rule()) {
        let age = own.retention_age.unwrap_or(stored.age);
        own_rules.insert(table, rule(age, own.retention_commits.unwrap_or(stored.commits)));
    }

    let named: BTreeSet<_> =
        reader.table_names(head.directory)?.into_iter().map(|(table, _)| table).collect();
    let mut young: BTreeMap<Horizon, Gathered> =
        own_rules.values().chain([&general]).map(|rule| (rule.horizon, Gathered::default())).collect();
    let mut histories: BTreeMap<TableId, TableHistory> = BTreeMap::new();
    let mut newest_commits = Gathered::default();
    reader.scan_versions(head.version, &reader.expired()?, |version, record| {
        for (horizon, versions) in &mut young {
            if version >= sacrifice.floor && horizon.keeps(&record) {
                versions.add(version);
            }
        }
        for change in &record.changes {
            let history = histories.entry(change.table).or_default();
            history.changes.add(version);
            // A dropped table's commits do not count, or it would never go.
            if change.operation.is_maintenance() || !named.contains(&change.table) {
                continue;
            }
            if history.user_commits < general.commits {
                newest_commits.add(version);
            }
            if own_rules.get(&change.table).is_some_and(|own| history.user_commits < own.commits) {
                history.kept_commits.add(version);
            }
            history.user_commits += 1;
        }
        Ok(true)
    })?;

    let onwards = VersionSet::since(head.version);
    let young: BTreeMap<_, _> =
        young.into_iter().map(|(horizon, versions)| (horizon, versions.finish().union(&onwards))).collect();
    let mut by_rule = TableVersions::for_all(young[&general.horizon].union(&newest_commits.finish()));
    for (table, own) in own_rules {
        let commits = std::mem::take(&mut histories.entry(table).or_default().kept_commits);
        by_rule.tables.insert(table, young[&own.horizon].union(&commits.finish()));
    }
    let given_up = sacrifice.versions().without(&onwards);
    for table in &sacrifice.tables {
        by_rule.tables.insert(*table, by_rule.of(*table).without(&given_up));
    }
    let changes = histories.into_iter().map(|(table, found)| (table, found.changes.finish().union(&onwards)));
    Ok(Retained { by_rule, changes: TableVersions { tables: changes.collect(), others: onwards } })
}
