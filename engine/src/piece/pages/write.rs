//! Writing one column of a row group: with a dictionary if that pays, and else value by value.

use arrow_array::ArrayRef;
use parquet::basic::{Encoding, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::bits::width_of;
use super::bounds::Bounds;
use super::chunk::{Chunk, EncodedChunk};
use super::compression::Compressor;
use super::dictionary::Dictionary;
use super::value::{Direct, Value};
use super::window::{Gather, Window};
use super::{PageSize, gather, hybrid};

/// Holds what the columns of a row group can share.
pub(crate) struct Encoder {
    page_size: PageSize,
    compressor: Compressor,
    body: Vec<u8>,
}

fn misfit(column: &ColumnDescPtr) -> ParquetError {
    ParquetError::General(format!("column {:?} does not fit its type", column.name()))
}

fn rows(windows: &[Window]) -> usize {
    windows.iter().map(|window| window.rows).sum()
}

impl Encoder {
    pub fn new(page_size: PageSize) -> Result<Self> {
        Ok(Self { page_size, compressor: Compressor::new()?, body: Vec::new() })
    }

    /// `arrays` are the column's rows, in the table's own spelling or as views.
    pub fn encode(&mut self, column: &ColumnDescPtr, arrays: &[&ArrayRef]) -> Result<EncodedChunk> {
        let (windows, physical) = (Window::all(arrays, self.page_size.rows), column.physical_type());
        if column.max_def_level() == 0 && windows.iter().any(|window| window.nulls > 0) {
            return Err(misfit(column));
        }
        if physical != Physical::BYTE_ARRAY {
            return self.encode_as(column, &windows, gather::numbers);
        }
        match Dictionary::of(&windows, gather::shorts, physical) {
            Some(Some(dictionary)) => self.coded(column, &windows, dictionary),
            Some(None) => self.direct(column, &windows, gather::longs),
            None => self.encode_as(column, &windows, gather::longs),
        }
    }

    fn encode_as<'a, V: Direct>(
        &mut self,
        column: &ColumnDescPtr,
        windows: &'a [Window],
        gather: Gather<'a, V>,
    ) -> Result<EncodedChunk> {
        match Dictionary::of(windows, gather, column.physical_type()).ok_or_else(|| misfit(column))? {
            Some(dictionary) => self.coded(column, windows, dictionary),
            None => self.direct(column, windows, gather),
        }
    }

    fn coded<V: Value>(
        &mut self,
        column: &ColumnDescPtr,
        windows: &[Window],
        mut dictionary: Dictionary<V>,
    ) -> Result<EncodedChunk> {
        let (physical, body) = (column.physical_type(), &mut self.body);
        let mut chunk = Chunk::new(column, &mut self.compressor, rows(windows));
        body.clear();
        dictionary.entries.iter().for_each(|entry| entry.put_plain(physical, body));
        chunk.add(body, dictionary.entries.len(), Encoding::PLAIN, None)?;
        let width = width_of(dictionary.entries.len() as u64 - 1).max(1);
        for (window, (codes, bounds)) in windows.iter().zip(std::mem::take(&mut dictionary.pages)) {
            body.clear();
            if column.max_def_level() > 0 {
                window.put_levels(0..window.rows, body);
            }
            body.push(width as u8);
            hybrid::encode(&codes, width, body);
            let range = V::range(&dictionary.used(&codes), physical);
            chunk.add(body, window.rows, Encoding::RLE_DICTIONARY, Some(Bounds { range, ..bounds }))?;
        }
        chunk.finish()
    }

    fn direct<'a, V: Direct>(
        &mut self,
        column: &ColumnDescPtr,
        windows: &'a [Window],
        gather: Gather<'a, V>,
    ) -> Result<EncodedChunk> {
        let (physical, body, mut values) = (column.physical_type(), &mut self.body, Vec::new());
        let mut chunk = Chunk::new(column, &mut self.compressor, rows(windows));
        for window in windows {
            window.values(gather, &mut values).ok_or_else(|| misfit(column))?;
            // Long text takes several pages, of about one size.
            let bytes: usize = values.iter().map(|value| value.text_bytes()).sum();
            let share = (bytes / bytes.div_ceil(self.page_size.bytes).max(1)).max(1);
            let (mut rest, mut start) = (&values[..], 0);
            while start < window.rows {
                let count = if bytes <= self.page_size.bytes { rest.len() } else { count_up_to(share, rest) };
                let (page, end) = (&rest[..count], window.skip(start, count));
                body.clear();
                if column.max_def_level() > 0 {
                    window.put_levels(start..end, body);
                }
                let encoding = V::put_all(page, physical, body);
                let bounds =
                    Bounds { range: V::range(page, physical), ..Bounds::counts(page, end - start, physical) };
                chunk.add(body, end - start, encoding, Some(bounds))?;
                (rest, start) = (&rest[count..], end);
            }
        }
        chunk.finish()
    }
}

/// How many values it takes to reach `bytes`, or else all.
fn count_up_to(bytes: usize, values: &[impl Value]) -> usize {
    let mut total = 0;
    let last = values.iter().position(|value| {
        total += value.text_bytes();
        total >= bytes
    });
    last.map_or(values.len(), |last| last + 1)
}
