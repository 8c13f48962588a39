//! Decoding the values of pages straight into Arrow's buffers.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, DictionaryArray, Int32Array, StringArray, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use parquet::basic::Encoding;

use super::delta;
use super::entries::{Entries, SHORT};

/// Gathers the values that are not null. `None` says that a page makes no sense.
pub(super) trait Sink {
    /// Whether it reads more of a page of text than the lengths.
    const NEEDS_TEXT: bool = true;

    /// Every code has an entry.
    fn take_codes(&mut self, entries: &Entries, codes: &[u32]) -> Option<()>;

    /// `runs` are in order, and there is at least one.
    fn take(&mut self, encoding: Encoding, body: &[u8], runs: &[Range<usize>]) -> Option<()>;

    /// Moves each value to its row.
    fn finish(
        self,
        entries: &Entries,
        ty: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError>;
}

/// Gives each value its row, and a null the default.
fn spread<T: ArrowNativeType>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut rows = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| rows[row] = value);
    rows
}

pub(super) struct Numbers<T, F> {
    narrow: bool,
    convert: F,
    values: Vec<T>,
}

impl<T: ArrowNativeType, F: Fn(i64) -> T + Copy> Numbers<T, F> {
    pub fn new(rows: usize, narrow: bool, convert: F) -> Self {
        Self { narrow, convert, values: Vec::with_capacity(rows) }
    }

    fn take_plain(&mut self, body: &[u8], run: Range<usize>) -> Option<()> {
        let (convert, out) = (self.convert, &mut self.values);
        match self.narrow {
            true => out
                .extend(body.as_chunks().0.get(run)?.iter().map(|v| convert(i32::from_le_bytes(*v).into()))),
            false => out.extend(body.as_chunks().0.get(run)?.iter().map(|v| convert(i64::from_le_bytes(*v)))),
        }
        Some(())
    }
}

impl<T: ArrowNativeType, F: Fn(i64) -> T + Copy> Sink for Numbers<T, F> {
    fn take_codes(&mut self, entries: &Entries, codes: &[u32]) -> Option<()> {
        let (convert, codes) = (self.convert, codes.iter().map(|code| *code as usize));
        let (narrow, wide) = (entries.bytes.as_chunks().0, entries.bytes.as_chunks().0);
        match self.narrow {
            true => self.values.extend(codes.map(|code| convert(i32::from_le_bytes(narrow[code]).into()))),
            false => self.values.extend(codes.map(|code| convert(i64::from_le_bytes(wide[code])))),
        }
        Some(())
    }

    fn take(&mut self, encoding: Encoding, body: &[u8], runs: &[Range<usize>]) -> Option<()> {
        match encoding {
            Encoding::PLAIN => runs.iter().try_for_each(|run| self.take_plain(body, run.clone())),
            Encoding::DELTA_BINARY_PACKED => {
                let take = |values: &[i64]| self.values.extend(values.iter().copied().map(self.convert));
                delta::decode(body, runs, take).map(drop)
            }
            _ => None,
        }
    }

    fn finish(self, _: &Entries, ty: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        let values = spread(self.values, nulls.as_ref());
        let data = ArrayData::builder(ty.clone()).len(values.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
    }
}

/// The length of each text, in bytes.
pub(super) struct Lengths(pub Vec<i32>);

impl Sink for Lengths {
    const NEEDS_TEXT: bool = false;

    fn take_codes(&mut self, entries: &Entries, codes: &[u32]) -> Option<()> {
        self.0.extend(codes.iter().map(|code| entries.texts[*code as usize].1 as i32));
        Some(())
    }

    fn take(&mut self, encoding: Encoding, body: &[u8], runs: &[Range<usize>]) -> Option<()> {
        (encoding == Encoding::DELTA_LENGTH_BYTE_ARRAY).then_some(())?;
        delta::decode(body, runs, |lengths| self.0.extend(lengths.iter().map(|len| *len as i32))).map(drop)
    }

    fn finish(self, _: &Entries, _: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        Ok(Arc::new(Int32Array::try_new(spread(self.0, nulls.as_ref()).into(), nulls)?))
    }
}

/// Text that stays as the codes of its dictionary. A chunk that has one uses it in every page.
pub(super) struct Codes(pub Vec<i32>);

impl Sink for Codes {
    fn take_codes(&mut self, _: &Entries, codes: &[u32]) -> Option<()> {
        self.0.extend(codes.iter().map(|code| *code as i32));
        Some(())
    }

