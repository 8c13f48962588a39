//! Reading a data file.

use std::io::Cursor;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use arrow_array::ArrayRef;
use bergy_format::record::DataFile;
use bergy_format::{ColumnStats, FieldId, key_index};
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::reader::{ChunkReader, Length};

use super::blocks::BlockReader;
use super::id_runs::{self, ID_RUNS, IdRun};
use super::pages::{self, ChunkSource, Entries, WantedRows};
use super::parquet_schema::first_leaves;
use super::parquet_stats::{Zone, group_stats, page_zones};
use super::parquet_write::{GROUP_BYTES, own_error};
use super::{Files, Form, Piece, Selection};
use crate::cache::{Cache, CacheKey};
use crate::error::no_panic;
use crate::schema::TableSchema;
use crate::{Error, Result};

pub(crate) struct ParquetFile {
    blocks: Arc<BlockReader>,
    /// It holds this file too.
    cache: Weak<Cache>,
    metadata: ArrowReaderMetadata,
    schema: Arc<TableSchema>,
    leaves: Vec<usize>,
    pub(super) groups: Vec<(Range<u32>, u64)>,
    index_start: usize,
    /// By column, converted when a filter first needs them.
    stats: Vec<OnceLock<ColumnZones>>,
    id_runs: OnceLock<Option<Arc<[IdRun]>>>,
}

struct ColumnZones {
    groups: Vec<Option<ColumnStats>>,
    pages: Vec<OnceLock<Option<Vec<Zone>>>>,
}

/// The file as the Parquet library reads it. The library turns errors into text, so the first is kept here.
#[derive(Clone)]
struct LibraryReader {
    blocks: Arc<BlockReader>,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Length for LibraryReader {
    fn len(&self) -> u64 {
        self.blocks.file.len
    }
}

impl ChunkReader for LibraryReader {
    type T = Cursor<Bytes>;

    /// Only the footer is read this way, since pages are found through the offset index.
    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.get_bytes(start, self.len().saturating_sub(start) as usize).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.blocks.read(start as usize..(start as usize).saturating_add(length)).map_err(|error| {
            self.failure.lock().get_or_insert(error.clone());
            ParquetError::External(Box::new(error))
        })
    }
}

impl LibraryReader {
    fn run<T>(blocks: &Arc<BlockReader>, work: impl FnOnce(Self) -> parquet::errors::Result<T>) -> Result<T> {
        let source = Self { blocks: blocks.clone(), failure: Arc::default() };
        let explain = |error: ParquetError| {
            let own = source.failure.lock().take().or_else(|| own_error(&error));
            own.unwrap_or_else(|| Error::corrupt(&blocks.path, error))
        };
        no_panic(|| work(source.clone()).map_err(explain), |why| Error::corrupt(&blocks.path, why))
    }
}

fn footer_value<'a>(metadata: &'a ArrowReaderMetadata, key: &str) -> Option<&'a str> {
    let pairs = metadata.metadata().file_metadata().key_value_metadata()?;
    pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
}

impl ParquetFile {
    pub(super) fn open(files: &Files, file: &DataFile, piece: &Piece, mapped: bool) -> Result<Self> {
        let blocks = Arc::new(BlockReader::open(&files.dir, file, mapped)?);
        let options = ArrowReaderOptions::new()
            .with_schema(piece.schema.stored_arrow(piece.has_id_column()))
            .with_page_index_policy(PageIndexPolicy::Optional);
        let metadata = LibraryReader::run(&blocks, |source| ArrowReaderMetadata::load(&source, options))?;
        let footer = metadata.metadata();
        let sizes = footer_value(&metadata, GROUP_BYTES);
        let (mut groups, mut end) = (Vec::new(), 0u32);
        for (group, size) in footer.row_groups().iter().zip(sizes.unwrap_or_default().split(',')) {
            let start = end;
            end = end.saturating_add(group.num_rows() as u32);
            groups.push((start..end, size.parse().unwrap_or(0)));
        }
        let index_len = if piece.schema.has_key() { end as usize * key_index::ENTRY_BYTES } else { 0 };
        let index_start = (file.body_len as usize).checked_sub(index_len).filter(|_| end == piece.info.rows);
        Ok(Self {
            index_start: index_start
                .ok_or_else(|| Error::corrupt(&blocks.path, "it has the wrong count of rows"))?,
            leaves: first_leaves(&piece.schema.stored_columns(piece.has_id_column())),
            stats: piece.schema.columns().iter().map(|_| OnceLock::new()).collect(),
            id_runs: OnceLock::new(),
            schema: piece.schema.clone(),
            cache: Arc::downgrade(&files.cache),
            blocks,
            metadata,
            groups,
        })
    }

    /// With room for the statistics that filters will convert.
    pub(super) fn memory(&self) -> usize {
        2 * self.metadata.metadata().memory_size()
            + (self.blocks.file.len - self.blocks.file.body_len) as usize
    }

    pub(super) fn check(&self) -> Result<()> {
        self.blocks.check_all()
    }

    pub(super) fn index(&self, bytes: Range<usize>) -> Result<Bytes> {
        self.blocks.read(self.index_start + bytes.start..self.index_start + bytes.end)
    }

