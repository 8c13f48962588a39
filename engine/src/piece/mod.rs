//! The bytes of pieces and bitmaps: Parquet files and frames of the log.

mod blocks;
mod extent;
mod files;
pub(crate) mod footer;
mod form;
mod id_runs;
mod index;
mod index_file;
mod inspect;
mod pages;
mod parquet_read;
mod parquet_schema;
mod parquet_stats;
mod parquet_write;
mod place;
mod room;
mod scratch;
mod size;
mod stopwatch;

use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter;
use bergy_format::{Field, FieldId};

use extent::Rows;
pub(crate) use extent::{encode_rows, extent_rows};
pub(crate) use files::Files;
pub(crate) use form::Form;
pub(crate) use id_runs::IdRun;
pub(crate) use index::{KeyIndex, add_entries};
use index_file::IndexFile;
pub(crate) use index_file::PieceIndex;
pub(crate) use inspect::inspect;
pub(crate) use parquet_read::ParquetFile;
pub(crate) use parquet_write::{EncodedGroup, ParquetWriter};
pub(crate) use place::{Piece, Place, StagedFile, Summary};
pub(crate) use room::{Levels, Meter, Purpose, Relief, Room, Space};
pub(crate) use scratch::Scratch;
pub(crate) use size::{batch_bytes, held_bytes, slices};

use crate::Result;
use crate::schema::{adapt, fill};

/// A piece that is open for reading.
pub(crate) enum Payload {
    Rows(Rows),
    File(ParquetFile),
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

    /// Whether it was decoded with the rows and the types that `piece` has. Clones share a payload, and a forged record
    /// of one may disagree with the others.
    fn suits(&self, piece: &Piece) -> bool {
        let decoded = match self {
            Self::Rows(rows) => rows.batch.schema_ref().fields(),
            Self::File(file) => file.stored_fields(),
        };
        let columns = piece.schema.arrow.fields();
        self.groups().last().map_or(0, |(positions, _)| positions.end) == piece.info.rows
            && decoded.len() == columns.len() + usize::from(piece.has_id_column())
            && decoded.iter().zip(columns).all(|(a, b)| a.data_type() == b.data_type())
    }

    /// The selected rows of `fields`, whichever definition those come from.
    pub fn read(&self, piece: &Piece, fields: &[&Field], selection: &Selection) -> Result<Vec<ArrayRef>> {
        self.read_as(Form::Values, piece, fields, selection)
    }

    pub fn read_as(
        &self,
        form: Form,
        piece: &Piece,
        fields: &[&Field],
        selection: &Selection,
    ) -> Result<Vec<ArrayRef>> {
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
            Self::File(file) => {
                // Only plain values can be adapted.
                let is_adapted =
                    |field: &&Field| piece.schema.field(field.id).is_some_and(|own| own.ty != field.ty);
                let is_plain = form == Form::Values || fields.iter().any(is_adapted);
                file.read(&stored, if is_plain { Form::Values } else { form }, selection)?
            }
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
        fields.iter().map(|field| form.of(column(field)?)).collect()
    }
}
