//! Turning a stream of rows into pieces, in bounded memory and with few files open.
//!
//! Rows gather by partition. A full buffer becomes a row group, encoded on any thread. What is still small at
//! the end stays in memory, and goes to the log with its commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::DataType;
use arrow_select::{concat::concat_batches, take::take_record_batch};
use bergy_format::record::RowIds;
use bergy_format::{Cell, Column, EntryId, Partition, key_index, limits};

use crate::definition::partition_text;
use crate::disk::{DATA, Lock, LockId};
use crate::expr::row_text;
use crate::piece::Files;
use crate::piece::{EncodedGroup, ParquetWriter, Piece, StagedFile, Summary, encode_rows, slices};
use crate::pipeline::Pipeline;
use crate::schema::{TableSchema, without_views};
use crate::{Error, Result};

const MOST_OPEN_FILES: usize = 64;
const FILE_RAW_BYTES: u64 = 512 << 20;
/// Until its commit, a piece and its rows have ids from here on.
const STAGED: u64 = 1 << 62;

pub(crate) fn is_staged_row(id: u64) -> bool {
    id >= STAGED
}

/// Gives pieces their provisional ids. `next` counts the ids used so far.
pub(crate) fn number_staged(pieces: &mut [Piece], next: &mut u64) {
    for piece in pieces {
        piece.id = EntryId(STAGED + *next);
        if !piece.has_id_column() {
            piece.info.row_ids = RowIds::From(STAGED + *next);
        }
        *next += u64::from(piece.info.rows);
    }
}

/// The share of a full file that these rows are.
pub(crate) fn piece_fill(files: &Files, schema: &TableSchema, rows: u64, raw_bytes: u64) -> f64 {
    let most_rows = files.tuning.file_rows / if schema.has_key() { 8 } else { 1 };
    (rows as f64 / most_rows.max(1) as f64).max(raw_bytes as f64 / FILE_RAW_BYTES as f64)
}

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

#[derive(Clone, Copy)]
pub(crate) struct Staging {
    /// The rows end with a column of their ids.
    pub with_row_ids: bool,
    /// The largest piece that may go to the log.
    pub small_bytes: usize,
    /// What all such pieces together may take.
    pub log_bytes: usize,
}

pub(crate) struct Stager {
    /// First, so that jobs end before their files are removed.
    pipeline: Pipeline<Step>,
    files: Arc<Files>,
    schema: Arc<TableSchema>,
    staging: Staging,
    buffers: BTreeMap<Partition, Buffer>,
    buffered: usize,
    writers: BTreeMap<usize, ParquetWriter>,
    /// The partitions that have a file open, oldest first.
    open: VecDeque<Partition>,
    owner: Option<(u64, Arc<Lock>)>,
    /// By number, which is the order of their rows.
    pieces: Vec<Option<Piece>>,
}

#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    rows: usize,
    /// What the rows take once read back, and what they take here.
    raw_bytes: usize,
    bytes: usize,
    file: Option<usize>,
}

enum Step {
    Append(usize, EncodedGroup),
    /// Comes after the last row group of a file.
    Close(usize),
    Closed(usize, Box<Piece>),
}

impl Stager {
    pub fn new(files: &Arc<Files>, schema: &Arc<TableSchema>, staging: Staging) -> Self {
        Self {
            pipeline: Pipeline::new(files.budget.threads),
            files: files.clone(),
            schema: schema.clone(),
            staging,
            buffers: BTreeMap::new(),
            buffered: 0,
            writers: BTreeMap::new(),
            open: VecDeque::new(),
            owner: None,
            pieces: Vec::new(),
        }
    }

