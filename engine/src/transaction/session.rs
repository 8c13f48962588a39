//! The life of a transaction, which its table handles share.

use std::sync::{Arc, OnceLock};

use bergy_format::Version;
use parking_lot::Mutex;

use super::TransactionOptions;
use super::draft::Draft;
use crate::call::Call;
use crate::commit::{Proposal, Published, commit, first_commit};
use crate::disk::Lock;
use crate::engine::Engine;
use crate::snapshot::{Hold, View};
use crate::{Commit, Error, Result};

pub(crate) struct Session {
    pub engine: Arc<Engine>,
    pub base: Version,
    call: Call,
    stage: Mutex<Stage>,
    /// The first commit with its key, once a statement has relied on there being one.
    repeats: OnceLock<Commit>,
}

enum Stage {
    Open(Draft),
    /// Maintenance, which takes no statements.
    Prepared(Proposal),
    Ended,
}

fn ended() -> Error {
    Error::invalid("the transaction has ended. Begin a new one, or get the table from the store")
}

impl Session {
    pub fn begin(engine: &Arc<Engine>, call: &Call, options: &TransactionOptions) -> Result<Arc<Self>> {
        call.check_labels()?;
        let view = View::open(engine, options.at.as_ref(), Hold::Base)?;
        let (engine, base) = (engine.clone(), view.version);
        Ok(Arc::new(Self {
            engine,
            base,
            call: call.clone(),
            stage: Stage::Open(Draft::new(view, options.isolation)).into(),
            repeats: OnceLock::new(),
        }))
    }

    pub fn prepared(proposal: Proposal) -> Arc<Self> {
        let (engine, base, call) =
            (proposal.base.engine.clone(), proposal.base.version, proposal.call.clone());
        Arc::new(Self {
            engine,
            base,
            call,
            stage: Stage::Prepared(proposal).into(),
            repeats: OnceLock::new(),
        })
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        self.engine.process.check()?;
        match &mut *self.stage.lock() {
            Stage::Open(draft) => work(draft),
            _ => Err(ended()),
        }
    }

    /// Runs a statement, which counts the rows that it added and deleted. One that fails is undone.
    pub fn change(&self, work: impl FnOnce(&mut Draft) -> Result<(u64, u64)>) -> Result<Commit> {
        self.engine.check_writable()?;
        let (added, deleted) = self.with(|draft| draft.atomically(work))?;
        Ok(Commit::new(self.base, added, deleted))
    }

    pub fn propose(&self) -> Result<Proposal> {
        self.engine.process.check()?;
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Ended);
        match stage {
            Stage::Open(draft) => draft.propose(self.call.clone()),
            Stage::Prepared(proposal) => Ok(proposal),
            Stage::Ended => Err(ended()),
        }
    }

    pub fn commit(&self, turn: Option<Arc<Lock>>) -> Result<Published> {
        let proposal = Proposal { turn, ..self.propose()? };
        self.repeats.get().map_or_else(|| commit(proposal), |first| Ok(Published::unchanged(*first)))
    }

    /// Whether its commit key has been used. It then writes nothing, so the first commit's rows are not in its way.
    pub fn is_repeat(&self) -> Result<bool> {
        Ok(first_commit(&self.engine, &self.call)?.map(|first| self.repeats.get_or_init(|| first)).is_some())
    }

    pub fn end(&self) {
        if self.engine.process.is_current() {
            *self.stage.lock() = Stage::Ended;
        }
    }
}
