//! Turning a stream of rows into pieces, in bounded memory.
//!
//! Rows gather by partition, and a full buffer becomes a row group of a data file. What is still small at the end
//! stays in memory, and goes to the log with its commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use bergy_format::{Partition, limits};

use super::data_files::DataFiles;
use super::partitions::split_batch;
use crate::piece::{Files, Piece, Summary, batch_bytes, encode_rows, slices};
use crate::schema::{TableSchema, without_views};
use crate::{Error, Result};

/// An extent and its entry cost several hundred bytes. Partitions with fewer bytes of rows than this share one.
pub(crate) const TINY_BYTES: usize = 1 << 10;
/// Fewer tiny partitions than this keep an extent each, which prunes better.
pub(crate) const LEAST_MIXED_PARTITIONS: usize = 16;

/// What Arrow spends on a batch beside its values. A view is longer than an offset.
fn overhead(batch: &RecordBatch) -> usize {
    let views = batch.columns().iter().filter(|array| array.data_type() == &DataType::Utf8View).count();
    192 * batch.num_columns() + 12 * views * batch.num_rows()
}

/// There must be a batch.
fn join(batches: &[RecordBatch]) -> Result<RecordBatch> {
    let batches = batches.iter().map(without_views).collect::<Result<Vec<_>>>()?;
    Ok(concat_batches(batches[0].schema_ref(), &batches)?)
}

/// A piece that waits in memory for its commit. There must be a batch.
pub(crate) fn log_piece(
    schema: &Arc<TableSchema>,
    partition: Partition,
    batches: &[RecordBatch],
) -> Result<Piece> {
    let batch = join(batches)?;
    let summary = Summary {
        schema: schema.clone(),
        partition,
        with_row_ids: batch.num_columns() > schema.columns().len(),
        rows: batch.num_rows(),
        raw_bytes: batch_bytes(&batch),
    };
    encode_rows(&batch, summary)
}

/// What a stager's rows are like, and which of them may go to the log.
#[derive(Clone, Copy)]
pub(crate) struct StagerOptions {
    /// The rows end with a column of their ids.
    pub with_row_ids: bool,
    /// The largest piece that may go to the log.
    pub small_bytes: usize,
    /// What all such pieces together may take.
    pub log_bytes: usize,
}

pub(crate) struct Stager {
    data_files: DataFiles,
    files: Arc<Files>,
    schema: Arc<TableSchema>,
    options: StagerOptions,
    /// One for every partition that has been seen, also while it is empty.
    buffers: BTreeMap<Partition, Buffer>,
    /// The sum of the buffers' `held_bytes`.
    held_bytes: usize,
}

/// Rows of one partition that are not yet in a file.
#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    rows: usize,
    /// What the rows take once read back.
    raw_bytes: usize,
    /// What they take here, with the overhead of each batch.
    held_bytes: usize,
}

impl Stager {
    pub fn new(files: &Arc<Files>, schema: &Arc<TableSchema>, options: StagerOptions) -> Self {
        Self {
            data_files: DataFiles::new(files, schema, options.with_row_ids),
            files: files.clone(),
            schema: schema.clone(),
            options,
            buffers: BTreeMap::new(),
            held_bytes: 0,
        }
    }

