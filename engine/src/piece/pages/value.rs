//! The kinds of value that the writer sees: numbers, with a float as its bits, and bytes, long or short.

use std::hash::{Hash, Hasher};

use parquet::basic::{Encoding, Type as Physical};

use super::bits::padded;
use super::{delta, is_narrow};

pub(super) trait Value: Copy + Eq + Hash {
    fn text_bytes(self) -> usize;

    fn put_plain(self, physical: Physical, out: &mut Vec<u8>);

    fn count_nans(_: &[Self], _: Physical) -> usize {
        0
    }

    /// The lowest and the highest. NaN counts only if there is nothing else.
    fn range(values: &[Self], physical: Physical) -> Option<(Self, Self)>;
}

/// A value that can do without a dictionary.
pub(super) trait Direct: Value {
    fn put_all(values: &[Self], physical: Physical, out: &mut Vec<u8>) -> Encoding;
}

/// A float's place in IEEE 754's total order, which is Parquet's.
fn rank(bits: i64, physical: Physical) -> i64 {
    let magnitude = if is_narrow(physical) { i32::MAX.into() } else { i64::MAX };
    bits ^ (bits >> 63 & magnitude)
}

fn is_nan(bits: i64, physical: Physical) -> bool {
    if is_narrow(physical) {
        f32::from_bits(bits as u32).is_nan()
    } else {
        f64::from_bits(bits as u64).is_nan()
    }
}

pub(super) fn is_float(physical: Physical) -> bool {
    matches!(physical, Physical::FLOAT | Physical::DOUBLE)
}

fn ends<T: Ord + Copy>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(low, high), value| (low.min(value), high.max(value))))
}

impl Value for i64 {
    fn text_bytes(self) -> usize {
        0
    }

    fn put_plain(self, physical: Physical, out: &mut Vec<u8>) {
        match is_narrow(physical) {
            true => out.extend_from_slice(&(self as i32).to_le_bytes()),
            false => out.extend_from_slice(&self.to_le_bytes()),
        }
    }

    fn count_nans(values: &[Self], physical: Physical) -> usize {
        if is_float(physical) { values.iter().filter(|bits| is_nan(**bits, physical)).count() } else { 0 }
    }

    fn range(values: &[Self], physical: Physical) -> Option<(Self, Self)> {
        let values = values.iter().copied();
        if !is_float(physical) {
            return ends(values);
        }
        // The mapping is its own inverse.
        let flip = |bits| rank(bits, physical);
        let numbers = values.clone().filter(|bits| !is_nan(*bits, physical));
        ends(numbers.map(flip)).or_else(|| ends(values.map(flip))).map(|(low, high)| (flip(low), flip(high)))
    }
}

impl Direct for i64 {
    fn put_all(values: &[Self], physical: Physical, out: &mut Vec<u8>) -> Encoding {
        if is_float(physical) {
            values.iter().for_each(|value| value.put_plain(physical, out));
            return Encoding::PLAIN;
        }
        delta::encode(values, is_narrow(physical), out);
        Encoding::DELTA_BINARY_PACKED
    }
}

/// The first `len` of `bytes`. The rest lets values that lie side by side be copied as one.
#[derive(Clone, Copy)]
pub(super) struct Long<'a> {
    pub bytes: &'a [u8],
    pub len: usize,
}

impl<'a> Long<'a> {
    fn get(self) -> &'a [u8] {
        &self.bytes[..self.len]
    }

    fn is_below(self, other: Self) -> bool {
        // The first bytes settle nearly every comparison, with no call.
        let lead = |value: Self| value.get().first_chunk().map(|lead| u64::from_be_bytes(*lead));
        match (lead(self), lead(other)) {
            (Some(a), Some(b)) if a != b => a < b,
            _ => self.get() < other.get(),
        }
    }
}

impl PartialEq for Long<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Long<'_> {}

impl Hash for Long<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.get());
    }
}

impl Value for Long<'_> {
    fn text_bytes(self) -> usize {
        self.len
    }

    fn put_plain(self, _: Physical, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len as u32).to_le_bytes());
        out.extend_from_slice(self.get());
    }

    fn range(values: &[Self], _: Physical) -> Option<(Self, Self)> {
        let (mut low, mut high) = (*values.first()?, *values.first()?);
        for value in values {
            if value.is_below(low) {
                low = *value;
            } else if high.is_below(*value) {
                high = *value;
            }
        }
        Some((low, high))
    }
}

impl Direct for Long<'_> {
    fn put_all(values: &[Self], _: Physical, out: &mut Vec<u8>) -> Encoding {
        delta::encode(&values.iter().map(|value| value.len as i64).collect::<Vec<_>>(), true, out);
        let mut run = Self { bytes: &[], len: 0 };
        for value in values {
            if std::ptr::eq(&run.bytes[run.len..], value.bytes) {
                run.len += value.len;
            } else {
                out.extend_from_slice(std::mem::replace(&mut run, *value).get());
            }
        }
        out.extend_from_slice(run.get());
        Encoding::DELTA_LENGTH_BYTE_ARRAY
    }
}

/// Up to 15 bytes, then zeros, and the length in the lowest byte. A dictionary compares and hashes it as a
/// number, in the order of its bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Short(u128);

impl Short {
    pub const MOST_BYTES: usize = 15;

    /// The first `len` of `bytes`.
    #[inline]
    pub fn new(bytes: &[u8], len: usize) -> Self {
        let word = bytes
            .first_chunk()
            .map_or_else(|| u128::from_be_bytes(padded(bytes)), |word| u128::from_be_bytes(*word));
        Self(word & !(u128::MAX >> (8 * len)) | len as u128)
    }

    fn len(self) -> usize {
        (self.0 as u8).into()
    }
}

impl Value for Short {
    fn text_bytes(self) -> usize {
        self.len()
    }

    fn put_plain(self, _: Physical, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len() as u32).to_le_bytes());
        out.extend_from_slice(&self.0.to_be_bytes()[..self.len()]);
    }

    fn range(values: &[Self], _: Physical) -> Option<(Self, Self)> {
        ends(values.iter().copied())
    }
}
