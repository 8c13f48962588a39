//! Parquet and Arrow IPC, whose columns come typed.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;

use super::file::InputFile;
use super::{Emit, Piece};
use crate::error::{Error, Result};
use crate::options::Settings;
use crate::progress::Meter;

const MOST_BATCH_ROWS: u64 = 8192;

/// The schema to read a Parquet file with.
pub(crate) fn parquet_schema(file: &InputFile) -> Result<SchemaRef> {
    let handle = file.open()?;
    let schema = || -> Result<SchemaRef, ParquetError> {
        let metadata = ArrowReaderMetadata::load(&handle, ArrowReaderOptions::new())?;
        let mut fields = metadata.schema().fields().to_vec();
        let columns = metadata.parquet_schema();
        for (leaf, column) in columns.columns().iter().enumerate() {
            let root = columns.get_column_root_idx(leaf);
            let uuid = column.logical_type_ref() == Some(&LogicalType::Uuid);
            if uuid && *fields[root].data_type() == DataType::FixedSizeBinary(16) {
                fields[root] = bergy::Type::Uuid.to_arrow(fields[root].name()).into();
            } else if column.physical_type() == Type::INT96
                && let Some(field) = coarser_int96(&handle, &metadata, root)?
            {
                fields[root] = field;
            }
        }
        Ok(Arc::new(Schema::new(fields)))
    };
    schema().map_err(|error| Error::damaged(&file.name, error))
}

/// Spark's INT96 timestamps are read as nanoseconds, which silently wrap around after 2262. Returns the
/// field in microseconds if the column has such a value.
fn coarser_int96(
    file: &File,
    metadata: &ArrowReaderMetadata,
    root: usize,
) -> Result<Option<FieldRef>, ParquetError> {
    let mut fields = metadata.schema().fields().to_vec();
    let DataType::Timestamp(TimeUnit::Nanosecond, zone) = fields[root].data_type().clone() else {
        return Ok(None);
    };
    let field = Arc::new(
        fields[root].as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone)),
    );
    fields[root] = Arc::clone(&field);
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    let column = ProjectionMask::roots(metadata.parquet_schema(), [root]);
    for batch in ParquetRecordBatchReaderBuilder::try_new_with_options(file.try_clone()?, options)?
        .with_projection(column)
        .build()?
    {
        let batch = batch?;
        let mut micros = batch.column(0).as_primitive::<TimestampMicrosecondType>().iter().flatten();
        if micros.any(|micros| micros.checked_mul(1000).is_none()) {
            return Ok(Some(field));
        }
    }
    Ok(None)
}

pub(crate) fn read_parquet(
    file: &InputFile,
    schema: &SchemaRef,
    settings: &Settings,
    meter: &Meter,
    emit: Emit<'_>,
) -> Result<()> {
    let damaged = |error| Error::damaged(&file.name, error);
    let handle = file.open()?;
    let mut metadata = ArrowReaderMetadata::load(&handle, ArrowReaderOptions::new()).map_err(damaged)?;
    let own = metadata.schema().fields();
    if own.len() != schema.fields().len() {
        return Err(Error::damaged(&file.name, "it changed while it was read"));
    }
    let fields = own.iter().zip(schema.fields());
    let fields = fields.map(|(own, wanted)| if own.data_type() == wanted.data_type() { own } else { wanted });
    let fields: Fields = fields.cloned().collect();
    if fields != *own {
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        metadata = ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options).map_err(damaged)?;
    }
    let groups = metadata.metadata().row_groups();
    let total =
        |of: fn(&_) -> i64| groups.iter().map(|it| of(it).unsigned_abs()).fold(1, u64::saturating_add);
    let (rows, bytes) = (total(|group| group.num_rows()), total(|group| group.total_byte_size()));
    let batch_rows = (settings.chunk as u64 / bytes.div_ceil(rows)).clamp(1, MOST_BATCH_ROWS);
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, metadata);
    let reader = builder.with_batch_size(batch_rows as usize).build().map_err(damaged)?;
    let step = (file.size as f64 * batch_rows as f64 / rows as f64) as u64;
    emit_all(&file.name, reader.inspect(|_| meter.advance(step)), emit)
}

pub(crate) fn open_arrow<'a>(file: &InputFile, meter: &'a Meter) -> Result<Box<dyn RecordBatchReader + 'a>> {
    let mut source = BufReader::new(meter.watch(file.open()?));
    let mut magic = [0; 6];
    source
        .read_exact(&mut magic)
        .and_then(|()| source.rewind())
        .map_err(|error| Error::io(&file.name, error))?;
    let damaged = |error| Error::damaged(&file.name, error);
    Ok(if &magic == b"ARROW1" {
        Box::new(FileReader::try_new(source, None).map_err(damaged)?)
    } else {
        Box::new(StreamReader::try_new(source, None).map_err(damaged)?)
    })
}

pub(crate) fn emit_all(
    name: &str,
    batches: impl Iterator<Item = Result<RecordBatch, arrow_schema::ArrowError>>,
    emit: Emit<'_>,
) -> Result<()> {
    let mut first_row = 1;
    for batch in batches {
        let whole = batch.map_err(|error| Error::damaged(name, error))?;
        for offset in (0..whole.num_rows()).step_by(MOST_BATCH_ROWS as usize) {
            let batch = whole.slice(offset, (whole.num_rows() - offset).min(MOST_BATCH_ROWS as usize));
            let rows = batch.num_rows() as u64;
            emit(Box::new(move || Ok(Piece::Batch { batch, first_row })))?;
            first_row += rows;
        }
    }
    Ok(())
}
