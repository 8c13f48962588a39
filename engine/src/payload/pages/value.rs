//! The two kinds of value that the writer sees: numbers, with a float as its bits, and bytes.

use std::hash::Hash;

use bergy_format::{Column, Values};
use parquet::basic::{Encoding, Type as Physical};

use super::{delta, is_narrow};

pub(super) trait Value: Copy + Eq + Hash {
    /// About what it takes in a page.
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

fn ends(mut values: impl Iterator<Item = i64>) -> Option<(i64, i64)> {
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
        delta::encode(&values.iter().map(|value| value.len() as i64).collect::<Vec<_>>(), true, out);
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

/// Adds what `value` gives for each row that is not null.
fn gather<V>(column: &Column<'_>, out: &mut Vec<V>, value: impl Fn(usize) -> V) {
    match column.nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => out.extend(nulls.valid_indices().map(value)),
        None => out.extend((0..column.rows).map(value)),
    }
}

pub(super) fn gather_numbers(column: &Column<'_>, out: &mut Vec<i64>) -> Option<()> {
    match column.values {
        Values::I32(all) => gather(column, out, |row| all[row].into()),
        Values::I64(all) => gather(column, out, |row| all[row]),
        Values::I128(all) => gather(column, out, |row| all[row] as i64),
        Values::F32(all) => gather(column, out, |row| (all[row].to_bits() as i32).into()),
        Values::F64(all) => gather(column, out, |row| all[row].to_bits() as i64),
        _ => return None,
    }
    Some(())
}

pub(super) fn gather_bytes<'a>(column: &Column<'a>, out: &mut Vec<&'a [u8]>) -> Option<()> {
    let Values::Bytes { offsets, data } = column.values else { return None };
    gather(column, out, |row| &data[offsets[row] as usize..offsets[row + 1] as usize]);
    Some(())
}
