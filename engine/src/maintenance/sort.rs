//! Sorting within the memory limit: sorted runs go to staged files, and are merged a few at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{SchemaRef, SortOptions};
use arrow_select::interleave::interleave_record_batch;
use bergy_format::record::Definition;

use crate::Result;
use crate::expr::Predicate;
use crate::piece::Files;
use crate::piece::{Piece, batch_bytes};
use crate::read::Part;
use crate::read::{Candidate, Chunks, ScanLimits};
use crate::schema::TableSchema;
use crate::write::{Stager, Staging};

const RUNS_PER_MERGE: usize = 16;
const BATCH_ROWS: usize = 8192;

type Sink<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// Takes rows that end with their ids, which break ties.
pub(super) struct Sorter {
    files: Arc<Files>,
    /// The table's columns with no partitioning or key, so that a run is one sequence.
    schema: Arc<TableSchema>,
    arrow: SchemaRef,
    columns: Vec<usize>,
    converter: RowConverter,
    batches: Vec<RecordBatch>,
    bytes: usize,
    runs: Vec<Vec<Piece>>,
}

impl Sorter {
    pub fn new(files: &Arc<Files>, schema: &TableSchema) -> Result<Self> {
        let (order, arrow) = (&schema.definition.sort_order, schema.stored_arrow(true));
        let mut columns = schema.positions(order.iter().map(|field| field.source))?;
        columns.push(schema.columns().len());
        let field = |(at, descending): (&usize, bool)| {
            SortField::new_with_options(
                arrow.field(*at).data_type().clone(),
                SortOptions { descending, nulls_first: false },
            )
        };
        let directions = order.iter().map(|field| field.descending).chain([false]);
        Ok(Self {
            files: files.clone(),
            schema: TableSchema::new(
                schema.id,
                Definition { columns: schema.columns().to_vec(), ..Definition::default() },
            ),
            converter: RowConverter::new(columns.iter().zip(directions).map(field).collect())?,
            arrow,
            columns,
            batches: Vec::new(),
            bytes: 0,
            runs: Vec::new(),
        })
    }

    fn budget(&self) -> usize {
        self.files.budget.memory_limit / 4
    }

    fn keys(&self, batch: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(batch.project(&self.columns)?.columns())?)
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        /// A sort key and its place in the order.
        const OVERHEAD_PER_ROW: usize = 64;
        self.bytes += batch_bytes(&batch) + OVERHEAD_PER_ROW * batch.num_rows();
        self.batches.push(batch);
        if self.bytes > self.budget() { self.spill() } else { Ok(()) }
    }

    fn write_run(&self, rows: impl FnOnce(Sink<'_>) -> Result<()>) -> Result<Vec<Piece>> {
        let mut stager = Stager::new(
            &self.files,
            &self.schema,
            Staging { with_row_ids: true, small_bytes: 0, log_bytes: 0 },
        );
        rows(&mut |batch| stager.push(batch))?;
        stager.finish()
    }

    fn spill(&mut self) -> Result<()> {
        let run = self.write_run(|sink| self.sort_in_memory(sink))?;
        self.runs.push(run);
        (self.batches, self.bytes) = (Vec::new(), 0);
        Ok(())
    }

    fn sort_in_memory(&self, sink: Sink<'_>) -> Result<()> {
        let keys = self.batches.iter().map(|batch| self.keys(batch)).collect::<Result<Vec<_>>>()?;
        let rows = keys.iter().zip(0u32..).flat_map(|(keys, batch)| {
            keys.iter().zip(0u32..).map(move |(key, row)| (key.data(), batch, row))
        });
        let mut order: Vec<_> = rows.collect();
        order.sort_unstable();
        let batches: Vec<_> = self.batches.iter().collect();
        order.chunks(BATCH_ROWS).try_for_each(|next| {
            let picks: Vec<_> = next.iter().map(|(_, batch, row)| (*batch as usize, *row as usize)).collect();
            sink(interleave_record_batch(&batches, &picks)?)
        })
    }

    pub fn finish(mut self, sink: Sink<'_>) -> Result<()> {
        if self.runs.is_empty() {
            return self.sort_in_memory(sink);
        }
        self.spill()?;
        while self.runs.len() > RUNS_PER_MERGE {
            let count = RUNS_PER_MERGE.min(self.runs.len() - RUNS_PER_MERGE + 1);
            let inputs: Vec<_> = self.runs.drain(..count).collect();
            let run = self.write_run(|sink| self.merge(&inputs, sink))?;
            self.runs.push(run);
        }
        self.merge(&self.runs, sink)
    }

    fn merge(&self, runs: &[Vec<Piece>], sink: Sink<'_>) -> Result<()> {
        let pace = ScanLimits { threads: 1, chunk_bytes: self.budget() / RUNS_PER_MERGE / 2, share: (0, 1) };
        let open = |run: &Vec<Piece>| {
            let parts = run
                .iter()
                .map(|piece| Candidate { part: Part::whole(piece.clone()), certain: true })
                .collect();
            Chunks::new(&self.files, parts, Predicate::everything(), self.schema.stored_columns(true), pace)
        };
        let read = |chunks: &mut Chunks| -> Result<Option<(RecordBatch, Rows)>> {
            let Some(chunk) = chunks.next().transpose()? else { return Ok(None) };
            let batch = chunk.batch(&self.arrow)?;
            self.keys(&batch).map(|keys| Some((batch, keys)))
        };
        let mut cursors = Vec::new();
        for mut chunks in runs.iter().map(open) {
            cursors.extend(read(&mut chunks)?.map(|(batch, keys)| Cursor { chunks, batch, keys, row: 0 }));
        }
        // Each round merges until one run's batch is used up.
        while !cursors.is_empty() {
            let head = |run: usize, row: usize| Reverse((cursors[run].keys.row(row).data(), run, row));
            let mut heap: BinaryHeap<_> =
                cursors.iter().enumerate().map(|(run, cursor)| head(run, cursor.row)).collect();
            let mut picks = Vec::new();
            while let Some(mut least) = heap.peek_mut() {
                let Reverse((_, run, row)) = *least;
                picks.push((run, row));
                if row + 1 == cursors[run].batch.num_rows() {
                    break;
                }
                *least = head(run, row + 1);
            }
            sink(interleave_record_batch(
                &cursors.iter().map(|cursor| &cursor.batch).collect::<Vec<_>>(),
                &picks,
            )?)?;
            picks.iter().for_each(|(run, row)| cursors[*run].row = row + 1);
            let Some(&(used_up, _)) = picks.last() else { break };
            let Cursor { mut chunks, .. } = cursors.swap_remove(used_up);
            cursors.extend(read(&mut chunks)?.map(|(batch, keys)| Cursor { chunks, batch, keys, row: 0 }));
        }
        Ok(())
    }
}

struct Cursor {
    chunks: Chunks,
    batch: RecordBatch,
    keys: Rows,
    row: usize,
}
