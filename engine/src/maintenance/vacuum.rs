//! Expiring versions and freeing their space. The order of the steps is what makes it safe beside everyone else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bergy_format::record::{Expired, Head};
use bergy_format::{Version, keys};

use super::inventory::{Content, walk};
use super::retention::{Rule, beyond, count, is_older, outlives, union, without};
use super::vacuum_allowance;
use crate::Result;
use crate::cache::Key;
use crate::call::Call;
use crate::catalog::Reader;
use crate::disk::{Byte, DATA, FileName, LOG, file_of};
use crate::engine::Engine;

/// Few enough that writers hardly wait, and that a nearly full disk has room for the commit.
const REMOVALS_PER_COMMIT: usize = 2048;

/// How to vacuum. What is not set comes from the stored retention rule.
#[derive(Clone, Debug, Default)]
pub struct VacuumOptions {
    older_than: Option<Duration>,
    keep: Option<u64>,
    dry_run: bool,
    is_automatic: bool,
}

impl VacuumOptions {
    /// The stored rule.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps every version that is younger than this.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: Some(age), ..self }
    }

    /// Keeps so many of each table's newest user commits, at any age. The newest version is always kept.
    pub fn keep(self, commits: u64) -> Self {
        Self { keep: Some(commits), ..self }
    }

    /// Only reports what it would do.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(super) fn automatic() -> Self {
        Self { is_automatic: true, ..Self::default() }
    }
}

/// What a vacuum did, and what holds the files that the newest version does not need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacuumed {
    /// Versions that can no longer be read.
    pub versions_expired: u64,
    /// Data files and log segments removed.
    pub files_removed: u64,
    /// Their bytes, and those that the catalog shrank by.
    pub bytes_freed: u64,
    /// Bytes that only tagged versions need.
    pub held_by_tags: u64,
    /// Bytes that only open scans, snapshots and transactions need.
    pub held_by_readers: u64,
    /// Bytes that versions within the retention rule need.
    pub held_by_retention: u64,
}

/// Why a file stays, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Newest,
    Retention,
    Tag,
    Reader,
}

#[derive(Default)]
struct Sweep {
    holders: BTreeMap<FileName, Holder>,
    dead_keys: Vec<Vec<u8>>,
    live_bytes: u64,
}

