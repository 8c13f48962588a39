//! Compaction on request.

use std::sync::Arc;

use bergy_format::TableId;

use super::bounds::Damaged;
use super::cap::make_room_if_short;
use super::step::{Outcome, Step, report};
use super::{Planner, Task};
use crate::call::CallContext;
use crate::commit::Committer;
use crate::disk::LockId;
use crate::read::{Hold, PinnedVersion};
use crate::{ErrorKind, Result};

/// How often a step may be dropped for a writer's sake before the compaction gives up, and says so.
const MOST_CONFLICTS: u32 = 16;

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
    let alone = committer
        .wait(call)
        .poll("another compaction to finish", || committer.files.locks.try_take(LockId::Maintenance))?;
    let alone = Arc::new(alone);
    let make_room = || make_room_if_short(committer, &alone);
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
    let view = committer.versions.pin(None, Hold::Version)?;
    let rows_to_rewrite = |table: TableId| {
        let plan =
            Planner { files: &committer.files, state: &view.state(table).ok()? }.manual(tasks(&table)[0]);
        Some(plan.parts().map(|part| part.rows).sum::<u64>())
    };
    let tables = view.directory.clone();
    let pieces_before = count_pieces(&view);
    let total: u64 = tables.ids().filter_map(rows_to_rewrite).sum();
    drop(view);

    let mut done = 0;
    let mut progress = |rows| {
        done = total.min(done + rows);
        call.report(done, total)
    };
    let mut damage = None;
    for table in tables.ids() {
        for task in tasks(&table) {
            match run_task(committer, call, table, *task, &mut progress, &make_room) {
                Err(error) if error.kind() == ErrorKind::Corrupt => damage = damage.or(Some(error)),
                result => result?,
            }
        }
    }
    if let Some(error) = damage {
        return Err(error.context("all that the damage does not touch was compacted"));
    }
    let pieces_after = count_pieces(&*committer.versions.pin(None, Hold::Version)?)?;
    Ok(Compacted { pieces_before: pieces_before?, pieces_after })
}

/// Does a task for all that the table has when it starts. What writers add meanwhile cannot keep it going.
pub(super) fn run_task(
    committer: &Committer,
    call: &CallContext,
    table: TableId,
    task: Task,
    progress: &mut dyn FnMut(u64) -> Result<()>,
    after_step: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let mut damaged = Damaged::new();
    let mut conflicts = 0;
    // The last of the entries that are to be dealt with.
    let mut last_input = None;
    // Rows that change partitions are merged with those of their new ones in a second round.
    let mut has_repartitioned = false;
    while let Some(step) = Step::begin(committer, table, &mut damaged)? {
        let state = &step.state;
        let last = *last_input.get_or_insert(state.record.last_entry);
        let mut plan = step.planner().manual_within(task, &step.bounds);
        plan.runs.retain(|run| run.parts.iter().any(|part| part.piece.id <= last));
        plan.folds.retain(|piece| {
            state.parts.get(*piece).is_some_and(|part| part.bitmaps.iter().any(|bitmap| bitmap.id <= last))
        });
        plan.shorten(&step.bounds);
        if plan.is_empty() {
            if !std::mem::take(&mut has_repartitioned) {
                break;
            }
            last_input = None;
            continue;
        }
        has_repartitioned |=
            plan.parts().any(|part| part.piece.schema.definition.spec != state.schema.definition.spec);
        match step.run(committer, call, plan, &mut damaged, progress)? {
            Outcome::Dropped(conflict) if conflicts == MOST_CONFLICTS => return Err(conflict),
            Outcome::Dropped(_) => {
                conflicts += 1;
                // A restore gives every entry a new id.
                last_input = None;
            }
            Outcome::Committed | Outcome::FoundDamage => {}
        }
        after_step()?;
    }
    report(&damaged)
}
