//! MERGE: a join of the target with the source, in which each row picks the first clause that fits it.

use bergy::Operation;
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::{Ident, Spanned, TableWithJoins};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::Counts;
use super::assign::assign;
use super::edits::{Edit, Edits};
use super::keys::{Keys, hold, narrow};
use super::target::{Row, Target};
use crate::fault::{Blame, Fault, Result};
use crate::plan::{Planner, find, position};
use crate::scan::{ROW_ID, pushdown};
use crate::syntax::{Action, Clause, Join, Matching, Merge, Side};

/// A column of the source that is null only where the join found no source row.
const IN_SOURCE: &str = "_row_in_source";
/// The number of the clause that a row picked, or null.
const CLAUSE: &str = "_row_clause";

/// A clause, planned.
struct Branch {
    side: Side,
    condition: Option<Expr>,
    edit: Edit,
    row: Option<Row>,
}

pub fn merge(planner: &Planner, merge: &Merge) -> Result<Counts> {
    let target = Target::open(planner, &merge.target.table, merge.target.alias.as_ref())?;
    let mut source =
        planner.relations(vec![TableWithJoins { relation: merge.source.clone(), joins: Vec::new() }])?;
    if source.schema().iter().all(|(qualifier, _)| qualifier.is_none()) {
        source = LogicalPlanBuilder::from(source).alias("source")?.build()?;
    }
    let both = target.scan(None)?.schema().join(source.schema()).map_err(|_| {
        Fault::invalid(
            merge.source.span(),
            "the source has the name of the target. Give one of them an alias",
        )
    })?;
    let on = match &merge.join {
        Join::On(condition) => (planner.expr(condition, &both)?, condition.span()),
        Join::Using(key) => {
            (same_key(&target, source.schema(), key)?, Span::union_iter(key.iter().map(|name| name.span)))
        }
    };
    apply(planner, &target, source, on, &merge.clauses)
}

/// The condition of `USING (key)`.
fn same_key(target: &Target, source: &DFSchema, key: &[Ident]) -> Result<Expr> {
    let theirs = source.columns();
    let mut pairs = Vec::new();
    for (name, ours) in key.iter().zip(target.positions(key)?) {
        let found = position(name, theirs.iter().map(|column| column.name.as_str()))?;
        pairs.push(target.column(&target.columns[ours].name).eq(Expr::Column(theirs[found].clone())));
    }
    Ok(pairs.into_iter().reduce(Expr::and).unwrap_or(lit(true)))
}

