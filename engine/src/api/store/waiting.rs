//! Waiting for a commit, asleep until the system reports a write.

use std::time::{Duration, Instant};

use bergy_format::Version;

use super::Store;
use crate::Result;
use crate::disk::Watch;

/// The longest sleep. With no watch it is how late a commit may be seen, and with one how late a monitor is asked.
const SHORT_SLEEP: Duration = Duration::from_millis(250);
/// A watch misses a commit whose writer died just as it published, and a close by another thread.
const LONG_SLEEP: Duration = Duration::from_secs(2);

impl Store {
    /// Waits until a commit after `after`, by any process, has changed rows or tables, and returns the newest such
    /// version. It returns `None` at the time-out.
    ///
    /// On Linux it sleeps until the store is written to. Elsewhere it looks less and less often, and in the end four
    /// times a second.
    pub fn wait_for_commit(&self, after: Version, timeout: Option<Duration>) -> Result<Option<Version>> {
        let start = Instant::now();
        let timeout = timeout.unwrap_or(Duration::MAX);
        let look = || Ok(Some(self.versions()?.line()?.last_write).filter(|last| *last > after));
        let found = look()?;
        if found.is_some() || timeout.is_zero() {
            return Ok(found);
        }
        let instance = self.instance()?;
        let dir = &instance.committer.files.dir;
        let spare = instance.spare_watch.lock().take();
        let mut watch = spare.or_else(|| dir.disk.watch(&dir.root).ok());
        let outcome = loop {
            let left = timeout.saturating_sub(start.elapsed());
            match look() {
                Ok(None) if !left.is_zero() => {}
                outcome => break outcome,
            }
            let pause = (start.elapsed() / 4).clamp(Duration::from_micros(200), SHORT_SLEEP);
            self.sleep(&mut watch, left, pause)?;
        };
        // Closing a watch takes milliseconds, which would delay the answer.
        *instance.spare_watch.lock() = watch;
        outcome
    }

    /// Sleeps until it is worth looking again. `pause` is for want of a watch, and a watch that fails is given up.
    fn sleep(&self, watch: &mut Option<Box<dyn Watch>>, limit: Duration, pause: Duration) -> Result<()> {
        let end = Instant::now() + limit.min(LONG_SLEEP);
        let slice = if self.call.monitor.is_some() { SHORT_SLEEP } else { LONG_SLEEP };
        while let Some(watching) = watch {
            self.call.check_cancelled()?;
            let left = end.saturating_duration_since(Instant::now());
            match watching.wait(left.min(slice)) {
                Ok(false) if Instant::now() < end => {}
                Ok(_) => return Ok(()),
                Err(_) => *watch = None,
            }
        }
        self.call.check_cancelled()?;
        std::thread::sleep(pause.min(limit));
        Ok(())
    }
}
