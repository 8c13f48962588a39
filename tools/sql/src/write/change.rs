//! DELETE and UPDATE, as queries for the ids of their rows.

use bergy::{Input, Operation};
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::Spanned;

use super::Counts;
use super::edits::{Edit, Edits};
use super::target::Target;
use crate::fault::{Blame, Result};
use crate::plan::Planner;
use crate::scan::ROW_ID;
use crate::syntax::{Assignment, Change};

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

/// The optimiser makes joins of the other tables, and pushes the filter into the target's scan.
fn matching(planner: &Planner, change: &Change) -> Result<(Target, LogicalPlanBuilder)> {
    let target = Target::open(planner, &change.target.table, change.target.alias.as_ref())?;
    let mut rows = target.scan(None)?;
    if let Some(first) = change.others.first() {
        rows = rows.cross_join(planner.relations(change.others.clone())?).at(first.span())?;
    }
    if let Some(filter) = &change.filter {
        let planned = planner.expr(filter, rows.schema())?;
        rows = rows.filter(planned).at(filter.span())?;
    }
    Ok((target, rows))
}
