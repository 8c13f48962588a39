//! Per-column statistics. They only ever skip work, so a missing bound means "anything".

use arrow_array::Array;
use arrow_schema::DataType;
use bincode::{Decode, Encode};

use crate::{Cell, Column, Datum};

/// Bounds longer than this are shortened, to keep the catalog small.
const BOUND_BYTES: usize = 32;

/// What a run of rows holds in one column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub struct ColumnStats {
    /// Rows that are null.
    pub nulls: u64,
    /// Rows that are NaN.
    pub nans: u64,
    /// No other value is below this. Missing if there is no other value.
    pub lower: Option<Datum>,
    /// No other value is above this. Missing also where no short bound exists.
    pub upper: Option<Datum>,
}

impl ColumnStats {
    /// The statistics of an array as scans return it. A nested one gets only its count of nulls.
    pub fn of(array: &dyn Array) -> Self {
        let nulls = array.null_count() as u64;
        let mut nans = 0;
        let mut range: Option<(Cell<'_>, Cell<'_>)> = None;
        for cell in Column::of(array).into_iter().flat_map(Column::iter).flatten() {
            if matches!(cell, Cell::Float(value) if value.is_nan()) {
                nans += 1;
            } else {
                range = Some(range.map_or((cell, cell), |(low, high)| (low.min(cell), high.max(cell))));
            }
        }
        Self::bounded(nulls, nans, range, array.data_type() == &DataType::Utf8)
    }

    #[doc(hidden)]
    pub fn bounded(nulls: u64, nans: u64, range: Option<(Cell<'_>, Cell<'_>)>, text: bool) -> Self {
        let lower = range.map(|(low, _)| match low {
            Cell::Bytes(bytes) => Datum::Bytes(shorten(bytes, text).to_vec()),
            other => other.to_datum(),
        });
        let upper = range.and_then(|(_, high)| match high {
            Cell::Bytes(bytes) if bytes.len() > BOUND_BYTES => {
                successor(shorten(bytes, text), text).map(Datum::Bytes)
            }
            other => Some(other.to_datum()),
        });
        Self { nulls, nans, lower, upper }
    }

    /// Extends these statistics to cover the rows of `other` too.
    pub fn merge(&mut self, other: &Self) {
        self.nulls += other.nulls;
        self.nans += other.nans;
        if self.lower.is_none() {
            (self.lower, self.upper) = (other.lower.clone(), other.upper.clone());
        } else if other.lower.is_some() {
            self.lower = self.lower.take().min(other.lower.clone());
            self.upper = self.upper.take().zip(other.upper.clone()).map(|(a, b)| a.max(b));
        }
    }
}

fn shorten(bytes: &[u8], text: bool) -> &[u8] {
    let cut = &bytes[..bytes.len().min(BOUND_BYTES)];
    if text { cut.utf8_chunks().next().map_or(&[], |chunk| chunk.valid().as_bytes()) } else { cut }
}

fn successor(prefix: &[u8], text: bool) -> Option<Vec<u8>> {
    if text {
        return text_successor(str::from_utf8(prefix).ok()?).map(String::into_bytes);
    }
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// The least text that is above all text starting with `prefix`, if there is one.
pub fn text_successor(prefix: &str) -> Option<String> {
    prefix
        .char_indices()
        .rev()
        .find_map(|(at, c)| Some(format!("{}{}", &prefix[..at], (c..=char::MAX).nth(1)?)))
}

#[cfg(test)]
mod tests {
    use arrow_array::{BinaryArray, Float64Array, StringArray};

    use super::*;

    #[test]
    fn bounds_leave_out_null_and_nan() {
        let stats = ColumnStats::of(&Float64Array::from(vec![Some(7.5), None, Some(f64::NAN), Some(-1.0)]));
        let (lower, upper) = (Some(Datum::Float(-1.0)), Some(Datum::Float(7.5)));
        assert_eq!(stats, ColumnStats { nulls: 1, nans: 1, lower, upper });
    }

    #[test]
    fn shortened_text_bounds_are_text_and_still_bound() {
        for value in ["€".repeat(40), "\u{d7ff}".repeat(40), format!("a{}", "\u{10ffff}".repeat(40))] {
            let stats = ColumnStats::of(&StringArray::from(vec![value.as_str()]));
            let (Some(Datum::Bytes(lower)), Some(Datum::Bytes(upper))) = (stats.lower, stats.upper) else {
                panic!("no bounds");
            };
            assert!(String::from_utf8(lower).unwrap() <= value && value < String::from_utf8(upper).unwrap());
        }
    }

    #[test]
    fn a_missing_upper_bound_survives_a_merge() {
        let mut stats = ColumnStats::default();
        for value in [&[1][..], &[0xff; 40], &[2]] {
            stats.merge(&ColumnStats::of(&BinaryArray::from(vec![value])));
        }
        assert_eq!((stats.lower, stats.upper), (Some(Datum::Bytes(vec![1])), None));
    }
}
