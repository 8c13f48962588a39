//! The rows that wait for the next commit.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;

use super::group::{Group, Run};
use crate::Result;
use crate::piece::batch_bytes;
use crate::rows::{Item, RowBuilder};
use crate::schema::TableSchema;

/// Arrow spends about this much on each array of a batch, beside its values.
const ARRAY_OVERHEAD: usize = 256;
/// So many small batches are joined into one, which gives their overhead back.
const BATCHES_PER_JOIN: usize = 64;
const SMALL_BATCH_BYTES: usize = 16 << 10;

pub(super) struct Buffer {
    /// The definition that new rows are checked against.
    schema: Arc<TableSchema>,
    /// The newest rows.
    builder: RowBuilder,
    /// The rows before those.
    runs: Vec<Run>,
    run_rows: usize,
    run_bytes: usize,
    /// How many of the last runs are small, and of one definition.
    small_runs: usize,
}

fn memory(batch: &RecordBatch) -> usize {
    batch_bytes(batch) + ARRAY_OVERHEAD * batch.num_columns()
}

impl Buffer {
    pub fn new(schema: &Arc<TableSchema>) -> Self {
        Self {
            schema: schema.clone(),
            builder: RowBuilder::new(schema),
            runs: Vec::new(),
            run_rows: 0,
            run_bytes: 0,
            small_runs: 0,
        }
    }

    pub fn rows(&self) -> usize {
        self.run_rows + self.builder.rows()
    }

    pub fn bytes(&self) -> usize {
        self.run_bytes + self.builder.bytes()
    }

    pub fn push(&mut self, row: &Item) -> Result<()> {
        self.builder.push_item(row)
    }

    /// The batches have the columns of `schema`.
    pub fn push_batches(&mut self, schema: &Arc<TableSchema>, batches: Vec<RecordBatch>) -> Result<()> {
        self.follow(schema)?;
        self.end_run()?;
        batches.into_iter().filter(|batch| batch.num_rows() > 0).for_each(|batch| self.add_run(batch));
        Ok(())
    }

    /// Checks later rows against `schema`. Returns whether that is another definition than before.
    pub fn follow(&mut self, schema: &Arc<TableSchema>) -> Result<bool> {
        if schema.id == self.schema.id {
            return Ok(false);
        }
        self.end_run()?;
        self.schema = schema.clone();
        self.builder = RowBuilder::new(schema);
        self.small_runs = 0;
        Ok(true)
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> Result<Group> {
        self.end_run()?;
        self.run_rows = 0;
        self.run_bytes = 0;
        self.small_runs = 0;
        Ok(Group { runs: std::mem::take(&mut self.runs) })
    }

    fn end_run(&mut self) -> Result<()> {
        if self.builder.rows() > 0 {
            let batch = self.builder.finish()?;
            self.add_run(batch);
        }
        Ok(())
    }

    fn add_run(&mut self, batch: RecordBatch) {
        let bytes = memory(&batch);
        self.run_rows += batch.num_rows();
        self.run_bytes += bytes;
        self.small_runs = if batch_bytes(&batch) < SMALL_BATCH_BYTES { self.small_runs + 1 } else { 0 };
        self.runs.push(Run { schema: self.schema.clone(), batch });
        if self.small_runs == BATCHES_PER_JOIN {
            self.join_small_runs();
        }
    }

    fn join_small_runs(&mut self) {
        let first = self.runs.len() - std::mem::take(&mut self.small_runs);
        let small = || self.runs[first..].iter().map(|run| &run.batch);
        // Batches that cannot be joined only take more memory.
        let Ok(batch) = concat_batches(self.runs[first].batch.schema_ref(), small()) else { return };
        self.run_bytes = self.run_bytes - small().map(memory).sum::<usize>() + memory(&batch);
        self.runs.truncate(first);
        self.runs.push(Run { schema: self.schema.clone(), batch });
    }
}
