//! The write lock, against other threads and other processes, and whose turn it is.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::Catalog;
use crate::Result;
use crate::call::Wait;
use crate::disk::{Lock, LockId};
use crate::log::Tail;

const ANOTHER_WRITER: &str = "another writer to finish its commit";
/// How long a writer leaves the lock to the one that is next. That one may be a stopped process.
const DEFERENCE: Duration = Duration::from_millis(20);
/// A writer that comes back for the lock this soon is busy.
const BUSY: Duration = Duration::from_millis(1);
/// The longest that a busy writer stands back for another that is busy too.
const LONGEST_RUN: Duration = Duration::from_millis(50);

/// What only the holder of the write lock uses.
pub(super) struct WriterState {
    pub tail: Tail,
    released: Option<Instant>,
}

impl WriterState {
    pub fn new() -> Self {
        Self { tail: Tail::new(), released: None }
    }
}

pub(super) struct WriteLock<'a> {
    _processes: Lock,
    state: MutexGuard<'a, WriterState>,
}

impl WriteLock<'_> {
    pub fn tail(&mut self) -> &mut Tail {
        &mut self.state.tail
    }
}

impl Drop for WriteLock<'_> {
    fn drop(&mut self) {
        self.state.released = Some(Instant::now());
    }
}

impl Catalog {
    pub(super) fn lock_for_writing(&self, wait: Wait<'_>) -> Result<WriteLock<'_>> {
        self.process.check()?;
        let state = self.lock_against_threads(wait)?;
        let at_once =
            if self.locks.is_held(LockId::Queue)? { None } else { self.locks.try_take(LockId::Write)? };
        if at_once.is_none() && state.released.is_some_and(|then| then.elapsed() < BUSY) {
            self.stand_back(wait)?;
        }
        let lock = at_once.map_or_else(|| self.queue_for_lock(wait), Ok)?;
        self.dir.check_anchors().inspect_err(|_| self.leave())?;
        Ok(WriteLock { _processes: lock, state })
    }

    /// Leaves the lock to its holder for as long as that keeps coming back for it, up to [`LONGEST_RUN`]. redb starts with
    /// an empty cache after another process's commit, so busy processes get more done in runs than in strict turns.
    fn stand_back(&self, wait: Wait<'_>) -> Result<()> {
        // The short looks together outlast a busy writer's gap between two commits.
        const FREE_LOOKS: u32 = 4;
        const SHORT_LOOK: Duration = Duration::from_micros(150);
        let end = Instant::now() + LONGEST_RUN.min(wait.limit() / 4);
        let mut free_looks = 0;
        while free_looks < FREE_LOOKS && Instant::now() < end {
            thread::sleep(if free_looks == 0 { BUSY } else { SHORT_LOOK });
            free_looks = if self.locks.is_held(LockId::Write)? { 0 } else { free_looks + 1 };
        }
        Ok(())
    }

    pub(super) fn lock_against_threads(&self, wait: Wait<'_>) -> Result<MutexGuard<'_, WriterState>> {
        loop {
            match self.writer.try_lock_for(wait.slice()) {
                Some(guard) => return Ok(guard),
                None => wait.check(ANOTHER_WRITER)?,
            }
        }
    }

    /// Whoever is next holds the queue lock, so that a busy process cannot keep taking the write lock ahead of it.
    fn queue_for_lock(&self, wait: Wait<'_>) -> Result<Lock> {
        let start = Instant::now();
        let take = || self.locks.try_take(LockId::Write);
        wait.poll(ANOTHER_WRITER, || match self.locks.try_take(LockId::Queue)? {
            Some(_next) => wait.spin(ANOTHER_WRITER, take).map(Some),
            None if start.elapsed() > DEFERENCE || wait.slice().is_zero() => take(),
            None => Ok(None),
        })
    }
}
