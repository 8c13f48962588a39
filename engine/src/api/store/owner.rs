//! What closes a store, and what reopens it in a forked child.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::api::Instance;
use crate::{Error, Result};

pub(super) struct Owner {
    first: Generation,
    /// For a branch, the owner that opened the store. Only that one closes it.
    pub main: Option<Arc<Owner>>,
    closed: AtomicBool,
}

/// One process's instance. A chain needs no lock, which a fork could have copied while it was held.
struct Generation {
    instance: Arc<Instance>,
    child: OnceLock<Box<Generation>>,
}

impl Owner {
    pub fn new(instance: Arc<Instance>, main: Option<Arc<Self>>) -> Self {
        Self { first: Generation { instance, child: OnceLock::new() }, main, closed: false.into() }
    }

    /// For its settings only: it may be another process's.
    pub fn first(&self) -> &Instance {
        &self.first.instance
    }

    fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::successors(Some(&self.first), |generation| generation.child.get().map(Box::as_ref))
    }

    pub fn instance(&self) -> Result<&Arc<Instance>> {
        if self.closed.load(SeqCst) {
            return Err(Error::invalid("the store is closed"));
        }
        let main = self.main.as_ref().map(|main| main.instance()).transpose()?;
        let last = self.generations().last().unwrap_or(&self.first);
        if last.instance.process.is_current() {
            return Ok(&last.instance);
        }
        let instance = match main {
            Some(main) => main.on_branch(last.instance.committer.versions.branch.clone()),
            None => last.instance.reopen()?,
        };
        Ok(&last.child.get_or_init(|| Box::new(Generation { instance, child: OnceLock::new() })).instance)
    }

    pub fn close(&self) -> Result<()> {
        let mut outcome = Ok(());
        if self.main.is_some() || self.closed.swap(true, SeqCst) {
            return outcome;
        }
        for Generation { instance, .. } in self.generations() {
            if instance.process.is_current() {
                outcome = instance.close();
            } else {
                // Dropping the parent's instance would write to the catalog, and free the parent's locks.
                std::mem::forget(instance.clone());
            }
        }
        outcome
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Only an appender can fail it, and each of those keeps the store open.
        let _ = self.close();
    }
}
