//! A Parquet file of the export's own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::{Schema, SchemaRef};
use bergy::unstable::use_type_defined_orders;
use bergy::{Error, Result};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{Compression, LogicalType, Type as PhysicalType, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::draft::Draft;
use crate::folder::failed;
use crate::inventory::Stored;
use crate::names::DATA;

/// A row group is held in memory until it is whole.
const GROUP_BYTES: usize = 16 << 20;

pub struct ParquetFile {
    writer: ArrowWriter<File>,
    name: String,
    path: PathBuf,
    pub rows: u64,
}

impl ParquetFile {
    pub fn new(
        draft: &mut Draft,
        ending: &str,
        schema: SchemaRef,
        statistics: EnabledStatistics,
    ) -> Result<Self> {
        let name = draft.next_name(DATA, ending);
        let path = draft.path(&name);
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(statistics)
            .set_max_row_group_bytes(Some(GROUP_BYTES));
        let columns = ArrowSchemaConverter::new().convert(&schema);
        let columns = columns.and_then(|columns| mark_uuids(columns.root_schema_ptr(), &uuid_ids(&schema)));
        let columns = SchemaDescriptor::new(columns.map_err(parquet_failed(&path))?);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(columns);
        let file = draft.folder.create(&name)?;
        let writer =
            ArrowWriter::try_new_with_options(file, schema, options).map_err(parquet_failed(&path))?;
        Ok(Self { writer, name, path, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.writer.write(batch).map_err(parquet_failed(&self.path))
    }

    /// Not counting the row group that is still in memory.
    pub fn bytes(&self) -> usize {
        self.writer.bytes_written()
    }

    pub fn finish(mut self, draft: &Draft) -> Result<Stored> {
        self.writer.flush().map_err(parquet_failed(&self.path))?;
        let rows_end = self.writer.bytes_written() as u64;
        self.writer.finish().map_err(parquet_failed(&self.path))?;
        let file = self.writer.inner_mut();
        mend_footer(file, rows_end).and_then(|()| file.sync_all()).map_err(failed(&self.path))?;
        draft.stored(self.name)
    }
}

fn mend_footer(file: &mut File, start: u64) -> io::Result<()> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut tail)?;
    use_type_defined_orders(&mut tail);
    file.seek(SeekFrom::Start(start))?;
    file.write_all(&tail)
}

fn uuid_ids(schema: &Schema) -> Vec<i32> {
    let uuids = schema
        .flattened_fields()
        .into_iter()
        .filter(|field| field.extension_type_name() == Some("arrow.uuid"));
    uuids.filter_map(|field| field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()).collect()
}

/// Iceberg wants a UUID marked as one, where the Arrow writer sees only 16 bytes.
fn mark_uuids(column: TypePtr, ids: &[i32]) -> parquet::errors::Result<TypePtr> {
    let marked = match &*column {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields
                .iter()
                .map(|field| mark_uuids(field.clone(), ids))
                .collect::<parquet::errors::Result<_>>()?,
        },
        Type::PrimitiveType { basic_info: info, .. } if info.has_id() && ids.contains(&info.id()) => {
            Type::primitive_type_builder(info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY)
                .with_length(16)
                .with_logical_type(Some(LogicalType::Uuid))
                .with_repetition(info.repetition())
                .with_id(Some(info.id()))
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(column),
    };
    Ok(marked.into())
}

/// Digs the I/O error out, so that a full disk is reported as one.
fn parquet_failed(path: &Path) -> impl Fn(ParquetError) -> Error {
    move |error| {
        failed(path)(match error {
            ParquetError::External(cause) => {
                cause.downcast::<io::Error>().map_or_else(io::Error::other, |cause| *cause)
            }
            other => io::Error::other(other),
        })
    }
}
