//! An index that lies beside its piece. It is a data file with no rows, whose body is only a key index.

use std::ops::Range;
use std::sync::Arc;

use bergy_format::record::IndexInfo;
use bergy_format::{EntryId, Field, key_index};
use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;

use super::blocks::{BlockReader, BlockWriter};
use super::index::index_bytes;
use super::parquet_schema::parquet_schema;
use super::parquet_write::failure;
use super::{Files, StagedFile};
use crate::disk::{DATA, StoreDir};
use crate::{Error, Result};

/// One of a piece's index entries.
#[derive(Clone, Debug)]
pub(crate) struct PieceIndex {
    /// Zero until it is in the catalog, as is the piece in `info`.
    pub id: EntryId,
    pub info: IndexInfo,
    /// Present while no version names the file.
    pub staged: Option<Arc<StagedFile>>,
}

impl Files {
    /// Sorts the entries of an index on `fields`, and writes and syncs its file. The folder is not synced.
    pub fn write_index(&self, fields: &[Field], entries: &mut [u64]) -> Result<PieceIndex> {
        let staged = self.stage_file()?;
        let sink = BlockWriter::new(self.dir.create((DATA, staged.key))?, &self.meter, false);
        let write = || {
            let mut writer = SerializedFileWriter::new(sink, parquet_schema(fields)?, Arc::default())?;
            index_bytes(entries).try_for_each(|entry| writer.write_all(&entry))?;
            writer.flush()?;
            let checksums = writer.inner_mut().end_body();
            writer.write_all(&checksums)?;
            writer.into_inner()
        };
        let path = self.dir.path((DATA, staged.key));
        let mut sink = write().map_err(|error: ParquetError| failure(&path, error))?;
        let same_hash = |a: &u64, b: &u64| key_index::hash_in(*a) == key_index::hash_in(*b);
        let info = IndexInfo {
            piece: EntryId(0),
            columns: fields.iter().map(|field| field.id).collect(),
            entries: entries.len() as u32,
            hashes: entries.chunk_by(same_hash).count() as u32,
            file: sink.finish(staged.key)?,
        };
        Ok(PieceIndex { id: EntryId(0), info, staged: Some(staged) })
    }
}

/// An index file that is open for reading.
pub(crate) struct IndexFile {
    blocks: BlockReader,
    /// Where the entries begin.
    start: usize,
    pub(super) entries: u32,
}

impl IndexFile {
    pub(super) fn open(dir: &StoreDir, info: &IndexInfo, mapped: bool) -> Result<Self> {
        let IndexInfo { ref file, entries, .. } = *info;
        let blocks = BlockReader::open(dir, file, mapped)?;
        let start = (file.body_len as usize).checked_sub(entries as usize * key_index::ENTRY_BYTES);
        let start = start.ok_or_else(|| Error::corrupt(&blocks.path, "it is too short for its index"))?;
        Ok(Self { blocks, start, entries })
    }

    pub(super) fn read(&self, bytes: Range<usize>) -> Result<Bytes> {
        self.blocks.read(self.start + bytes.start..self.start + bytes.end)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.blocks.check_all()
    }
}
