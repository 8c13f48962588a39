//! Writing one column of a row group.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::bits::width_of;
use super::bounds::{Bounds, chunk_statistics, page_index};
use super::dictionary::Dictionary;
use super::header::Header;
use super::value::{Value, is_float};
use super::{PAGE_BYTES, gather, hybrid};

/// Pages are left as they are unless compression saves one part in this many. They are then read in place.
const LEAST_SAVING: usize = 10;

pub(crate) struct EncodedChunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
}

/// Holds what the columns of a row group can share.
pub(crate) struct Encoder {
    page_rows: usize,
    compressor: Compressor<'static>,
    body: Vec<u8>,
    compressed: Vec<u8>,
}

/// The rows of a page, and which of the values that are not null those have.
struct Page {
    rows: Range<usize>,
    values: Range<usize>,
    /// The size of those values.
    bytes: usize,
}

struct Chunk<'a, V> {
    column: &'a ColumnDescPtr,
    rows: usize,
    /// `None` if no row is null.
    valid: Option<BooleanBuffer>,
    values: Vec<V>,
    dictionary: Option<Dictionary<V>>,
}

impl<'a, V: Value> Chunk<'a, V> {
    fn new<'v>(
        column: &'a ColumnDescPtr,
        arrays: &[&'v ArrayRef],
        gather: impl Fn(&'v dyn Array, &mut Vec<V>) -> Option<()>,
    ) -> Option<Self> {
        let rows = arrays.iter().map(|array| array.len()).sum();
        let (mut values, mut valid) = (Vec::with_capacity(rows), BooleanBufferBuilder::new(rows));
        for array in arrays {
            gather(*array, &mut values)?;
            match array.nulls() {
                Some(nulls) => valid.append_buffer(nulls.inner()),
                None => valid.append_n(array.len(), true),
            }
        }
        let valid = (values.len() < rows).then(|| valid.finish());
        let are_integers =
            column.physical_type() != Physical::BYTE_ARRAY && !is_float(column.physical_type());
        let dictionary = Dictionary::of(&values, are_integers);
        (valid.is_none() || column.max_def_level() > 0).then_some(Self {
            column,
            rows,
            valid,
            values,
            dictionary,
        })
    }

    fn pages(&self, page_rows: usize) -> Vec<Page> {
        let (mut pages, mut row, mut value) = (Vec::new(), 0, 0);
        while row < self.rows {
            let mut rows = page_rows.clamp(1, self.rows - row);
            let valid = self.valid.as_ref().map(|valid| valid.slice(row, rows));
            let most = valid.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
            let (mut count, mut bytes) = (0, 0);
            for next in &self.values[value..value + most] {
                if bytes >= PAGE_BYTES && self.dictionary.is_none() {
                    rows = valid.and_then(|valid| valid.set_indices().nth(count)).unwrap_or(count);
                    break;
                }
                (count, bytes) = (count + 1, bytes + next.size());
            }
            pages.push(Page { rows: row..row + rows, values: value..value + count, bytes });
            (row, value) = (row + rows, value + count);
        }
        pages
    }

    /// Replaces `body` with that of a data page, or of the dictionary's. The header is that of no compression.
    fn body(&self, page: Option<&Page>, body: &mut Vec<u8>) -> Header {
        let physical = self.column.physical_type();
        body.clear();
        let (count, encoding) = match page {
            Some(page) => (page.rows.len(), self.put_rows(page, body)),
            None => {
                let entries = self.dictionary.iter().flat_map(|dictionary| &dictionary.entries);
                (entries.inspect(|entry| entry.put_plain(physical, body)).count(), Encoding::PLAIN)
            }
        };
        Header {
            is_dictionary: page.is_none(),
            raw_bytes: body.len(),
            stored_bytes: body.len(),
            count,
            encoding,
        }
    }

    fn put_rows(&self, page: &Page, body: &mut Vec<u8>) -> Encoding {
        if self.column.max_def_level() > 0 {
            let mut levels = Vec::new();
            match self.valid.as_ref().filter(|_| page.values.len() < page.rows.len()) {
                Some(valid) => {
                    let valid = valid.slice(page.rows.start, page.rows.len());
                    hybrid::encode(&valid.iter().map(u32::from).collect::<Vec<_>>(), 1, &mut levels);
                }
                None => hybrid::put_run(1, page.rows.len(), 1, &mut levels),
            }
            body.extend_from_slice(&(levels.len() as u32).to_le_bytes());
            body.append(&mut levels);
        }
        let Some(dictionary) = &self.dictionary else {
            return V::put_all(&self.values[page.values.clone()], self.column.physical_type(), body);
        };
        let width = width_of(dictionary.entries.len() as u64 - 1).max(1);
        body.push(width as u8);
        hybrid::encode(&dictionary.codes[page.values.clone()], width, body);
        Encoding::RLE_DICTIONARY
    }

    fn bounds(&self, page: &Page) -> Bounds<V> {
        let (physical, values) = (self.column.physical_type(), &self.values[page.values.clone()]);
        let range = match &self.dictionary {
            Some(dictionary) => V::range(&dictionary.used(&dictionary.codes[page.values.clone()]), physical),
            None => V::range(values, physical),
        };
        Bounds { nulls: page.rows.len() - values.len(), nans: V::count_nans(values, physical), range }
    }
}

impl Encoder {
    pub fn new(page_rows: usize) -> Result<Self> {
        let compressor = Compressor::new(ZstdLevel::default().compression_level())?;
        Ok(Self { page_rows, compressor, body: Vec::new(), compressed: Vec::new() })
    }

