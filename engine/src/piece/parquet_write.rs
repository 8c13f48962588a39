//! Writing a data file. Row groups are encoded on any thread, and appended in order.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bergy_format::ColumnStats;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use super::blocks::BlockWriter;
use super::id_runs::{ID_RUNS, RunCollector};
use super::index::{index_bytes, index_entries};
use super::pages::{self, EncodedChunk, Encoder, PageSize};
use super::parquet_schema::{first_leaves, parquet_schema, properties};
use super::parquet_stats::group_stats;
use super::{Files, Piece, Place, StagedFile, Summary};
use crate::disk::DATA;
use crate::{Error, Result};

/// The footer key that lists each row group's size in memory, by which readers size their tasks.
pub(super) const GROUP_BYTES: &str = "bergy.group-bytes";

pub(crate) struct ParquetWriter {
    writer: SerializedFileWriter<BlockWriter>,
    columns: Arc<Columns>,
    path: PathBuf,
    /// Counts the rows given to [`Self::encode`], appended or not.
    pub summary: Summary,
    group_bytes: Vec<usize>,
    index: Vec<u64>,
    id_runs: RunCollector,
    /// Last, so that the file is closed before it is removed.
    staged: Arc<StagedFile>,
}

pub(crate) struct EncodedGroup {
    chunks: Vec<ColumnChunk>,
    index: Vec<u64>,
}

/// One column of a row group, from our own page encoder or from the parquet crate's.
enum ColumnChunk {
    Own(EncodedChunk),
    Library(ArrowColumnChunk),
}

/// What it takes to encode a row group.
struct Columns {
    factory: ArrowRowGroupWriterFactory,
    leaves: Vec<ColumnDescPtr>,
    page_size: PageSize,
}

/// Recovers the store's own error from inside the library's.
pub(super) fn own_error(error: &ParquetError) -> Option<Error> {
    let ParquetError::External(cause) = error else { return None };
    let inner = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    inner.unwrap_or(&**cause).downcast_ref().cloned()
}

pub(super) fn failure(path: &std::path::Path, error: impl Into<ParquetError>) -> Error {
    let error = error.into();
    own_error(&error).unwrap_or_else(|| Error::io(path, "write", std::io::Error::other(error)))
}

impl ParquetWriter {
    pub fn create(files: &Files, staged: Arc<StagedFile>, summary: Summary) -> Result<Self> {
        let dir = &files.dir;
        let path = dir.path((DATA, staged.key));
        let fields = summary.schema.stored_columns(summary.with_row_ids);
        let sink = BlockWriter::new(dir.create((DATA, staged.key))?, &files.meter, files.budget.threads > 1);
        let page_size = PageSize::of(&summary.schema, files.tuning.page_rows);
        let start = || {
            let properties = Arc::new(properties(&fields, page_size));
            let writer = SerializedFileWriter::new(sink, parquet_schema(&fields)?, properties)?;
            let factory = ArrowRowGroupWriterFactory::try_new(
                &writer,
                summary.schema.stored_arrow(summary.with_row_ids),
            )?;
            let leaves = writer.schema_descr().columns().to_vec();
            Ok((writer, Arc::new(Columns { factory, leaves, page_size })))
        };
        let (writer, columns) = start().map_err(|error: ParquetError| failure(&path, error))?;
        Ok(Self {
            writer,
            columns,
            path,
            summary,
            group_bytes: Vec::new(),
            index: Vec::new(),
            id_runs: RunCollector::new(),
            staged,
        })
    }

    /// The job that encodes the next row group, which takes `bytes` in memory.
    pub fn encode(
        &mut self,
        batches: Vec<RecordBatch>,
        bytes: usize,
    ) -> impl FnOnce() -> Result<EncodedGroup> + Send + use<> {
        let columns = self.columns.clone();
        let schema = self.summary.schema.clone();
        let path = self.path.clone();
        let number = self.group_bytes.len();
        let start = self.summary.rows;
        self.group_bytes.push(bytes);
        self.summary.raw_bytes += bytes;
        self.summary.rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        if self.summary.with_row_ids {
            let ids =
                batches.iter().filter_map(|batch| batch.columns().last()?.as_primitive_opt::<Int64Type>());
            ids.for_each(|ids| self.id_runs.add(ids.values()));
        }
        move || {
            let mut index = Vec::new();
            for batch in &batches {
                index_entries(&schema, batch, start + index.len(), &mut index)?;
            }
            Ok(EncodedGroup {
                chunks: columns.encode(number, &batches).map_err(|e| failure(&path, e))?,
                index,
            })
        }
    }

