//! Automatic maintenance. It is told of each commit, and a thread runs for as long as anything is due.
//!
//! What makes work due is counted in the catalog, so processes that each commit once set it off too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use bergy_format::TableId;
use bergy_format::record::Head;
use parking_lot::Mutex;

use super::{Planner, VacuumOptions, prepare, vacuum};
use crate::call::CallContext;
use crate::commit::{Claim, CommitSummary, Committer, TableSummary};
use crate::disk::LockId;
use crate::error::no_panic;
use crate::read::Hold;
use crate::{Error, ErrorKind, Result};

/// What a close may rewrite, unless the process itself wrote more.
const CLOSING_BYTES: u64 = 32 << 20;
/// What a step costs at the least, so that their number is bounded too.
const STEP_BYTES: u64 = 1 << 20;
const MOST_STEPS: usize = 1000;
const DAY_MICROS: u64 = 86_400_000_000;

#[derive(Default)]
struct Due {
    tables: BTreeSet<TableId>,
    /// A new segment has made some other one old.
    all_tables: bool,
    vacuum: bool,
}

impl Due {
    fn is_empty(&self) -> bool {
        self.tables.is_empty() && !self.all_tables && !self.vacuum
    }
}

fn is_vacuum_due(head: &Head) -> bool {
    head.allowance == 0 || head.clock.steady.abs_diff(head.vacuumed_at) > DAY_MICROS
}

fn is_planning_due(table: &TableSummary) -> bool {
    let TableSummary { before, after, .. } = table;
    // Planning looks at every piece, so a table with many is planned less often.
    let interval = (after.entries.count / 64).next_power_of_two().max(16);
    before.last_entry.0 / interval != after.last_entry.0 / interval
        || after.entries.count < 1024 && table.adds_data_file
        || table.rows_removed > before.rows / 8
}

pub(crate) struct Scheduler {
    committer: Arc<Committer>,
    is_enabled: bool,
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
    /// Raw bytes that this process's users have added.
    written: u64,
    /// Kept here too, since what failed may also keep it from being stored.
    failure: Option<String>,
}

impl Scheduler {
    pub fn new(committer: Arc<Committer>, is_enabled: bool) -> Arc<Self> {
        Arc::new(Self { committer, is_enabled, state: Mutex::default(), budget: Arc::new(u64::MAX.into()) })
    }

    /// Takes in a user's commit. Maintenance is not told of its own, so it cannot keep itself going.
    pub fn note(self: &Arc<Self>, commit: &CommitSummary) {
        let mut state = self.state.lock();
        state.written += commit.tables.iter().map(|table| table.raw_bytes_added).sum::<u64>();
        if !self.is_enabled || state.is_closed {
            return;
        }
        state
            .due
            .tables
            .extend(commit.tables.iter().filter(|table| is_planning_due(table)).map(|table| table.id));
        state.due.all_tables |= commit.began_segment;
        state.due.vacuum |= is_vacuum_due(&commit.head);
        if !state.is_running && !state.due.is_empty() {
            let scheduler = self.clone();
            state.thread =
                thread::Builder::new().name("bergy-maintenance".into()).spawn(move || scheduler.work()).ok();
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

    pub fn failure(&self) -> Result<Option<String>> {
        let own = self.state.lock().failure.clone();
        own.map_or_else(|| self.stored_failure(), |own| Ok(Some(own)))
    }

    fn stored_failure(&self) -> Result<Option<String>> {
        self.committer.versions.catalog.read(|reader| reader.maintenance_failure())
    }

    fn work(&self) {
        loop {
            let mut state = self.state.lock();
            let due = std::mem::take(&mut state.due);
            state.is_running = !due.is_empty();
            if !state.is_running {
                return;
            }
            drop(state);
            // The failure has been recorded, and the next commit that makes work due tries again.
            let _ = self.pass(&due, false);
        }
    }

    /// Does everything that could be due, on the calling thread.
    pub fn maintain_all(&self) -> Result<()> {
        self.pass(&Due { all_tables: true, ..Due::default() }, true)
    }

    fn pass(&self, due: &Due, always_vacuum: bool) -> Result<()> {
        let versions = &self.committer.versions;
        let run = || {
            // Whoever holds it is doing the same work.
            let Some(_alone) = versions.files.locks.try_take(LockId::Maintenance)? else { return Ok(false) };
            // Only a pass over every table shows that an earlier failure is over.
            let tables = match due.all_tables || self.failure()?.is_some() {
                true => versions.pin(None, Hold::Version)?.directory.ids().collect(),
                false => due.tables.clone(),
            };
            // One table's failure stops neither the others nor the vacuum.
            let mut results: Vec<_> = tables.into_iter().map(|table| self.maintain(table)).collect();
            // Commits go on asking for a vacuum until one has begun, and one is enough.
            if always_vacuum || is_vacuum_due(&versions.head()?) {
                results.push(
                    vacuum(&self.committer, &CallContext::default(), &VacuumOptions::automatic()).map(drop),
                );
            }
            results.into_iter().collect::<Result<()>>().map(|()| true)
        };
        match no_panic(run, |why| Error::internal(why)) {
            Ok(false) => Ok(()),
            Ok(true) => self.record(None),
            Err(error) => {
                tracing::warn!(%error, "automatic maintenance failed");
                let _ = self.record(Some(error.to_string()));
                Err(error)
            }
        }
    }

    fn record(&self, failure: Option<String>) -> Result<()> {
        self.state.lock().failure.clone_from(&failure);
        if self.stored_failure()? == failure {
            return Ok(());
        }
        self.committer.edit(&CallContext::default(), Claim::None, |_, edit| {
            edit.set_maintenance_failure(failure.as_ref())
        })
    }

    fn maintain(&self, table: TableId) -> Result<()> {
        let Committer { versions, files, .. } = &*self.committer;
        for _ in 0..MOST_STEPS {
            let base = versions.pin(None, Hold::Base)?;
            let Some(state) = base.name_of(table).map(|_| base.state(table)).transpose()? else { break };
            let tail_segment = versions.catalog.read(|reader| reader.tail_segment())?;
            let most_bytes = self.budget.load(SeqCst);
            let plan = Planner { files, state: &state }.automatic(tail_segment, most_bytes);
            let cost = plan.bytes().max(STEP_BYTES);
            if plan.is_empty() || cost > most_bytes {
                break;
            }
            self.committer.fill_reserve()?;
            // A close cancels a step that is too large for it, and the next plan keeps within its bound.
            let left = self.budget.clone();
            let call = CallContext {
                monitor: Some(Arc::new(move |_| cost <= left.load(SeqCst))),
                ..CallContext::default()
            };
            let proposal = prepare(base, &call, (table, state), plan, &mut |_| call.check_cancelled());
            match proposal.and_then(|proposal| self.committer.commit(proposal)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
                _ => {}
            }
            let spend = |left: u64| (left < u64::MAX).then(|| left.saturating_sub(cost));
            let _ = self.budget.fetch_update(SeqCst, SeqCst, spend);
        }
        Ok(())
    }
}
