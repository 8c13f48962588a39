//! Parquet's statistics of row groups and pages, as the store's own.

use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_schema::DataType;
use bergy_format::{Cell, Column, ColumnStats, Field};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;

/// The statistics of one column over some rows. `None` says nothing.
pub(crate) struct Zone {
    /// Where it ends, from the start of its row group.
    pub end: u32,
    pub rows: u32,
    pub stats: Option<ColumnStats>,
}

fn convert(
    rows: u64,
    at: usize,
    [lows, highs]: &[ArrayRef; 2],
    [nulls, nans]: &[UInt64Array; 2],
) -> Option<ColumnStats> {
    let count = |counts: &UInt64Array| (at < counts.len() && counts.is_valid(at)).then(|| counts.value(at));
    let (nulls, ty) = (count(nulls)?, lows.data_type());
    let nans = if ty.is_floating() && nulls < rows { count(nans)? } else { 0 };
    let bound = |bounds| Column::of(bounds).ok().filter(|column| at < column.rows)?.get(at);
    let is_nan = |cell: Cell<'_>| matches!(cell, Cell::Float(value) if value.is_nan());
    let range = match rows > nulls.saturating_add(nans) {
        true => Some((bound(lows)?, bound(highs)?))
            .filter(|(low, high)| !is_nan(*low) && !is_nan(*high))
            .map(Some)?,
        false => None,
    };
    Some(ColumnStats::bounded(nulls, nans, range, ty == &DataType::Utf8))
}

/// One for each row group. `leaf` is the number of a primitive column.
pub(super) fn group_stats(
    metadata: &ParquetMetaData,
    field: &Field,
    leaf: usize,
) -> Vec<Option<ColumnStats>> {
    let groups = metadata.row_groups();
    let read = || {
        let field = field.to_arrow();
        let source =
            StatisticsConverter::from_column_index(leaf, &field, metadata.file_metadata().schema_descr())
                .ok()?;
        let source = source.with_missing_null_counts_as_zero(false);
        let bounds = [source.row_group_mins(groups).ok()?, source.row_group_maxes(groups).ok()?];
        let counts = [source.row_group_null_counts(groups).ok()?, source.row_group_nan_counts(groups).ok()?];
        Some(
            groups
                .iter()
                .enumerate()
                .map(|(at, group)| convert(group.num_rows() as u64, at, &bounds, &counts))
                .collect(),
        )
    };
    read().unwrap_or_else(|| vec![None; groups.len()])
}

/// The pages of one primitive column in one row group.
pub(super) fn page_zones(
    metadata: &ParquetMetaData,
    field: &Field,
    leaf: usize,
    group: usize,
) -> Option<Vec<Zone>> {
    let (index, field, groups) = (&**metadata.page_index()?, field.to_arrow(), [group]);
    let source =
        StatisticsConverter::from_column_index(leaf, &field, metadata.file_metadata().schema_descr()).ok()?;
    let bounds = [source.data_page_mins(index, &groups).ok()?, source.data_page_maxes(index, &groups).ok()?];
    let counts = [
        source.data_page_null_counts(index, &groups).ok()?,
        source.data_page_nan_counts(index, &groups).ok()?,
    ];
    let starts = index.page_locations(group, leaf)?.iter().map(|page| page.first_row_index as u32);
    let ends = starts.clone().skip(1).chain([metadata.row_group(group).num_rows() as u32]);
    let zone = |(at, (start, end)): (usize, (u32, u32))| {
        let rows = end.saturating_sub(start);
        Zone { end, rows, stats: convert(rows.into(), at, &bounds, &counts) }
    };
    Some(starts.zip(ends).enumerate().map(zone).collect())
}
