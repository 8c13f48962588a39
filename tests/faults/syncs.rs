//! The proof that the power-cut test can fail: it does with each of the engine's syncs left out in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bergy::unstable;
use bergy_tests::{Call, Io, Loss, Verdict};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::campaign::{self, Checked, ensure};
use crate::power::{cut, record};
use crate::recovery::Moment;
use crate::workload::{WORKLOADS, Workload};

/// A line of the engine.
type Site = (PathBuf, u32);

/// How the engine's source spells a sync.
const CALLS: [&str; 5] =
    [".sync(", ".sync_folder(", ".sync_ancestors(", "make_durable(", "note_sync_site();"];
/// Only `disk` and the catalog's backend may use these, since they record no site.
const RAW_CALLS: [&str; 2] = [".sync_data(", ".sync_dir("];
/// The syncs whose lack these workloads cannot show.
const EXCUSED: [&str; 5] = [
    // These two follow a failure or a kill, so `edits.rs` leaves them out.
    "self.segment.sync()",
    "_for_a_reader =",
    // It only gives the disk a head start on the sync that ends a large file.
    "early_sync =",
    // It matters only after a backup was killed, which `unattended.rs` does.
    "after_a_kill =",
    // It loses no data, and the tests of the size cap miss it.
    "for_the_cap =",
];

/// Adds the sites under a path, each with whether it is excused. A function that tracks its caller has none: each call
/// of it is one.
fn find_sites(root: &Path, path: &Path, sites: &mut BTreeMap<Site, bool>) {
    if let Ok(entries) = root.join(path).read_dir() {
        return entries.for_each(|entry| find_sites(root, &path.join(entry.unwrap().file_name()), sites));
    }
    let may_be_raw = path.starts_with("engine/src/disk") || path.ends_with("catalog/backend.rs");
    let mut tracked_until = None;
    for (number, line) in (1..).zip(std::fs::read_to_string(root.join(path)).unwrap().lines()) {
        let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
        assert!(may_be_raw || !has(&RAW_CALLS), "{}:{number} syncs with no site", path.display());
        if let Some(indent) = line.strip_suffix("#[track_caller]") {
            tracked_until = Some(format!("{indent}}}"));
        }
        tracked_until.take_if(|end| end == line);
        if tracked_until.is_none() && has(&CALLS) {
            sites.insert((path.to_owned(), number), has(&EXCUSED));
        }
    }
}

/// What one site does to one kind of file or directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Duty {
    site: Site,
    /// With `*` in place of a file's key.
    path: PathBuf,
    /// Only the catalog is written another way when it is exclusive.
    exclusive: bool,
}

impl Duty {
    fn of(io: Io<'_>, exclusive: bool) -> Option<Duty> {
        let site = unstable::sync_site().filter(|_| matches!(io.call, Call::Sync | Call::SyncDir))?;
        let keyed = io.path.extension().is_some_and(|extension| extension == "parquet" || extension == "log");
        Some(Duty {
            site: (site.file().into(), site.line()),
            path: if keyed { io.path.with_file_name("*") } else { io.path.to_owned() },
            exclusive,
        })
        .filter(|duty| !exclusive || duty.path.ends_with("catalog.redb"))
    }
}

/// Each duty, with the workloads that have it.
fn duties() -> BTreeMap<Duty, Vec<&'static Workload>> {
    let mut duties = BTreeMap::<_, Vec<_>>::new();
    for workload in WORKLOADS.iter() {
        let seen = Arc::new(Mutex::new(BTreeSet::new()));
        let log = seen.clone();
        let note = move |io: Io<'_>| {
            log.lock().extend(Duty::of(io, workload.exclusive));
            Verdict::Proceed
        };
        record(workload, &workload.disk(), note).unwrap();
        seen.lock().iter().for_each(|duty| duties.entry(duty.clone()).or_default().push(workload));
    }
    duties
}

/// The moments of a workload that leaves a duty out, and which of them come just before a sync that it leaves out.
fn record_without(duty: &Duty, workload: &'static Workload) -> Checked<(Vec<Moment>, Vec<usize>)> {
    let duty = Some(duty.clone());
    let is_skipped = Arc::new(Mutex::new(Vec::new()));
    let log = is_skipped.clone();
    let skip = move |io: Io<'_>| {
        let skips = Duty::of(io, workload.exclusive) == duty;
        log.lock().extend(matches!(io.call, Call::Sync | Call::SyncDir).then_some(skips));
        if skips { Verdict::Skip } else { Verdict::Proceed }
    };
    let moments = record(workload, &workload.disk(), skip)?;
    let syncs = (0..moments.len()).filter(|at| moments[*at].label.contains("(Sync"));
    let skips = syncs.zip(is_skipped.lock().iter()).filter(|(_, skips)| **skips).map(|(at, _)| at).collect();
    Ok((moments, skips))
}

fn is_missed(duty: &Duty, workloads: &[&'static Workload], rng: &mut Rng) -> Checked<bool> {
    let mut runs = Vec::new();
    for workload in workloads {
        let (moments, skips) = record_without(duty, workload)?;
        if cut(workload, moments.last().unwrap(), Loss::All, rng).is_err() {
            return Ok(true);
        }
        runs.push((workload, moments, skips));
    }
    // Some syncs only put two changes in order, which shows when the second survives alone. That is mostly soon.
    Ok((0..2000).any(|_| {
        let (workload, moments, skips) = &runs[rng.usize(..runs.len())];
        let later = &moments[skips[rng.usize(..skips.len())] + 1..];
        let reach = [8, 24, usize::MAX][rng.usize(..3)].min(later.len());
        cut(workload, &later[rng.usize(..reach)], Loss::Some, rng).is_err()
    }))
}

#[test]
fn leaving_out_any_one_sync_of_the_engine_loses_data() {
    let mut found = BTreeMap::new();
    find_sites(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap(), Path::new("engine/src"), &mut found);
    let is_excused = |site: &Site| found.get(site) == Some(&true);
    let sites: BTreeSet<_> = found.keys().filter(|site| !is_excused(site)).cloned().collect();
    let duties: Vec<_> = duties().into_iter().filter(|(duty, _)| !is_excused(&duty.site)).collect();
    let reached: BTreeSet<_> = duties.iter().map(|(duty, _)| duty.site.clone()).collect();
    assert_eq!(reached, sites, "the syncs that the workloads reach are not those in the source");
    campaign::run(duties.len() as u64, |number, rng| {
        let (duty, workloads) = &duties[number as usize];
        ensure!(is_missed(duty, workloads, rng)?, "no power cut showed the lack of {duty:?}");
        Ok(())
    });
    let what = format!("syncs left out in turn and each missed, from the {} places that sync", sites.len());
    campaign::report(duties.len() as u64, &what);
}
