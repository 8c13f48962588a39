//! Several processes on one simulated disk, with maintenance at work. Some die at any I/O, the clock steps, and the
//! power may be cut at every moment.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bergy::unstable::{self, Disk};
use bergy::{Options, Result, Store};
use bergy_tests::{Call, Loss, SimDisk, Tap, Verdict};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::campaign::{self, Checked, ensure};
use crate::sample::{self, MANY, STORE, everything, ids, rows, table};
use crate::state;

const TABLES: [&str; 3] = ["a", "b", "keyed"];

/// A handle that stands for a process. From its last I/O on, none reaches the disk.
struct Process {
    store: Option<Store>,
    ios_left: Arc<AtomicI64>,
}

impl Process {
    fn start(disk: &SimDisk, moments: &Arc<Mutex<Vec<SimDisk>>>, options: &Options) -> Result<Process> {
        let ios_left = Arc::new(AtomicI64::new(i64::MAX));
        let (left, inner, moments) = (ios_left.clone(), disk.clone(), moments.clone());
        let tap = Tap::new(disk.clone(), move |io| {
            let counts = i64::from(io.call.changes_disk());
            if left.fetch_sub(counts, Relaxed) < counts {
                return Verdict::Fail(std::io::ErrorKind::Other);
            }
            moments.lock().extend(io.call.changes_disk().then(|| inner.fork()));
            Verdict::Proceed
        });
        Ok(Process { store: Some(sample::open(&tap, STORE, options)?), ios_left })
    }

    fn kill(&mut self) {
        self.ios_left.store(-1, Relaxed);
        self.store = None;
    }
}

/// Commits by their number. The nth adds the same ids to every table.
#[derive(Clone, Default)]
struct Ledger {
    /// Acknowledged, or seen by any process.
    certain: BTreeSet<i64>,
    /// Their writers died.
    possible: BTreeSet<i64>,
}

fn ids_of(commit: i64) -> std::ops::Range<i64> {
    commit * MANY..commit * MANY + if commit % 5 == 0 { MANY } else { 2 }
}

impl Ledger {
    /// Returns the commits that the store has.
    fn check(&self, store: &Store) -> Checked<BTreeSet<i64>> {
        let snapshot = store.snapshot()?;
        let found = ids(&snapshot.table(TABLES[0])?)?;
        let commits: BTreeSet<_> = found.iter().map(|id| id / MANY).collect();
        ensure!(found == Vec::from_iter(commits.iter().copied().flat_map(ids_of)), "a commit is not whole");
        for name in &TABLES[1..] {
            ensure!(ids(&snapshot.table(name)?)? == found, "a commit is missing from {name}");
        }
        ensure!(self.certain.is_subset(&commits), "{:?} were lost", self.certain.difference(&commits));
        let surplus = &(&commits - &self.certain) - &self.possible;
        ensure!(surplus.is_empty(), "{surplus:?} came from nowhere");
        Ok(commits)
    }
}

fn act(store: &Store, commit: Option<i64>, rng: &mut Rng) -> Result<()> {
    let Some(commit) = commit else {
        return match rng.u8(..4) {
            0 => store.compact().map(drop),
            1 => store.vacuum_with(everything()).map(drop),
            2 => store.table("keyed")?.update([("site", "site + 2")], "id % 7 = 0").map(drop),
            _ => unstable::maintain(store),
        };
    };
    let transaction = store.begin()?;
    for name in TABLES {
        transaction.table(name)?.append(rows(ids_of(commit), "row"))?;
    }
    transaction.commit().map(drop)
}

fn trial(rng: &mut Rng, cuts: &AtomicU64) -> Checked {
    let disk = SimDisk::new(rng.u64(..));
    if rng.bool() {
        disk.act_as_windows();
    }
    sample::open(&disk, STORE, &sample::options())?.transact(|tx| {
        tx.create_table(table("a")).and(tx.create_table(table("b").partition_by("site")))?;
        tx.create_table(table("keyed").primary_key(["id"]))
    })?;
    let moments = Arc::new(Mutex::new(Vec::new()));
    let start = || Process::start(&disk, &moments, &sample::options());
    let mut processes = [start()?, start()?, start()?];
    let watched = Tap::new(disk.clone(), |io| {
        let only_syncs = matches!(io.call, Call::Sync | Call::SyncDir);
        assert!(only_syncs || !io.call.changes_disk(), "a read-only handle did {io:?}");
        Verdict::Proceed
    });
    let reader = sample::open(&watched, STORE, &sample::options().read_only(true))?;
    let mut ledger = Ledger::default();
    let today = disk.now();
    for step in 0..24 {
        let process = &mut processes[rng.usize(..3)];
        let commit = (rng.u8(..3) > 0).then_some(step);
        ledger.possible.extend(commit);
        let before = ledger.clone();
        if process.store.is_none() {
            *process = start()?;
        }
        let dies = rng.u8(..3) == 0;
        if dies {
            process.ios_left.store(rng.i64(0..14), Relaxed);
        }
        let outcome = act(process.store.as_ref().unwrap(), commit, rng);
        ledger.certain.extend(commit.filter(|_| outcome.is_ok()));
        match rng.u8(..4) {
            _ if dies => process.kill(),
            0 => process.store = outcome.map(|()| None)?,
            _ => outcome?,
        }
        let seen = ledger.check(&reader).map_err(|problem| format!("step {step}: {problem}"))?;
        // What any reader has seen must outlast a power cut.
        ledger.certain = seen;
        if let Some(store) = &processes[rng.usize(..3)].store {
            ledger.certain = ledger.check(store)?;
        }
        if rng.u8(..6) == 0 {
            disk.set_time(
                [SystemTime::UNIX_EPOCH, today, today + Duration::from_secs(1 << 30)][rng.usize(..3)],
            );
        }

        let mut moments = std::mem::take(&mut *moments.lock());
        if campaign::setting("BERGY_POWER_CUTS").is_none() {
            moments = Vec::from_iter(rng.choice(moments));
        }
        for (moment, promised) in moments.iter().map(|moment| (moment, &before)).chain([(&disk, &ledger)]) {
            let store = sample::open(&moment.power_cut(Loss::Some, rng.u64(..)), STORE, &sample::options())?;
            promised.check(&store).map_err(|problem| format!("a cut in step {step}: {problem}"))?;
            cuts.fetch_add(1, Relaxed);
        }
    }
    state::verify(&reader)
}

#[test]
fn processes_that_die_at_any_io_and_power_cuts_lose_no_commit() {
    let (count, cuts) =
        (campaign::setting("BERGY_POWER_CUTS").map_or(6, |cuts| cuts / 1000), AtomicU64::new(0));
    campaign::run(count, |_, rng| trial(rng, &cuts));
    campaign::report(cuts.into_inner(), &format!("power cuts in {count} stores of three writers that die"));
}
