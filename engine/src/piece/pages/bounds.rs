//! The statistics of a column chunk and of its pages, in Parquet's form.

use bergy_format::{Cell, ColumnStats, Datum};
use parquet::basic::{BoundaryOrder, ConvertedType, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::ColumnIndexBuilder;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::value::{Value, is_float};

/// What a page holds.
pub(super) struct Bounds<V> {
    pub nulls: usize,
    pub nans: usize,
    pub text_bytes: usize,
    pub range: Option<(V, V)>,
}

impl<V: Value> Bounds<V> {
    /// All but the range, for the values of `rows` rows.
    pub fn counts(values: &[V], rows: usize, physical: Physical) -> Self {
        let text_bytes = values.iter().map(|value| value.text_bytes()).sum();
        Self { nulls: rows - values.len(), nans: V::count_nans(values, physical), text_bytes, range: None }
    }
}

/// The bytes of the lower and upper bound, each with whether it is a value of the column.
fn spelt<V: Value>((low, high): (V, V), column: &ColumnDescriptor) -> [(Vec<u8>, bool); 2] {
    let [mut low, mut high] = [low, high].map(|value| {
        let mut bytes = Vec::new();
        value.put_plain(column.physical_type(), &mut bytes);
        bytes
    });
    if column.physical_type() != Physical::BYTE_ARRAY {
        return [(low, true), (high, true)];
    }
    // A bound has no length before it.
    (low, high) = (low.split_off(4), high.split_off(4));
    let is_text = column.converted_type() == ConvertedType::UTF8;
    let short = ColumnStats::bounded(0, 0, Some((Cell::Bytes(&low), Cell::Bytes(&high))), is_text);
    [(short.lower, low), (short.upper, high)].map(|pair| match pair {
        (Some(Datum::Bytes(short)), whole) if short != whole => (short, false),
        (_, whole) => (whole, true),
    })
}

pub(super) fn page_index<V: Value>(
    pages: &[Bounds<V>],
    column: &ColumnDescriptor,
) -> Result<ColumnIndexMetaData> {
    let mut index = ColumnIndexBuilder::new(column.physical_type());
    index.set_boundary_order(BoundaryOrder::UNORDERED);
    for page in pages {
        let [(low, _), (high, _)] = page.range.map(|range| spelt(range, column)).unwrap_or_default();
        let nans = is_float(column.physical_type()).then_some(page.nans as i64);
        index.append(page.range.is_none(), low, high, page.nulls as i64, nans);
    }
    index.build()
}

pub(super) fn chunk_statistics<V: Value>(pages: &[Bounds<V>], column: &ColumnDescriptor) -> Statistics {
    let physical = column.physical_type();
    let ends: Vec<V> = pages.iter().filter_map(|page| page.range).flat_map(<[V; 2]>::from).collect();
    let mut whole = Whole {
        range: V::range(&ends, physical).map(|range| spelt(range, column)),
        nulls: pages.iter().map(|page| page.nulls as u64).sum(),
        nans: is_float(physical).then(|| pages.iter().map(|page| page.nans as u64).sum()),
        is_signed: column.sort_order().is_signed(),
    };
    whole.cover_nans(physical);
    match physical {
        Physical::INT32 => whole.read(|bytes| bytes.try_into().ok().map(i32::from_le_bytes)).into(),
        Physical::INT64 => whole.read(|bytes| bytes.try_into().ok().map(i64::from_le_bytes)).into(),
        Physical::FLOAT => whole.read(|bytes| bytes.try_into().ok().map(f32::from_le_bytes)).into(),
        Physical::DOUBLE => whole.read(|bytes| bytes.try_into().ok().map(f64::from_le_bytes)).into(),
        _ => whole.read(|bytes| Some(ByteArray::from(bytes))).into(),
    }
}

struct Whole {
    range: Option<[(Vec<u8>, bool); 2]>,
    nulls: u64,
    nans: Option<u64>,
    /// Old readers have fields of their own for bounds, which are right only then.
    is_signed: bool,
}

impl Whole {
    /// Raises the upper bound to infinity if there are NaNs. Readers that do not know the count
    /// of NaNs would skip the row group by its true bound, and lose them.
    fn cover_nans(&mut self, physical: Physical) {
        let Some([_, high]) = self.range.as_mut().filter(|_| self.nans.is_some_and(|nans| nans > 0)) else {
            return;
        };
        let infinity = match physical {
            Physical::FLOAT => f32::INFINITY.to_le_bytes().to_vec(),
            _ => f64::INFINITY.to_le_bytes().to_vec(),
        };
        *high = (infinity, false);
    }

    fn read<T>(self, value: impl Fn(Vec<u8>) -> Option<T>) -> ValueStatistics<T> {
        let [(low, low_is_exact), (high, high_is_exact)] = match self.range {
            Some(range) => range.map(|(bytes, is_exact)| (value(bytes), is_exact)),
            None => [(None, false), (None, false)],
        };
        ValueStatistics::new(low, high, None, Some(self.nulls), false)
            .with_nan_count(self.nans)
            .with_min_is_exact(low_is_exact)
            .with_max_is_exact(high_is_exact)
            .with_backwards_compatible_min_max(self.is_signed)
    }
}
