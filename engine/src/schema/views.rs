//! Text that comes as views, as all of Polars' does. A copy in the table's own spelling takes a fifth of a load,
//! so the writer of data files takes views as they are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, StringViewArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use bergy_format::Type;

use super::TableSchema;
use super::conform::conform_except;
use crate::{Error, Result};

const INLINE_BYTES: usize = 12;

/// Like `conform_batch`, but views stay where nothing but the writer of pages will look at them.
pub(crate) fn conform_keeping_views(batch: &RecordBatch, schema: &TableSchema) -> Result<RecordBatch> {
    let definition = &schema.definition;
    conform_except(batch, schema, &|field, array| {
        let is_plain = definition.spec.fields.is_empty() && !definition.primary_key.contains(&field.id);
        is_plain && field.ty == Type::String && array.data_type() == &DataType::Utf8View
    })
}

/// Whether the views hold on to little more than their own text. Those left by a filter may hold far more.
pub(crate) fn views_are_dense(batch: &RecordBatch) -> bool {
    batch.columns().iter().filter_map(|array| array.as_string_view_opt()).all(|views| {
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
        held <= 2 * text_bytes(views)
    })
}

pub(crate) fn text_bytes(views: &StringViewArray) -> usize {
    let lengths = views.lengths().map(|len| len as usize);
    match views.nulls() {
        Some(nulls) => lengths.zip(nulls).filter_map(|(len, is_valid)| is_valid.then_some(len)).sum(),
        None => lengths.sum(),
    }
}

/// For each row, bytes that start with its text, and the length of that text.
pub(crate) fn view_texts<'a>(views: &'a StringViewArray) -> impl Fn(usize) -> (&'a [u8], usize) {
    let (all, inline, buffers) = (&views.views()[..], views.views().inner().as_slice(), views.data_buffers());
    move |row| {
        let (view, len) = (all[row], all[row] as u32 as usize);
        match len <= INLINE_BYTES {
            true => (&inline[size_of::<u128>() * row + 4..], len),
            false => (&buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..], len),
        }
    }
}

/// Arrow's own cast is several times slower.
pub(super) fn from_views(views: &StringViewArray) -> Result<ArrayRef> {
    const SHORT_BYTES: usize = 32;
    let total = text_bytes(views);
    i32::try_from(total).map_err(|_| Error::invalid("the text is too long"))?;
    let (mut data, mut offsets) = (vec![0; total + SHORT_BYTES], vec![0; views.len() + 1]);
    let (text_of, mut end) = (view_texts(views), 0);
    for (row, offset) in offsets[1..].iter_mut().enumerate() {
        let (text, len) = if views.is_valid(row) { text_of(row) } else { (&[][..], 0) };
        // A copy of a fixed size needs no call. The next value overwrites what is too much.
        match (text.first_chunk::<SHORT_BYTES>(), data[end..].first_chunk_mut()) {
            (Some(from), Some(to)) if len <= SHORT_BYTES => *to = *from,
            _ => data[end..end + len].copy_from_slice(&text[..len]),
        }
        end += len;
        *offset = end as i32;
    }
    data.truncate(end);
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::new(offsets.into()),
        data.into(),
        views.nulls().cloned(),
    )?))
}

/// Undoes what [`conform_keeping_views`] kept.
pub(crate) fn without_views(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |array: &ArrayRef| array.as_string_view_opt().map_or_else(|| Ok(array.clone()), from_views);
    spelt_as_given(batch.schema_ref(), batch.columns().iter().map(column).collect::<Result<_>>()?)
}

/// The fields of `schema`, with the types of `columns`.
pub(super) fn spelt_as_given(schema: &SchemaRef, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let pairs = || schema.fields().iter().zip(&columns);
    let retype = |(field, array): (&FieldRef, &ArrayRef)| {
        field.as_ref().clone().with_data_type(array.data_type().clone())
    };
    let schema = match pairs().all(|(field, array)| field.data_type() == array.data_type()) {
        true => schema.clone(),
        false => Arc::new(Schema::new(pairs().map(retype).collect::<Vec<_>>())),
    };
    Ok(RecordBatch::try_new(schema, columns)?)
}
