//! Compaction on request.

use std::sync::Arc;

use bergy_format::record::Head;
use bergy_format::{TableId, keys};

use super::{Planner, Task, prepare};
use crate::call::Call;
use crate::commit::commit;
use crate::disk::Byte;
use crate::engine::Engine;
use crate::snapshot::{Hold, View};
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

pub(crate) fn compact(engine: &Arc<Engine>, call: &Call, only: Option<TableId>) -> Result<Compacted> {
    engine.check_writable()?;
    let _alone = engine
        .wait(call)
        .poll("another compaction to finish", || engine.locks.try_take(Byte::Maintenance))?;
    // With the tail sealed and all that is live moved out, no deleted value stays in a segment that must be kept.
    engine.catalog.write(engine.wait(call), |writer| match writer.reader().head()? {
        head @ Head { tail: Some(_), .. } => writer.put(keys::HEAD, &Head { tail: None, ..head }),
        _ => Ok(()),
    })?;

    let is_chosen = |table: &TableId| only.is_none_or(|only| only == *table);
    let tasks =
        |table: &TableId| if is_chosen(table) { &[Task::Compact][..] } else { &[Task::Flush, Task::Fold] };
    let count_pieces = |view: &View| {
        view.directory
            .values()
            .filter(|t| is_chosen(t))
            .map(|t| Ok(view.state(*t)?.parts.len() as u64))
            .sum::<Result<u64>>()
    };
    let (tables, pieces_before, total) = {
        let view = View::open(engine, None, Hold::Version)?;
        let rows = |table: &TableId| {
            let plan = Planner { engine, state: &view.state(*table)? }.manual(tasks(table)[0]);
            Ok(plan.parts().map(|part| part.rows).sum::<u64>())
        };
        (
            view.directory.clone(),
            count_pieces(&view)?,
            view.directory.values().map(rows).sum::<Result<u64>>()?,
        )
    };
    let mut done = 0;
    for table in tables.values() {
        for task in tasks(table) {
            run(engine, call, *table, *task, &mut |rows| {
                done = total.min(done + rows);
                call.report(done, total)
            })?;
        }
    }
    Ok(Compacted { pieces_before, pieces_after: count_pieces(&*View::open(engine, None, Hold::Version)?)? })
}

fn run(
    engine: &Arc<Engine>,
    call: &Call,
    table: TableId,
    task: Task,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    for _ in 0..ROUNDS {
        let base = View::open(engine, None, Hold::Base)?;
        let Some(state) = base.name_of(table).map(|_| base.state(table)).transpose()? else { break };
        let plan = Planner { engine, state: &state }.manual(task);
        if plan.is_empty() {
            break;
        }
        let repartitions =
            plan.parts().any(|part| part.piece.schema.definition.spec != state.schema.definition.spec);
        match commit(prepare(base, call, (table, state), plan, progress)?) {
            Ok(_) if !repartitions => break,
            Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
