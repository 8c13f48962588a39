//! What a caller attaches to its calls, and how they wait.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bergy_format::limits;

use crate::{Error, ErrorKind, Result};

/// How long a wait goes without asking the monitor.
pub(crate) const WAIT_SLICE: Duration = Duration::from_millis(50);

/// How far a long call has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Rows for a compaction, bytes for a check or a backup.
    pub done: u64,
    /// The same for the whole job. Without it, the report is only a chance to cancel.
    pub total: Option<u64>,
}

type Monitor = Arc<dyn Fn(Progress) -> bool + Send + Sync>;

thread_local! {
    static THREAD_MONITOR: RefCell<Option<Monitor>> = const { RefCell::new(None) };
}

#[derive(Clone, Default)]
pub(crate) struct CallContext {
    pub message: Option<String>,
    pub commit_key: Option<String>,
    pub monitor: Option<Monitor>,
}

impl CallContext {
    /// The monitor of the call that this thread is in. See [`Self::on_this_thread`].
    pub fn of_this_thread() -> Self {
        Self { monitor: THREAD_MONITOR.with_borrow(Clone::clone), ..Self::default() }
    }

    pub fn check_labels(&self) -> Result<()> {
        if self.message.as_ref().is_some_and(|message| message.len() > limits::TEXT_BYTES) {
            return Err(Error::invalid(format!("a message takes at most {} bytes", limits::TEXT_BYTES)));
        }
        if self.commit_key.as_ref().is_some_and(|key| !(1..=limits::COMMIT_KEY_BYTES).contains(&key.len())) {
            return Err(Error::invalid(format!(
                "a commit key takes 1 to {} bytes",
                limits::COMMIT_KEY_BYTES
            )));
        }
        Ok(())
    }

    /// The same monitor, for commits that are not the caller's own.
    pub fn unlabelled(&self) -> Self {
        Self { monitor: self.monitor.clone(), ..Self::default() }
    }

    pub fn report(&self, done: u64, total: u64) -> Result<()> {
        self.ask(Progress { done, total: Some(total) })
    }

    /// Gives the monitor a chance to cancel.
    pub fn check_cancelled(&self) -> Result<()> {
        self.ask(Progress::default())
    }

    fn ask(&self, progress: Progress) -> Result<()> {
        match &self.monitor {
            Some(monitor) if !monitor(progress) => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
            _ => Ok(()),
        }
    }

    pub fn wait(&self, limit: Duration) -> Wait<'_> {
        Wait { call: self, limit, start: Instant::now() }
    }

    /// Runs `work` so that waits inside a library, which cannot be handed the call, still obey its monitor.
    pub fn on_this_thread<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Monitor>);
        impl Drop for Restore {
            fn drop(&mut self) {
                THREAD_MONITOR.set(self.0.take());
            }
        }
        let _outer = Restore(THREAD_MONITOR.replace(self.monitor.clone()));
        work()
    }
}

/// A wait that ends at a time-out, or when the monitor says so.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    call: &'a CallContext,
    limit: Duration,
    start: Instant,
}

impl Wait<'_> {
    /// How long to block before asking again.
    pub fn slice(&self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed()).min(WAIT_SLICE)
    }

    /// Fails once the wait for `what` should end.
    pub fn check(&self, what: &str) -> Result<()> {
        self.call.check_cancelled()?;
        if self.start.elapsed() < self.limit {
            return Ok(());
        }
        let message = format!(
            "the store is busy: waited {} s for {what}. Try again, or raise the lock time-out",
            self.limit.as_secs_f64()
        );
        Err(Error::time_out(message))
    }

    /// Tries until `attempt` gives something, less often as time passes.
    pub fn poll<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        loop {
            if let Some(found) = attempt()? {
                return Ok(found);
            }
            self.check(what)?;
            let pause = (start.elapsed() / 16).clamp(Duration::from_micros(200), Duration::from_millis(10));
            thread::sleep(pause.min(self.slice()));
        }
    }

    /// Like [`Self::poll`], for what is held for much less than a sleep would take.
    pub fn spin<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        const SPIN: Duration = Duration::from_millis(1);
        let start = Instant::now();
        while start.elapsed() < SPIN {
            if let Some(found) = attempt()? {
                return Ok(found);
            }
            thread::yield_now();
        }
        self.poll(what, attempt)
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }

    pub fn on_this_thread<T>(&self, work: impl FnOnce() -> T) -> T {
        self.call.on_this_thread(work)
    }
}
