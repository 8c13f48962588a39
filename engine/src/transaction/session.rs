//! The life of a transaction, which its table handles share.

mod expiry;

use std::sync::{Arc, OnceLock};

use bergy_format::{TableId, Version};
use parking_lot::Mutex;

use expiry::Expiries;

use super::TransactionOptions;
use super::write_set::WriteSet;
use crate::call::CallContext;
use crate::commit::{Committer, Proposal, Published};
use crate::definition::DefinitionBuilder;
use crate::disk::Lock;
use crate::read::Hold;
use crate::{Commit, Error, Result, TableDef};

pub(crate) struct Session {
    pub committer: Arc<Committer>,
    pub base: Version,
    call: CallContext,
    phase: Mutex<Phase>,
    /// The first commit with its key, once a statement has relied on there being one.
    repeats: OnceLock<Commit>,
    expiries: Expiries,
}

enum Phase {
    Open(WriteSet),
    /// Maintenance, which takes no statements.
    Prepared(Proposal),
    Ended,
}

fn ended() -> Error {
    Error::invalid("the transaction has ended. Begin a new one, or get the table from the store")
}

impl Session {
    pub fn begin(
        committer: &Arc<Committer>,
        call: &CallContext,
        options: &TransactionOptions,
    ) -> Result<Arc<Self>> {
        call.check_labels()?;
        let view = committer.versions.pin(options.at.as_ref(), Hold::Base)?;
        let (committer, base) = (committer.clone(), view.version);
        Ok(Arc::new(Self {
            committer,
            base,
            call: call.clone(),
            phase: Phase::Open(WriteSet::new(view, call, options.isolation)).into(),
            repeats: OnceLock::new(),
            expiries: Expiries::default(),
        }))
    }

    pub fn prepared(committer: &Arc<Committer>, proposal: Proposal) -> Arc<Self> {
        let (committer, base, call) = (committer.clone(), proposal.base.version, proposal.call.clone());
        Arc::new(Self {
            committer,
            base,
            call,
            phase: Phase::Prepared(proposal).into(),
            repeats: OnceLock::new(),
            expiries: Expiries::default(),
        })
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut WriteSet) -> Result<T>) -> Result<T> {
        self.committer.process.check()?;
        match &mut *self.phase.lock() {
            Phase::Open(writes) => work(writes),
            _ => Err(ended()),
        }
    }

    /// Runs a statement that creates a table, and returns its name and its id in this transaction.
    pub fn create(&self, definition: &TableDef) -> Result<(String, TableId)> {
        self.with(|writes| match writes.names.find(&definition.name) {
            Some((name, id)) if definition.evolves => {
                let wanted = definition.builder()?.definition;
                let evolve = |table: &mut DefinitionBuilder| {
                    let before = table.definition.clone();
                    table
                        .evolve(&wanted)
                        .map_err(|error| error.context(format!("cannot evolve table {name:?}")))?;
                    if table.definition == before { Ok(()) } else { self.committer.check_writable() }
                };
                writes.atomically(|writes| writes.alter(id, &name, evolve))?;
                Ok((name, id))
            }
            Some(existing) if definition.exist_ok => Ok(existing),
            _ => {
                let builder = definition.builder()?;
                self.committer.check_writable()?;
                Ok((definition.name.clone(), writes.create(&definition.name, builder)?))
            }
        })
    }

    /// Runs a statement, which counts the rows that it added and deleted. One that fails is undone.
    pub fn change(&self, work: impl FnOnce(&mut WriteSet) -> Result<(u64, u64)>) -> Result<Commit> {
        self.committer.check_writable()?;
        let (added, deleted) = self.with(|writes| writes.atomically(work))?;
        Ok(Commit::new(self.base, added, deleted))
    }

    pub fn propose(&self) -> Result<Proposal> {
        self.committer.process.check()?;
        let phase = std::mem::replace(&mut *self.phase.lock(), Phase::Ended);
        match phase {
            Phase::Open(writes) => {
                writes.propose(self.call.clone()).map(|proposal| self.expiries.add_to(proposal))
            }
            Phase::Prepared(proposal) => Ok(proposal),
            Phase::Ended => Err(ended()),
        }
    }

    pub fn commit(&self, turn: Option<Arc<Lock>>) -> Result<Published> {
        let proposal = Proposal { turns: Vec::from_iter(turn), ..self.propose()? };
        self.repeats
            .get()
            .map_or_else(|| self.committer.commit(proposal), |first| Ok(Published::unchanged(*first)))
    }

    /// Whether its commit key has been used. It then writes nothing, so the first commit's rows are not in its way.
    pub fn is_repeat(&self) -> Result<bool> {
        Ok(self.committer.first_commit(&self.call)?.map(|first| self.repeats.get_or_init(|| first)).is_some())
    }

    pub fn end(&self) {
        if self.committer.process.is_current() {
            *self.phase.lock() = Phase::Ended;
        }
    }
}
