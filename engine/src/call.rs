//! What a caller attaches to its calls, and how they wait.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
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

#[derive(Clone, Default)]
pub(crate) struct CallContext {
    pub message: Option<String>,
    pub commit_key: Option<String>,
    pub monitor: Option<Arc<dyn Fn(Progress) -> bool + Send + Sync>>,
}

impl CallContext {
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
        Err(Error::new(ErrorKind::Busy, message))
    }

    /// Tries until `attempt` gives something, less often as time passes.
    pub fn poll<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(found) = attempt()? {
                return Ok(found);
            }
            self.check(what)?;
            let pause =
                (self.start.elapsed() / 16).clamp(Duration::from_micros(200), Duration::from_millis(10));
            thread::sleep(pause.min(self.slice()));
        }
    }

    /// Runs a call that has no time-out of its own on a helper thread. A result that comes too late is dropped.
    pub fn on_thread<T: Send + 'static>(
        &self,
        what: &str,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        /// A short time-out is for waits, and should not fail work that nobody is holding up.
        const GRACE: Duration = Duration::from_millis(100);
        let (sender, receiver) = sync_channel(1);
        let failed = |why: String| Error::new(ErrorKind::Io, format!("cannot wait for {what}: {why}"));
        thread::Builder::new()
            .spawn(move || sender.send(work()).is_ok())
            .map_err(|e| failed(e.to_string()))?;
        let mut slice = GRACE;
        loop {
            match receiver.recv_timeout(slice) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => self.check(what)?,
                Err(stopped) => return Err(failed(stopped.to_string())),
            }
            slice = self.slice();
        }
    }
}
