//! Reading some rows of one column of a row group. A page is decoded only as far as they need.

use std::cell::RefCell;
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
use zstd::zstd_safe::DCtx;

use super::header::Header;
use super::sink::{Numbers, Sink, Texts};
use super::{hybrid, is_narrow};

/// No page that the writer makes comes near this.
const MOST_PAGE_BYTES: usize = 2 * limits::ROW_BYTES;

thread_local! {
    /// Making one takes longer than reading a row.
    static DECOMPRESSOR: RefCell<Option<DCtx<'static>>> = const { RefCell::new(None) };
}

pub(crate) struct ChunkSource<'a, R> {
    pub file: &'a R,
    pub metadata: &'a ColumnChunkMetaData,
    pub pages: &'a [PageLocation],
}

/// The rows set in `mask`, which starts at the row `start` of the group.
pub(crate) fn read_chunk<R: ChunkReader>(
    source: &ChunkSource<'_, R>,
    ty: &DataType,
    start: usize,
    mask: &BooleanBuffer,
) -> Result<ArrayRef> {
    let (metadata, rows) = (source.metadata, mask.count_set_bits());
    let narrow = is_narrow(metadata.column_type());
    match ty.primitive_width() {
        _ if metadata.column_type() == Physical::BYTE_ARRAY => {
            let bytes = metadata.unencoded_byte_array_data_bytes().unwrap_or(0) as f64;
            let share = rows as f64 / metadata.num_values().max(1) as f64;
            source.read(Texts::new(rows, (bytes * share) as usize), ty, start, mask)
        }
        Some(4) => source.read(Numbers::new(rows, narrow, |value| value as i32), ty, start, mask),
        Some(8) => source.read(Numbers::new(rows, narrow, |value| value), ty, start, mask),
        _ if narrow => {
            source.read(Numbers::new(rows, narrow, |value| i128::from(value as i32)), ty, start, mask)
        }
        _ => source.read(Numbers::new(rows, narrow, i128::from), ty, start, mask),
    }
}

fn damaged() -> ParquetError {
    ParquetError::General("a page cannot be decoded".to_owned())
}

impl<R: ChunkReader> ChunkSource<'_, R> {
    fn read(&self, sink: impl Sink, ty: &DataType, start: usize, mask: &BooleanBuffer) -> Result<ArrayRef> {
        let is_optional = self.metadata.column_descr().max_def_level() > 0;
        let mut reader = Reader {
            sink,
            is_optional,
            valid: BooleanBufferBuilder::new(0),
            codes: Vec::new(),
            runs: Vec::new(),
        };
        let mut scratch = Vec::new();
        if let Some(offset) = self.metadata.dictionary_page_offset() {
            let bytes = self.bytes(offset, self.metadata.data_page_offset().saturating_sub(offset))?;
            let page = self.open(&bytes, true, &mut scratch);
            page.and_then(|(header, body)| reader.sink.set_dictionary(body, header.count))
                .ok_or_else(damaged)?;
        }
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
                let page =
                    self.open(&bytes, false, &mut scratch).filter(|(header, _)| header.count == rows.len());
                page.and_then(|(header, body)| reader.take(header.encoding, body)).ok_or_else(damaged)?;
            }
        }
        let Reader { sink, mut valid, .. } = reader;
        if valid.len() != mask.count_set_bits() {
            return Err(damaged());
        }
        let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
        Ok(sink.finish(ty, nulls)?)
    }

    fn bytes(&self, offset: i64, len: i64) -> Result<Bytes> {
        self.file.get_bytes(offset.try_into()?, len.try_into()?)
    }

    /// The header and the body of a page.
    fn open<'a>(
        &self,
        mut page: &'a [u8],
        is_dictionary: bool,
        scratch: &'a mut Vec<u8>,
    ) -> Option<(Header, &'a [u8])> {
        let header = Header::read(&mut page, is_dictionary)?;
        if header.stored_bytes != page.len() || header.raw_bytes > MOST_PAGE_BYTES {
            return None;
        }
        if self.metadata.compression() != Compression::UNCOMPRESSED {
            scratch.clear();
            scratch.reserve(header.raw_bytes);
            DECOMPRESSOR.with_borrow_mut(|kept| {
                *kept = kept.take().or_else(DCtx::try_create);
                kept.as_mut()?.decompress(scratch, page).ok()
            })?;
            page = scratch;
        }
        (page.len() == header.raw_bytes).then_some((header, page))
    }
}

struct Reader<S> {
    sink: S,
    is_optional: bool,
    /// For each row read so far, whether it has a value.
    valid: BooleanBufferBuilder,
    codes: Vec<u32>,
    /// What is wanted of the page in hand: first its rows, then its values.
    runs: Vec<Range<usize>>,
}

impl<S: Sink> Reader<S> {
    fn take(&mut self, encoding: Encoding, mut body: &[u8]) -> Option<()> {
        self.take_nulls(&mut body)?;
        let Some((first, last)) = self.runs.first().zip(self.runs.last()) else { return Some(()) };
        if encoding != Encoding::RLE_DICTIONARY {
            return self.sink.take(encoding, body, &self.runs);
        }
        let width = *body.split_off_first()?;
        hybrid::decode(body, width.into(), first.start..last.end, &mut self.codes)?;
        self.runs
            .iter()
            .try_for_each(|run| self.sink.take_codes(&self.codes[run.start - first.start..][..run.len()]))
    }

    /// Notes which of the wanted rows are null, and turns the runs of rows into runs of values.
    fn take_nulls(&mut self, body: &mut &[u8]) -> Option<()> {
        let end = self.runs.last()?.end;
        let levels = match self.is_optional {
            true => {
                let len = u32::from_le_bytes(*body.split_off(..4)?.first_chunk()?);
                Some(body.split_off(..len as usize)?)
            }
            false => None,
        };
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
