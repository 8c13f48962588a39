//! What closes a store, and what reopens it in a forked child.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::engine::Engine;
use crate::{Error, Result};

pub(super) struct Owner {
    first: Generation,
    closed: AtomicBool,
}

/// One process's engine. A chain needs no lock, which a fork could have copied while it was held.
struct Generation {
    engine: Arc<Engine>,
    child: OnceLock<Box<Generation>>,
}

impl Owner {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { first: Generation { engine, child: OnceLock::new() }, closed: false.into() }
    }

    /// For its settings only: it may be another process's.
    pub fn first(&self) -> &Engine {
        &self.first.engine
    }

    fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::successors(Some(&self.first), |generation| generation.child.get().map(Box::as_ref))
    }

    pub fn engine(&self) -> Result<&Arc<Engine>> {
        if self.closed.load(SeqCst) {
            return Err(Error::invalid("the store is closed"));
        }
        let last = self.generations().last().unwrap_or(&self.first);
        if last.engine.process.is_current() {
            return Ok(&last.engine);
        }
        let engine = Engine::open(
            last.engine.dir(),
            &last.engine.options.clone().must_exist(true),
            last.engine.tuning,
        )?;
        Ok(&last.child.get_or_init(|| Box::new(Generation { engine, child: OnceLock::new() })).engine)
    }

    pub fn close(&self) {
        if self.closed.swap(true, SeqCst) {
            return;
        }
        for Generation { engine, .. } in self.generations() {
            if engine.process.is_current() {
                engine.close();
            } else {
                // Dropping the parent's engine would write to the catalog, and free the parent's locks.
                std::mem::forget(engine.clone());
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}