    /// The ids of all its rows, if the footer lists them.
    pub fn id_runs(&self) -> Option<Arc<[IdRun]>> {
        let rows = self.groups.last()?.0.end;
        let parse = || id_runs::parse(footer_value(&self.metadata, ID_RUNS)?, rows).map(Arc::from);
        self.id_runs.get_or_init(parse).clone()
    }

    fn zones(&self, id: FieldId) -> Option<(usize, &ColumnZones)> {
        let at = self.schema.position(id).filter(|at| !self.schema.columns()[*at].ty.is_nested())?;
        let convert = || ColumnZones {
            groups: group_stats(self.metadata.metadata(), &self.schema.columns()[at], self.leaves[at]),
            pages: self.groups.iter().map(|_| OnceLock::new()).collect(),
        };
        Some((at, self.stats[at].get_or_init(convert)))
    }

    pub(super) fn stored_fields(&self) -> &arrow_schema::Fields {
        self.metadata.schema().fields()
    }

    pub fn group_stats(&self, id: FieldId, group: usize) -> Option<&ColumnStats> {
        self.zones(id)?.1.groups.get(group)?.as_ref()
    }

    pub fn pages(&self, id: FieldId, group: usize) -> Option<&[Zone]> {
        let (at, zones) = self.zones(id)?;
        let convert =
            || page_zones(self.metadata.metadata(), &self.schema.columns()[at], self.leaves[at], group);
        zones.pages.get(group)?.get_or_init(convert).as_deref()
    }

    /// `columns` are positions, in order.
    pub(super) fn read(&self, columns: &[usize], form: Form, selection: &Selection) -> Result<Vec<ArrayRef>> {
        let (footer, group) = (self.metadata.metadata(), selection.group);
        let start = (selection.start - self.groups[group].0.start) as usize;
        let is_own = |at: &usize| pages::covers(&self.metadata.parquet_schema().columns()[self.leaves[*at]]);
        let lacks = |what: &str| ParquetError::General(format!("a row group lacks {what}"));
        LibraryReader::run(&self.blocks, |source| {
            let others: Vec<_> = columns.iter().copied().filter(|at| !is_own(at)).collect();
            let mut others = self.read_by_library(&source, others, start, selection)?.into_iter();
            let read = |at: &usize| {
                if !is_own(at) {
                    return others.next().ok_or_else(|| lacks("some rows"));
                }
                let leaf = self.leaves[*at];
                let pages = footer.page_index().and_then(|index| index.page_locations(group, leaf));
                let (metadata, pages) =
                    (footer.row_group(group).column(leaf), pages.ok_or_else(|| lacks("an index"))?);
                let ty = self.metadata.schema().field(*at).data_type();
                let chunk = ChunkSource { file: &source, metadata, pages };
                chunk.read(
                    &*self.entries(&chunk, selection)?,
                    ty,
                    form,
                    WantedRows { start, mask: &selection.mask },
                )
            };
            columns.iter().map(read).collect()
        })
    }

    /// Decoding a dictionary costs more than reading a few rows, so such reads keep theirs in the cache.
    fn entries(
        &self,
        chunk: &ChunkSource<'_, LibraryReader>,
        selection: &Selection,
    ) -> parquet::errors::Result<Arc<Entries>> {
        const FEW_ROWS: usize = 64;
        let offset =
            chunk.metadata.dictionary_page_offset().filter(|_| selection.mask.count_set_bits() <= FEW_ROWS);
        let Some((offset, cache)) = offset.zip(self.cache.upgrade()) else {
            return chunk.entries().map(Arc::new);
        };
        let key = CacheKey::Dictionary(self.blocks.file.key, offset);
        if let Some(entries) = cache.get(key) {
            return Ok(entries);
        }
        let entries = Arc::new(chunk.entries()?);
        cache.put(key, entries.clone(), entries.memory() + Cache::ITEM_BYTES);
        Ok(entries)
    }

    /// Gives no arrays unless it finds every row.
    fn read_by_library(
        &self,
        source: &LibraryReader,
        columns: Vec<usize>,
        start: usize,
        Selection { group, mask, .. }: &Selection,
    ) -> parquet::errors::Result<Vec<ArrayRef>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let (rows, group_rows) = (mask.count_set_bits(), self.groups[*group].0.len());
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            pages::Screened(source.clone()),
            self.metadata.clone(),
        )
        .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), columns))
        .with_row_groups(vec![*group])
        .with_batch_size(rows);
        if rows < group_rows {
            let runs = mask.set_slices().map(|(from, to)| start + from..start + to);
            reader = reader.with_row_selection(RowSelection::from_consecutive_ranges(runs, group_rows));
        }
        let batches = reader.build()?.collect::<std::result::Result<Vec<_>, _>>()?;
        let whole =
            batches.first().map(|first| arrow_select::concat::concat_batches(first.schema_ref(), &batches));
        let whole = whole.transpose()?.filter(|batch| batch.num_rows() == rows);
        Ok(whole.map(|batch| batch.columns().to_vec()).unwrap_or_default())
    }
}
