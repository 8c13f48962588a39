//! The bytes of pieces and bitmaps: Parquet files and frames of the log.

mod blocks;
mod extent;
mod index;
mod inspect;
mod log;
mod pages;
mod parquet_read;
mod parquet_schema;
mod parquet_stats;
mod parquet_write;
mod piece;
mod size;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter;
use bergy_format::record::{Extent, Location};
use bergy_format::{Field, FieldId, frame};
use bytes::Bytes;
use roaring::RoaringBitmap;

use extent::Rows;
pub(crate) use extent::{encode_rows, extent_rows};
pub(crate) use inspect::inspect;
pub(crate) use log::{Appender, Log};
pub(crate) use parquet_read::ParquetFile;
pub(crate) use parquet_write::{EncodedGroup, ParquetWriter};
pub(crate) use piece::{Piece, Place, StagedFile, Summary};
pub(crate) use size::{batch_bytes, slices};

use crate::cache::{Cache, Key};
use crate::disk::{DATA, LOG, StoreDir};
use crate::error::no_panic;
use crate::schema::{adapt, fill};
use crate::{Error, Result};

/// Opens payloads, through the cache.
pub(crate) struct Files {
    pub dir: StoreDir,
    pub cache: Cache,
    pub log: Log,
    pub memory_maps: bool,
}

/// A piece that is open for reading.
pub(crate) enum Payload {
    Rows(Rows),
    File(ParquetFile),
}

impl Files {
    pub fn open(&self, piece: &Piece) -> Result<Arc<Payload>> {
        let Some(location) = piece.location() else { return self.load(piece).map(Arc::new) };
        if let Some(payload) = self.cache.get(Key::Payload(location)) {
            return Ok(payload);
        }
        let payload = Arc::new(self.load(piece)?);
        if matches!(piece.place, Place::Stored(_)) {
            // The least weight bounds how many maps or open files the cache holds.
            let least = self.cache.budget() / if self.memory_maps { 2048 } else { 64 };
            let bytes = match &*payload {
                Payload::Rows(_) => piece.bytes() as usize + 256 * piece.schema.columns().len(),
                Payload::File(file) => file.memory().max(least),
            };
            self.cache.put(Key::Payload(location), payload.clone(), bytes);
        }
        Ok(payload)
    }

    /// Reads from the disk, whatever the cache holds.
    fn load(&self, piece: &Piece) -> Result<Payload> {
        let rows = |bytes| Rows::decode(bytes, piece).map(Payload::Rows);
        match &piece.place {
            Place::Memory(bytes) => rows(bytes.clone()),
            Place::Stored(Location::Log(extent)) => {
                let payload = self.log.read(&self.dir, extent)?;
                let blame = |why: &str| Error::corrupt(&self.dir.path((LOG, extent.segment)), why);
                no_panic(|| rows(payload).map_err(|error| blame(&error.to_string())), blame)
            }
            Place::Stored(Location::File(file)) | Place::Staged(file, _) => {
                let blame = |why: &str| Error::corrupt(&self.dir.path((DATA, file.key)), why);
                no_panic(
                    || ParquetFile::open(&self.dir, file, piece, self.memory_maps).map(Payload::File),
                    blame,
                )
            }
        }
    }

    /// Checks every byte of a piece on the disk.
    pub fn check(&self, piece: &Piece) -> Result<()> {
        match self.load(piece)? {
            Payload::Rows(_) => Ok(()),
            Payload::File(file) => file.check(),
        }
    }

    pub fn bitmap(&self, extent: &Extent, rows: u32) -> Result<RoaringBitmap> {
        let damaged = |problem: String| Error::corrupt(&self.dir.path((LOG, extent.segment)), problem);
        let bitmap =
            frame::decode_bitmap(&self.log.read(&self.dir, extent)?).map_err(|e| damaged(e.to_string()))?;
        if bitmap.len() == u64::from(rows) {
            Ok(bitmap)
        } else {
            Err(damaged("a bitmap has the wrong count".into()))
        }
    }
}

/// Some rows of one row group. The mask starts at `start` in the piece.
#[derive(Clone)]
pub(crate) struct Selection {
    pub group: usize,
    pub start: u32,
    pub mask: BooleanBuffer,
}

impl Payload {
    /// The positions of each row group, and its size in memory.
    pub fn groups(&self) -> &[(Range<u32>, u64)] {
        match self {
            Self::Rows(rows) => std::slice::from_ref(&rows.group),
            Self::File(file) => &file.groups,
        }
    }

    /// The selected rows of `fields`, whichever definition those come from.
    pub fn read(&self, piece: &Piece, fields: &[&Field], selection: &Selection) -> Result<Vec<ArrayRef>> {
        let columns = piece.schema.columns();
        let position = |id| match id {
            FieldId::ROW_ID => Some(columns.len()),
            id => piece.schema.position(id),
        };
        let mut stored: Vec<usize> = fields.iter().filter_map(|field| position(field.id)).collect();
        stored.sort_unstable();
        stored.dedup();
        let rows = selection.mask.count_set_bits();
        let arrays = match self {
            _ if stored.is_empty() => Vec::new(),
            Self::File(file) => file.read(&stored, selection)?,
            Self::Rows(extent) => {
                let mask = BooleanArray::from(selection.mask.clone());
                let select = |at: &usize| {
                    let span = extent.batch.column(*at).slice(selection.start as usize, mask.len());
                    Ok(if rows == mask.len() { span } else { filter(&span, &mask)? })
                };
                stored.iter().map(select).collect::<Result<_>>()?
            }
        };
        let column = |field: &&Field| match position(field.id)
            .and_then(|at| Some((at, stored.binary_search(&at).ok()?)))
        {
            Some((at, read)) => {
                adapt(&arrays[read], columns.get(at).map_or(&field.ty, |stored| &stored.ty), &field.ty)
            }
            None => fill(field, rows),
        };
        fields.iter().map(column).collect()
    }

    /// Entries of the key index, by their number.
    fn index(&self, entries: Range<u32>) -> Result<Bytes> {
        let bytes = entries.start as usize * 8..entries.end as usize * 8;
        match self {
            Self::Rows(rows) => Ok(rows.index.slice(bytes)),
            Self::File(file) => file.index(bytes),
        }
    }
}
