//! INSERT INTO and INSERT OVERWRITE.

use bergy::Input;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Query, SetExpr, Spanned, Values};

use super::assign::assign;
use super::target::{Row, Target};
use super::{Counts, upsert};
use crate::fault::{Fault, Result};
use crate::plan::Planner;
use crate::syntax::{Columns, Insert};

pub fn insert(planner: &Planner, insert: &Insert) -> Result<Counts> {
    let target = Target::open(planner, &insert.target.table, insert.target.alias.as_ref())?;
    let (filled, planned) = match (&insert.columns, &insert.rows) {
        (Columns::Listed(names), _) => (target.filled(names)?, None),
        (Columns::ByName, None) => (Vec::new(), None),
        (Columns::ByName, Some(query)) => {
            let plan = planner.query(query)?;
            (target.namesakes(plan.schema(), query.span())?, Some(plan))
        }
    };
    let plan = match &insert.rows {
        Some(query) => rows(planner, &target, &filled, query, planned)?,
        None => named(LogicalPlanBuilder::empty(true), target.defaults()?, &target)?,
    };
    if let Some(conflict) = &insert.conflict {
        return upsert::upsert(planner, &target, &filled, plan, conflict);
    }
    let input = Input::stream(planner.run(plan)?);
    let staged = match (insert.overwrite, target.partitioned) {
        (false, _) => target.table.append(input),
        (true, false) => target.table.overwrite(input),
        (true, true) => target.table.overwrite_partitions(input),
    };
    Ok(staged?.into())
}

/// The rows of `query` as the table's: its columns go to the `filled` ones, in order. `planned` is the
/// query's plan, if it has been made.
pub fn rows(
    planner: &Planner,
    target: &Target,
    filled: &[usize],
    query: &Query,
    planned: Option<LogicalPlan>,
) -> Result<LogicalPlan> {
    if let Some(values) = bare_values(query) {
        // Each value is converted by itself, so that none is first bent to a type common to its column.
        let row = |row: &[_]| target.inserted(planner, filled, row, &DFSchema::empty());
        let rows: Vec<Row> = values.rows.iter().map(|values| row(values)).collect::<Result<_>>()?;
        let values = LogicalPlanBuilder::values(rows)?;
        let row = values.schema().columns().into_iter().map(Expr::Column).collect();
        return named(values, row, target);
    }
    let source = planned.map_or_else(|| planner.query(query), Ok)?;
    let given = source.schema().columns();
    if given.len() != filled.len() {
        return Err(Fault::invalid(query.span(), target.miscount(filled.len(), given.len())));
    }
    let mut row = target.defaults()?;
    for (&index, column) in filled.iter().zip(given) {
        row[index] = assign(Expr::Column(column), &target.columns[index]);
    }
    named(source.into(), row, target)
}

fn bare_values(query: &Query) -> Option<&Values> {
    let bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && query.pipe_operators.is_empty();
    match &*query.body {
        SetExpr::Values(values) if bare => Some(values),
        _ => None,
    }
}

fn named(input: LogicalPlanBuilder, row: Row, target: &Target) -> Result<LogicalPlan> {
    Ok(input.project(row.into_iter().zip(target.names()).map(|(value, name)| value.alias(name)))?.build()?)
}