    /// Takes rows in the table's own columns and spelling, or as `conform_keeping_views` gives them.
    ///
    /// It refuses no row for its size: a stored row may have grown by its id, a new column or a wider type, and must
    /// still be rewritten. [`row_by_row`](super::row_by_row) holds new rows to the limit.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let group_rows = self.files.tuning.group_rows;
        let group_bytes = self.files.budget.chunk_bytes();
        for (partition, rows) in split_batch(&self.schema, batch)? {
            self.check_partition_limit(&partition)?;
            for (rows, raw_bytes) in slices(rows, group_rows, group_bytes / 4) {
                let held_bytes = raw_bytes + overhead(&rows);
                self.held_bytes += held_bytes;
                let buffer = self.buffers.entry(partition.clone()).or_default();
                buffer.rows += rows.num_rows();
                buffer.raw_bytes += raw_bytes;
                buffer.held_bytes += held_bytes;
                buffer.batches.push(rows);
                if buffer.rows >= group_rows || buffer.held_bytes >= group_bytes {
                    self.write_group(&partition)?;
                }
            }
        }
        self.relieve_memory()
    }

    fn check_partition_limit(&self, partition: &Partition) -> Result<()> {
        if self.buffers.len() < limits::PARTITIONS_PER_WRITE || self.buffers.contains_key(partition) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the write touches more than the limit of {} partitions. Partition more coarsely, or split it",
            limits::PARTITIONS_PER_WRITE
        )))
    }

    /// Keeps the buffers, and the open files' indexes, within a quarter of the memory limit each.
    fn relieve_memory(&mut self) -> Result<()> {
        let budget = self.files.budget.memory_limit / 4;
        if self.held_bytes > budget {
            self.join_tiny_batches()?;
            let mut by_size: Vec<_> = self
                .buffers
                .iter()
                .map(|(partition, buffer)| (buffer.held_bytes, partition.clone()))
                .collect();
            by_size.sort_unstable();
            while self.held_bytes > budget * 3 / 4
                && let Some((_, largest)) = by_size.pop()
            {
                self.write_group(&largest)?;
            }
        }
        self.data_files.limit_indexes(budget);
        Ok(())
    }

    /// Many partitions gather many tiny batches, and joining those often frees enough.
    fn join_tiny_batches(&mut self) -> Result<()> {
        const TINY_BATCH_BYTES: usize = 16 << 10;
        let has_tiny_batches =
            |buffer: &&mut Buffer| buffer.held_bytes < buffer.batches.len() * TINY_BATCH_BYTES;
        for buffer in self.buffers.values_mut().filter(has_tiny_batches) {
            let joined = join(&buffer.batches)?;
            self.held_bytes -= buffer.held_bytes;
            buffer.held_bytes = buffer.raw_bytes + overhead(&joined);
            self.held_bytes += buffer.held_bytes;
            buffer.batches = vec![joined];
        }
        Ok(())
    }

    /// Sends a partition's buffer to its file.
    fn write_group(&mut self, partition: &Partition) -> Result<()> {
        let Some(buffer) = self.buffers.get_mut(partition).filter(|buffer| buffer.rows > 0) else {
            return Ok(());
        };
        let buffer = std::mem::take(buffer);
        self.held_bytes -= buffer.held_bytes;
        self.data_files.write(partition, buffer.batches, buffer.raw_bytes)
    }

    /// The pieces, each partition's in the order of its rows. Their files and the files' names are durable.
    pub fn finish(mut self) -> Result<Vec<Piece>> {
        let mut buffers = std::mem::take(&mut self.buffers);
        buffers.retain(|_, buffer| buffer.rows > 0);
        let mut log_pieces = self.mix_tiny_partitions(&mut buffers)?;
        for (partition, buffer) in buffers {
            if self.fits_in_log(&partition, &buffer) {
                log_pieces.push(self.log_piece(&self.schema.clone(), partition, &buffer.batches)?);
            } else {
                self.data_files.write(&partition, buffer.batches, buffer.raw_bytes)?;
                self.data_files.close(&partition);
            }
        }
        let mut pieces = self.data_files.finish()?;
        pieces.extend(log_pieces);
        Ok(pieces)
    }

    fn fits_in_log(&self, partition: &Partition, buffer: &Buffer) -> bool {
        buffer.raw_bytes <= self.options.small_bytes.min(self.options.log_bytes)
            && !self.data_files.is_open(partition)
    }

    fn log_piece(
        &mut self,
        schema: &Arc<TableSchema>,
        partition: Partition,
        batches: &[RecordBatch],
    ) -> Result<Piece> {
        let piece = log_piece(schema, partition, batches)?;
        self.options.log_bytes = self.options.log_bytes.saturating_sub(piece.bytes() as usize);
        Ok(piece)
    }

    /// Takes the buffers of tiny partitions, if there are many, and makes mixed pieces of them.
    fn mix_tiny_partitions(&mut self, buffers: &mut BTreeMap<Partition, Buffer>) -> Result<Vec<Piece>> {
        let is_tiny = |(partition, buffer): &(&Partition, &Buffer)| {
            buffer.raw_bytes < TINY_BYTES && self.fits_in_log(partition, buffer)
        };
        let tiny: Vec<Partition> =
            buffers.iter().filter(is_tiny).map(|(partition, _)| partition.clone()).collect();
        let mut pieces = Vec::new();
        let mut rest = &tiny[..];
        while rest.len() >= LEAST_MIXED_PARTITIONS {
            let most = self.options.small_bytes.min(self.options.log_bytes) / TINY_BYTES;
            if most < LEAST_MIXED_PARTITIONS {
                break;
            }
            let (mixed, later) = rest.split_at(most.min(rest.len()));
            let taken = mixed.iter().filter_map(|partition| buffers.remove(partition));
            let batches: Vec<_> = taken.flat_map(|buffer| buffer.batches).collect();
            pieces.push(self.log_piece(&self.schema.mixed(), Partition::new(), &batches)?);
            rest = later;
        }
        Ok(pieces)
    }
}
