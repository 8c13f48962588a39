//! Safety across `fork()`. A child shares its parent's open files and their locks, and has none of its
//! threads, so it must neither use nor drop what it inherited.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{Error, Result};

/// This process's id, which an appender needs for each row and the system gives only by a call. It is 0 unless a
/// handler is in place to renew it in a forked child.
static KNOWN_ID: AtomicU32 = AtomicU32::new(0);

fn id() -> u32 {
    match KNOWN_ID.load(Relaxed) {
        0 => std::process::id(),
        known => known,
    }
}

/// Whoever calls it once must call it again in every forked child, before anything else runs there.
#[cfg(unix)]
pub(crate) fn remember_id() {
    KNOWN_ID.store(std::process::id(), Relaxed);
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        Self(id())
    }

    pub fn is_current(self) -> bool {
        self.0 == id()
    }

    pub fn check(self) -> Result<()> {
        match self.is_current() {
            true => Ok(()),
            false => Err(Error::invalid(
                "this transaction, snapshot or scan belongs to the process that forked this one. Start a new one",
            )),
        }
    }
}
