//! The commit protocol. Payloads are prepared before it starts, so all that is left is to validate and publish.

mod group;
mod proposal;
mod publish;
mod validate;

use std::sync::Arc;

use bergy_format::record::KeyedCommit;
use bergy_format::{TableId, Version};

pub(crate) use group::{Queue, commit_group};
pub(crate) use proposal::{Actions, Assume, Name, Proposal, TableProposal};
pub(crate) use publish::{Published, Verdict};
use validate::Source;

use crate::Result;
use crate::call::Call;
use crate::disk::{Byte, Lock};
use crate::engine::Engine;

/// What a write did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The version that it made, or the newest if it changed nothing.
    /// For a statement inside a transaction, which makes none, it is the transaction's base.
    pub version: Version,
    /// Rows added. An update adds each row that it changes.
    pub rows_added: u64,
    /// Rows deleted. An update deletes each row that it changes.
    pub rows_deleted: u64,
    /// Its commit key had been used, so nothing was written, and this describes that first commit.
    pub repeated: bool,
}

impl Commit {
    pub(crate) fn new(version: Version, rows_added: u64, rows_deleted: u64) -> Self {
        Self { version, rows_added, rows_deleted, repeated: false }
    }

    pub(crate) fn repeating(first: KeyedCommit) -> Self {
        Self { repeated: true, ..Self::new(first.version, first.rows_added, first.rows_deleted) }
    }
}

pub(crate) fn commit(mut proposal: Proposal) -> Result<Published> {
    let (engine, call) = (proposal.base.engine.clone(), proposal.call.clone());
    if !proposal.changes_anything() && call.commit_key.is_none() {
        return Ok(Published::unchanged(Commit::new(
            engine.catalog.read(|reader| reader.head())?.version,
            0,
            0,
        )));
    }
    engine.check_writable()?;

    // Most of the validation happens here, where it holds nobody up.
    if let Err(conflict) = validate::catch_up(&mut proposal, Source::Newest) {
        return first_commit(&engine, &call)?.map(Published::unchanged).ok_or(conflict);
    }
    call.go_on()?;

    let frees_space = proposal.frees_space();
    let mut proposal = Some(proposal);
    let mut publish = || loop {
        match engine.queue.submit(&engine, &call, &mut proposal)? {
            Verdict::Published(published) => return Ok(published),
            Verdict::AfterTurn(table) => {
                let turn = take_turn(&engine, &call, table)?;
                proposal.iter_mut().for_each(|proposal| proposal.turn = Some(turn.clone()));
            }
        }
    };
    let published = match frees_space {
        true => engine.using_reserve(publish)?,
        false => engine.ensure_reserve().and_then(|()| publish())?,
    };
    tracing::debug!(version = published.commit.version.0, "committed");
    engine.background.note(&engine, &published);
    Ok(published)
}

/// The commit that has already used the call's key.
pub(crate) fn first_commit(engine: &Engine, call: &Call) -> Result<Option<Commit>> {
    let Some(key) = &call.commit_key else { return Ok(None) };
    Ok(engine.catalog.read(|reader| reader.keyed_commit(key))?.map(Commit::repeating))
}

/// While it is held, other writers of the table wait.
pub(crate) fn take_turn(engine: &Engine, call: &Call, table: TableId) -> Result<Arc<Lock>> {
    let what = "another writer's turn on the table to end";
    engine.wait(call).poll(what, || engine.locks.try_take(Byte::Turn(table))).map(Arc::new)
}