pub(crate) fn vacuum(engine: &Arc<Engine>, call: &Call, options: &VacuumOptions) -> Result<Vacuumed> {
    let (dir, mut report) = (engine.dir(), Vacuumed::default());
    let catalog_len = || Ok::<_, crate::Error>(dir.len(engine.catalog.path().clone())?.unwrap_or(0));
    let len_before = catalog_len()?;

    // 1. Files whose writer is gone. Whatever that writer committed is in the catalog by step 3.
    let mut candidates = Vec::new();
    for name in dir.payload_files()? {
        if name.0 != DATA || !engine.locks.is_held(Byte::Stager(name.1.origin))? {
            candidates.push(name);
        }
    }

    // 2. Mark. From this commit on, nobody can newly pin a marked version.
    let unretained = engine.catalog.read(|reader| {
        let stored = reader.retention()?;
        let age = options.older_than.or(stored.age.map(Duration::from_secs));
        let age_micros = age.map(|age| u64::try_from(age.as_micros()).unwrap_or(u64::MAX));
        beyond(
            &engine.files,
            reader,
            &reader.head()?,
            Rule { age_micros, commits: options.keep.unwrap_or(stored.commits) },
        )
    })?;
    let marks = |reader: Reader<'_>| {
        let untagged =
            reader.tags()?.into_values().fold(unretained.clone(), |set, tagged| without(set, tagged, tagged));
        let before = reader.expired()?;
        let marked = union(&before, &untagged);
        Ok((count(&marked) - count(&before), marked, reader.head()?))
    };
    let (newly, marked, head) = match options.dry_run {
        true => engine.catalog.read(marks)?,
        false => engine.write_setting(call, |writer| {
            let (newly, marked, head) = marks(writer.reader())?;
            let allowance = vacuum_allowance(&engine.tuning, head.version.0.saturating_sub(count(&marked)));
            writer.put(keys::EXPIRED, &marked)?;
            writer.put(keys::HEAD, &Head { allowance, vacuumed_at: dir.now(), ..head.clone() })?;
            Ok((newly, marked, head))
        })?,
    };
    report.versions_expired = newly;

    // 3. Look for pins, and then for what nothing needs.
    let mut removable = marked.clone();
    if let Some(oldest) = engine.locks.pins(Byte::Since, head.version)?.first() {
        removable = without(removable, *oldest, head.version);
    }
    removable = engine
        .locks
        .pins(Byte::Reader, head.version)?
        .into_iter()
        .fold(removable, |set, pin| without(set, pin, pin));
    let sweep = engine
        .catalog
        .read(|reader| sweep(engine, reader, [&union(&unretained, &marked), &marked, &removable]))?;

    // 4. A marked version is never read again, so its files can go first and make room for removing its records.
    for name in candidates {
        call.go_on()?;
        let holder = sweep.holders.get(&name);
        let bytes = if holder == Some(&Holder::Newest) { 0 } else { dir.len(dir.path(name))?.unwrap_or(0) };
        match holder {
            Some(Holder::Newest | Holder::Retention) => report.held_by_retention += bytes,
            Some(Holder::Tag) => report.held_by_tags += bytes,
            Some(Holder::Reader) => report.held_by_readers += bytes,
            None if options.dry_run || dir.remove(&dir.path(name))? => {
                (report.files_removed, report.bytes_freed) =
                    (report.files_removed + 1, report.bytes_freed + bytes);
            }
            None => {}
        }
    }
    if options.dry_run {
        return Ok(report);
    }
    engine.files.log.close_files();
    for keys in sweep.dead_keys.chunks(REMOVALS_PER_COMMIT) {
        engine.write_setting(call, |writer| keys.iter().try_for_each(|key| writer.remove(key)))?;
    }
    // Readers wait while the catalog is compacted, so that happens only for a large gain, or on request.
    let slack = if options.is_automatic {
        4 * sweep.live_bytes + (8 << 20)
    } else {
        2 * sweep.live_bytes + (256 << 10)
    };
    if catalog_len()? > slack {
        engine.catalog.compact()?;
    }
    report.bytes_freed += len_before.saturating_sub(catalog_len()?);
    // On a disk that is still full, the next write tries again.
    let _ = engine.ensure_reserve();
    Ok(report)
}

/// Each set of versions is within the one before it.
fn sweep(
    engine: &Engine,
    reader: Reader<'_>,
    [unretained, marked, removable]: [&Expired; 3],
) -> Result<Sweep> {
    let (mut sweep, now) = (Sweep::default(), engine.dir().now());
    let key_age = reader.retention()?.commit_keys.map(|seconds| seconds.saturating_mul(1_000_000));
    sweep.holders.extend(reader.head()?.tail.map(|tail| ((LOG, tail.segment), Holder::Newest)));
    walk(reader, removable, &mut |item| {
        if let Content::Entry(place, entry) = item.content {
            let holder = match place.until {
                Version::LIVE => Some(Holder::Newest),
                until => {
                    [(unretained, Holder::Retention), (marked, Holder::Tag), (removable, Holder::Reader)]
                        .into_iter()
                        .find_map(|(set, holder)| outlives(set, entry.from, until).then_some(holder))
                }
            };
            match holder {
                Some(holder) => {
                    let strongest = sweep.holders.entry(file_of(entry.body.location())).or_insert(holder);
                    *strongest = holder.min(*strongest);
                }
                None => engine.files.cache.remove(Key::Payload(entry.body.location())),
            }
        }
        if !item.is_needed
            || matches!(item.content, Content::CommitKey(first) if is_older(first.time, now, key_age))
        {
            sweep.dead_keys.push(item.key.to_vec());
        } else {
            sweep.live_bytes += (item.key.len() + item.stored.len()) as u64;
        }
        Ok(())
    })?;
    Ok(sweep)
}