    /// `arrays` are the column's rows, in the table's own spelling or as views.
    pub fn encode(&mut self, column: &ColumnDescPtr, arrays: &[&ArrayRef]) -> Result<EncodedChunk> {
        let misfit = || ParquetError::General(format!("column {:?} does not fit its type", column.name()));
        match column.physical_type() {
            Physical::BYTE_ARRAY => match Chunk::new(column, arrays, gather::shorts) {
                Some(chunk) => self.write(&chunk),
                None => self.write(&Chunk::new(column, arrays, gather::longs).ok_or_else(misfit)?),
            },
            _ => self.write(&Chunk::new(column, arrays, gather::numbers).ok_or_else(misfit)?),
        }
    }

    fn compress(&mut self) -> Result<usize> {
        self.compressed.clear();
        self.compressed.reserve(zstd::compress_bound(self.body.len()));
        Ok(self.compressor.compress_to_buffer(&self.body, &mut self.compressed)?)
    }

    /// The likely size of a chunk as it is and compressed, going by its dictionary and its fullest page.
    fn estimate<V: Value>(&mut self, chunk: &Chunk<'_, V>, pages: &[Page]) -> Result<(usize, usize)> {
        let fullest = pages.iter().max_by_key(|page| page.bytes);
        let bytes: usize = pages.iter().map(|page| page.bytes).sum();
        let samples = fullest.map(|page| (Some(page), bytes.div_ceil(page.bytes.max(1))));
        let (mut raw, mut compressed) = (0, 0);
        for (page, weight) in chunk.dictionary.iter().map(|_| (None, 1)).chain(samples) {
            raw += weight * chunk.body(page, &mut self.body).raw_bytes;
            compressed += weight * self.compress()?;
        }
        Ok((raw, compressed))
    }

    fn write<V: Value>(&mut self, chunk: &Chunk<'_, V>) -> Result<EncodedChunk> {
        let pages = chunk.pages(self.page_rows);
        let (raw, compressed) = self.estimate(chunk, &pages)?;
        let compresses = compressed < raw - raw / LEAST_SAVING;
        let likely = if compresses { compressed } else { raw };
        let (mut bytes, mut raw_bytes) = (Vec::with_capacity(likely + likely / 8), 0);
        let (mut offsets, mut bounds, mut encodings) =
            (OffsetIndexBuilder::new(), Vec::new(), vec![Encoding::RLE]);
        let mut first_data = None;
        for page in chunk.dictionary.iter().map(|_| None).chain(pages.iter().map(Some)) {
            let (start, mut header) = (bytes.len(), chunk.body(page, &mut self.body));
            if compresses {
                header.stored_bytes = self.compress()?;
            }
            header.write(&mut bytes);
            raw_bytes += bytes.len() - start + header.raw_bytes;
            bytes.extend_from_slice(if compresses { &self.compressed } else { &self.body });
            encodings.push(header.encoding);
            if let Some(page) = page {
                first_data.get_or_insert(start as i64);
                offsets.append_offset_and_size(start as i64, (bytes.len() - start) as i32);
                offsets.append_row_count(page.rows.len() as i64);
                bounds.push(chunk.bounds(page));
            }
        }
        let text_bytes = (chunk.column.physical_type() == Physical::BYTE_ARRAY)
            .then(|| (pages.iter().map(|page| page.bytes).sum::<usize>() - chunk.values.len()) as i64);
        let metadata = ColumnChunkMetaData::builder(chunk.column.clone())
            .set_compression(if compresses {
                Compression::ZSTD(ZstdLevel::default())
            } else {
                Compression::UNCOMPRESSED
            })
            .set_encodings(encodings)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(raw_bytes as i64)
            .set_num_values(chunk.rows as i64)
            .set_dictionary_page_offset(chunk.dictionary.as_ref().map(|_| 0))
            .set_data_page_offset(first_data.unwrap_or(0))
            .set_unencoded_byte_array_data_bytes(text_bytes)
            .set_statistics(chunk_statistics(&bounds, chunk.column))
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: chunk.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: Some(page_index(&bounds, chunk.column)?),
            offset_index: Some(offsets.build()),
        };
        Ok(EncodedChunk { bytes: bytes.into(), close })
    }
}