    pub fn append(&mut self, group: EncodedGroup) -> Result<()> {
        self.index.extend(group.index);
        let append = || {
            let mut writer = self.writer.next_row_group()?;
            group.chunks.into_iter().try_for_each(|chunk| match chunk {
                ColumnChunk::Own(chunk) => writer.append_column(&chunk.bytes, chunk.close),
                ColumnChunk::Library(chunk) => chunk.append_to_row_group(&mut writer),
            })?;
            writer.close()
        };
        append().map_err(|error| failure(&self.path, error))?;
        // Many files may be open at once, and their buffers would add up.
        self.writer.inner_mut().pause()
    }

    /// Writes the key index, the checksums and the footer, and syncs the file.
    pub fn finish(mut self) -> Result<Piece> {
        let sizes: Vec<_> = self.group_bytes.iter().map(usize::to_string).collect();
        self.writer.append_key_value_metadata(KeyValue::new(GROUP_BYTES.to_owned(), sizes.join(",")));
        if let Some(runs) = self.id_runs.text(self.summary.rows) {
            self.writer.append_key_value_metadata(KeyValue::new(ID_RUNS.to_owned(), runs));
        }
        let mut finish = || {
            index_bytes(&mut self.index).try_for_each(|entry| self.writer.write_all(&entry))?;
            self.writer.flush()?;
            let checksums = self.writer.inner_mut().end_body();
            self.writer.write_all(&checksums)?;
            self.writer.finish()
        };
        let metadata = finish().map_err(|error| failure(&self.path, error))?;
        let file = self.writer.inner_mut().finish(self.staged.key)?;
        let fields = self.summary.schema.stored_columns(self.summary.with_row_ids);
        let leaves = first_leaves(&fields);
        let stats = |at: usize| {
            group_stats(&metadata, &fields[at], leaves[at]).into_iter().try_fold(
                ColumnStats::default(),
                |mut all, group| {
                    all.merge(&group?);
                    Some(all)
                },
            )
        };
        Ok(self.summary.piece(Place::Staged(file, self.staged), stats))
    }
}

impl Columns {
    /// One column at a time, so that only one holds a dictionary.
    fn encode(&self, group: usize, batches: &[RecordBatch]) -> parquet::errors::Result<Vec<ColumnChunk>> {
        // The library makes writers for all columns or none, and each takes memory.
        let needs_library = !self.leaves.iter().all(|leaf| pages::covers(leaf));
        let library = if needs_library { self.factory.create_column_writers(group)? } else { Vec::new() };
        let mut unused = library.into_iter();
        let mut encoder = Encoder::new(self.page_size)?;
        let mut chunks = Vec::new();
        let fields = batches.first().map(|batch| batch.schema_ref().fields().to_vec()).unwrap_or_default();
        for (at, field) in fields.iter().enumerate() {
            let arrays: Vec<_> = batches.iter().map(|batch| batch.column(at)).collect();
            if let Some(leaf) = self.leaves.get(chunks.len()).filter(|leaf| pages::covers(leaf)) {
                chunks.push(ColumnChunk::Own(encoder.encode(leaf, &arrays)?));
                unused.next();
                continue;
            }
            let mut writers = Vec::new();
            for array in arrays {
                let leaves = compute_leaves(field, array)?;
                writers.extend(unused.by_ref().take(leaves.len() - writers.len()));
                writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
            }
            for writer in writers {
                chunks.push(ColumnChunk::Library(writer.close()?));
            }
        }
        Ok(chunks)
    }
}
