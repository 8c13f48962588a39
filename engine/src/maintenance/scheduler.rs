//! Automatic maintenance. It is told of each commit, and a thread runs for as long as anything is due.
//!
//! What makes work due is counted in the catalog, so processes that each commit once set it off too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bergy_format::TableId;
use bergy_format::record::Head;
use parking_lot::Mutex;

use super::automatic::Worker;
use super::expiry::CHECKS_IN_AGE;
use crate::Result;
use crate::commit::{CommitSummary, Committer, TableSummary};

/// What a close may rewrite, unless the process itself wrote more.
const CLOSING_BYTES: u64 = 32 << 20;
const DAY_MICROS: u64 = 86_400_000_000;

#[derive(Default)]
pub(super) struct Due {
    pub tables: BTreeSet<TableId>,
    /// A new segment has made some other one old.
    pub all_tables: bool,
    /// Rows of any table may have expired.
    pub expiry: bool,
    pub vacuum: bool,
}

impl Due {
    fn is_empty(&self) -> bool {
        self.tables.is_empty() && !self.all_tables && !self.expiry && !self.vacuum
    }
}

pub(super) fn is_vacuum_due(head: &Head) -> bool {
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
    worker: Worker,
    is_enabled: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    due: Due,
    is_running: bool,
    is_closed: bool,
    thread: Option<JoinHandle<()>>,
    /// Raw bytes that this process's users have added.
    written: u64,
    /// The wall clock when this process last asked for rows to be expired.
    expiry_asked_at: Option<i64>,
}

impl Scheduler {
    pub fn new(committer: Arc<Committer>, is_enabled: bool) -> Arc<Self> {
        Arc::new(Self { worker: Worker::new(committer), is_enabled, state: Mutex::default() })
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
        if let Some(age) = commit.head.shortest_expiry {
            let now = commit.head.clock.wall;
            if state.expiry_asked_at.is_none_or(|then| now.abs_diff(then) >= age / CHECKS_IN_AGE)
                || commit.tables.iter().any(|table| table.after.altered == table.after.from)
            {
                state.expiry_asked_at = Some(now);
                state.due.expiry = true;
            }
        }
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
        self.worker.limit(CLOSING_BYTES.max(state.written.saturating_mul(16)));
        let has_expiry = state.expiry_asked_at.is_some();
        drop(state);
        self.await_rest();
        // The last commits may have moved a table's newest time on by any amount.
        if has_expiry {
            let _ = self.worker.pass(&Due { expiry: true, ..Due::default() });
        }
    }

    /// Waits until the thread has done all that is due.
    pub fn await_rest(&self) {
        let thread = self.state.lock().thread.take();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }

    pub fn failure(&self) -> Result<Option<String>> {
        self.worker.failure()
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
            let _ = self.worker.pass(&due);
        }
    }

    /// Does everything that could be due, on the calling thread.
    pub fn maintain_all(&self) -> Result<()> {
        self.worker.pass_over_everything()
    }
}
