//! Telling a leap of the wall clock from time that has really passed.

use std::time::Instant;

/// Started when the store is opened.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch {
    started: Instant,
    /// The wall clock then, in microseconds since 1970.
    wall: i64,
}

impl Stopwatch {
    pub fn start(wall: i64) -> Self {
        Self { started: Instant::now(), wall }
    }

    /// The microseconds between two readings of the wall clock that this process has not seen go by. The later
    /// reading is of the present.
    pub fn leap(&self, earlier: i64, now: i64) -> u64 {
        let ahead = |later: i64, earlier: i64| u64::try_from(later.saturating_sub(earlier)).unwrap_or(0);
        let elapsed = u64::try_from(self.started.elapsed().as_micros()).unwrap_or(u64::MAX);
        let before_start = ahead(self.wall, earlier);
        let since_start = ahead(now, self.wall).saturating_sub(elapsed);
        ahead(now, earlier).min(before_start.saturating_add(since_start))
    }
}