/// Joins by the condition `on`, which comes with its place in the text, and carries out the clauses.
pub fn apply(
    planner: &Planner,
    target: &Target,
    source: LogicalPlan,
    (on, span): (Expr, Span),
    clauses: &[Clause],
) -> Result<Counts> {
    let ours = target.scan(None)?.schema().clone();
    let theirs = source.schema().clone();
    let both = ours.join(&theirs)?;
    let branch = |clause: &Clause| {
        let visible = match clause.side {
            Side::Both => &both,
            Side::SourceOnly => &*theirs,
            Side::TargetOnly => &*ours,
        };
        Branch::plan(planner, target, clause, visible, &theirs)
    };
    let branches: Vec<_> = clauses.iter().map(branch).collect::<Result<_>>()?;
    let has = |side| branches.iter().any(|branch| branch.side == side);
    let does = |side, edit| branches.iter().any(|branch| branch.side == side && branch.edit == edit);

    let keys = Keys::of(&on, &ours, &theirs);
    let held = hold(planner, &source)?;
    let filter = reach(planner, target, keys.filter(planner, target, held.as_ref())?, &branches)?;
    let source = held.unwrap_or(source);
    // In an upsert a new key given twice would be inserted twice, and matched twice by the next one.
    if keys.complete && does(Side::Both, Edit::Replace) && does(Side::SourceOnly, Edit::Insert) {
        keys.check_unique(planner, target, &source)?;
    }

    let join_type = match (has(Side::SourceOnly), has(Side::TargetOnly)) {
        (false, false) => JoinType::Inner,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
    let joined = with_column(source.into(), lit(true).alias(IN_SOURCE))?
        .join_on(target.scan(filter.clone())?.build()?, join_type, [on])
        .at(span)?;
    // Each condition is evaluated once, so that all the columns of a row follow one clause.
    let picks = branches.iter().zip(0i32..).map(|(branch, number)| (branch.test(target), lit(number)));
    let joined = with_column(joined, case(picks, None).alias(CLAUSE))?;
    let edits = edits(target, &branches, keys.names(), has(Side::Both))?;
    let counts = edits.stage(planner, target, joined, Operation::Merge)?;
    target.table.guard(filter.unwrap_or_else(|| bergy::lit(true)))?;
    Ok(counts)
}

/// The target rows that the statement can touch: those that can match, and those that a clause for
/// unmatched ones can take. `None` is all of them.
fn reach(
    planner: &Planner,
    target: &Target,
    matchable: Option<bergy::Expr>,
    branches: &[Branch],
) -> Result<Option<bergy::Expr>> {
    let mut parts = vec![matchable];
    for branch in
        branches.iter().filter(|branch| branch.side == Side::TargetOnly && branch.edit != Edit::Keep)
    {
        parts.push(
            branch.condition.as_ref().map_or(Ok(None), |condition| narrow(planner, target, condition))?,
        );
    }
    Ok(parts.into_iter().collect::<Option<_>>().and_then(|parts| pushdown::balanced(parts, bergy::Expr::or)))
}

fn edits(target: &Target, branches: &[Branch], key: Vec<String>, match_once: bool) -> Result<Edits> {
    let numbered =
        || branches.iter().zip(0i32..).map(|(branch, number)| (ident(CLAUSE).eq(lit(number)), branch));
    let edit = case(
        numbered().map(|(picked, branch)| (picked, lit(branch.edit as i32))),
        Some(lit(Edit::Keep as i32)),
    );
    let mut row = target.defaults()?;
    if branches.iter().any(|branch| branch.row.is_some()) {
        for (index, value) in row.iter_mut().enumerate() {
            let choices =
                numbered().filter_map(|(picked, branch)| Some((picked, branch.row.as_ref()?[index].clone())));
            *value = case(choices, Some(value.clone()));
        }
    }
    Ok(Edits { edit, row, key, match_once })
}

impl Branch {
    fn plan(
        planner: &Planner,
        target: &Target,
        clause: &Clause,
        visible: &DFSchema,
        source: &DFSchema,
    ) -> Result<Self> {
        let condition =
            clause.condition.as_ref().map(|condition| planner.expr(condition, visible)).transpose()?;
        let (edit, row) = match &clause.action {
            Action::Nothing => (Edit::Keep, None),
            Action::Delete => (Edit::Remove, None),
            Action::Update(assignments) => {
                (Edit::Replace, Some(target.updated(planner, assignments, visible)?))
            }
            Action::Insert { columns, values } => {
                (Edit::Insert, Some(target.inserted(planner, &target.filled(columns)?, values, visible)?))
            }
            Action::Copy(matching) => {
                let edit = if clause.side == Side::Both { Edit::Replace } else { Edit::Insert };
                (edit, Some(copied(target, source, clause, *matching)?))
            }
        };
        Ok(Self { side: clause.side, condition, edit, row })
    }

    fn test(&self, target: &Target) -> Expr {
        let (ours, theirs) = (target.column(ROW_ID), ident(IN_SOURCE));
        let side = match self.side {
            Side::Both => ours.is_not_null().and(theirs.is_not_null()),
            Side::SourceOnly => ours.is_null(),
            Side::TargetOnly => theirs.is_null(),
        };
        // CASE, unlike AND, keeps the condition from failing on the rows of another side.
        match &self.condition {
            Some(condition) => case([(side, condition.clone())], Some(lit(false))),
            None => side,
        }
    }
}

/// The row that takes its values from the source's columns.
fn copied(target: &Target, source: &DFSchema, clause: &Clause, matching: Matching) -> Result<Row> {
    let mut given = source.columns();
    let all = || (0..target.columns.len()).collect();
    let filled: Vec<usize> = match matching {
        Matching::ByName => target.namesakes(source, clause.span)?,
        Matching::ByPosition if given.len() == target.columns.len() => all(),
        Matching::ByPosition => {
            return Err(Fault::invalid(clause.span, target.miscount(target.columns.len(), given.len())));
        }
        Matching::AllByName => {
            let namesake = |name: &str| {
                let found =
                    find(&Ident::with_span(clause.span, name), given.iter().map(|c| c.name.as_str()))?;
                let missing =
                    || Fault::invalid(clause.span, format!("* needs a column {name:?} in the source"));
                Ok(given[found.ok_or_else(missing)?].clone())
            };
            given = target.names().map(namesake).collect::<Result<_>>()?;
            all()
        }
    };
    let mut row = if clause.side == Side::Both { target.unchanged() } else { target.defaults()? };
    for (index, column) in filled.into_iter().zip(given) {
        row[index] = assign(Expr::Column(column), &target.columns[index]);
    }
    Ok(row)
}

fn case(choices: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let choices = choices.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(None, choices, otherwise.map(Box::new)))
}

fn with_column(plan: LogicalPlanBuilder, column: Expr) -> Result<LogicalPlanBuilder> {
    let columns = plan.schema().columns().into_iter().map(Expr::Column).chain([column]);
    Ok(plan.project(columns)?)
}
