//! Estimates, by which DataFusion orders its joins. None is called exact, so no answer rests on one.

use std::collections::HashMap;
use std::sync::Arc;

use bergy::Table;
use bergy::layout::{ColumnStats, Datum};
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, DFSchema, Statistics};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use super::exec::ScanExec;
use crate::values;

/// A guess at the bytes of a text or a nested value.
const VARIABLE_WIDTH: usize = 24;

pub fn of_table(table: &Table, schema: &SchemaRef) -> bergy::Result<Statistics> {
    let rows = table.scan().estimate()?.rows as usize;
    // The layout is the committed one, so a table that a transaction has just made has none.
    let (columns, pieces) = table.layout().map(|layout| (layout.columns, layout.pieces)).unwrap_or_default();
    let mut merged = HashMap::<_, ColumnStats>::new();
    for (id, stats) in pieces.iter().flat_map(|piece| &piece.stats) {
        merged.entry(*id).and_modify(|all| all.merge(stats)).or_insert_with(|| stats.clone());
    }
    let by_name: HashMap<_, _> =
        columns.iter().filter_map(|column| Some((&column.name, merged.get(&column.id)?))).collect();
    let column = |field: &Arc<Field>| {
        let width = field.data_type().primitive_width();
        let known = ColumnStatistics::new_unknown()
            .with_byte_size(Precision::Inexact(rows.saturating_mul(width.unwrap_or(VARIABLE_WIDTH))));
        let Some(stats) = by_name.get(field.name()) else {
            return known;
        };
        let bound = |bound: &Option<Datum>| {
            let value = bound.as_ref().and_then(|datum| values::from_datum(datum, field.data_type()));
            value.map_or(Precision::Absent, Precision::Inexact)
        };
        known
            .with_null_count(Precision::Inexact(stats.nulls as usize))
            .with_min_value(bound(&stats.lower))
            .with_max_value(bound(&stats.upper))
    };
    Ok(Statistics {
        num_rows: Precision::Inexact(rows),
        total_byte_size: Precision::Absent,
        column_statistics: schema.fields().iter().map(column).collect(),
    })
}

/// What DataFusion would expect of the filters if it ran them itself, and at most `at_most` rows.
pub fn filtered(
    session: &dyn Session,
    whole: Statistics,
    schema: &SchemaRef,
    filters: &[Expr],
    at_most: u64,
) -> Statistics {
    let estimate = |filter: Expr| {
        let predicate = session.create_physical_expr(filter, &DFSchema::try_from(schema.clone())?)?;
        let input = ScanExec::new(String::new(), None, schema.clone(), 1, whole.clone());
        StatisticsContext::new()
            .compute(&FilterExec::try_new(predicate, Arc::new(input))?, &StatisticsArgs::new())
    };
    let estimated =
        conjunction(filters.iter().cloned().map(unnormalize_col)).and_then(|all| estimate(all).ok());
    let mut statistics = estimated.map_or(whole, Arc::unwrap_or_clone).to_inexact();
    statistics.num_rows = statistics.num_rows.min(&Precision::Inexact(at_most as usize));
    statistics
}

pub fn projected(statistics: Statistics, projection: Option<&[usize]>) -> Statistics {
    let statistics = statistics.project(projection.as_ref());
    let sizes = statistics.column_statistics.iter().filter_map(|column| column.byte_size.get_value());
    let bytes = sizes.fold(0, |sum: usize, size| sum.saturating_add(*size));
    statistics.with_total_byte_size(Precision::Inexact(bytes))
}
