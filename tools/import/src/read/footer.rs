//! A Parquet file's footer, read as other readers do.
//!
//! Thrift has a reader skip a field of an unexpected type, and some writers add their own under numbers that
//! the format has since given out. The parquet crate misreads those, so it is handed only the fields that an
//! import needs, each of the type that the format gives it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};

use self::Shape::{Integer, List, Other, Struct, Structs, Text};

/// The type of a field.
#[derive(Clone, Copy)]
enum Shape {
    Integer,
    Text,
    /// A list that is copied as it is.
    List,
    /// A struct that is copied as it is.
    Other,
    Struct(Fields),
    Structs(Fields),
}

/// The numbers and the shapes of the fields to keep, from `parquet.thrift`.
type Fields = &'static [(&'static [u64], Shape)];

const FILE: Fields =
    &[(&[1, 3], Integer), (&[2], Structs(SCHEMA)), (&[4], Structs(ROW_GROUP)), (&[5], List), (&[6], Text)];
const SCHEMA: Fields = &[(&[1, 2, 3, 5, 6, 7, 8, 9], Integer), (&[4], Text), (&[10], Other)];
const ROW_GROUP: Fields = &[(&[1], Structs(CHUNK)), (&[2, 3], Integer)];
const CHUNK: Fields = &[(&[1], Text), (&[2], Integer), (&[3], Struct(COLUMN))];
const COLUMN: Fields = &[(&[1, 4, 5, 6, 7, 9, 11], Integer), (&[2, 3], List)];

// The types of Thrift's compact protocol.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;
const DEEPEST: usize = 32;

/// The metadata, with as many rows as its row groups have.
pub(super) fn read(mut file: &File, size: u64) -> Result<ParquetMetaData> {
    let mut tail = [0; 8];
    let tail_start = size.checked_sub(8).ok_or_else(malformed)?;
    file.seek(SeekFrom::Start(tail_start))?;
    file.read_exact(&mut tail)?;
    let length = FooterTail::try_new(&tail)?.metadata_length();
    file.seek(SeekFrom::Start(tail_start.checked_sub(length as u64).ok_or_else(malformed)?))?;
    let mut footer = vec![0; length];
    file.read_exact(&mut footer)?;
    let mut kept = Vec::new();
    Thrift(&footer).copy_struct(FILE, &mut kept)?;
    with_rows_counted(ParquetMetaDataReader::decode_metadata(&kept)?)
}

/// Some writers leave the file's own count at 0, which the parquet crate would take for the rows to read.
fn with_rows_counted(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let groups = metadata.row_groups();
    let rows = groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    let file = metadata.file_metadata();
    if file.num_rows() > rows {
        let counts = format!("its footer counts {} rows, and its row groups {rows}", file.num_rows());
        return Err(ParquetError::General(counts));
    }
    let hides_values = |group: &RowGroupMetaData| {
        group.num_rows() <= 0 && group.columns().iter().any(|column| column.num_values() > 0)
    };
    if groups.iter().any(hides_values) {
        return Err(ParquetError::General("a row group counts no rows, but has values".into()));
    }
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        None,
    );
    Ok(ParquetMetaData::new(file, metadata.into_builder().take_row_groups()))
}

fn malformed() -> ParquetError {
    ParquetError::General("its footer is malformed".into())
}

/// What is left to read.
struct Thrift<'a>(&'a [u8]);

impl<'a> Thrift<'a> {
    fn copy_struct(&mut self, fields: Fields, out: &mut Vec<u8>) -> Result<()> {
        let mut number = 0;
        while let Some(wire) = self.field(&mut number)? {
            let shape = fields.iter().find(|(numbers, _)| numbers.contains(&number)).map(|&(_, shape)| shape);
            // A header's long form does not depend on the field before it. Every number kept is below 64.
            let header = [wire, (number << 1) as u8];
            let start = self.0;
            match (shape, wire) {
                (Some(Struct(inner)), STRUCT) => {
                    out.extend(header);
                    self.copy_struct(inner, out)?;
                }
                (Some(Structs(inner)), LIST) => {
                    let (count, _) = self.list()?;
                    out.extend(header);
                    out.extend(self.read_since(start));
                    (0..count).try_for_each(|_| self.copy_struct(inner, out))?;
                }
                (Some(Integer), I16..=I64)
                | (Some(Text), BINARY)
                | (Some(List), LIST)
                | (Some(Other), STRUCT) => {
                    self.skip(wire, 0)?;
                    out.extend(header);
                    out.extend(self.read_since(start));
                }
                _ => self.skip_field(wire, 0)?,
            }
        }
        out.push(0);
        Ok(())
    }

    fn read_since(&self, start: &'a [u8]) -> &'a [u8] {
        &start[..start.len() - self.0.len()]
    }

    /// The type of the next field, whose number replaces `number`. None at the struct's end.
    fn field(&mut self, number: &mut u64) -> Result<Option<u8>> {
        let header = self.byte()?;
        if header & 15 == 0 {
            return Ok(None);
        }
        *number = match header >> 4 {
            // Zigzag. A negative number becomes one that no struct has.
            0 => self.varint()?.rotate_right(1),
            step => number.saturating_add(step.into()),
        };
        Ok(Some(header & 15))
    }

    /// The number and the type of the elements.
    fn list(&mut self) -> Result<(u64, u8)> {
        let header = self.byte()?;
        let count = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
        Ok((count, header & 15))
    }

    /// A boolean field's value is in its header.
    fn skip_field(&mut self, wire: u8, depth: usize) -> Result<()> {
        if matches!(wire, TRUE | FALSE) { Ok(()) } else { self.skip(wire, depth) }
    }

    /// Takes at least one byte, which bounds every loop.
    fn skip(&mut self, wire: u8, depth: usize) -> Result<()> {
        match wire {
            _ if depth > DEEPEST => Err(malformed()),
            TRUE | FALSE | BYTE => self.advance(1),
            I16..=I64 => self.varint().map(drop),
            DOUBLE => self.advance(8),
            UUID => self.advance(16),
            BINARY => self.varint().and_then(|length| self.advance(length)),
            LIST | SET => {
                let (count, element) = self.list()?;
                (0..count).try_for_each(|_| self.skip(element, depth + 1))
            }
            MAP => {
                let count = self.varint()?;
                let types = if count > 0 { self.byte()? } else { 0 };
                (0..count).try_for_each(|_| {
                    self.skip(types >> 4, depth + 1)?;
                    self.skip(types & 15, depth + 1)
                })
            }
            STRUCT => {
                while let Some(wire) = self.field(&mut 0)? {
                    self.skip_field(wire, depth + 1)?;
                }
                Ok(())
            }
            _ => Err(malformed()),
        }
    }

    fn advance(&mut self, bytes: u64) -> Result<()> {
        self.0 = usize::try_from(bytes).ok().and_then(|bytes| self.0.get(bytes..)).ok_or_else(malformed)?;
        Ok(())
    }

    fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(malformed)
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 127) << shift;
            if byte < 128 {
                return Ok(value);
            }
        }
        Err(malformed())
    }
}
