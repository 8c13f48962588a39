//! DELETE and UPDATE, as queries for the ids of their rows.

use bergy::{Input, Operation};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::Spanned;

use super::Counts;
use super::edits::{Edit, Edits};
use super::keys::{Keys, hold, reads_only};
use super::target::Target;
use crate::fault::{Blame, Result};
use crate::plan::Planner;
use crate::scan::{ROW_ID, pushdown};
use crate::syntax::{Assignment, Change};

const LISTED: &str = "_row_listed";

pub fn delete(planner: &Planner, change: &Change) -> Result<Counts> {
    let (target, rows) = matching(planner, change)?;
    let ids = planner.run(rows.project([target.column(ROW_ID)])?.build()?)?;
    Ok(target.table.edit(Operation::Delete, Input::stream(ids))?.into())
}

pub fn update(planner: &Planner, change: &Change, assignments: &[Assignment]) -> Result<Counts> {
    let (target, rows) = matching(planner, change)?;
    let row = target.updated(planner, assignments, rows.schema())?;
    let edits = Edits { edit: lit(Edit::Replace as i32), row, key: Vec::new(), match_once: true };
    edits.stage(planner, &target, rows, Operation::Update)
}

/// The optimiser makes joins of the other tables, and pushes the filter into the target's scan. What it
/// cannot push, the keys that those tables or a subquery give, is found first.
fn matching(planner: &Planner, change: &Change) -> Result<(Target, LogicalPlanBuilder)> {
    let target = Target::open(planner, &change.target.table, change.target.alias.as_ref())?;
    let mut others = change.others.first().map(|_| planner.relations(change.others.clone())).transpose()?;
    let joined = |keys, others: Option<LogicalPlan>| match others.zip(change.others.first()) {
        Some((others, first)) => target.scan(keys)?.cross_join(others).at(first.span()),
        None => target.scan(keys),
    };
    let rows = joined(None, others.clone())?;
    let Some(filter) = &change.filter else { return Ok((target, rows)) };
    let planned = planner.expr(filter, rows.schema())?;
    // A faulty condition is reported before any part of it runs.
    rows.filter(planned.clone()).at(filter.span())?;

    let mut keys = Vec::new();
    if let Some(others) = &mut others {
        keys.extend(join_keys(planner, &target, &planned, others)?);
    }
    let mut conditions = split_conjunction_owned(planned);
    for condition in &mut conditions {
        keys.extend(subquery_keys(planner, &target, condition)?);
    }
    let rows = joined(pushdown::balanced(keys, bergy::Expr::and), others)?;
    let rows = rows.filter(conjunction(conditions).unwrap_or(lit(true)))?;
    Ok((target, rows))
}

/// The target rows that `filter` can join with `others`. Those are then held, since a second run might differ.
fn join_keys(
    planner: &Planner,
    target: &Target,
    filter: &Expr,
    others: &mut LogicalPlan,
) -> Result<Option<bergy::Expr>> {
    let keys = Keys::of(filter, target.scan(None)?.schema(), others.schema());
    if keys.names().is_empty() {
        return Ok(None);
    }
    let own = split_conjunction(filter).into_iter().filter(|part| reads_only(part, others.schema()));
    let wanted =
        LogicalPlanBuilder::from(others.clone()).filter(conjunction(own.cloned()).unwrap_or(lit(true)))?;
    let Some(held) = hold(planner, wanted.plan())? else { return Ok(None) };
    *others = held;
    keys.listed(planner, target, others)
}

/// The same for a condition `column IN (SELECT …)`.
fn subquery_keys(planner: &Planner, target: &Target, condition: &mut Expr) -> Result<Option<bergy::Expr>> {
    let Expr::InSubquery(InSubquery { expr, subquery, negated: false }) = condition else { return Ok(None) };
    let ours = target.scan(None)?.schema().clone();
    let is_ours = matches!(&**expr, Expr::Column(column) if ours.has_column(column));
    if !is_ours || !subquery.outer_ref_columns.is_empty() || subquery.subquery.schema().fields().len() != 1 {
        return Ok(None);
    }
    let Some(held) = hold(planner, &subquery.subquery)? else { return Ok(None) };
    // Under a name of its own, since the subquery may read the target.
    let value = held.schema().columns().into_iter().map(|column| Expr::Column(column).alias(LISTED));
    let held = LogicalPlanBuilder::from(held).project(value)?.build()?;
    let keys = Keys::of(&expr.as_ref().clone().eq(ident(LISTED)), &ours, held.schema());
    subquery.subquery = held.into();
    keys.listed(planner, target, &subquery.subquery)
}
