//! Reading some rows of one column of a row group. A page is decoded only as far as they need.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use bergy_format::limits;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::ChunkReader;

use super::compression::{decompress, decompress_start};
use super::entries::Entries;
use super::header::Header;
use super::sink::{Codes, Lengths, Numbers, Sink, Texts};
use super::{delta, hybrid, is_narrow};
use crate::piece::Form;

/// No page that the writer makes comes near this.
const MOST_PAGE_BYTES: usize = 2 * limits::ROW_BYTES;

pub(crate) struct ChunkSource<'a, R> {
    pub file: &'a R,
    pub metadata: &'a ColumnChunkMetaData,
    pub pages: &'a [PageLocation],
}

/// The rows that are set in `mask`, which starts at the row `start` of the group.
#[derive(Clone, Copy)]
pub(crate) struct WantedRows<'a> {
    pub start: usize,
    pub mask: &'a BooleanBuffer,
}

fn damaged() -> ParquetError {
    ParquetError::General("a page cannot be decoded".to_owned())
}

impl<R: ChunkReader> ChunkSource<'_, R> {
    /// The chunk's dictionary, which is empty if it has none.
    pub fn entries(&self) -> Result<Entries> {
        let Some(offset) = self.metadata.dictionary_page_offset() else { return Ok(Entries::default()) };
        let bytes = self.bytes(offset, self.metadata.data_page_offset().saturating_sub(offset))?;
        let parse = || {
            let (header, stored) = split_page(&bytes, true)?;
            Entries::parse(
                self.body(&header, stored, &mut Vec::new())?,
                header.count,
                self.metadata.column_type(),
            )
        };
        parse().ok_or_else(damaged)
    }

    /// Some rows of a column of the type `ty`. They are in `form` where that saves work, and otherwise plain values.
    pub fn read(
        &self,
        entries: &Entries,
        ty: &DataType,
        form: Form,
        wanted: WantedRows<'_>,
    ) -> Result<ArrayRef> {
        let (metadata, rows) = (self.metadata, wanted.mask.count_set_bits());
        if metadata.column_type() == Physical::BYTE_ARRAY {
            return match form.data_type(ty) {
                DataType::Int32 => self.fill(Lengths(Vec::with_capacity(rows)), entries, ty, wanted),
                DataType::Dictionary(..) if (1..=rows).contains(&entries.count) => {
                    self.fill(Codes(Vec::with_capacity(rows)), entries, ty, wanted)
                }
                _ => {
                    let bytes = metadata.unencoded_byte_array_data_bytes().unwrap_or(0) as f64;
                    let share = rows as f64 / metadata.num_values().max(1) as f64;
                    self.fill(Texts::new(rows, (bytes * share) as usize), entries, ty, wanted)
                }
            };
        }
        let (ty, narrow) = (&form.data_type(ty), is_narrow(metadata.column_type()));
        let widen = move |value: i64| if narrow { (value as i32).into() } else { value };
        match ty.primitive_width() {
            Some(4) => self.fill(Numbers::new(rows, narrow, |value| value as i32), entries, ty, wanted),
            Some(8) => self.fill(Numbers::new(rows, narrow, widen), entries, ty, wanted),
            _ => self.fill(Numbers::new(rows, narrow, |value| i128::from(widen(value))), entries, ty, wanted),
        }
    }

    fn fill<S: Sink>(
        &self,
        sink: S,
        entries: &Entries,
        ty: &DataType,
        WantedRows { start, mask }: WantedRows<'_>,
    ) -> Result<ArrayRef> {
        let mut reader = Reader {
            sink,
            entries,
            is_optional: self.is_optional(),
            valid: BooleanBufferBuilder::new(0),
            codes: Vec::new(),
            runs: Vec::new(),
        };
        let mut scratch = Vec::new();
        let begun = |row: usize| self.pages.partition_point(|page| page.first_row_index <= row as i64);
        let first = begun(start).saturating_sub(1);
        let ends = self.pages.iter().skip(first + 1).map(|page| page.first_row_index);
        let pages = self.pages.iter().take(begun(start + mask.len())).skip(first);
        for (page, end) in pages.zip(ends.chain([self.metadata.num_values()])) {
            let rows = page.first_row_index as usize..end as usize;
            let shared = rows.start.max(start)..rows.end.min(start + mask.len());
            if shared.is_empty() {
                continue;
            }
            let (wanted, skipped) =
                (mask.slice(shared.start - start, shared.len()), shared.start - rows.start);
            reader.runs.clear();
            reader.runs.extend(wanted.set_slices().map(|(from, to)| skipped + from..skipped + to));
            if !reader.runs.is_empty() {
                let bytes = self.bytes(page.offset, page.compressed_page_size.into())?;
                let mut take = || {
                    let (header, stored) =
                        split_page(&bytes, false).filter(|(header, _)| header.count == rows.len())?;
                    let has_enough =
                        !S::NEEDS_TEXT && self.decompress_lengths(&header, stored, &mut scratch).is_some();
                    let body = if has_enough { &scratch } else { self.body(&header, stored, &mut scratch)? };
                    reader.take(header.encoding, body)
                };
                take().ok_or_else(damaged)?;
            }
        }
        let Reader { sink, mut valid, .. } = reader;
        if valid.len() != mask.count_set_bits() {
            return Err(damaged());
        }
        let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
        Ok(sink.finish(entries, ty, nulls)?)
    }

    fn bytes(&self, offset: i64, len: i64) -> Result<Bytes> {
        self.file.get_bytes(offset.try_into()?, len.try_into()?)
    }

    fn is_optional(&self) -> bool {
        self.metadata.column_descr().max_def_level() > 0
    }

    fn is_compressed(&self) -> bool {
        self.metadata.compression() != Compression::UNCOMPRESSED
    }

    fn body<'a>(&self, header: &Header, mut stored: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        if self.is_compressed() {
            decompress(stored, header.raw_bytes, scratch)?;
            stored = scratch;
        }
        (stored.len() == header.raw_bytes).then_some(stored)
    }

    /// Decompresses the start of a page of text into `scratch`. `None` unless that holds all its lengths.
    fn decompress_lengths(&self, header: &Header, stored: &[u8], scratch: &mut Vec<u8>) -> Option<()> {
        (self.is_compressed() && header.encoding == Encoding::DELTA_LENGTH_BYTE_ARRAY).then_some(())?;
        decompress_start(stored, header.raw_bytes, scratch)?;
        let mut body = &scratch[..];
        if self.is_optional() {
            split_levels(&mut body)?;
        }
        delta::decode(body, &[], |_| {}).map(drop)
    }
}

