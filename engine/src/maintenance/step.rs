//! One commit of maintenance, beside writers and damage.

use std::sync::Arc;

use bergy_format::{EntryId, TableId};

use super::bounds::{Bounds, Damaged};
use super::plan::Plan;
use super::{Planner, prepare};
use crate::call::CallContext;
use crate::commit::Committer;
use crate::piece::Files;
use crate::read::{Hold, Part, PinnedVersion, TableState};
use crate::{Error, ErrorKind, Result};

/// A table at the newest version, about to be maintained.
pub(super) struct Step {
    base: Arc<PinnedVersion>,
    table: TableId,
    pub state: TableState,
    pub bounds: Bounds,
}

pub(super) enum Outcome {
    Committed,
    /// A writer got in its way. A new plan may do better.
    Dropped(Error),
    /// Some inputs are damaged, and have been listed. A new plan leaves them out.
    FoundDamage,
}

impl Step {
    /// There is none for a table that has been dropped. Pieces that are gone are taken out of `damaged`.
    pub fn begin(committer: &Committer, table: TableId, damaged: &mut Damaged) -> Result<Option<Self>> {
        let Some(base) = committer.versions.pin_table(table, Hold::Base)? else {
            damaged.clear();
            return Ok(None);
        };
        let state = base.state(table)?;
        damaged.retain(|piece, _| state.parts.get(*piece).is_some());
        let bounds = Bounds::of(&base, table, &state, damaged)?;
        Ok(Some(Self { base, table, state, bounds }))
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { files: &self.base.files, state: &self.state }
    }

    pub fn run(
        self,
        committer: &Committer,
        call: &CallContext,
        plan: Plan,
        damaged: &mut Damaged,
        progress: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<Outcome> {
        let rewritten: Vec<Arc<Part>> = plan.parts().cloned().collect();
        let folded: Vec<Arc<Part>> =
            plan.folds.iter().filter_map(|piece| self.state.parts.get(*piece)).cloned().collect();
        // The pin lasts until the inputs have been checked, so that a vacuum cannot pass for damage.
        let prepared = prepare(self.base.clone(), call, (self.table, self.state), plan, progress);
        let committed = prepared.and_then(|mut proposal| {
            // What writers delete from an input is deleted from the outputs, also where that is all of it. So a hot
            // row, which empties a piece with each write, does not make a rewrite fail.
            if folded.is_empty() {
                proposal.tables.iter_mut().for_each(|table| table.assumes.clear());
            }
            committer.commit(proposal)
        });
        let error = match committed {
            Ok(_) => return Ok(Outcome::Committed),
            Err(error) if error.kind() == ErrorKind::Conflict => return Ok(Outcome::Dropped(error)),
            Err(error) if error.kind() == ErrorKind::Corrupt => error,
            Err(error) => return Err(error),
        };

        let files = &self.base.files;
        let known = damaged.len();
        damaged.extend(rewritten.iter().chain(&folded).filter_map(|part| damage_in(files, part)));
        if damaged.len() > known { Ok(Outcome::FoundDamage) } else { Err(error) }
    }
}

pub(super) fn damage_in(files: &Files, part: &Part) -> Option<(EntryId, Error)> {
    let error = part.positions(files).and_then(|_| files.check(&part.piece)).err()?;
    (error.kind() == ErrorKind::Corrupt).then_some((part.piece.id, error))
}

/// Work that went round damage is not complete, and says so.
pub(super) fn report(damaged: &Damaged) -> Result<()> {
    damaged.values().next().cloned().map_or(Ok(()), Err)
}
