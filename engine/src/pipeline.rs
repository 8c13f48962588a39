//! Jobs that run on several threads and finish in order.
//!
//! Threads last only as long as their pipeline, so an idle store has none and a fork inherits none.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::no_panic;
use crate::process::Process;
use crate::{Error, Result};

type Job<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// A pool whose results come out in the order that their jobs went in.
pub struct Pipeline<T> {
    shared: Arc<Shared<T>>,
    workers: Vec<JoinHandle<()>>,
    threads: usize,
    pushed: u64,
    popped: u64,
    process: Process,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    waiting: VecDeque<(u64, Job<T>)>,
    done: BTreeMap<u64, Result<T>>,
    closed: bool,
}

impl<T> Shared<T> {
    /// Runs the next job, or else waits for news.
    fn step(&self, state: &mut MutexGuard<'_, State<T>>) {
        match state.waiting.pop_front() {
            Some((number, job)) => {
                let result = MutexGuard::unlocked(state, || no_panic(job, |why| Error::internal(why)));
                state.done.insert(number, result);
                self.changed.notify_all();
            }
            None => self.changed.wait(state),
        }
    }
}

impl<T: Send + 'static> Pipeline<T> {
    /// `threads` counts the caller, who runs jobs while it waits in [`Self::pop`].
    pub fn new(threads: usize) -> Self {
        let state = Mutex::new(State { waiting: VecDeque::new(), done: BTreeMap::new(), closed: false });
        let shared = Arc::new(Shared { state, changed: Condvar::new() });
        Self { shared, workers: Vec::new(), threads, pushed: 0, popped: 0, process: Process::current() }
    }

    /// Jobs pushed and not yet popped.
    #[expect(clippy::len_without_is_empty, reason = "callers compare it with a depth")]
    pub fn len(&self) -> usize {
        (self.pushed - self.popped) as usize
    }

    /// Queues a job for any thread.
    pub fn push(&mut self, job: impl FnOnce() -> Result<T> + Send + 'static) {
        let mut state = self.shared.state.lock();
        state.waiting.push_back((self.pushed, Box::new(job)));
        self.pushed += 1;
        // A lone job is quicker on the caller's thread.
        let wants_help = state.waiting.len() > 1 && self.workers.len() + 1 < self.threads;
        drop(state);
        self.shared.changed.notify_one();
        if wants_help {
            let shared = self.shared.clone();
            let work = move || {
                let mut state = shared.state.lock();
                while !state.closed {
                    shared.step(&mut state);
                }
            };
            // With no thread to be had, the caller does the work.
            self.workers.extend(thread::Builder::new().name("bergy-worker".into()).spawn(work));
        }
    }

    /// Runs a light job here and now. Its result keeps its place in the order.
    pub fn push_now(&mut self, job: impl FnOnce() -> Result<T>) {
        let result = no_panic(job, |why| Error::internal(why));
        self.shared.state.lock().done.insert(self.pushed, result);
        self.pushed += 1;
    }

    /// The result of the oldest job, if there is one.
    pub fn pop(&mut self) -> Result<Option<T>> {
        if self.len() == 0 {
            return Ok(None);
        }
        let mut state = self.shared.state.lock();
        loop {
            if let Some(result) = state.done.remove(&self.popped) {
                self.popped += 1;
                return result.map(Some);
            }
            self.shared.step(&mut state);
        }
    }
}

impl<T> Drop for Pipeline<T> {
    fn drop(&mut self) {
        if self.workers.is_empty() {
            return;
        }
        let workers = std::mem::take(&mut self.workers);
        if !self.process.is_current() {
            return std::mem::forget(workers);
        }
        self.shared.state.lock().closed = true;
        self.shared.changed.notify_all();
        for worker in workers {
            let _ = worker.join();
        }
    }
}
