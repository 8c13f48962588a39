//! Safety across `fork()`. A child shares its parent's open files and their locks, and has none of its
//! threads, so it must neither use nor drop what it inherited.

use crate::{Error, Result};

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        Self(std::process::id())
    }

    pub fn is_current(self) -> bool {
        self.0 == std::process::id()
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
