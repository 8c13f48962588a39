//! Compaction on request.

use bergy_format::TableId;

use super::{Planner, Task, prepare};
use crate::call::CallContext;
use crate::commit::Committer;
use crate::disk::LockId;
use crate::read::{Hold, PinnedVersion};
use crate::{ErrorKind, Result};

/// Rows of an older partitioning take two rounds, and a round may be dropped. Writers may add more for ever.
const ROUNDS: usize = 4;

/// What a compaction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// Data files and log extents before.
    pub pieces_before: u64,
    /// The same after.
    pub pieces_after: u64,
}

pub(crate) fn compact(committer: &Committer, call: &CallContext, only: Option<TableId>) -> Result<Compacted> {
    committer.check_writable()?;
    let _alone = committer
        .wait(call)
        .poll("another compaction to finish", || committer.files.locks.try_take(LockId::Maintenance))?;
    // With the tail sealed and all that is live moved out, no deleted value stays in a segment that must be kept.
    committer.seal_segment(call)?;

    let is_chosen = |table: &TableId| only.is_none_or(|only| only == *table);
    let tasks =
        |table: &TableId| if is_chosen(table) { &[Task::Compact][..] } else { &[Task::Flush, Task::Fold] };
    let count_pieces = |view: &PinnedVersion| {
        view.directory
            .ids()
            .filter(|t| is_chosen(t))
            .map(|t| Ok(view.state(t)?.parts.len() as u64))
            .sum::<Result<u64>>()
    };
    let (tables, pieces_before, total) = {
        let view = committer.versions.pin(None, Hold::Version)?;
        let rows = |table: TableId| {
            let plan =
                Planner { files: &committer.files, state: &view.state(table)? }.manual(tasks(&table)[0]);
            Ok(plan.parts().map(|part| part.rows).sum::<u64>())
        };
        (view.directory.clone(), count_pieces(&view)?, view.directory.ids().map(rows).sum::<Result<u64>>()?)
    };
    let mut done = 0;
    for table in tables.ids() {
        for task in tasks(&table) {
            run(committer, call, table, *task, &mut |rows| {
                done = total.min(done + rows);
                call.report(done, total)
            })?;
        }
    }
    Ok(Compacted {
        pieces_before,
        pieces_after: count_pieces(&*committer.versions.pin(None, Hold::Version)?)?,
    })
}

fn run(
    committer: &Committer,
    call: &CallContext,
    table: TableId,
    task: Task,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    for _ in 0..ROUNDS {
        let base = committer.versions.pin(None, Hold::Base)?;
        let Some(state) = base.name_of(table).map(|_| base.state(table)).transpose()? else { break };
        let plan = Planner { files: &committer.files, state: &state }.manual(task);
        if plan.is_empty() {
            break;
        }
        let repartitions =
            plan.parts().any(|part| part.piece.schema.definition.spec != state.schema.definition.spec);
        match committer.commit(prepare(base, call, (table, state), plan, progress)?) {
            Ok(_) if !repartitions => break,
            Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
