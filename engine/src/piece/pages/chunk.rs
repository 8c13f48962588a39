//! Joining pages into a column chunk: their compression, their headers and their index.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::schema::types::ColumnDescPtr;

use super::bounds::{Bounds, chunk_statistics, page_index};
use super::compression::Compressor;
use super::header::Header;
use super::value::Value;

/// Pages are left as they are unless compression saves one part in this many. They are then read in place.
const LEAST_SAVING: usize = 10;
/// The first pages, up to this size, decide that for the whole chunk.
const SAMPLE_BYTES: usize = 16 << 10;

pub(crate) struct EncodedChunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
}

pub(super) struct Chunk<'a, V> {
    column: &'a ColumnDescPtr,
    compressor: &'a mut Compressor,
    rows: usize,
    /// `None` while the pages wait in `sample`, each as it is and compressed.
    compresses: Option<bool>,
    sample: Vec<(Header, [Vec<u8>; 2])>,
    compressed: Vec<u8>,
    bytes: Vec<u8>,
    raw_bytes: usize,
    first_data: Option<usize>,
    offsets: OffsetIndexBuilder,
    encodings: Vec<Encoding>,
    bounds: Vec<Bounds<V>>,
}

impl<'a, V: Value> Chunk<'a, V> {
    pub fn new(column: &'a ColumnDescPtr, compressor: &'a mut Compressor, rows: usize) -> Self {
        Self {
            column,
            compressor,
            rows,
            compresses: None,
            sample: Vec::new(),
            compressed: Vec::new(),
            bytes: Vec::new(),
            raw_bytes: 0,
            first_data: None,
            offsets: OffsetIndexBuilder::new(),
            encodings: vec![Encoding::RLE],
            bounds: Vec::new(),
        }
    }

    /// A page of `count` rows, or with no bounds a dictionary of `count` entries.
    pub fn add(
        &mut self,
        body: &[u8],
        count: usize,
        encoding: Encoding,
        bounds: Option<Bounds<V>>,
    ) -> Result<()> {
        let header = Header {
            is_dictionary: bounds.is_none(),
            raw_bytes: body.len(),
            stored_bytes: 0,
            count,
            encoding,
        };
        let is_text = encoding == Encoding::DELTA_LENGTH_BYTE_ARRAY;
        let text_bytes = bounds.as_ref().filter(|_| is_text).map_or(0, |bounds| bounds.text_bytes);
        self.bounds.extend(bounds);
        let mut compressed = std::mem::take(&mut self.compressed);
        if self.compresses != Some(false) {
            self.compressor.compress(body, text_bytes, &mut compressed)?;
        }
        match self.compresses {
            Some(compresses) => self.put(header, if compresses { &compressed } else { body }),
            None => self.sample.push((header, [body.to_vec(), compressed.clone()])),
        }
        self.compressed = compressed;
        if self.sample_bytes(false) >= SAMPLE_BYTES {
            self.decide();
        }
        Ok(())
    }

    fn sample_bytes(&self, compressed: bool) -> usize {
        self.sample.iter().map(|(_, forms)| forms[usize::from(compressed)].len()).sum()
    }

    fn decide(&mut self) -> bool {
        let (raw, compressed) = (self.sample_bytes(false), self.sample_bytes(true));
        let compresses = *self.compresses.get_or_insert(compressed < raw - raw / LEAST_SAVING);
        let mut rows = 0;
        for (header, forms) in std::mem::take(&mut self.sample) {
            self.put(header, &forms[usize::from(compresses)]);
            rows += if header.is_dictionary { 0 } else { header.count };
        }
        // One large value says little of the others.
        let likely =
            self.bytes.len().saturating_mul((self.rows - rows).checked_div(rows).unwrap_or(0)).min(4 << 20);
        self.bytes.reserve(likely + likely / 8);
        compresses
    }

    fn put(&mut self, header: Header, stored: &[u8]) {
        let start = self.bytes.len();
        Header { stored_bytes: stored.len(), ..header }.write(&mut self.bytes);
        self.raw_bytes += self.bytes.len() - start + header.raw_bytes;
        self.bytes.extend_from_slice(stored);
        self.encodings.push(header.encoding);
        if !header.is_dictionary {
            self.first_data.get_or_insert(start);
            self.offsets.append_offset_and_size(start as i64, (self.bytes.len() - start) as i32);
            self.offsets.append_row_count(header.count as i64);
        }
    }

    pub fn finish(mut self) -> Result<EncodedChunk> {
        let codec =
            if self.decide() { Compression::ZSTD(ZstdLevel::default()) } else { Compression::UNCOMPRESSED };
        let first_data = self.first_data.unwrap_or(0) as i64;
        let text_bytes = (self.column.physical_type() == Physical::BYTE_ARRAY)
            .then(|| self.bounds.iter().map(|page| page.text_bytes as i64).sum());
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(codec)
            .set_encodings(self.encodings)
            .set_total_compressed_size(self.bytes.len() as i64)
            .set_total_uncompressed_size(self.raw_bytes as i64)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset((first_data > 0).then_some(0))
            .set_data_page_offset(first_data)
            .set_unencoded_byte_array_data_bytes(text_bytes)
            .set_statistics(chunk_statistics(&self.bounds, self.column))
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: self.bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: Some(page_index(&self.bounds, self.column)?),
            offset_index: Some(self.offsets.build()),
        };
        Ok(EncodedChunk { bytes: self.bytes.into(), close })
    }
}
