//! Reading one chunk. The filter's columns come first, and the others only for the rows that match.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::SchemaRef;
use arrow_select::filter::filter;
use bergy_format::record::RowIds;
use bergy_format::{Datum, Field, FieldId};
use roaring::RoaringBitmap;

use crate::Result;
use crate::expr::Predicate;
use crate::piece::{Form, Payload, Piece, Selection};

#[derive(Clone)]
pub(super) struct Query {
    pub fields: Vec<Field>,
    pub predicate: Arc<Predicate>,
    pub form: Form,
}

impl Query {
    /// What each row of the piece gains from the defaults of columns that were added after it.
    pub fn default_bytes(&self, piece: &Piece) -> u64 {
        let bytes = |field: &Field| match &field.default {
            Some(Datum::Bytes(value)) if piece.schema.position(field.id).is_none() => value.len() as u64,
            _ => 0,
        };
        self.fields.iter().chain(&self.predicate.fields).map(bytes).sum()
    }
}

pub(super) struct Task {
    pub piece: Arc<Piece>,
    pub payload: Arc<Payload>,
    pub selection: Selection,
    pub certain: bool,
}

/// Matching rows of one piece. There is at least one.
pub(crate) struct Chunk {
    pub piece: Arc<Piece>,
    selection: Selection,
    pub rows: usize,
    pub arrays: Vec<ArrayRef>,
}

impl Chunk {
    pub fn positions(&self) -> impl Iterator<Item = u32> {
        self.selection.mask.set_indices_u32().map(|offset| self.selection.start + offset)
    }

    pub fn bitmap(&self) -> RoaringBitmap {
        bitmap_of(&self.selection)
    }

    /// The positions of the rows that `kept` keeps.
    pub(super) fn narrowed(&self, kept: &BooleanBuffer) -> RoaringBitmap {
        let mut selection = self.selection.clone();
        narrow(&mut selection, kept);
        bitmap_of(&selection)
    }

    pub fn batch(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), self.arrays.clone(), &options)?)
    }
}

fn bitmap_of(Selection { start, mask, .. }: &Selection) -> RoaringBitmap {
    let mut bytes = mask.sliced().to_vec();
    if let (Some(last), used @ 1..) = (bytes.last_mut(), mask.len() % 8) {
        *last &= (1 << used) - 1;
    }
    RoaringBitmap::from_lsb0_bytes(*start, &bytes)
}

/// Keeps the selected rows that `kept` keeps, and cuts the mask down to their span.
fn narrow(selection: &mut Selection, kept: &BooleanBuffer) {
    let mut mask = kept.clone();
    if kept.len() < selection.mask.len() {
        let (mut spread, mut used) = (BooleanBufferBuilder::new(selection.mask.len()), 0);
        for (start, end) in selection.mask.set_slices() {
            spread.append_n(start - spread.len(), false);
            spread.append_buffer(&kept.slice(used, end - start));
            used += end - start;
        }
        mask = spread.finish();
    }
    let first = mask.set_indices().next().unwrap_or(0);
    let words = mask.bit_chunks().iter_padded().enumerate().filter(|(_, word)| *word != 0);
    let end = words.last().map_or(0, |(number, word)| 64 * (number + 1) - word.leading_zeros() as usize);
    (selection.start, selection.mask) = (selection.start + first as u32, mask.slice(first, end - first));
}

impl Task {
    pub fn run(self, query: &Query) -> Result<Option<Chunk>> {
        let Self { piece, payload, mut selection, certain } = self;
        let mut known: Vec<(FieldId, ArrayRef)> = Vec::new();
        if !certain {
            let fields = &query.predicate.fields;
            let arrays = payload.read(&piece, &fields.iter().collect::<Vec<_>>(), &selection)?;
            let matches = query.predicate.matches(arrays.clone(), selection.mask.count_set_bits())?;
            narrow(&mut selection, &matches);
            let matches = BooleanArray::from(matches);
            for (field, array) in fields.iter().zip(arrays).filter(|(field, _)| query.fields.contains(field))
            {
                known.push((field.id, query.form.of(filter(&array, &matches)?)?));
            }
        }
        let mut chunk = Chunk { piece, rows: selection.mask.count_set_bits(), selection, arrays: Vec::new() };
        if chunk.rows == 0 {
            return Ok(None);
        }
        if let RowIds::From(first) = chunk.piece.info.row_ids
            && query.fields.iter().any(|field| field.id == FieldId::ROW_ID)
        {
            let ids = chunk.positions().map(|position| first.wrapping_add(position.into()) as i64);
            known.push((FieldId::ROW_ID, Arc::new(Int64Array::from(ids.collect::<Vec<_>>()))));
        }
        let lookup =
            |field: &Field| known.iter().find(|(id, _)| *id == field.id).map(|(_, array)| array.clone());
        let missing: Vec<_> = query.fields.iter().filter(|field| lookup(field).is_none()).collect();
        let mut read = payload.read_as(query.form, &chunk.piece, &missing, &chunk.selection)?.into_iter();
        chunk.arrays =
            query.fields.iter().filter_map(|field| lookup(field).or_else(|| read.next())).collect();
        Ok(Some(chunk))
    }
}
