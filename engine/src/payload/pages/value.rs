//! The kinds of value that the writer sees: numbers, with a float as its bits, and bytes, long or short.

use std::hash::Hash;

use parquet::basic::{Encoding, Type as Physical};

use super::bits::padded;
use super::{delta, is_narrow};

pub(super) trait Value: Copy + Eq + Hash {
    /// About what it takes in a page. For bytes, one more than their length.
    fn size(self) -> usize;

    fn put_plain(self, physical: Physical, out: &mut Vec<u8>);

    /// Writes values that have no dictionary.
    fn put_all(values: &[Self], physical: Physical, out: &mut Vec<u8>) -> Encoding;

    fn count_nans(_: &[Self], _: Physical) -> usize {
        0
    }

    /// The lowest and the highest. NaN counts only if there is nothing else.
    fn range(values: &[Self], physical: Physical) -> Option<(Self, Self)>;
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
    fn size(self) -> usize {
        size_of::<Self>()
    }

    fn put_plain(self, physical: Physical, out: &mut Vec<u8>) {
        match is_narrow(physical) {
            true => out.extend_from_slice(&(self as i32).to_le_bytes()),
            false => out.extend_from_slice(&self.to_le_bytes()),
        }
    }

    fn put_all(values: &[Self], physical: Physical, out: &mut Vec<u8>) -> Encoding {
        if is_float(physical) {
            values.iter().for_each(|value| value.put_plain(physical, out));
            return Encoding::PLAIN;
        }
        delta::encode(values, is_narrow(physical), out);
        Encoding::DELTA_BINARY_PACKED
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

impl Value for &[u8] {
    fn size(self) -> usize {
        self.len() + 1
    }

    fn put_plain(self, _: Physical, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len() as u32).to_le_bytes());
        out.extend_from_slice(self);
    }

    fn put_all(values: &[Self], _: Physical, out: &mut Vec<u8>) -> Encoding {
        put_lengths(values, out);
        values.iter().for_each(|value| out.extend_from_slice(value));
        Encoding::DELTA_LENGTH_BYTE_ARRAY
    }

    fn range(values: &[Self], _: Physical) -> Option<(Self, Self)> {
        // The first bytes settle nearly every comparison, with no call.
        let lead = |value: &[u8]| value.first_chunk().map(|lead| u32::from_be_bytes(*lead));
        let is_below = |a: &[u8], b: &[u8]| match (lead(a), lead(b)) {
            (Some(a), Some(b)) if a != b => a < b,
            _ => a < b,
        };
        let (mut low, mut high) = (*values.first()?, *values.first()?);
        for value in values {
            if is_below(value, low) {
                low = value;
            } else if is_below(high, value) {
                high = value;
            }
        }
        Some((low, high))
    }
}

/// Up to 15 bytes, then zeros, and the length in the lowest byte. It compares and hashes as a number, in the
/// order of its bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Short(u128);

impl Short {
    pub const MOST_BYTES: usize = 15;

    /// The first `len` of `bytes`.
    #[inline]
    pub fn new(bytes: &[u8], len: usize) -> Self {
        let word = bytes.first_chunk().copied().unwrap_or_else(|| padded(bytes));
        Self(u128::from_be_bytes(word) & !(u128::MAX >> (8 * len)) | len as u128)
    }

    fn len(self) -> usize {
        (self.0 as u8).into()
    }

    fn put(self, out: &mut Vec<u8>) {
        let end = out.len() + self.len();
        out.extend_from_slice(&self.0.to_be_bytes());
        out.truncate(end);
    }
}

impl Value for Short {
    fn size(self) -> usize {
        self.len() + 1
    }

    fn put_plain(self, _: Physical, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len() as u32).to_le_bytes());
        self.put(out);
    }

    fn put_all(values: &[Self], _: Physical, out: &mut Vec<u8>) -> Encoding {
        put_lengths(values, out);
        values.iter().for_each(|value| value.put(out));
        Encoding::DELTA_LENGTH_BYTE_ARRAY
    }

    fn range(values: &[Self], _: Physical) -> Option<(Self, Self)> {
        ends(values.iter().copied())
    }
}

fn put_lengths(values: &[impl Value], out: &mut Vec<u8>) {
    delta::encode(&values.iter().map(|value| value.size() as i64 - 1).collect::<Vec<_>>(), true, out);
}
