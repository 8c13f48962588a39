//! What an appender's callers and its writer share. At most one group is being committed, and one buffer fills.

mod schedule;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::buffer::Buffer;
use super::group::Refusal;
use crate::call::{CallContext, WAIT_SLICE};
use crate::piece::Room;
use crate::process::Process;
use crate::{Error, Result};

/// A commit begins when the buffer reaches any of these.
pub(super) struct Limits {
    pub delay: Duration,
    pub rows: usize,
    pub bytes: usize,
    /// Knows the size cap, which may change.
    pub room: Arc<Room>,
}

impl Limits {
    /// A group is tried again as it is, so one that is too large for the size cap would fail for ever.
    fn bytes(&self) -> usize {
        const GROUPS_IN_CAP: u64 = 32;
        self.room.cap().map_or(self.bytes, |cap| (cap / GROUPS_IN_CAP).min(self.bytes as u64) as usize)
    }
}

#[derive(Clone, Copy)]
pub(super) enum WhenFull<'a> {
    Wait(&'a CallContext),
    Decline,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    /// The writer waits on this, and callers on the other.
    work_is_due: Condvar,
    progress: Condvar,
    limits: Limits,
    process: Process,
}

struct State {
    buffer: Buffer,
    /// When the buffer's oldest row came.
    oldest_push: Option<Instant>,
    /// Rows, counted from the appender's start. A settled row is durable, or was refused.
    pushed: u64,
    settled: u64,
    flush_up_to: u64,
    /// Why the group being committed has not gone through yet.
    failure: Option<Failure>,
    /// How many tries at a commit have begun, and the first that a waiting flush will accept the failure of.
    tries: u64,
    wanted_try: u64,
    unreported: Option<Refusal>,
    reported: Vec<RecordBatch>,
    phase: Phase,
    writer: Option<JoinHandle<()>>,
}

struct Failure {
    error: Error,
    of_try: u64,
    is_reported: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// It takes no rows, and still writes those that it has.
    Closed,
    Stopped,
}

impl State {
    /// Returns a refusal once, and keeps its rows for the caller to look at.
    fn report_refusal(&mut self) -> Result<()> {
        let Some(refusal) = self.unreported.take() else { return Ok(()) };
        let error = refusal.error();
        self.reported = refusal.rows;
        Err(error)
    }
}

impl Queue {
    pub(super) fn new(buffer: Buffer, limits: Limits) -> Arc<Self> {
        let state = State {
            buffer,
            oldest_push: None,
            pushed: 0,
            settled: 0,
            flush_up_to: 0,
            failure: None,
            tries: 0,
            wanted_try: 0,
            unreported: None,
            reported: Vec::new(),
            phase: Phase::Open,
            writer: None,
        };
        let process = Process::current();
        Arc::new(Self {
            state: state.into(),
            work_is_due: Condvar::new(),
            progress: Condvar::new(),
            limits,
            process,
        })
    }

    /// A fork may have copied the lock while it was held, and the rows are the parent's to write.
    pub(super) fn check_process(&self) -> Result<()> {
        match self.process.is_current() {
            true => Ok(()),
            false => Err(Error::invalid(
                "this appender belongs to the process that forked this one. Start a new one",
            )),
        }
    }

    fn is_full(&self, state: &State) -> bool {
        // While commits fail, only memory limits the rows that are kept.
        state.buffer.bytes() >= self.limits.bytes()
            || state.buffer.rows() >= self.limits.rows && state.failure.is_none()
    }

    /// The writer's own waits have time-outs, so this one ends.
    fn await_progress(&self, state: &mut MutexGuard<'_, State>, call: &CallContext) -> Result<()> {
        match self.progress.wait_for(state, WAIT_SLICE).timed_out() {
            true => MutexGuard::unlocked(state, || call.check_cancelled()),
            false => Ok(()),
        }
    }

    /// Lets `push` add rows once there is room. Returns false if it declined to wait for that.
    pub(super) fn add(
        &self,
        when_full: WhenFull<'_>,
        push: impl FnOnce(&mut Buffer) -> Result<()>,
    ) -> Result<bool> {
        self.check_process()?;
        let mut state = self.state.lock();
        loop {
            if state.phase != Phase::Open {
                return Err(Error::invalid("the appender is closed"));
            }
            state.report_refusal()?;
            let is_full = self.is_full(&state);
            if let Some(failure) = state.failure.as_mut().filter(|failure| is_full || !failure.is_reported) {
                failure.is_reported = true;
                let error = failure.error.clone();
                return Err(kept(error, &state));
            }
            match when_full {
                _ if !is_full => break,
                WhenFull::Wait(call) => self.await_progress(&mut state, call)?,
                WhenFull::Decline => return Ok(false),
            }
        }
        let before = state.buffer.rows();
        push(&mut state.buffer)?;
        let added = state.buffer.rows() - before;
        state.pushed += added as u64;
        if before == 0 && added > 0 {
            state.oldest_push = Some(Instant::now());
        }
        if before == 0 || self.is_full(&state) {
            self.work_is_due.notify_one();
        }
        Ok(true)
    }

    /// A commit that has failed is tried again at once, and only a new failure is returned.
    pub(super) fn flush(&self, call: &CallContext) -> Result<()> {
        self.check_process()?;
        let mut state = self.state.lock();
        let rows = state.pushed;
        let first_try = state.tries + u64::from(state.failure.is_some());
        state.flush_up_to = rows;
        state.wanted_try = first_try;
        self.work_is_due.notify_one();
        while state.settled < rows {
            let is_stopped = state.phase == Phase::Stopped;
            if let Some(failure) = state.failure.as_mut().filter(|failure| failure.of_try >= first_try) {
                failure.is_reported = true;
                let error = failure.error.clone();
                return Err(kept(error, &state));
            } else if is_stopped {
                let lost = rows - state.settled;
                return Err(Error::invalid(format!(
                    "the store was closed before {lost} of the appender's rows were written"
                )));
            }
            self.await_progress(&mut state, call)?;
        }
        state.report_refusal()
    }

    pub(super) fn close(&self, call: &CallContext) -> Result<()> {
        if !self.process.is_current() {
            return Ok(());
        }
        let mut state = self.state.lock();
        if state.phase == Phase::Open {
            state.phase = Phase::Closed;
        }
        drop(state);
        self.flush(call)?;
        self.stop();
        Ok(())
    }

    /// Closes it for good, even if that loses rows.
    pub(crate) fn finish(&self) -> Result<()> {
        self.close(&CallContext::default()).inspect_err(|_| self.stop())
    }

    fn stop(&self) {
        let mut state = self.state.lock();
        state.phase = Phase::Stopped;
        let writer = state.writer.take();
        drop(state);
        self.work_is_due.notify_one();
        // The writer catches its own panics.
        let _ = writer.map(JoinHandle::join);
    }

    pub(super) fn pending_rows(&self) -> u64 {
        let state = self.process.is_current().then(|| self.state.lock());
        state.map_or(0, |state| state.pushed - state.settled)
    }

    pub(super) fn refused(&self) -> Vec<RecordBatch> {
        if self.process.is_current() { self.state.lock().reported.clone() } else { Vec::new() }
    }
}

fn kept(error: Error, state: &State) -> Error {
    error.context(format!("the appender could not commit {} of its rows", state.pushed - state.settled))
}