/// The header of a page, and its body as it is stored.
fn split_page(mut page: &[u8], is_dictionary: bool) -> Option<(Header, &[u8])> {
    let header = Header::read(&mut page, is_dictionary)?;
    (header.stored_bytes == page.len() && header.raw_bytes <= MOST_PAGE_BYTES).then_some((header, page))
}

/// Takes the levels, which say which rows are null, from the start of a body.
fn split_levels<'a>(body: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(*body.split_off(..4)?.first_chunk()?);
    body.split_off(..len as usize)
}

struct Reader<'a, S> {
    sink: S,
    entries: &'a Entries,
    is_optional: bool,
    /// For each row read so far, whether it has a value.
    valid: BooleanBufferBuilder,
    codes: Vec<u32>,
    /// What is wanted of the page in hand: first its rows, then its values.
    runs: Vec<Range<usize>>,
}

impl<S: Sink> Reader<'_, S> {
    fn take(&mut self, encoding: Encoding, mut body: &[u8]) -> Option<()> {
        self.take_nulls(&mut body)?;
        let Some((first, last)) = self.runs.first().zip(self.runs.last()) else { return Some(()) };
        if encoding != Encoding::RLE_DICTIONARY {
            return self.sink.take(encoding, body, &self.runs);
        }
        let width = *body.split_off_first()?;
        hybrid::decode(body, width.into(), first.start..last.end, &mut self.codes)?;
        self.entries.check(&self.codes)?;
        let codes = |run: &Range<usize>| &self.codes[run.start - first.start..][..run.len()];
        self.runs.iter().try_for_each(|run| self.sink.take_codes(self.entries, codes(run)))
    }

    /// Notes which of the wanted rows are null, and turns the runs of rows into runs of values.
    fn take_nulls(&mut self, body: &mut &[u8]) -> Option<()> {
        let end = self.runs.last()?.end;
        let levels = if self.is_optional { Some(split_levels(body)?) } else { None };
        let Some(levels) = levels.filter(|levels| !hybrid::is_all_ones(levels, end)) else {
            self.valid.append_n(self.runs.iter().map(Range::len).sum(), true);
            return Some(());
        };
        hybrid::decode(levels, 1, 0..end, &mut self.codes)?;
        let count = |rows: &[u32]| rows.iter().filter(|level| **level == 1).count();
        let (mut row, mut value) = (0, 0);
        for run in &mut self.runs {
            let levels = &self.codes[run.clone()];
            self.valid.append_buffer(&BooleanBuffer::collect_bool(levels.len(), |at| levels[at] == 1));
            let first = value + count(&self.codes[row..run.start]);
            (row, value) = (run.end, first + count(levels));
            *run = first..value;
        }
        self.runs.retain(|run| !run.is_empty());
        Some(())
    }
}
