//! Runs jobs on several threads, and yields their results in order, with a bound on those in flight.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{Builder, JoinHandle};

use crate::error::{Error, Result};

type Job<T> = (Box<dyn FnOnce() -> Result<T> + Send>, SyncSender<Result<T>>);

enum Slot<T> {
    Pending(Receiver<Result<T>>),
    /// Explicit, so that a producer that died is never taken for the end of the input.
    End(Result<()>),
}

/// The producer's end.
pub(crate) struct Queue<T> {
    jobs: Sender<Job<T>>,
    slots: SyncSender<Slot<T>>,
}

impl<T> Queue<T> {
    /// Waits for room. Fails once nobody wants the results.
    pub fn push(&self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<()> {
        let (result, slot) = sync_channel(1);
        self.slots.send(Slot::Pending(slot)).map_err(|_| Error::Cancelled)?;
        self.jobs.send((Box::new(job), result)).map_err(|_| Error::Cancelled)
    }
}

/// The results, which end after the first error.
pub(crate) struct Results<T> {
    slots: Option<Receiver<Slot<T>>>,
    threads: Vec<JoinHandle<()>>,
}

pub(crate) fn run<T: Send + 'static>(
    workers: usize,
    produce: impl FnOnce(&Queue<T>) -> Result<()> + Send + 'static,
) -> Result<Results<T>> {
    let (jobs, waiting) = channel::<Job<T>>();
    let (slots, ordered) = sync_channel(workers * 2);
    let waiting = Arc::new(Mutex::new(waiting));
    let mut threads = Vec::new();
    for _ in 0..workers {
        let waiting = Arc::clone(&waiting);
        threads.push(spawn(move || {
            let next = || waiting.lock().ok()?.recv().ok();
            while let Some((job, result)) = next() {
                // The receiver is gone if an earlier job failed.
                let _ = result.send(job());
            }
        })?);
    }
    threads.push(spawn(move || {
        let queue = Queue { jobs, slots };
        let _ = queue.slots.send(Slot::End(produce(&queue)));
    })?);
    Ok(Results { slots: Some(ordered), threads })
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    Builder::new().name("bergy-import".into()).spawn(work).map_err(|error| Error::io("a new thread", error))
}

/// Third-party decoders can panic on a damaged file, which is bad input like any other.
pub(crate) fn guarded<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::damaged(name, "it cannot be decoded")))
}

impl<T> Iterator for Results<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let died = || Err(Error::input("a thread of the import stopped, and nothing was committed"));
        let next = match self.slots.as_ref()?.recv() {
            Ok(Slot::Pending(slot)) => Some(slot.recv().unwrap_or_else(|_| died())),
            Ok(Slot::End(end)) => end.err().map(Err),
            Err(_) => Some(died()),
        };
        if !matches!(next, Some(Ok(_))) {
            self.slots = None;
        }
        next
    }
}

impl<T> Drop for Results<T> {
    /// Waits for the threads, since the next pass shares a spooled file's position with them.
    fn drop(&mut self) {
        self.slots = None;
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
