//! Estimates, by which DataFusion orders its joins. None is called exact, so no answer rests on one.

use std::collections::HashMap;
use std::sync::Arc;

use bergy::layout::{ColumnStats, Datum};
use bergy::{ErrorKind, Table};
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, DFSchema, Result, Statistics};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};
use datafusion::prelude::SessionConfig;

use super::exec::ScanExec;
use crate::values;

/// A guess at the bytes of a text or a nested value.
const VARIABLE_WIDTH: usize = 24;

/// In a session's settings, it says that the plan joins nothing, so that no bounds are needed.
struct NoJoin;

/// Tells the scans of `plan` whether it may join them.
pub fn prepare(config: &mut SessionConfig, plan: &LogicalPlan) -> Result<()> {
    let mut leaves = 0;
    plan.apply_with_subqueries(|node| {
        leaves += usize::from(matches!(node, LogicalPlan::TableScan(_) | LogicalPlan::Values(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if leaves < 2 {
        config.set_extension(Arc::new(NoJoin));
    }
    Ok(())
}

pub fn may_join(session: &dyn Session) -> bool {
    session.config().get_extension::<NoJoin>().is_none()
}

/// What the number of rows alone says.
pub fn of_rows(rows: u64, schema: &SchemaRef) -> Statistics {
    let column = |field: &Arc<Field>| {
        let width = field.data_type().primitive_width().unwrap_or(VARIABLE_WIDTH);
        ColumnStatistics::new_unknown()
            .with_byte_size(Precision::Inexact((rows as usize).saturating_mul(width)))
    };
    Statistics {
        num_rows: Precision::Inexact(rows as usize),
        total_byte_size: Precision::Absent,
        column_statistics: schema.fields().iter().map(column).collect(),
    }
}

/// The whole table's estimates, with the nulls and bounds of its columns.
pub fn with_bounds(table: &Table, schema: &SchemaRef) -> bergy::Result<Statistics> {
    let mut statistics = of_rows(table.scan().estimate()?.rows, schema);
    let layout = match table.layout() {
        // The layout is the committed one, so a table that a transaction has just made has none.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(statistics),
        layout => layout?,
    };
    let mut merged = HashMap::<_, ColumnStats>::new();
    for (id, stats) in layout.pieces.iter().flat_map(|piece| &piece.stats) {
        merged.entry(*id).and_modify(|all| all.merge(stats)).or_insert_with(|| stats.clone());
    }
    let by_name: HashMap<_, _> =
        layout.columns.iter().filter_map(|column| Some((&column.name, merged.get(&column.id)?))).collect();
    for (field, column) in schema.fields().iter().zip(&mut statistics.column_statistics) {
        let Some(stats) = by_name.get(field.name()) else { continue };
        let bound = |bound: &Option<Datum>| {
            let value = bound.as_ref().and_then(|datum| values::from_datum(datum, field.data_type()));
            value.map_or(Precision::Absent, Precision::Inexact)
        };
        column.null_count = Precision::Inexact(stats.nulls as usize);
        column.min_value = bound(&stats.lower);
        column.max_value = bound(&stats.upper);
    }
    Ok(statistics)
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
    // A filter that DataFusion cannot analyse leaves the estimate as it is.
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
