//! Working out from a data file alone what its catalog entry would say.

use bergy_format::record::{BLOCK_BYTES, DataFile};
use bergy_format::{Field, FieldId, FileKey, Type, key_index};
use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, parquet_to_arrow_schema};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::disk::{DATA, File, Mode, StoreDir};
use crate::error::no_panic;
use crate::{Error, Result};

/// The footer's length and the magic number.
const END_BYTES: u64 = 8;

/// A data file, its rows and its columns.
type Inspected = (DataFile, u32, Vec<Field>);

/// Gives nothing for an index, which has no rows. A file's blocks can be checked, but its footer has to be taken on
/// trust.
pub(crate) fn inspect(dir: &StoreDir, key: FileKey) -> Result<Option<Inspected>> {
    let file = dir.open(dir.path((DATA, key)), Mode::Read)?;
    let damaged = |_: &str| Error::corrupt(file.path(), "its footer cannot be read");
    let inspect = || {
        let len = file.len()?;
        match footer(&file, len).ok_or_else(|| damaged(""))? {
            metadata if metadata.row_groups().is_empty() => Ok(None),
            metadata => describe(&file, key, len, &metadata).map(Some).ok_or_else(|| damaged("")),
        }
    };
    no_panic(inspect, damaged)
}

fn footer(file: &File, len: u64) -> Option<ParquetMetaData> {
    let end = len.checked_sub(END_BYTES)?;
    let footer_len = u32::from_le_bytes(*file.read(end, 4).ok()?.first_chunk()?);
    let footer = file.read(end.checked_sub(footer_len.into())?, footer_len as usize).ok()?;
    ParquetMetaDataReader::decode_metadata(&footer).ok()
}

fn describe(file: &File, key: FileKey, len: u64, metadata: &ParquetMetaData) -> Option<Inspected> {
    let rows = u32::try_from(metadata.file_metadata().num_rows()).ok()?;
    let schema = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None).ok()?;
    let column = |column: &arrow_schema::FieldRef| {
        let mut field = Field::new(column.name(), Type::from_arrow(column).ok()?);
        field.id = FieldId(column.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()?);
        field.required = !column.is_nullable();
        Some(field)
    };
    let columns = schema.fields().iter().map(column).collect::<Option<_>>()?;

    // The body ends after the last column or after a key index. Only there do the checksums that follow fit.
    let (start, bytes) = metadata.row_groups().last()?.columns().last()?.byte_range();
    let ends = [0, key_index::ENTRY_BYTES as u64]
        .map(|entry| start.saturating_add(bytes).saturating_add(entry * u64::from(rows)));
    let fits = |body_len: &u64| {
        (0..body_len.div_ceil(BLOCK_BYTES)).take(8).any(|block| {
            let bytes =
                file.read(block * BLOCK_BYTES, BLOCK_BYTES.min(body_len - block * BLOCK_BYTES) as usize);
            let stored = file.read(body_len + 4 * block, 4);
            bytes
                .is_ok_and(|bytes| stored.is_ok_and(|stored| stored == crc32fast::hash(&bytes).to_le_bytes()))
        })
    };
    let body_len = ends.into_iter().filter(|body_len| *body_len < len).find(fits)?;
    let checksum = crc32fast::hash(&file.read(body_len, (len - body_len) as usize).ok()?);
    Some((DataFile { key, len, body_len, checksum }, rows, columns))
}
