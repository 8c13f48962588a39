//! The rows of one commit, and how they are written when the table refuses some.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use bergy_format::values::Policy;

use super::is_refusal;
use crate::schema::{TableSchema, adapt, retype};
use crate::{Error, Result};

pub(super) struct Group {
    pub runs: Vec<Run>,
}

/// Rows, and the definition that they were checked against.
pub(super) struct Run {
    pub schema: Arc<TableSchema>,
    pub batch: RecordBatch,
}

/// The rows that a commit left out.
pub(super) struct Refusal {
    pub rows: Vec<RecordBatch>,
    /// Why the first of them was refused.
    cause: Error,
}

impl Run {
    /// The rows under a later definition. Columns are followed by id, as they are for rows that were committed before
    /// the change, and the write fills in the new ones.
    fn under(&self, schema: &TableSchema) -> Result<RecordBatch> {
        if schema.id == self.schema.id {
            return Ok(self.batch.clone());
        }
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (old, array) in self.schema.columns().iter().zip(self.batch.columns()) {
            let Some(new) = schema.field(old.id).or_else(|| schema.retyped(&self.schema, old.id)) else {
                continue;
            };
            let converted = match new.id == old.id {
                true => adapt(array, &old.ty, &new.ty),
                false => retype(array, &new.ty, Policy::Exact),
            };
            // Values that the new type cannot hold are for the write to refuse.
            let (ty, array) = converted.map_or((&old.ty, array.clone()), |converted| (&new.ty, converted));
            fields.push(ty.to_arrow(&new.name));
            arrays.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(self.batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
    }
}

impl Group {
    pub fn rows(&self) -> usize {
        self.runs.iter().map(|run| run.batch.num_rows()).sum()
    }

    /// Gives `append` every row that it will take, in order. An `append` that fails must leave nothing behind.
    pub fn write(
        &self,
        schema: &TableSchema,
        append: impl Fn(Vec<RecordBatch>) -> Result<()>,
    ) -> Result<Option<Refusal>> {
        let batches = self.runs.iter().map(|run| run.under(schema)).collect::<Result<Vec<_>>>()?;
        match append(batches.clone()) {
            Err(error) if is_refusal(&error) => {}
            outcome => return outcome.map(|()| None),
        }
        let mut refusal = None;
        for batch in batches {
            let mut refused = Vec::new();
            let cause = sift(batch, &append, &mut refused)?;
            if let (Some(cause), Some(first)) = (cause, refused.first()) {
                // A copy, since a slice would keep its whole batch in memory.
                let rows = concat_batches(first.schema_ref(), &refused)?;
                refusal.get_or_insert(Refusal { rows: Vec::new(), cause }).rows.push(rows);
            }
        }
        Ok(refusal)
    }
}

/// Appends `batch` in stretches that halve after a refusal and double after a success, so that both a few bad rows and
/// a long run of them cost little. Returns why the first row was refused.
fn sift(
    batch: RecordBatch,
    append: &impl Fn(Vec<RecordBatch>) -> Result<()>,
    refused: &mut Vec<RecordBatch>,
) -> Result<Option<Error>> {
    let mut cause = None;
    let mut start = 0;
    let mut refused_since = 0;
    let mut step = batch.num_rows();
    let mut set_aside =
        |from: usize, to: usize| refused.extend((from < to).then(|| batch.slice(from, to - from)));
    while start < batch.num_rows() {
        let rows = step.min(batch.num_rows() - start);
        match append(vec![batch.slice(start, rows)]) {
            Ok(()) => {
                set_aside(refused_since, start);
                start += rows;
                refused_since = start;
                step = rows * 2;
            }
            Err(error) if !is_refusal(&error) => return Err(error),
            Err(_) if rows > 1 => step = rows / 2,
            Err(error) => {
                cause.get_or_insert(error);
                start += 1;
            }
        }
    }
    set_aside(refused_since, start);
    Ok(cause)
}

impl Refusal {
    pub fn error(&self) -> Error {
        let rows: usize = self.rows.iter().map(RecordBatch::num_rows).sum();
        let place =
            format!("the appender left out {rows} of its earlier rows, and wrote the others. The first");
        self.cause.clone().with_place(place)
    }
}
