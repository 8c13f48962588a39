//! Expiring versions and freeing their space. The order of the steps is what makes it safe beside everyone else.

use std::time::Duration;

use bergy_format::record::{Expirations, Expired as VersionSet, Head};

use super::census::{Census, Holder, pins, without};
use super::holds::Kept;
use super::retention::{Overrides, Sacrifice, is_older, micros_of, retained};
use crate::Result;
use crate::cache::CacheKey;
use crate::call::CallContext;
use crate::catalog::{Content, Reader, RecordId, walk};
use crate::commit::{Claim, Committer};
use crate::disk::{DATA, FileName, LOG, LockId};
use crate::piece::Files;

/// Few enough that writers hardly wait, and that a nearly full disk has room for the commit.
const REMOVALS_PER_COMMIT: usize = 2048;

/// How to vacuum. What is set here holds for every table, and the rest comes from the stored retention rules.
#[derive(Clone, Debug, Default)]
pub struct VacuumOptions {
    overrides: Overrides,
    sacrifice: Sacrifice,
    dry_run: bool,
    cause: Cause,
}

/// Who wants a vacuum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Cause {
    #[default]
    Request,
    Schedule,
    SizeCap,
}

impl VacuumOptions {
    /// The stored rule.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps every version that is younger than this.
    pub fn older_than(self, age: Duration) -> Self {
        let age = Some(u64::try_from(age.as_micros()).unwrap_or(u64::MAX));
        Self { overrides: Overrides { age, ..self.overrides }, ..self }
    }

    /// Keeps so many of each table's newest user commits, at any age. The newest version is always kept.
    pub fn keep(self, commits: u64) -> Self {
        Self { overrides: Overrides { commits: Some(commits), ..self.overrides }, ..self }
    }

    /// Only reports what it would do.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub(super) fn automatic() -> Self {
        Self { cause: Cause::Schedule, ..Self::default() }
    }

    pub(super) fn for_cap(sacrifice: Sacrifice) -> Self {
        Self { sacrifice, cause: Cause::SizeCap, ..Self::default() }
    }
}

/// What a vacuum did, and what holds the files that main's newest version does not need.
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
    /// Bytes that only branches need.
    pub held_by_branches: u64,
    /// Bytes that only cursors need.
    pub held_by_cursors: u64,
    /// Bytes that only open scans, snapshots and transactions need.
    pub held_by_readers: u64,
    /// Bytes that versions within the retention rule need.
    pub held_by_retention: u64,
}

/// What the marking step decided.
struct Marks {
    head: Head,
    kept: Kept,
    expired: Expirations,
    newly_expired: u64,
}

/// What the catalog still needs, and what it does not.
struct Sweep {
    census: Census,
    /// Recovery reads the log from this segment on.
    first_needed_segment: u64,
    /// Commits may yet add to this segment and later ones.
    tail_segment: u64,
    dead_records: Vec<RecordId>,
    live_bytes: u64,
}

/// What commits may cost until the next vacuum is due.
fn full_allowance(files: &Files, head: &Head, expired: &VersionSet) -> u64 {
    files.tuning.vacuum_allowance(head.version.0.saturating_sub(expired.count()))
}

/// Whether no commit has followed the last vacuum, and another would free nothing.
pub(super) fn is_futile(committer: &Committer) -> Result<bool> {
    let is_unspent = committer.versions.catalog.read(|reader| {
        let head = reader.head()?;
        Ok(head.allowance == full_allowance(&committer.files, &head, &reader.expired()?))
    })?;
    if !is_unspent {
        return Ok(false);
    }
    let preview = vacuum(committer, &CallContext::default(), &VacuumOptions::new().dry_run(true))?;
    Ok(preview.versions_expired == 0 && preview.files_removed == 0)
}

pub(crate) fn vacuum(committer: &Committer, call: &CallContext, options: &VacuumOptions) -> Result<Vacuumed> {
    let files = &committer.files;
    let catalog = &committer.versions.catalog;
    let claim = if options.cause == Cause::Request { Claim::Vacuum } else { Claim::Drop };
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
    let retained = catalog.read(|reader| retained(files, reader, options.overrides, &options.sacrifice))?;
    let mark = |reader: Reader<'_>| {
        let head = reader.head()?;
        let kept = Kept::new(reader, &retained, &options.sacrifice)?;
        let expired = kept.expire_the_rest(reader)?;
        Ok(Marks { newly_expired: expired.store.count() - reader.expired()?.count(), head, kept, expired })
    };
    let marks = match options.dry_run {
        true => catalog.read(mark)?,
        false => committer.edit(call, claim, |reader, edit| {
            let marks = mark(reader)?;
            let head = &marks.head;
            let allowance = full_allowance(files, head, &marks.expired.store);
            let clock = edit.observe_clock(files, reader, head)?;
            edit.set_expirations(&marks.expired)?;
            edit.set_head(&Head { allowance, vacuumed_at: clock.steady, clock, ..head.clone() })?;
            Ok(marks)
        })?,
    };
    report.versions_expired = marks.newly_expired;

    // 3. Look for pins, and then for what nothing needs.
    let pinned = pins(files, marks.head.version)?;
    let sweep = catalog.read(|reader| sweep(files, reader, &marks, &pinned))?;

    // 4. A marked version is never read again, so its files can go first and make room for removing its records.
    let mut unnamed = Vec::new();
    for name in candidates {
        call.check_cancelled()?;
        let bytes = || files.dir.len(files.dir.path(name)).map(Option::unwrap_or_default);
        let Some(uses) = sweep.census.files.get(&name) else {
            unnamed.push(name);
            continue;
        };
        let held = match uses {
            _ if uses.has(Holder::Main) => continue,
            _ if uses.has(Holder::Branch) => &mut report.held_by_branches,
            _ if uses.has(Holder::Retention) => &mut report.held_by_retention,
            _ if uses.has(Holder::Tag) => &mut report.held_by_tags,
            _ if uses.has(Holder::Fork) => &mut report.held_by_branches,
            _ if uses.has(Holder::Cursor) => &mut report.held_by_cursors,
            _ => &mut report.held_by_readers,
        };
        *held += bytes()?;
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
    if report.files_removed > 0 && marks.head.max_size.is_some() {
        // A power cut could otherwise bring the files back, beside those that have taken their room.
        let for_the_cap = [DATA, LOG].map(|folder| files.dir.sync_folder(folder));
        for_the_cap.into_iter().collect::<Result<()>>()?;
    }

    // Readers wait while the catalog is compacted, so that happens only for a large gain, or when space is wanted.
    let slack = match options.cause == Cause::Schedule {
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

fn sweep(files: &Files, reader: Reader<'_>, marks: &Marks, pinned: &VersionSet) -> Result<Sweep> {
    let now = reader.head()?.clock.steady;
    let key_age = reader.retention()?.commit_keys.map(micros_of);
    let mut sweep = Sweep {
        first_needed_segment: reader.first_needed_segment()?,
        tail_segment: reader.tail_segment()?,
        census: Census::new(pinned.clone()),
        dead_records: Vec::new(),
        live_bytes: 0,
    };
    walk(reader, &without(&marks.expired, pinned), &mut |item| {
        if let Content::Entry { table, until, entry } = item.content {
            sweep.census.count(&item, &marks.kept, table, entry, until);
            if !item.is_needed {
                files.cache.remove(CacheKey::Payload(entry.body.location()));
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
