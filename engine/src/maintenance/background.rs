//! Automatic maintenance. A commit notes what it made due, and a thread runs for as long as anything is.
//!
//! What makes work due is counted in the catalog, so processes that each commit once set it off too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use bergy_format::record::{Head, TableRecord};
use bergy_format::{TableId, keys};
use parking_lot::Mutex;

use super::{Planner, VacuumOptions, prepare, vacuum};
use crate::call::Call;
use crate::commit::{Actions, Published, commit};
use crate::disk::Byte;
use crate::engine::Engine;
use crate::error::no_panic;
use crate::options::Tuning;
use crate::snapshot::{Hold, View};
use crate::{Error, ErrorKind, Result};

/// What a close may rewrite, unless the process itself wrote more.
const CLOSING_BYTES: u64 = 32 << 20;
/// What a step costs at the least, so that their number is bounded too.
const STEP_BYTES: u64 = 1 << 20;
const MOST_STEPS: usize = 1000;
const DAY_MICROS: u64 = 86_400_000_000;

#[derive(Default)]
pub(crate) struct Due {
    tables: BTreeSet<TableId>,
    /// A new segment has made some other one old.
    all_tables: bool,
    vacuum: bool,
    /// Raw bytes added by users.
    written: u64,
    /// Bytes put on the disk, or no longer needed there.
    churn: u64,
}

/// A vacuum reads the whole catalog, so the more versions it leaves, the longer until the next.
pub(crate) fn vacuum_allowance(tuning: &Tuning, versions: u64) -> u64 {
    commit_cost(tuning).saturating_mul(256.max(versions / 4))
}

fn is_vacuum_due(head: &Head, now: i64) -> bool {
    head.allowance == 0 || now.abs_diff(head.vacuumed_at) > DAY_MICROS
}

fn commit_cost(tuning: &Tuning) -> u64 {
    (tuning.segment_bytes / 128).max(1)
}

impl Due {
    pub fn note_table(
        &mut self,
        table: TableId,
        before: &TableRecord,
        after: &TableRecord,
        actions: &Actions,
    ) {
        self.churn += actions.add.iter().map(|part| part.piece.bytes()).sum::<u64>();
        if actions.is_maintenance() {
            return;
        }
        self.written += actions.add.iter().map(|part| part.raw_bytes()).sum::<u64>();
        // Planning looks at every piece, so a table with many is planned less often.
        let interval = (after.entries.count / 64).next_power_of_two().max(16);
        if before.last_entry.0 / interval != after.last_entry.0 / interval
            || after.entries.count < 1024 && actions.add.iter().any(|part| part.piece.is_file())
            || actions.remove.rows() > before.rows / 8
        {
            self.tables.insert(table);
        }
    }

    pub fn note_store(&mut self, head: &mut Head, segments_before: u64, now: i64, tuning: &Tuning) {
        self.all_tables = head.segments > segments_before.max(1);
        head.allowance = head.allowance.saturating_sub(commit_cost(tuning) + self.churn);
        self.vacuum = is_vacuum_due(head, now);
    }

    fn is_empty(&self) -> bool {
        self.tables.is_empty() && !self.all_tables && !self.vacuum
    }
}

pub(crate) struct Background {
    state: Mutex<State>,
    /// The bytes that may still be rewritten. It has no bound until the store closes.
    budget: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    due: Due,
    is_running: bool,
    is_closed: bool,
    thread: Option<JoinHandle<()>>,
    written: u64,
    /// Kept here too, since what failed may also keep it from being stored.
    failure: Option<String>,
}

impl Default for Background {
    fn default() -> Self {
        Self { state: Mutex::default(), budget: Arc::new(u64::MAX.into()) }
    }
}

impl Background {
    pub fn note(&self, engine: &Arc<Engine>, published: &Published) {
        let due = &published.due;
        let mut state = self.state.lock();
        state.written += due.written;
        if due.is_empty() || !engine.options.auto_maintenance || state.is_closed {
            return;
        }
        state.due.tables.extend(&due.tables);
        state.due.all_tables |= due.all_tables;
        state.due.vacuum |= due.vacuum;
        if !state.is_running {
            let engine = engine.clone();
            state.thread =
                thread::Builder::new().name("bergy-maintenance".into()).spawn(move || work(&engine)).ok();
            state.is_running = state.thread.is_some();
        }
    }

