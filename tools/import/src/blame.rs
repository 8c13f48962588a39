//! Finds the lines that an error of the engine is about. The input is read again for them, so that an
//! import that succeeds keeps nothing for each row.

use std::sync::Arc;

use arrow_array::RecordBatch;

use crate::batches::{Rows, batches};
use crate::error::Error;
use crate::export::Cells;
use crate::pass::{Event, Inputs};
use crate::plan::Plan;

/// `error`, with the file and line of the row or the key that it refuses.
pub(crate) fn locate(error: bergy::Error, inputs: &Arc<Inputs>, plan: &Arc<Plan>) -> Error {
    let places = match (error.row(), error.key()) {
        (Some(row), _) => {
            let mut before = row.saturating_sub(1) as usize;
            find(inputs, plan, 1, |batch| {
                let found = (before < batch.num_rows()).then_some(before);
                before = before.saturating_sub(batch.num_rows());
                found.into_iter().collect()
            })
        }
        (_, Some(key)) => find(inputs, plan, 2, |batch| rows_with_key(batch, key).unwrap_or_default()),
        _ => Vec::new(),
    };
    let place = |(file, origin): (usize, u64)| inputs.files[file].place(origin);
    match places[..] {
        [] => error,
        [only] => error.with_place(place(only)),
        [first, (file, origin), ..] if first.0 == file => {
            error.with_place(format!("{} and {} {origin}", place(first), inputs.files[file].unit()))
        }
        [first, second, ..] => error.with_place(format!("{} and {}", place(first), place(second))),
    }
    .into()
}

/// The file and origin of the first `most` rows that `choose` picks, as far as the input can still be read.
fn find(
    inputs: &Arc<Inputs>,
    plan: &Arc<Plan>,
    most: usize,
    mut choose: impl FnMut(&RecordBatch) -> Vec<usize>,
) -> Vec<(usize, u64)> {
    let events = batches(inputs, plan, inputs.later_passes).into_iter().flatten().map_while(Result::ok);
    let places = events.flat_map(|(file, event)| match event {
        Event::Rows(Rows { batch, origins }) => {
            choose(&batch).into_iter().map(|row| (file, origins[row])).collect()
        }
        Event::End(_) => Vec::new(),
    });
    places.take(most).collect()
}

fn rows_with_key(batch: &RecordBatch, key: &RecordBatch) -> Option<Vec<usize>> {
    let mut rows: Vec<usize> = (0..batch.num_rows()).collect();
    for (field, value) in key.schema_ref().fields().iter().zip(key.columns()) {
        let mut wanted = Cells::new(field, value).ok()?;
        let Some(column) = batch.column_by_name(field.name()) else {
            rows.retain(|_| wanted.is_null(0));
            continue;
        };
        let column = arrow_cast::cast(column, field.data_type()).ok()?;
        let mut cells = Cells::new(field, &column).ok()?;
        let (mut text, mut own) = (Vec::new(), Vec::new());
        if wanted.is_null(0) {
            rows.retain(|&row| cells.is_null(row));
        } else {
            wanted.text(0, &mut text).ok()?;
            rows.retain(|&row| {
                own.clear();
                !cells.is_null(row) && cells.text(row, &mut own).is_ok() && own == text
            });
        }
    }
    Some(rows)
}
