//! Parquet files.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;

use super::columnar::MOST_BATCH_ROWS;
use super::file::InputFile;
use super::footer;
use crate::error::{Error, Result};
use crate::progress::Meter;
use crate::settings::Settings;

/// The schema to read a file with, and its number of rows.
pub(super) fn describe(file: &InputFile) -> Result<(SchemaRef, u64)> {
    let handle = file.open()?;
    let describe = || -> Result<_, ParquetError> {
        let metadata = load(&handle, file.size)?;
        let columns = metadata.parquet_schema();
        let far = far_timestamps(&handle, &metadata)?;
        let mut fields = in_microseconds(metadata.schema().fields(), &far, &mut 0).to_vec();
        for (leaf, column) in columns.columns().iter().enumerate() {
            let root = columns.get_column_root_idx(leaf);
            let uuid = column.logical_type_ref() == Some(&LogicalType::Uuid);
            if uuid && *fields[root].data_type() == DataType::FixedSizeBinary(16) {
                fields[root] = bergy::Type::Uuid.to_arrow(fields[root].name()).into();
            }
        }
        let schema = Schema::new_with_metadata(fields, metadata.schema().metadata().clone());
        Ok((Arc::new(schema), row_count(&metadata)))
    };
    describe().map_err(|error| Error::damaged(&file.name, error))
}

fn load(file: &File, size: u64) -> Result<ArrowReaderMetadata, ParquetError> {
    ArrowReaderMetadata::try_new(Arc::new(footer::read(file, size)?), ArrowReaderOptions::new())
}

fn row_count(metadata: &ArrowReaderMetadata) -> u64 {
    metadata.metadata().file_metadata().num_rows().unsigned_abs()
}

fn read_as(metadata: &ArrowReaderMetadata, fields: Fields) -> Result<ArrowReaderMetadata, ParquetError> {
    if fields == *metadata.schema().fields() {
        return Ok(metadata.clone());
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)
}

/// Spark's INT96 timestamps are read as nanoseconds, which silently wrap around outside the years 1677 to 2262.
/// Gives the leaf columns that have such a value.
fn far_timestamps(file: &File, metadata: &ArrowReaderMetadata) -> Result<Vec<usize>, ParquetError> {
    let columns = metadata.parquet_schema();
    let is_int96 = |leaf: &usize| columns.column(*leaf).physical_type() == Type::INT96;
    let candidates: Vec<usize> = (0..columns.num_columns()).filter(is_int96).collect();
    if candidates.is_empty() {
        return Ok(candidates);
    }
    let coarse = read_as(metadata, in_microseconds(metadata.schema().fields(), &candidates, &mut 0))?;
    // A map cannot be read in part, so whole top-level columns are.
    let roots: Vec<usize> = candidates.iter().map(|&leaf| columns.get_column_root_idx(leaf)).collect();
    let is_read = |leaf: &usize| roots.contains(&columns.get_column_root_idx(*leaf));
    let read_leaves: Vec<usize> = (0..columns.num_columns()).filter(is_read).collect();
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, coarse);
    let mut far = Vec::new();
    for batch in builder.with_projection(ProjectionMask::roots(columns, roots.iter().copied())).build()? {
        let batch = batch?;
        let arrays = batch.columns().iter().flat_map(|column| leaves(column));
        for (leaf, array) in read_leaves.iter().zip(arrays).filter(|(leaf, _)| is_int96(leaf)) {
            let mut micros =
                array.as_primitive_opt::<TimestampMicrosecondType>().into_iter().flatten().flatten();
            if !far.contains(leaf) && micros.any(|micros| micros.checked_mul(1000).is_none()) {
                far.push(*leaf);
            }
        }
    }
    Ok(far)
}

/// The arrays of plain values, in the order of Parquet's leaf columns.
fn leaves(array: &dyn Array) -> Vec<&dyn Array> {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().flat_map(|part| leaves(part)).collect(),
        DataType::Map(..) => leaves(array.as_map().entries()),
        DataType::List(_) => leaves(array.as_list::<i32>().values()),
        DataType::LargeList(_) => leaves(array.as_list::<i64>().values()),
        DataType::ListView(_) => leaves(array.as_list_view::<i32>().values()),
        DataType::LargeListView(_) => leaves(array.as_list_view::<i64>().values()),
        DataType::FixedSizeList(..) => leaves(array.as_fixed_size_list().values()),
        _ => vec![array],
    }
}

/// `fields`, with the `chosen` leaves in microseconds. `next_leaf` counts the leaves before them.
fn in_microseconds(fields: &[FieldRef], chosen: &[usize], next_leaf: &mut usize) -> Fields {
    let convert = |field: &FieldRef| {
        let mut data_type = field.data_type().clone();
        match &mut data_type {
            DataType::Struct(parts) => *parts = in_microseconds(parts, chosen, next_leaf),
            DataType::Map(inner, _)
            | DataType::List(inner)
            | DataType::LargeList(inner)
            | DataType::ListView(inner)
            | DataType::LargeListView(inner)
            | DataType::FixedSizeList(inner, _) => {
                *inner = Arc::clone(&in_microseconds(std::slice::from_ref(inner), chosen, next_leaf)[0]);
            }
            leaf => {
                if let DataType::Timestamp(unit @ TimeUnit::Nanosecond, _) = leaf
                    && chosen.contains(next_leaf)
                {
                    *unit = TimeUnit::Microsecond;
                }
                *next_leaf += 1;
            }
        }
        field.as_ref().clone().with_data_type(data_type)
    };
    fields.iter().map(convert).collect()
}

/// The rows in the types of `schema`, which [`describe`] gave. They end in an error if some are missing.
pub(super) fn batches<'a>(
    file: &InputFile,
    schema: &SchemaRef,
    settings: &Settings,
    meter: &'a Meter,
) -> Result<impl Iterator<Item = Result<RecordBatch, ArrowError>> + 'a> {
    let damaged = |error| Error::damaged(&file.name, error);
    let handle = file.open()?;
    let metadata = load(&handle, file.size).map_err(damaged)?;
    let own = metadata.schema().fields();
    if own.len() != schema.fields().len() {
        return Err(Error::damaged(&file.name, "it changed while it was read"));
    }
    let fields = own.iter().zip(schema.fields());
    let fields = fields.map(|(own, wanted)| if own.data_type() == wanted.data_type() { own } else { wanted });
    let metadata = read_as(&metadata, fields.cloned().collect()).map_err(damaged)?;
    let rows = row_count(&metadata);
    let sizes = metadata.metadata().row_groups().iter().map(|group| group.total_byte_size().unsigned_abs());
    let row_bytes = sizes.fold(1, u64::saturating_add).div_ceil(rows.max(1));
    let batch_rows = (settings.chunk as u64 / row_bytes).clamp(1, MOST_BATCH_ROWS as u64);
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, metadata);
    let mut reader = builder.with_batch_size(batch_rows as usize).build().map_err(damaged)?;
    let step = (file.size as f64 * batch_rows as f64 / rows.max(1) as f64) as u64;
    let mut missing = rows;
    Ok(std::iter::from_fn(move || {
        let Some(batch) = reader.next() else {
            let lost = std::mem::take(&mut missing);
            return (lost > 0)
                .then(|| Err(ArrowError::ParquetError(format!("{lost} of its {rows} rows are missing"))));
        };
        meter.advance(step);
        Some(batch.inspect(|batch| missing = missing.saturating_sub(batch.num_rows() as u64)))
    }))
}
