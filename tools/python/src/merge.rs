//! The clauses of a merge.

use bergy::{Expr, Merge, lit};
use pyo3::prelude::*;

use crate::scalar::{Literal, Sql, expr};

#[derive(Clone, Copy, PartialEq)]
#[pyclass(eq, frozen, from_py_object, module = "bergy._native")]
pub enum MergeAction {
    Update,
    Delete,
    Insert,
    DeleteUnmatched,
}

/// Plain values and SQL expressions, each for a column.
type Assignments = (Vec<(String, Literal)>, Vec<(String, Sql)>);

/// What it does, its condition, and what it sets if it does not copy the source.
#[derive(FromPyObject)]
pub struct Clause(MergeAction, Option<Sql>, Option<Assignments>);

pub fn assignments((values, formulas): Assignments) -> impl Iterator<Item = (String, Expr)> {
    let values = values.into_iter().map(|(column, value)| (column, lit(value.0)));
    values.chain(formulas.into_iter().map(|(column, formula)| (column, expr(formula))))
}

pub fn with_clause(merge: Merge<'_>, Clause(action, condition, values): Clause) -> Merge<'_> {
    let condition = condition.map_or_else(|| lit(true), expr);
    match (action, values.map(assignments)) {
        (MergeAction::Update, None) => merge.when_matched_update(condition),
        (MergeAction::Update, Some(values)) => merge.when_matched_update_values(values, condition),
        (MergeAction::Delete, _) => merge.when_matched_delete(condition),
        (MergeAction::Insert, None) => merge.when_not_matched_insert(condition),
        (MergeAction::Insert, Some(values)) => merge.when_not_matched_insert_values(values, condition),
        (MergeAction::DeleteUnmatched, _) => merge.when_not_matched_by_source_delete(condition),
    }
}
