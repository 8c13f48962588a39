//! Decoding the values of pages straight into Arrow's buffers.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, StringArray, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use parquet::basic::Encoding;

use super::delta;

/// Gathers the values that are not null. `None` says that a page makes no sense.
pub(super) trait Sink {
    fn set_dictionary(&mut self, body: &[u8], count: usize) -> Option<()>;

    fn take_codes(&mut self, codes: &[u32]) -> Option<()>;

    /// `runs` are in order, and there is at least one.
    fn take(&mut self, encoding: Encoding, body: &[u8], runs: &[Range<usize>]) -> Option<()>;

    /// Moves each value to its row.
    fn finish(self, ty: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError>;
}

pub(super) struct Numbers<T, F> {
    narrow: bool,
    convert: F,
    dictionary: Vec<T>,
    page: Vec<i64>,
    values: Vec<T>,
}

impl<T: ArrowNativeType, F: Fn(i64) -> T + Copy> Numbers<T, F> {
    pub fn new(rows: usize, narrow: bool, convert: F) -> Self {
        Self { narrow, convert, dictionary: Vec::new(), page: Vec::new(), values: Vec::with_capacity(rows) }
    }

    fn plain(narrow: bool, convert: F, body: &[u8], run: Range<usize>, out: &mut Vec<T>) -> Option<()> {
        match narrow {
            true => out
                .extend(body.as_chunks().0.get(run)?.iter().map(|v| convert(i32::from_le_bytes(*v).into()))),
            false => out.extend(body.as_chunks().0.get(run)?.iter().map(|v| convert(i64::from_le_bytes(*v)))),
        }
        Some(())
    }
}

/// Whether every code has an entry.
fn are_known(codes: &[u32], entries: usize) -> Option<()> {
    ((codes.iter().fold(0, |most, code| most.max(*code)) as usize) < entries).then_some(())
}

impl<T: ArrowNativeType, F: Fn(i64) -> T + Copy> Sink for Numbers<T, F> {
    fn set_dictionary(&mut self, body: &[u8], count: usize) -> Option<()> {
        Self::plain(self.narrow, self.convert, body, 0..count, &mut self.dictionary)
    }

    fn take_codes(&mut self, codes: &[u32]) -> Option<()> {
        let entries = &self.dictionary[..];
        are_known(codes, entries.len())?;
        self.values.extend(codes.iter().map(|code| entries[*code as usize]));
        Some(())
    }

    fn take(&mut self, encoding: Encoding, body: &[u8], runs: &[Range<usize>]) -> Option<()> {
        let mut runs = runs.iter().cloned();
        match encoding {
            Encoding::PLAIN => {
                runs.try_for_each(|run| Self::plain(self.narrow, self.convert, body, run, &mut self.values))
            }
            Encoding::DELTA_BINARY_PACKED => {
                delta::decode(body, runs.clone().next_back()?.end, &mut self.page)?;
                runs.for_each(|run| self.values.extend(self.page[run].iter().copied().map(self.convert)));
                Some(())
            }
            _ => None,
        }
    }

    fn finish(mut self, ty: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        if let Some(nulls) = &nulls {
            let mut values = vec![T::default(); nulls.len()];
            nulls.valid_indices().zip(self.values).for_each(|(row, value)| values[row] = value);
            self.values = values;
        }
        let data = ArrayData::builder(ty.clone()).len(self.values.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(self.values)).build()?))
    }
}

/// A copy of this fixed size needs no call.
const SHORT: usize = 32;

pub(super) struct Texts {
    /// With `SHORT` bytes to spare at its end.
    dictionary: Vec<u8>,
    /// The start and the length of each entry.
    entries: Vec<(u32, u32)>,
    lengths: Vec<i64>,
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
        Self { dictionary: Vec::new(), entries: Vec::new(), lengths: Vec::new(), data, offsets }
    }

    /// Makes room for more bytes, if Arrow's offsets can reach that far.
    fn grow(&mut self, bytes: usize) -> Option<()> {
        i32::try_from(self.data.len().checked_add(bytes)?).ok()?;
        self.data.try_reserve(bytes + SHORT).ok()
    }
}

impl Sink for Texts {
    fn set_dictionary(&mut self, body: &[u8], count: usize) -> Option<()> {
        let mut rest = body;
        for _ in 0..count {
            let len = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
            self.entries.push(((body.len() - rest.len()) as u32, len));
            rest = rest.get(len as usize..)?;
        }
        self.dictionary = [body, &[0; SHORT]].concat();
        Some(())
    }

    fn take_codes(&mut self, codes: &[u32]) -> Option<()> {
        are_known(codes, self.entries.len())?;
        let bytes = codes.iter().map(|code| self.entries[*code as usize].1 as usize).sum();
        self.grow(bytes)?;
        let mut end = self.data.len();
        self.data.resize(end + bytes + SHORT, 0);
        let (data, dictionary, entries) = (&mut self.data[..], &self.dictionary[..], &self.entries[..]);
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
        let (mut rest, mut done) = (delta::decode(body, runs.last()?.end, &mut self.lengths)?, 0);
        let total = |lengths: &[i64]| {
            usize::try_from(lengths.iter().map(|len| u64::from(*len as u32)).sum::<u64>()).ok()
        };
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

    fn finish(mut self, ty: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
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