    /// Takes rows in the table's own columns and spelling, or as `conform_keeping_views` gives them.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (group_rows, group_bytes) = (self.files.tuning.group_rows, self.files.budget.chunk_bytes());
        for (partition, rows) in self.split(batch)? {
            for (rows, bytes) in slices(rows, group_rows, group_bytes / 4) {
                if bytes > limits::ROW_BYTES {
                    return Err(self.too_large(&rows, bytes)?);
                }
                if self.buffers.len() == limits::PARTITIONS_PER_WRITE
                    && !self.buffers.contains_key(&partition)
                {
                    return Err(Error::invalid(format!(
                        "the write touches more than the limit of {} partitions. Partition more coarsely, or split it",
                        limits::PARTITIONS_PER_WRITE
                    )));
                }
                let buffer = self.buffers.entry(partition.clone()).or_default();
                buffer.raw_bytes += bytes;
                let bytes = bytes + overhead(&rows);
                (buffer.rows, buffer.bytes) = (buffer.rows + rows.num_rows(), buffer.bytes + bytes);
                buffer.batches.push(rows);
                self.buffered += bytes;
                if buffer.rows >= group_rows || buffer.bytes >= group_bytes {
                    self.write_group(&partition)?;
                }
            }
        }
        self.relieve_memory()
    }

    /// Like [`Self::push`], for rows of the caller's input, of which the first has the number `row`.
    pub fn push_input(&mut self, batch: RecordBatch, mut row: usize) -> Result<()> {
        let Err(error) = self.push(batch.clone()) else { return Ok(()) };
        for (rows, bytes) in slices(batch, usize::MAX, limits::ROW_BYTES) {
            if bytes > limits::ROW_BYTES {
                return Err(self.too_large(&rows, bytes)?.at_row(row));
            }
            row += rows.num_rows();
        }
        Err(error)
    }

    fn too_large(&self, row: &RecordBatch, bytes: usize) -> Result<Error> {
        let row = row_text(self.schema.columns(), without_views(row)?.columns(), 0);
        Ok(Error::invalid(format!("the row with {row} has {bytes} bytes. The limit is 64 MiB")))
    }

    fn split(&self, batch: RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
        let fields = &self.schema.definition.spec.fields;
        if fields.is_empty() {
            return Ok(vec![(Partition::new(), batch)]);
        }
        let sources = self.schema.positions(fields.iter().map(|field| field.source))?;
        let columns =
            sources.iter().map(|at| Ok(Column::of(batch.column(*at))?)).collect::<Result<Vec<_>>>()?;
        let mut groups: BTreeMap<Vec<Option<Cell<'_>>>, Vec<u32>> = BTreeMap::new();
        let mut key = Vec::new();
        for row in 0..batch.num_rows() {
            key.clear();
            for ((field, column), at) in fields.iter().zip(&columns).zip(&sources) {
                let apply = |cell| {
                    let fits = |value: &Cell<'_>| !matches!(value, Cell::Bytes(bytes) if bytes.len() > limits::TEXT_BYTES);
                    field.transform.apply(cell, &self.schema.columns()[*at].ty).filter(fits).ok_or_else(
                        || {
                            let (fields, arrays) = (self.schema.columns(), batch.columns());
                            let (part, text) =
                                (partition_text(&self.schema, field), row_text(fields, arrays, row));
                            Error::invalid(format!(
                                "the partition value {part} of the row with {text} is too large"
                            ))
                            .of_key(&fields[*at..=*at], &arrays[*at..=*at], row)
                        },
                    )
                };
                key.push(column.get(row).map(apply).transpose()?);
            }
            match groups.get_mut(&key) {
                Some(rows) => rows.push(row as u32),
                None => drop(groups.insert(key.clone(), vec![row as u32])),
            }
        }
        let gather = |(key, rows): (Vec<Option<Cell<'_>>>, Vec<u32>)| {
            let partition = key.into_iter().map(|cell| cell.map(Cell::to_datum)).collect();
            let whole = rows.len() == batch.num_rows();
            Ok((
                partition,
                if whole { batch.clone() } else { take_record_batch(&batch, &UInt32Array::from(rows))? },
            ))
        };
        groups.into_iter().map(gather).collect()
    }

    fn relieve_memory(&mut self) -> Result<()> {
        let budget = self.files.budget.memory_limit / 4;
        if self.buffered > budget {
            // Many partitions gather many tiny batches, and joining those often frees enough.
            for buffer in
                self.buffers.values_mut().filter(|buffer| buffer.bytes < buffer.batches.len() * (16 << 10))
            {
                let joined = join(&buffer.batches)?;
                let bytes = buffer.raw_bytes + overhead(&joined);
                self.buffered = self.buffered - buffer.bytes + bytes;
                (buffer.batches, buffer.bytes) = (vec![joined], bytes);
            }
            let mut largest: Vec<_> =
                self.buffers.iter().map(|(key, buffer)| (buffer.bytes, key.clone())).collect();
            largest.sort_unstable();
            while self.buffered > budget * 3 / 4
                && let Some((_, partition)) = largest.pop()
            {
                self.write_group(&partition)?;
            }
        }
        while self.schema.has_key() && self.open.len() > 1 && self.index_bytes() > budget {
            self.close_oldest();
        }
        Ok(())
    }

    fn index_bytes(&self) -> usize {
        let open =
            self.open.iter().filter_map(|partition| self.writers.get(&self.buffers.get(partition)?.file?));
        open.map(|writer| writer.summary.rows * key_index::ENTRY_BYTES).sum()
    }

    fn summary(&self, partition: &Partition) -> Summary {
        let with_row_ids = self.staging.with_row_ids;
        Summary {
            schema: self.schema.clone(),
            partition: partition.clone(),
            with_row_ids,
            rows: 0,
            raw_bytes: 0,
        }
    }

    fn open_file(&mut self, partition: &Partition) -> Result<usize> {
        if self.open.len() >= MOST_OPEN_FILES {
            self.close_oldest();
        }
        let dir = &self.files.dir;
        let (origin, lock) = match self.owner.clone() {
            Some(owner) => owner,
            None => {
                let origin = dir.disk.random() >> 8;
                self.owner.insert((origin, self.files.locks.share(LockId::Stager(origin))?.into())).clone()
            }
        };
        let (staged, page_rows) = (StagedFile::new(dir, origin, lock), self.files.tuning.page_rows);
        self.writers.insert(
            self.pieces.len(),
            ParquetWriter::create(
                dir,
                staged,
                self.summary(partition),
                page_rows,
                self.files.budget.threads,
            )?,
        );
        self.pieces.push(None);
        self.open.push_back(partition.clone());
        Ok(self.pieces.len() - 1)
    }

    fn close_oldest(&mut self) {
        if let Some(partition) = self.open.front().cloned() {
            self.close_file(&partition);
        }
    }

    fn close_file(&mut self, partition: &Partition) {
        if let Some(number) = self.buffers.get_mut(partition).and_then(|buffer| buffer.file.take()) {
            self.open.retain(|other| other != partition);
            self.pipeline.push_now(|| Ok(Step::Close(number)));
        }
    }

    /// Sends a partition's buffer to its file.
    fn write_group(&mut self, partition: &Partition) -> Result<()> {
        let Some(buffer) = self.buffers.get_mut(partition).filter(|buffer| buffer.rows > 0) else {
            return Ok(());
        };
        let Buffer { batches, raw_bytes, bytes, file, .. } = std::mem::take(buffer);
        self.buffered -= bytes;
        let number = file.map_or_else(|| self.open_file(partition), Ok)?;
        self.buffers.insert(partition.clone(), Buffer { file: Some(number), ..Buffer::default() });
        if let Some(writer) = self.writers.get_mut(&number) {
            let encode = writer.encode(batches, raw_bytes);
            self.pipeline.push(move || encode().map(|group| Step::Append(number, group)));
            if piece_fill(
                &self.files,
                &self.schema,
                writer.summary.rows as u64,
                writer.summary.raw_bytes as u64,
            ) >= 1.0
            {
                self.close_file(partition);
            }
        }
        self.drain(self.files.budget.chunks_in_flight())
    }

    /// Handles finished jobs until no more than `depth` are left.
    fn drain(&mut self, depth: usize) -> Result<()> {
        while self.pipeline.len() > depth {
            match self.pipeline.pop()? {
                Some(Step::Append(number, group)) => {
                    self.writers.get_mut(&number).map_or(Ok(()), |w| w.append(group))?
                }
                Some(Step::Close(number)) => {
                    if let Some(writer) = self.writers.remove(&number) {
                        self.pipeline.push(move || Ok(Step::Closed(number, writer.finish()?.into())));
                    }
                }
                Some(Step::Closed(number, piece)) => self.pieces[number] = Some(*piece),
                None => break,
            }
        }
        Ok(())
    }

    /// The pieces, each partition's in the order of its rows. Their files and the files' names are durable.
    pub fn finish(mut self) -> Result<Vec<Piece>> {
        let mut log_bytes = self.staging.log_bytes;
        for partition in self.buffers.keys().cloned().collect::<Vec<_>>() {
            let buffer = &self.buffers[&partition];
            let Buffer { rows, raw_bytes, .. } = *buffer;
            if rows > 0 && buffer.file.is_none() && raw_bytes <= self.staging.small_bytes.min(log_bytes) {
                let piece = encode_rows(
                    &join(&buffer.batches)?,
                    Summary { rows, raw_bytes, ..self.summary(&partition) },
                )?;
                log_bytes = log_bytes.saturating_sub(piece.bytes() as usize);
                self.pieces.push(Some(piece));
            } else {
                self.write_group(&partition)?;
                self.close_file(&partition);
            }
            self.buffers.remove(&partition);
        }
        self.drain(0)?;
        if self.owner.is_some() {
            self.files.dir.sync_folder(DATA)?;
        }
        Ok(std::mem::take(&mut self.pieces).into_iter().flatten().collect())
    }
}
