//! INSERT with ON CONFLICT, OR REPLACE or OR IGNORE: a merge on the primary key or a unique index.

use bergy::{Field, Type};
use datafusion::common::{Column, JoinType};
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ident, lit, when};
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::keys::{Keys, hold};
use super::target::Target;
use super::{Counts, merge};
use crate::fault::{Fault, Result};
use crate::plan::{EXCLUDED, Planner};
use crate::scan::stream;
use crate::syntax::{Action, Assignment, Clause, Conflict, Matching, Resolution, Side};

/// The place of a row in the input, and among the rows with its key.
const POSITION: &str = "_row_position";
const RANK: &str = "_row_rank";

/// `rows` has all the table's columns, of which the statement gave the `filled` ones.
pub fn upsert(
    planner: &Planner,
    target: &Target,
    filled: &[usize],
    rows: LogicalPlan,
    conflict: &Conflict,
) -> Result<Counts> {
    let (key, other_keys) = conflict_keys(target, filled, conflict)?;
    let span = conflict.span;
    let (assignments, condition) = match &conflict.resolution {
        Resolution::Ignore => (Vec::new(), None),
        Resolution::Replace => (replacements(target, key, filled, span), None),
        Resolution::Update { assignments, condition } => (assignments.clone(), condition.as_deref().cloned()),
    };
    let mut clauses = vec![Clause {
        span,
        side: Side::SourceOnly,
        condition: None,
        action: Action::Copy(Matching::AllByName),
    }];
    // An update by two rows of one key has no one result, and the merge refuses it.
    let rows = if assignments.is_empty() {
        first_of_each_key(planner, target, key, &other_keys, rows)?
    } else {
        clauses.push(Clause { span, side: Side::Both, condition, action: Action::Update(assignments) });
        rows
    };
    let source = LogicalPlanBuilder::from(rows).alias(EXCLUDED)?.build()?;
    merge::apply(planner, target, source, (same_key(target, key), span), &clauses)
}

fn same_key(target: &Target, key: &[String]) -> Expr {
    let same = |name: &String| target.column(name).eq(Expr::Column(Column::new(Some(EXCLUDED), name)));
    key.iter().map(same).reduce(Expr::and).unwrap_or(lit(true))
}

type Key = Vec<String>;

/// The key to merge on, and any others over which a row is left out too.
///
/// A statement that names no key means those that its rows can repeat. It ignores rows over all of them, and updates
/// by the primary key or else the only one.
fn conflict_keys<'t>(
    target: &'t Target,
    filled: &[usize],
    conflict: &Conflict,
) -> Result<(&'t Key, Vec<&'t Key>)> {
    let table = target.table.name();
    let advice = "To match rows by other columns, write MERGE INTO … USING source USING (columns)";
    let primary = Some(&target.primary_key).filter(|key| !key.is_empty());
    let keys: Vec<_> = primary.into_iter().chain(&target.unique).collect();
    if keys.is_empty() {
        let problem = format!("table {table:?} has no primary key, so no row can conflict. {advice}");
        return Err(Fault::invalid(conflict.span, problem));
    }
    if target.qualifier.table() == EXCLUDED {
        let problem = format!("{EXCLUDED} names the new rows here. Give the table another name with AS");
        return Err(Fault::invalid(conflict.span, problem));
    }
    let Some(first) = conflict.key.first() else {
        let problem = format!("table {table:?} has several unique indexes. Write ON CONFLICT (columns)");
        // Any other column is null, or has a new automatic id.
        let has_value = |name: &String| {
            let mut columns = target.columns.iter().enumerate();
            columns.any(|(at, column)| {
                column.name == *name && (filled.contains(&at) || column.default.is_some())
            })
        };
        let mut repeatable = keys.iter().copied().filter(|key| key.iter().all(has_value));
        let (key, others) = (repeatable.next().unwrap_or(keys[0]), Vec::from_iter(repeatable));
        return match conflict.resolution {
            Resolution::Ignore => Ok((key, others)),
            _ if Some(key) == primary || others.is_empty() => Ok((key, Vec::new())),
            _ => Err(Fault::invalid(conflict.span, problem)),
        };
    };
    let listed = target.positions(&conflict.key)?;
    let is_listed = |key: &&Vec<String>| {
        key.len() == listed.len() && listed.iter().all(|&index| key.contains(&target.columns[index].name))
    };
    keys.iter().copied().find(is_listed).map(|key| (key, Vec::new())).ok_or_else(|| {
        let known = keys.iter().map(|key| key.join(", ")).collect::<Vec<_>>().join(") or (");
        let problem = format!("this is not a key of table {table:?}, which is ({known}). {advice}");
        Fault::invalid(first.span, problem)
    })
}

/// `SET c = excluded.c`, for the filled columns outside the key.
fn replacements(target: &Target, key: &[String], filled: &[usize], span: Span) -> Vec<Assignment> {
    let quoted = |name: &str| Ident::with_quote_and_span('"', span, name);
    let names = filled.iter().map(|&index| &target.columns[index].name);
    let assignment = |name: &String| Assignment {
        qualifier: None,
        column: quoted(name),
        value: ast::Expr::CompoundIdentifier(vec![quoted(EXCLUDED), quoted(name)]),
    };
    names.filter(|name| !key.contains(name)).map(assignment).collect()
}

/// A later row with the same key conflicts with the first, and is ignored too. Rows that the table has one of the
/// `other_keys` of are left out before that.
fn first_of_each_key(
    planner: &Planner,
    target: &Target,
    key: &[String],
    other_keys: &[&Key],
    rows: LogicalPlan,
) -> Result<LogicalPlan> {
    if rows.max_rows() == Some(1) && other_keys.is_empty() {
        return Ok(rows);
    }
    let numbered = provider_as_source(stream::numbered(rows, POSITION, planner.state.clone())?);
    let mut rows = LogicalPlanBuilder::scan(EXCLUDED, numbered, None)?.build()?;
    for other in other_keys {
        rows = without_known(planner, target, other, rows)?;
    }
    let order = vec![ident(POSITION).sort(true, false)];
    // A key with a null conflicts with nothing.
    let is_kept = key.iter().map(|name| ident(name).is_null()).fold(ident(RANK).eq(lit(1u64)), Expr::or);
    let key = target.columns.iter().filter(|column| key.contains(&column.name));
    let key = key.map(partition_value).collect::<Result<_>>()?;
    let rank = row_number().partition_by(key).order_by(order.clone()).build()?;
    let first = LogicalPlanBuilder::from(rows).window([rank.alias(RANK)])?.filter(is_kept)?.sort(order)?;
    Ok(first.project(target.names().map(ident))?.build()?)
}

/// The rows whose `key` the table does not have.
fn without_known(
    planner: &Planner,
    target: &Target,
    key: &[String],
    rows: LogicalPlan,
) -> Result<LogicalPlan> {
    let on = same_key(target, key);
    let held = hold(planner, &rows)?;
    let filter =
        Keys::of(&on, target.scan(None)?.schema(), rows.schema()).filter(planner, target, held.as_ref())?;
    let known = target.scan(filter)?.build()?;
    Ok(LogicalPlanBuilder::from(held.unwrap_or(rows)).join_on(known, JoinType::LeftAnti, [on])?.build()?)
}

/// A window tells -0.0 from 0.0, and a key does not.
fn partition_value(column: &Field) -> Result<Expr> {
    let value = ident(&column.name);
    match column.ty {
        Type::Float | Type::Double => Ok(when(value.clone().eq(lit(0f32)), lit(0f32)).otherwise(value)?),
        _ => Ok(value),
    }
}
