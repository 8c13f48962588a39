//! Parquet's pages for top-level columns of numbers and text, which hold nearly all the bytes of real tables.
//!
//! The parquet crate does the rest: other columns, the footer and the page index. Its own pages take twice as
//! long to write, and it cannot read a few rows without decoding all that come before them in a page.

mod bits;
mod bounds;
mod chunk;
mod compression;
mod delta;
mod dictionary;
mod entries;
mod gather;
mod header;
mod hybrid;
mod read;
mod screen;
mod sink;
#[cfg(test)]
mod tests;
mod value;
mod window;
mod write;

use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use crate::schema::TableSchema;

pub(super) use chunk::EncodedChunk;
pub(super) use entries::Entries;
pub(super) use read::{ChunkSource, WantedRows};
pub(super) use screen::Screened;
pub(super) use write::Encoder;

/// The most that a page holds.
#[derive(Clone, Copy)]
pub(crate) struct PageSize {
    pub rows: usize,
    pub bytes: usize,
}

impl PageSize {
    /// Large pages compress and scan better, but reading one row decodes a page of each column. A table with a key or
    /// an index is read by the row.
    pub fn of(schema: &TableSchema, most_rows: usize) -> Self {
        match schema.indexed_keys().next() {
            Some(_) => Self { rows: most_rows.min(1024), bytes: 16 << 10 },
            None => Self { rows: most_rows, bytes: 128 << 10 },
        }
    }
}

/// Whether a column's pages are written and read here.
pub(super) fn covers(column: &ColumnDescriptor) -> bool {
    use Physical::{BYTE_ARRAY, DOUBLE, FLOAT, INT32, INT64};
    column.path().parts().len() == 1
        && matches!(column.physical_type(), INT32 | INT64 | FLOAT | DOUBLE | BYTE_ARRAY)
}

/// Whether a number takes four bytes, and not eight.
fn is_narrow(physical: Physical) -> bool {
    matches!(physical, Physical::INT32 | Physical::FLOAT)
}
