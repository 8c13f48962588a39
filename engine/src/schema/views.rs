//! Text that comes as views, as all of Polars' does. A copy in the table's own spelling takes a fifth of a load,
//! so the writer of data files takes views as they are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use bergy_format::Type;
use bergy_format::values::from_views;
pub(crate) use bergy_format::values::{text_bytes, view_texts};

use super::TableSchema;
use super::conform::conform_except;
use crate::Result;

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

/// Undoes what [`conform_keeping_views`] kept.
pub(crate) fn without_views(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |array: &ArrayRef| array.as_string_view_opt().map_or_else(|| Ok(array.clone()), from_views);
    spelt_as_given(
        batch.schema_ref(),
        batch.columns().iter().map(column).collect::<std::result::Result<_, _>>()?,
    )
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
