//! Expiring versions and freeing their space. The order of the steps is what makes it safe beside everyone else.

use std::collections::BTreeMap;
use std::time::Duration;

use bergy_format::Version;
use bergy_format::record::{Expired, Head};

use super::retention::{Now, Rule, expirable_versions, is_older};
use crate::Result;
use crate::cache::CacheKey;
use crate::call::CallContext;
use crate::catalog::{Content, Reader, RecordId, walk};
use crate::commit::{Claim, Committer};
use crate::disk::{DATA, FileName, LOG, LockId, file_of};
use crate::piece::Files;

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

/// Three sets of versions, each within the one before it.
struct Marks {
    /// Those that the retention rule lets go.
    unretained: Expired,
    /// Those of them that have no tag. They can no longer be opened.
    expired: Expired,
    /// Those of them that nobody has pinned.
    removable: Expired,
}

/// What the catalog still needs, and what it does not.
#[derive(Default)]
struct Sweep {
    holders: BTreeMap<FileName, Holder>,
    /// Recovery reads the log from this segment on.
    first_needed_segment: u64,
    /// Commits may yet add to this segment and later ones.
    tail_segment: u64,
    dead_records: Vec<RecordId>,
    live_bytes: u64,
}

pub(crate) fn vacuum(committer: &Committer, call: &CallContext, options: &VacuumOptions) -> Result<Vacuumed> {
    let files = &committer.files;
    let catalog = &committer.versions.catalog;
    let claim = if options.is_automatic { Claim::Drop } else { Claim::Vacuum };
    let catalog_len = || Ok::<_, crate::Error>(files.dir.len(catalog.path().clone())?.unwrap_or(0));
    let len_before = catalog_len()?;
    let mut report = Vacuumed::default();

    // 1. Files whose writer is gone. Whatever that writer committed is in the catalog by step 3.
    let mut candidates = Vec::new();
    for name @ (folder, key) in files.dir.payload_files()? {
        if folder != DATA || !files.locks.is_held(LockId::Stager(key.origin))? {
            candidates.push(name);
        }
    }

    // 2. Mark. From this commit on, nobody can newly pin a marked version.
    let unretained = catalog.read(|reader| unretained_versions(files, reader, options))?;
    let mark = |reader: Reader<'_>| {
        let mut untagged = unretained.clone();
        reader.tags()?.into_values().for_each(|tagged| untagged.remove(tagged, tagged));
        let before = reader.expired()?;
        let expired = before.union(&untagged);
        Ok((expired.count() - before.count(), expired, reader.head()?))
    };
    let (newly_expired, expired, head) = match options.dry_run {
        true => catalog.read(mark)?,
        false => committer.edit(call, claim, |reader, edit| {
            let (newly_expired, expired, head) = mark(reader)?;
            let allowance = files.tuning.vacuum_allowance(head.version.0.saturating_sub(expired.count()));
            let clock = head.clock.observing(files.dir.now());
            edit.set_expired(&expired)?;
            edit.set_head(&Head { allowance, vacuumed_at: clock.steady, clock, ..head.clone() })?;
            Ok((newly_expired, expired, head))
        })?,
    };
    report.versions_expired = newly_expired;

    // 3. Look for pins, and then for what nothing needs.
    let mut removable = expired.clone();
    if let Some(oldest) = files.locks.pins(LockId::Since, head.version)?.first() {
        removable.remove(*oldest, head.version);
    }
    files.locks.pins(LockId::Reader, head.version)?.into_iter().for_each(|pin| removable.remove(pin, pin));
    let marks = Marks { unretained: unretained.union(&expired), expired, removable };
    let sweep = catalog.read(|reader| sweep(files, reader, &marks))?;

    // 4. A marked version is never read again, so its files can go first and make room for removing its records.
    let mut unnamed = Vec::new();
    for name in candidates {
        call.check_cancelled()?;
        let bytes = || files.dir.len(files.dir.path(name)).map(Option::unwrap_or_default);
        match sweep.holders.get(&name) {
            Some(Holder::Newest) => {}
            Some(Holder::Retention) => report.held_by_retention += bytes()?,
            Some(Holder::Tag) => report.held_by_tags += bytes()?,
            Some(Holder::Reader) => report.held_by_readers += bytes()?,
            None => unnamed.push(name),
        }
    }
    let unneeded = |first_needed_segment: u64| {
        move |(folder, key): &mut FileName| *folder != LOG || key.origin < first_needed_segment
    };
    let mut remove = |name: FileName| {
        call.check_cancelled()?;
        let freed =
            if options.dry_run { Some(files.dir.freeable(name)?) } else { files.dir.discard(name)? };
        report.files_removed += u64::from(freed.is_some());
        report.bytes_freed += freed.unwrap_or(0);
        Ok::<_, crate::Error>(())
    };
    if options.dry_run {
        let tail = catalog.read(|reader| reader.tail_segment())?;
        unnamed.extract_if(.., unneeded(tail)).try_for_each(remove)?;
        return Ok(report);
    }
    unnamed.extract_if(.., unneeded(sweep.first_needed_segment)).try_for_each(&mut remove)?;
    let tail = sweep.tail_segment;
    for records in sweep.dead_records.chunks(REMOVALS_PER_COMMIT) {
        committer.edit(call, claim, |_, edit| {
            records.iter().for_each(|record| edit.remove(record));
            Ok(())
        })?;
    }

    // 5. After a checkpoint, recovery needs no segment that was sealed when step 3 looked.
    committer.checkpoint(call, claim)?;
    unnamed.extract_if(.., unneeded(tail)).try_for_each(remove)?;
    files.log.close_files();

    // Readers wait while the catalog is compacted, so that happens only for a large gain, or on request.
    let slack = match options.is_automatic {
        true => 4 * sweep.live_bytes + (8 << 20),
        false => 2 * sweep.live_bytes + (256 << 10),
    };
    if catalog_len()? > slack {
        committer.compact_catalog()?;
    }
    report.bytes_freed += len_before.saturating_sub(catalog_len()?);
    // On a disk that is still full, the next write tries again.
    let _ = committer.fill_reserve();
    Ok(report)
}

