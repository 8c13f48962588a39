//! Reading groups of rows out, each row with a label, and the versions of one row side by side.

use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take_record_batch;
use bergy_format::{Column, Field, Type, arrow_schema_of};

use super::fetched::Fetched;
use super::groups::{Groups, Picked, Row, groups_in};
use super::identity::Identity;
use crate::read::{Chunks, Parts, ScanLimits};
use crate::{Error, Result};

/// Rows to show, with their labels.
pub(super) type Lines = Vec<(Row, &'static str)>;

/// The columns of a listing: these, all optional, and then the label.
pub(super) fn listing_schema(columns: &[Field], label: &str) -> Result<SchemaRef> {
    if columns.iter().any(|field| field.name == label) {
        return Err(Error::invalid(format!("the result adds a column {label:?}. Rename the table's own")));
    }
    let mut fields = columns.to_vec();
    fields.iter_mut().for_each(|field| field.required = false);
    fields.push(Field::new(label, Type::String));
    Ok(arrow_schema_of(&fields))
}

/// Its columns are those that the groups compare.
pub(super) struct Listing {
    groups: Groups,
    schema: SchemaRef,
    /// Adds the lines of one group.
    describe: fn(&[Row], &mut Lines),
    /// What is left of this pass, last first. Each item stays in one batch.
    waiting: Vec<Lines>,
    lines_per_batch: usize,
}

impl Listing {
    pub fn new(mut groups: Groups, schema: SchemaRef, describe: fn(&[Row], &mut Lines)) -> Self {
        groups.keep_rows();
        let parts = groups.sides.iter().flat_map(Parts::iter);
        let row_bytes = parts.map(|part| part.raw_bytes() / part.rows).max().unwrap_or(0).max(64);
        let lines_per_batch = (groups.context.files.budget.chunk_bytes() as u64 / row_bytes).max(1) as usize;
        Self { groups, schema, describe, waiting: Vec::new(), lines_per_batch }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.waiting.is_empty() {
            let Some(pass) = self.groups.next_pass()? else { return Ok(None) };
            for group in groups_in(&pass) {
                let mut lines = Lines::new();
                (self.describe)(group, &mut lines);
                self.waiting.extend(lines.chunks(self.lines_per_batch.max(3)).map(<[_]>::to_vec));
            }
            // In the order of the files, so that each batch reads few pages.
            self.waiting.sort_unstable_by_key(|lines| {
                std::cmp::Reverse(lines.first().map(|(row, _)| (row.side, row.piece, row.position)))
            });
        }
        let mut lines = Lines::new();
        while lines.len() < self.lines_per_batch
            && let Some(group) = self.waiting.pop()
        {
            lines.extend(group);
        }
        self.sorted_by_key(self.read(&lines)?).map(Some)
    }

    fn read(&self, lines: &Lines) -> Result<RecordBatch> {
        let rows = lines.iter().map(|(row, _)| row);
        let mut columns = match &self.groups.kept {
            Some(kept) => kept.take(rows)?,
            None => self.fetch(lines)?.take(rows)?,
        };
        columns.push(Arc::new(StringArray::from_iter_values(lines.iter().map(|(_, label)| label))));
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    fn fetch(&self, lines: &Lines) -> Result<Fetched> {
        let Groups { context, sides, compared, .. } = &self.groups;
        let mut fetched = Fetched::default();
        for (side, parts) in sides.iter().enumerate() {
            let mut picked = Picked::default();
            lines.iter().filter(|(row, _)| row.side == side).for_each(|(row, _)| picked.add(&[*row]));
            let limits = ScanLimits::full(&context.files);
            for chunk in Chunks::all(&context.files, &picked.of(parts), compared.clone(), limits) {
                let chunk = chunk?;
                fetched.add(side, &chunk, &chunk.arrays);
            }
        }
        Ok(fetched)
    }

    fn sorted_by_key(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Identity::Key(key) = &self.groups.identity else { return Ok(batch) };
        let position = |field: &Field| self.groups.compared.iter().position(|own| own.id == field.id);
        let columns = key.iter().filter_map(position).map(|at| Ok(Column::of(batch.column(at))?));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let key_of = |row: u32| columns.iter().map(move |column| column.get(row as usize));
        let mut order: Vec<u32> = (0..batch.num_rows() as u32).collect();
        order.sort_by(|a, b| key_of(*a).cmp(key_of(*b)));
        Ok(take_record_batch(&batch, &UInt32Array::from(order))?)
    }
}

impl Iterator for Listing {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
