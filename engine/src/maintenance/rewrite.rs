//! Carrying out a plan: rows keep their ids, so that writers can follow them.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::record::RowIds;
use bergy_format::{EntryId, TableId};

use super::plan::{Plan, Run};
use crate::Result;
use crate::call::CallContext;
use crate::commit::{Actions, Assume, Proposal, TableProposal};
use crate::piece::{Files, Piece};
use crate::read::{Chunks, Part, Parts, PinnedVersion, ScanLimits, Sorter, TableState};
use crate::schema::TableSchema;
use crate::write::{Stager, StagerOptions};

/// Writes the new pieces. `progress` hears of the rows read, and may cancel.
pub(crate) fn prepare(
    base: Arc<PinnedVersion>,
    call: &CallContext,
    (table, state): (TableId, TableState),
    plan: Plan,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<Proposal> {
    let files = base.files.for_upkeep();
    let mut pieces = Vec::new();
    for run in &plan.runs {
        pieces.extend(rewrite(&files, call, &state.schema, run, progress)?);
    }
    let numbered = pieces
        .into_iter()
        .zip(1..)
        .map(|(piece, number)| Part::whole(Piece { id: EntryId(number), ..piece }));
    let actions = Actions {
        operation: Some(plan.operation()),
        remove: plan.parts().cloned().collect(),
        add: numbered.collect(),
        fold: plan.folds,
        ..Actions::default()
    };
    let name = base.name_of(table).cloned().unwrap_or_default();
    let table = TableProposal {
        id: table,
        name,
        is_new: false,
        seen: Some(state),
        assumes: vec![Assume::InputsPresent],
        actions,
    };
    Ok(Proposal::of_table(base, call.unlabelled(), table))
}

/// The first id, if the ids of the run follow one another and will go on doing so.
fn consecutive_ids(schema: &TableSchema, run: &Run) -> Option<u64> {
    let stays_together = |part: &Arc<Part>| part.piece.schema.definition.spec == schema.definition.spec;
    let is_range = |part: &Arc<Part>| part.is_whole() && !part.piece.has_id_column() && stays_together(part);
    let follow =
        run.parts.windows(2).all(|pair| pair[0].piece.id_bounds().1 + 1 == pair[1].piece.id_bounds().0);
    let first = run.parts.first()?.piece.id_bounds().0;
    (schema.definition.sort_order.is_empty() && run.parts.iter().all(is_range) && follow).then_some(first)
}

fn rewrite(
    files: &Arc<Files>,
    call: &CallContext,
    schema: &Arc<TableSchema>,
    run: &Run,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<Vec<Piece>> {
    let has_origins = run.parts.iter().any(|part| part.piece.schema.has_origins());
    let schema = &if has_origins { schema.with_origins() } else { schema.clone() };
    let first_id = consecutive_ids(schema, run);
    let (with_row_ids, is_sorted) = (first_id.is_none(), !schema.definition.sort_order.is_empty());
    let log_bytes = if run.to_log { files.budget.chunk_bytes() } else { 0 };
    let mut stager =
        Stager::new(files, schema, StagerOptions { with_row_ids, small_bytes: log_bytes, log_bytes });
    let new_sorter = || Sorter::new(files, call, &schema.stored_columns(true), &schema.definition.sort_order);
    let mut sorter = is_sorted.then(new_sorter).transpose()?;

    let (inputs, arrow): (Parts, _) =
        (run.parts.iter().cloned().collect(), schema.stored_arrow(with_row_ids));
    for chunk in Chunks::all(files, &inputs, schema.stored_columns(with_row_ids), ScanLimits::full(files)) {
        let batch: RecordBatch = chunk?.batch(&arrow)?;
        progress(batch.num_rows() as u64)?;
        match &mut sorter {
            Some(sorter) => sorter.push(&batch)?,
            None => stager.push(batch)?,
        }
    }
    if let Some(sorter) = sorter {
        for batch in sorter.finish()? {
            progress(0)?;
            stager.push(batch?)?;
        }
    }

    let (mut pieces, mut next_id) = (stager.finish()?, first_id);
    let written = run.parts.iter().filter_map(|part| part.piece.info.written).max();
    for piece in &mut pieces {
        piece.info.sorted = is_sorted;
        piece.info.written = Some(written.unwrap_or_default());
        if let Some(id) = &mut next_id {
            piece.info.row_ids = RowIds::From(*id);
            *id += u64::from(piece.info.rows);
        }
    }
    Ok(pieces)
}