fn unretained_versions(files: &Files, reader: Reader<'_>, options: &VacuumOptions) -> Result<Expired> {
    let head = reader.head()?;
    let stored = reader.retention()?;
    let clock = head.clock.observing(files.dir.now());
    let (age, now) = match options.older_than {
        Some(age) => (Some(age), Now::Wall(clock.wall)),
        None => (stored.age.map(Duration::from_secs), Now::Steady(clock.steady)),
    };
    let age_micros = age.map(|age| u64::try_from(age.as_micros()).unwrap_or(u64::MAX));
    expirable_versions(
        files,
        reader,
        &head,
        Rule { age_micros, commits: options.keep.unwrap_or(stored.commits), now },
    )
}

fn sweep(files: &Files, reader: Reader<'_>, marks: &Marks) -> Result<Sweep> {
    let now = reader.head()?.clock.steady;
    let key_age = reader.retention()?.commit_keys.map(|seconds| seconds.saturating_mul(1_000_000));
    let mut sweep = Sweep {
        first_needed_segment: reader.first_needed_segment()?,
        tail_segment: reader.tail_segment()?,
        ..Sweep::default()
    };
    walk(reader, &marks.removable, &mut |item| {
        if let Content::Entry { until, entry, .. } = item.content {
            let holders = [
                (&marks.unretained, Holder::Retention),
                (&marks.expired, Holder::Tag),
                (&marks.removable, Holder::Reader),
            ];
            let holder = match until {
                Version::LIVE => Some(Holder::Newest),
                _ => holders
                    .into_iter()
                    .find_map(|(set, holder)| set.spares(entry.from, until).then_some(holder)),
            };
            match holder {
                Some(holder) => {
                    let strongest = sweep.holders.entry(file_of(entry.body.location())).or_insert(holder);
                    *strongest = holder.min(*strongest);
                }
                None => files.cache.remove(CacheKey::Payload(entry.body.location())),
            }
        }
        let is_old_key =
            matches!(&item.content, Content::CommitKey(first) if is_older(first.steady_time(), now, key_age));
        match item.is_needed && !is_old_key {
            true => sweep.live_bytes += item.bytes(),
            false => sweep.dead_records.push(item.id()),
        }
        Ok(())
    })?;
    Ok(sweep)
}