    /// Lets the thread do what fits a bound, and waits for it.
    pub fn finish(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.budget.store(CLOSING_BYTES.max(state.written.saturating_mul(16)).min(u64::MAX - 1), SeqCst);
        let thread = state.thread.take();
        drop(state);
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }

    pub fn failure(&self, engine: &Engine) -> Result<Option<String>> {
        let own = self.state.lock().failure.clone();
        own.map_or_else(|| engine.catalog.read(|reader| reader.get(keys::FAILURE)), |own| Ok(Some(own)))
    }
}

fn work(engine: &Arc<Engine>) {
    loop {
        let mut state = engine.background.state.lock();
        let due = std::mem::take(&mut state.due);
        state.is_running = !due.is_empty();
        if !state.is_running {
            return;
        }
        drop(state);
        // The failure has been recorded, and the next commit that makes work due tries again.
        let _ = pass(engine, &due, false);
    }
}

/// Does everything that could be due, on the calling thread.
pub(crate) fn maintain_all(engine: &Arc<Engine>) -> Result<()> {
    pass(engine, &Due { all_tables: true, ..Due::default() }, true)
}

fn pass(engine: &Arc<Engine>, due: &Due, always_vacuum: bool) -> Result<()> {
    let run = || {
        // Whoever holds it is doing the same work.
        let Some(_alone) = engine.locks.try_take(Byte::Maintenance)? else { return Ok(false) };
        // Only a pass over every table shows that an earlier failure is over.
        let all_tables = due.all_tables || engine.background.failure(engine)?.is_some();
        let all = all_tables.then(|| View::open(engine, None, Hold::Version)).transpose()?;
        let tables =
            all.map_or_else(|| due.tables.clone(), |view| view.directory.values().copied().collect());
        // One table's failure stops neither the others nor the vacuum.
        let mut results: Vec<_> = tables.into_iter().map(|table| maintain(engine, table)).collect();
        // Commits go on asking for a vacuum until one has begun, and one is enough.
        if always_vacuum || is_vacuum_due(&engine.catalog.read(|reader| reader.head())?, engine.dir().now()) {
            results.push(vacuum(engine, &Call::default(), &VacuumOptions::automatic()).map(drop));
        }
        results.into_iter().collect::<Result<()>>().map(|()| true)
    };
    match no_panic(run, |why| Error::invalid(why)) {
        Ok(false) => Ok(()),
        Ok(true) => record(engine, None),
        Err(error) => {
            tracing::warn!(%error, "automatic maintenance failed");
            let _ = record(engine, Some(error.to_string()));
            Err(error)
        }
    }
}

fn record(engine: &Engine, failure: Option<String>) -> Result<()> {
    engine.background.state.lock().failure.clone_from(&failure);
    if engine.catalog.read(|reader| reader.get::<String>(keys::FAILURE))? == failure {
        return Ok(());
    }
    engine.catalog.write(engine.wait(&Call::default()), |writer| match &failure {
        Some(failure) => writer.put(keys::FAILURE, failure),
        None => writer.remove(keys::FAILURE),
    })
}

fn maintain(engine: &Arc<Engine>, table: TableId) -> Result<()> {
    let budget = &engine.background.budget;
    for _ in 0..MOST_STEPS {
        let base = View::open(engine, None, Hold::Base)?;
        let Some(state) = base.name_of(table).map(|_| base.state(table)).transpose()? else { break };
        let (segments, most_bytes) =
            (engine.catalog.read(|reader| reader.head())?.segments, budget.load(SeqCst));
        let plan = Planner { engine, state: &state }.automatic(segments, most_bytes);
        let cost = plan.bytes().max(STEP_BYTES);
        if plan.is_empty() || cost > most_bytes {
            break;
        }
        // A close cancels a step that is too large for it, and the next plan keeps within its bound.
        let left = budget.clone();
        let call = Call { monitor: Some(Arc::new(move |_| cost <= left.load(SeqCst))), ..Call::default() };
        match prepare(base, &call, (table, state), plan, &mut |_| call.go_on()).and_then(commit) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
            _ => {}
        }
        let _ =
            budget.fetch_update(SeqCst, SeqCst, |left| (left < u64::MAX).then(|| left.saturating_sub(cost)));
    }
    Ok(())
}
