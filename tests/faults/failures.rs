//! The Nth I/O fails, once or for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bergy::{Error, ErrorKind, Store};
use bergy_tests::{Call, Loss, SimDisk, Tap, Verdict};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::campaign::{self, Checked, ensure};
use crate::recovery::{holds, recover, write};
use crate::sample::{self, STORE};
use crate::state;
use crate::workload::{Kind, Promise, WORKLOADS, Workload};

/// Counts I/Os, and fails those from `first` up to `end`.
struct Fault {
    seen: AtomicU64,
    first: u64,
    end: AtomicU64,
    /// The numbers of those that were syncs.
    syncs: Mutex<Vec<u64>>,
}

impl Fault {
    fn on(disk: &SimDisk, first: u64, end: u64) -> (Arc<Fault>, Tap) {
        let fault = Arc::new(Fault {
            seen: AtomicU64::new(0),
            first,
            end: AtomicU64::new(end),
            syncs: Mutex::default(),
        });
        let (shared, inner) = (fault.clone(), disk.clone());
        let tap = Tap::new(disk.clone(), move |io| {
            let number = shared.seen.fetch_add(1, Relaxed);
            shared.syncs.lock().extend(matches!(io.call, Call::Sync | Call::SyncDir).then_some(number));
            if !(first..shared.end.load(Relaxed)).contains(&number) {
                return Verdict::Proceed;
            }
            if io.call == Call::Sync {
                inner.fail_sync(io.path, Loss::Some, number).unwrap();
            }
            Verdict::Fail(std::io::ErrorKind::Other)
        });
        (fault, tap)
    }

    fn has_struck(&self) -> bool {
        self.seen.load(Relaxed) > self.first
    }

    fn mend(&self) {
        self.end.store(0, Relaxed);
    }
}

fn check_kind(error: &Error) -> Checked {
    let kind = error.kind();
    ensure!(matches!(kind, ErrorKind::Io | ErrorKind::OutcomeUnknown), "a failed I/O gave {kind:?}: {error}");
    Ok(())
}

/// Runs the workload until the fault has struck. Returns the store, if it is open, and what it has promised.
fn run_until_struck(workload: &Workload, tap: &Tap, fault: &Fault) -> Checked<(Option<Store>, Promise)> {
    let store = match sample::open(tap, STORE, &workload.options()) {
        Ok(store) => store,
        Err(error) => {
            return check_kind(&error).map(|()| (None, workload.before_open.or(&workload.promises[0])));
        }
    };
    for (step, promises) in workload.steps.iter().zip(workload.promises.windows(2)) {
        let promise = match (step.run)(&store) {
            Ok(()) if !fault.has_struck() => continue,
            Ok(()) => promises[1].clone(),
            Err(error) => {
                check_kind(&error).map_err(|problem| format!("{}: {problem}", step.name))?;
                let unknown = error.kind() == ErrorKind::OutcomeUnknown || step.kind == Kind::Copy;
                if unknown { promises[0].or(&promises[1]) } else { promises[0].clone() }
            }
        };
        return Ok((Some(store), promise));
    }
    store.close().or_else(|error| check_kind(&error))?;
    Ok((None, workload.promises.last().unwrap().clone()))
}

fn trial(workload: &Workload, nth: u64, for_good: bool, rng: &mut Rng) -> Checked {
    let disk = workload.disk();
    let (fault, tap) = Fault::on(&disk, nth, if for_good { u64::MAX } else { nth + 1 });
    let (store, mut promise) = run_until_struck(workload, &tap, &fault)?;
    ensure!(fault.has_struck(), "the workload is not the same on every run");
    if let Some(store) = &store {
        if for_good {
            match store.snapshot().and_then(|snapshot| state::tables(&snapshot)) {
                Ok(tables) => {
                    ensure!(promise.states.iter().any(|state| state.tables == tables), "wrong rows")
                }
                Err(error) => check_kind(&error)?,
            }
        }
        // Either the disk comes back and the same handle goes on, or the machine is switched off.
        if !for_good || rng.bool() {
            fault.mend();
            holds(store, &disk, &promise)?;
            promise = write(store, &promise, rng)?;
            holds(store, &disk, &promise)?;
        }
    } else if !for_good {
        promise = write(&sample::open(&disk, STORE, &workload.options())?, &promise, rng)?;
    }
    recover(&disk.power_cut(Loss::Some, rng.u64(..)), &promise, &workload.options(), rng).map(drop)
}

/// Fails each sync or each other I/O, or in the quick slice an even sample of them.
fn fail_each(syncs: bool, what: &str) {
    let mut cases = Vec::new();
    for (number, workload) in WORKLOADS.iter().enumerate() {
        let (fault, tap) = Fault::on(&workload.disk(), u64::MAX, u64::MAX);
        run_until_struck(workload, &tap, &fault).unwrap();
        let chosen = (0..fault.seen.load(Relaxed)).filter(|nth| fault.syncs.lock().contains(nth) == syncs);
        cases.extend(chosen.flat_map(|nth| [(number, nth, false), (number, nth, true)]));
    }
    let all = cases.len() as u64;
    let count = campaign::setting("BERGY_FAILURES").unwrap_or(100).min(all);
    campaign::run(count, |number, rng| {
        let (workload, nth, for_good) =
            cases[rng.u64(number * all / count..(number + 1) * all / count) as usize];
        trial(&WORKLOADS[workload], nth, for_good, rng).map_err(|problem| {
            format!("workload {workload}, I/O {nth}, for good: {for_good}: {problem}").into()
        })
    });
    campaign::report(
        count,
        &format!("failed {what}, of the {all} there are when each fails once and for good"),
    );
}

#[test]
fn a_failure_of_any_sync_is_reported_and_loses_no_commit() {
    fail_each(true, "syncs");
}

#[test]
fn a_failure_of_any_other_io_is_reported_and_loses_no_commit() {
    fail_each(false, "other I/Os");
}