    fn take(&mut self, _: Encoding, _: &[u8], _: &[Range<usize>]) -> Option<()> {
        None
    }

    fn finish(
        self,
        entries: &Entries,
        ty: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError> {
        let mut texts = Texts::new(entries.count, entries.bytes.len());
        let all: Vec<_> = (0..entries.count as u32).collect();
        texts.take_codes(entries, &all).ok_or(ArrowError::OffsetOverflowError(entries.bytes.len()))?;
        let codes = Int32Array::try_new(spread(self.0, nulls.as_ref()).into(), nulls)?;
        Ok(Arc::new(DictionaryArray::try_new(codes, texts.finish(entries, ty, None)?)?))
    }
}

pub(super) struct Texts {
    lengths: Vec<u32>,
    data: Vec<u8>,
    offsets: Vec<i32>,
}

impl Texts {
    /// `bytes` is a guess.
    pub fn new(rows: usize, bytes: usize) -> Self {
        const MOST_ON_TRUST: usize = 64 << 20;
        let bytes = bytes.min(MOST_ON_TRUST);
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        let data = Vec::with_capacity(bytes + bytes / 64 + 2 * SHORT);
        Self { lengths: Vec::new(), data, offsets }
    }

    /// Makes room for more bytes, if Arrow's offsets can reach that far.
    fn grow(&mut self, bytes: usize) -> Option<()> {
        i32::try_from(self.data.len().checked_add(bytes)?).ok()?;
        self.data.try_reserve(bytes + SHORT).ok()
    }
}

impl Sink for Texts {
    fn take_codes(&mut self, entries: &Entries, codes: &[u32]) -> Option<()> {
        let bytes = codes.iter().map(|code| entries.texts[*code as usize].1 as usize).sum();
        self.grow(bytes)?;
        let mut end = self.data.len();
        self.data.resize(end + bytes + SHORT, 0);
        let (data, dictionary, entries) = (&mut self.data[..], &entries.bytes[..], &entries.texts[..]);
        self.offsets.extend(codes.iter().map(move |code| {
            let (start, len) = entries[*code as usize];
            let (start, len) = (start as usize, len as usize);
            match len <= SHORT {
                true => data[end..end + SHORT].copy_from_slice(&dictionary[start..start + SHORT]),
                false => copy_long(&mut data[end..end + len], &dictionary[start..start + len]),
            }
            end += len;
            end as i32
        }));
        self.data.truncate(self.data.len() - SHORT);
        Some(())
    }

    fn take(&mut self, encoding: Encoding, body: &[u8], runs: &[Range<usize>]) -> Option<()> {
        (encoding == Encoding::DELTA_LENGTH_BYTE_ARRAY).then_some(())?;
        self.lengths.clear();
        let take = |lengths: &[i64]| self.lengths.extend(lengths.iter().map(|len| *len as u32));
        let (mut rest, mut done) =
            (delta::decode(body, std::slice::from_ref(&(0..runs.last()?.end)), take)?, 0);
        let total =
            |lengths: &[u32]| usize::try_from(lengths.iter().copied().map(u64::from).sum::<u64>()).ok();
        for run in runs {
            rest = rest.get(total(&self.lengths[done..run.start])?..)?;
            let bytes = rest.split_off(..total(&self.lengths[run.clone()])?)?;
            self.grow(bytes.len())?;
            let mut end = self.data.len() as i32;
            self.offsets.extend(self.lengths[run.clone()].iter().map(move |len| {
                end += *len as i32;
                end
            }));
            self.data.extend_from_slice(bytes);
            done = run.end;
        }
        Some(())
    }

    fn finish(
        mut self,
        _: &Entries,
        ty: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError> {
        if let Some(nulls) = &nulls {
            let values_before = nulls.iter().scan(0, |values, is_valid| {
                *values += usize::from(is_valid);
                Some(*values)
            });
            self.offsets = std::iter::once(0).chain(values_before).map(|at| self.offsets[at]).collect();
        }
        let (offsets, data) = (OffsetBuffer::new(self.offsets.into()), Buffer::from_vec(self.data));
        Ok(match ty {
            DataType::Utf8 => Arc::new(StringArray::try_new(offsets, data, nulls)?),
            _ => Arc::new(BinaryArray::try_new(offsets, data, nulls)?),
        })
    }
}

/// Kept apart, or the compiler would join it with the short copy into one call.
#[inline(never)]
fn copy_long(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}
