//! Records every moment at which a fault could strike, and checks what the next process finds.

use std::sync::Arc;

use bergy::{Options, Store};
use bergy_tests::{Call, Io, SimDisk, Tap, Verdict};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::campaign::{Checked, ensure};
use crate::sample::{self, MANY, STORE};
use crate::state::{self, State};
use crate::workload::{Kind, Promise};

/// A disk just before an I/O, and what has been promised by then.
pub struct Moment {
    pub disk: SimDisk,
    pub promise: Promise,
    pub label: String,
}

/// Keeps a copy of a disk from before each I/O that changes it.
pub struct Recorder {
    pub tap: Tap,
    disk: SimDisk,
    seen: Arc<Mutex<Vec<(Call, String, SimDisk)>>>,
    pub moments: Vec<Moment>,
}

impl Recorder {
    pub fn new(disk: &SimDisk, verdict: impl Fn(Io<'_>) -> Verdict + Send + Sync + 'static) -> Recorder {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, inner) = (seen.clone(), disk.clone());
        let tap = Tap::new(disk.clone(), move |io| {
            if io.call.changes_disk() || io.call == Call::List {
                log.lock().push((io.call, io.path.display().to_string(), inner.fork()));
            }
            verdict(io)
        });
        Recorder { tap, disk: disk.clone(), seen, moments: Vec::new() }
    }

    /// Ends a step that led from `before` to `after`, and holds it to the rules on listing and renaming.
    pub fn end(&mut self, step: &str, kind: Kind, before: &Promise, after: &Promise) -> Checked {
        for (number, (call, path, disk)) in self.seen.lock().drain(..).enumerate() {
            ensure!(call != Call::List || matches!(kind, Kind::Cleanup | Kind::Copy), "{step} lists {path}");
            ensure!(call != Call::Rename || kind == Kind::Copy, "{step} renames {path}");
            let label = format!("before I/O {number} of {step:?} ({call:?} {path})");
            self.moments.push(Moment { disk, promise: before.or(after), label });
        }
        self.moments.push(Moment {
            disk: self.disk.fork(),
            promise: after.clone(),
            label: format!("after {step:?}"),
        });
        Ok(())
    }
}

/// Checks that the store shows what was promised, and returns the promise to go on showing that.
pub fn holds(store: &Store, disk: &SimDisk, promise: &Promise) -> Checked<Promise> {
    let (found, version) = (State::of(store, disk)?, store.version()?);
    let expected = || promise.states.iter().map(|state| state.outline()).collect::<Vec<_>>().join(" or ");
    ensure!(
        promise.states.iter().any(|state| **state == found),
        "found {}, not {}",
        found.outline(),
        expected()
    );
    ensure!(version >= promise.version, "version {} was lost", promise.version);
    Ok(Promise { states: vec![Arc::new(found)], version })
}

/// Commits a new table with rows, and returns what is promised then.
pub fn write(store: &Store, promise: &Promise, rng: &mut Rng) -> Checked<Promise> {
    let name = format!("new {}", rng.u32(..));
    let count = if rng.u8(..4) == 0 { MANY } else { 2 };
    let (_, commit) =
        store.transact(|tx| tx.create_table(sample::table(&name))?.append(sample::rows(0..count, "new")))?;
    let mut lines: Vec<_> = (0..count).map(|id| format!("id={id};site={};note=new {id};", id % 2)).collect();
    lines.sort_unstable();
    let with_table = |state: &Arc<State>| {
        let mut state = State::clone(state);
        state.tables.insert(name.clone(), lines.clone());
        Arc::new(state)
    };
    Ok(Promise { states: promise.states.iter().map(with_table).collect(), version: commit.version })
}

/// Opens a disk that a fault left. It keeps the promise, passes `verify` and takes a new write.
/// Returns the moments of that, for a second fault.
pub fn recover(disk: &SimDisk, promise: &Promise, options: &Options, rng: &mut Rng) -> Checked<Vec<Moment>> {
    let mut recorder = Recorder::new(disk, |_| Verdict::Proceed);
    let exists = disk.files().iter().any(|path| *path == std::path::Path::new(STORE).join("catalog.redb"));
    let store = sample::open(&recorder.tap, STORE, options)?;
    recorder.end("reopen", if exists { Kind::Quiet } else { Kind::Copy }, promise, promise)?;
    let mut found = holds(&store, disk, promise)?;
    // Half of the checks come before the write, since it may repair what was wrong.
    let verified = rng.bool();
    if verified {
        state::verify(&store)?;
    }
    // A killed process may have left a backup whose name is not yet durable, and reading it changes nothing.
    let unsettled = promise.states.iter().filter(|state| state.backup != found.states[0].backup);
    found.states.extend(unsettled.cloned().collect::<Vec<_>>());
    recorder.end("read after recovery", Kind::Quiet, promise, &found)?;
    let written = write(&store, &found, rng)?;
    recorder.end("write after recovery", Kind::Write, &found, &written)?;
    if rng.u8(..4) == 0 {
        store.vacuum_with(sample::everything())?;
        recorder.end("vacuum after recovery", Kind::Cleanup, &written, &written)?;
    }
    holds(&store, disk, &written)?;
    if !verified {
        state::verify(&store)?;
    }
    store.close()?;
    recorder.end("close after recovery", Kind::Quiet, &written, &written)?;
    Ok(recorder.moments)
}
