//! The Parquet files of one write. Row groups are encoded on any thread, and few files are open at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::{Field, Partition, key_index};

use crate::Result;
use crate::call::CallContext;
use crate::disk::{DATA, Lock, LockId};
use crate::piece::{EncodedGroup, Files, ParquetWriter, Piece, StagedFile, Summary};
use crate::pipeline::Pipeline;
use crate::read::add_indexes;
use crate::schema::TableSchema;

const MOST_OPEN_FILES: usize = 64;

/// The share of a full file that these rows are.
pub(crate) fn piece_fill(files: &Files, schema: &TableSchema, rows: u64, raw_bytes: u64) -> f64 {
    let most_rows = files.tuning.file_rows / if schema.indexed_keys().next().is_some() { 8 } else { 1 };
    (rows as f64 / most_rows.max(1) as f64).max(raw_bytes as f64 / full_file_bytes(files, schema) as f64)
}

/// The size in memory of a full file's rows. A file's footer describes each column of each row group, and stays in
/// memory while the file is written or read, so the files of a wide table hold fewer row groups.
fn full_file_bytes(files: &Files, schema: &TableSchema) -> usize {
    const MOST_BYTES: usize = 512 << 20;
    const FOOTER_BYTES_PER_COLUMN: usize = 1 << 10;
    const LEAST_FOOTER_BYTES: usize = 8 << 20;
    let footer_bytes = (files.budget.memory_limit / 4).max(LEAST_FOOTER_BYTES);
    let leaves: usize = schema.columns().iter().map(leaf_columns).sum();
    let groups = footer_bytes / (FOOTER_BYTES_PER_COLUMN * leaves.max(1));
    groups.max(1).saturating_mul(files.budget.chunk_bytes()).min(MOST_BYTES)
}

fn leaf_columns(field: &Field) -> usize {
    if field.ty.is_nested() { field.ty.children().into_iter().map(leaf_columns).sum() } else { 1 }
}

pub(super) struct DataFiles {
    /// First, so that jobs end before their files are removed.
    pipeline: Pipeline<Step>,
    files: Arc<Files>,
    schema: Arc<TableSchema>,
    with_row_ids: bool,
    /// By file number. A writer stays here until its last row group has been appended.
    writers: BTreeMap<usize, ParquetWriter>,
    /// The files that still take rows, oldest first.
    open: VecDeque<(Partition, usize)>,
    /// The origin in the files' names, and the lock that tells a vacuum that their writer is alive.
    owner: Option<(u64, Arc<Lock>)>,
    /// By file number, which within a partition is the order of the rows.
    pieces: Vec<Option<Piece>>,
}

/// The result of a job, with the number of its file. The pipeline returns them in the order queued.
enum Step {
    Append(usize, EncodedGroup),
    /// Comes after the last row group of a file.
    Close(usize),
    Closed(usize, Box<Piece>),
}

impl DataFiles {
    pub fn new(files: &Arc<Files>, schema: &Arc<TableSchema>, with_row_ids: bool) -> Self {
        Self {
            pipeline: Pipeline::new(files.budget.threads),
            files: files.clone(),
            schema: schema.clone(),
            with_row_ids,
            writers: BTreeMap::new(),
            open: VecDeque::new(),
            owner: None,
            pieces: Vec::new(),
        }
    }

    fn open_number(&self, partition: &Partition) -> Option<usize> {
        self.open.iter().find(|(own, _)| own == partition).map(|(_, number)| *number)
    }

    pub fn is_open(&self, partition: &Partition) -> bool {
        self.open_number(partition).is_some()
    }

    /// Adds a row group, which takes `raw_bytes` in memory, to the partition's file.
    pub fn write(
        &mut self,
        partition: &Partition,
        batches: Vec<RecordBatch>,
        raw_bytes: usize,
    ) -> Result<()> {
        let number = self.open_number(partition).map_or_else(|| self.create(partition), Ok)?;
        if let Some(writer) = self.writers.get_mut(&number) {
            let encode = writer.encode(batches, raw_bytes);
            self.pipeline.push(move || encode().map(|group| Step::Append(number, group)));
            let written = &writer.summary;
            if piece_fill(&self.files, &self.schema, written.rows as u64, written.raw_bytes as u64) >= 1.0 {
                self.close(partition);
            }
        }
        self.drain(self.files.budget.chunks_in_flight())
    }

    fn create(&mut self, partition: &Partition) -> Result<usize> {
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
        let summary = Summary {
            schema: self.schema.clone(),
            partition: partition.clone(),
            with_row_ids: self.with_row_ids,
            rows: 0,
            raw_bytes: 0,
        };
        let file = StagedFile::new(dir, origin, lock);
        let writer = ParquetWriter::create(&self.files, file, summary)?;
        let number = self.pieces.len();
        self.writers.insert(number, writer);
        self.pieces.push(None);
        self.open.push_back((partition.clone(), number));
        Ok(number)
    }

    pub fn close(&mut self, partition: &Partition) {
        if let Some(number) = self.open_number(partition) {
            self.open.retain(|(_, other)| *other != number);
            self.pipeline.push_now(|| Ok(Step::Close(number)));
        }
    }

    fn close_oldest(&mut self) {
        if let Some((_, number)) = self.open.pop_front() {
            self.pipeline.push_now(|| Ok(Step::Close(number)));
        }
    }

    /// A file's key index stays in memory until the file is closed. This closes files until the rest fit.
    pub fn limit_indexes(&mut self, most_bytes: usize) {
        while self.schema.has_key() && self.open.len() > 1 && self.index_bytes() > most_bytes {
            self.close_oldest();
        }
    }

    fn index_bytes(&self) -> usize {
        let writers = self.open.iter().filter_map(|(_, number)| self.writers.get(number));
        writers.map(|writer| writer.summary.rows * key_index::ENTRY_BYTES).sum()
    }

    /// Handles finished jobs until no more than `depth` are left.
    fn drain(&mut self, depth: usize) -> Result<()> {
        while self.pipeline.len() > depth {
            match self.pipeline.pop()? {
                Some(Step::Append(number, group)) => {
                    self.writers.get_mut(&number).map_or(Ok(()), |writer| writer.append(group))?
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
        while !self.open.is_empty() {
            self.close_oldest();
        }
        self.drain(0)?;
        for piece in self.pieces.iter_mut().flatten() {
            add_indexes(&self.files, &CallContext::default(), &self.schema, piece)?;
        }
        if self.owner.is_some() {
            self.files.dir.sync_folder(DATA)?;
        }
        Ok(std::mem::take(&mut self.pieces).into_iter().flatten().collect())
    }
}
