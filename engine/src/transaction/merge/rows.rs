//! Running a merge's clauses on rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBufferBuilder;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use bergy_format::Field;

use super::clauses::{BoundClause, Choice};
use crate::expr::{Frame, row_text};
use crate::schema::{TableSchema, conform_batch};
use crate::write::row_by_row;
use crate::{Error, Result};

/// Evaluates clauses on batches that begin with the source's columns.
pub(super) struct Evaluator<'a> {
    pub table: &'a TableSchema,
    pub key: &'a [Field],
    /// Where the source has the key.
    pub key_positions: &'a [usize],
    /// All the columns of a batch, by the ids that the clauses know them by.
    pub fields: Vec<Field>,
}

impl Evaluator<'_> {
    fn blame(&self, rows: &RecordBatch) -> impl Fn(Error, usize) -> Error {
        let arrays: Vec<_> = self.key_positions.iter().map(|at| rows.column(*at).clone()).collect();
        move |error, row| {
            let place = format!("cannot merge the row with {}", row_text(self.key, &arrays, row));
            error.context(place).of_key(self.key, &arrays, row)
        }
    }

    /// Gives each clause the rows for which it is the first that fits, if there are any.
    pub fn choose(
        &self,
        choice: &Choice,
        mut rows: RecordBatch,
        mut apply: impl FnMut(&BoundClause, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for clause in &choice.clauses {
            let fits = self.fits(clause, &rows)?;
            if fits.true_count() == 0 {
                continue;
            }
            let taken = filter_record_batch(&rows, &fits)?;
            rows = filter_record_batch(&rows, &BooleanArray::from(!fits.values()))?;
            let gaps = taken.column(choice.source.len() - 1).as_binary::<i32>();
            if !clause.copies_source || gaps.iter().flatten().all(<[u8]>::is_empty) {
                apply(clause, &taken)?;
                continue;
            }
            let mut by_gaps: BTreeMap<&[u8], Vec<u32>> = BTreeMap::new();
            gaps.iter().flatten().zip(0..).for_each(|(gaps, row)| by_gaps.entry(gaps).or_default().push(row));
            for (gaps, alike) in by_gaps {
                apply(
                    &choice.with_gaps(clause, gaps),
                    &take_record_batch(&taken, &UInt32Array::from(alike))?,
                )?;
            }
        }
        Ok(())
    }

    fn fits(&self, clause: &BoundClause, rows: &RecordBatch) -> Result<BooleanArray> {
        let position = |wanted: &Field| self.fields.iter().position(|field| field.id == wanted.id);
        let positions: Vec<_> = clause.condition.fields.iter().filter_map(position).collect();
        let test = |rows: &RecordBatch| {
            let fits = clause.condition.matches(rows.columns().to_vec(), rows.num_rows())?;
            Ok(RecordBatch::try_from_iter([("", Arc::new(BooleanArray::from(fits)) as ArrayRef)])?)
        };
        let mut fits = BooleanBufferBuilder::new(rows.num_rows());
        row_by_row(&rows.project(&positions)?, test, self.blame(rows), |tested, _| {
            fits.append_buffer(tested.column(0).as_boolean().values());
            Ok(())
        })?;
        Ok(fits.finish().into())
    }

    /// Gives `sink` slices of `rows`, each with the columns that the clause sets, under the table's names.
    pub fn values(
        &self,
        clause: &BoundClause,
        rows: &RecordBatch,
        mut sink: impl FnMut(&RecordBatch, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let compute = |rows: &RecordBatch| {
            let frame = Frame::new(&self.fields, rows.columns().to_vec(), rows.num_rows());
            let mut columns = Vec::new();
            for (at, value) in &clause.values {
                let name = &self.table.columns()[*at].name;
                let array =
                    value.evaluate(&frame).map_err(|error| error.context(format!("column {name:?}")))?;
                columns.push((name, array));
            }
            Ok(RecordBatch::try_from_iter(columns)?)
        };
        row_by_row(rows, compute, self.blame(rows), |values, start| {
            sink(&rows.slice(start, values.num_rows()), &values)
        })
    }

    /// Fits `new`, which was made from `rows`, to the table, and hands it to `stage`.
    pub fn write(
        &self,
        rows: &RecordBatch,
        new: &RecordBatch,
        stage: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        row_by_row(new, |new| conform_batch(new, self.table), self.blame(rows), |new, _| stage(new))
    }
}
