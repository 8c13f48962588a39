//! MERGE: a join of the target with the source, in which each row picks the first clause that fits it.

use bergy::Operation;
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::{Ident, Spanned, TableWithJoins};

use super::Counts;
use super::assign::assign;
use super::edits::{Edit, Edits};
use super::keys::{Keys, hold, narrow};
use super::target::{Row, Target};
use crate::fault::{Blame, Fault, Result};
use crate::plan::{Planner, find};
use crate::scan::{ROW_ID, pushdown};
use crate::syntax::{Action, Clause, Merge, Side};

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
    let (ours, theirs) = (target.scan(None)?.schema().clone(), source.schema().clone());
    let both = ours.join(&theirs).map_err(|_| {
        Fault::invalid(
            merge.source.span(),
            "the source has the name of the target. Give one of them an alias",
        )
    })?;
    let on = planner.expr(&merge.on, &both)?;
    let branch = |clause: &Clause| {
        let visible = match clause.side {
            Side::Both => &both,
            Side::SourceOnly => &*theirs,
            Side::TargetOnly => &*ours,
        };
        Branch::plan(planner, &target, clause, visible, &theirs)
    };
    let branches: Vec<_> = merge.clauses.iter().map(branch).collect::<Result<_>>()?;
    let has = |side| branches.iter().any(|branch| branch.side == side);
    let does = |side, edit| branches.iter().any(|branch| branch.side == side && branch.edit == edit);

    let keys = Keys::of(&on, &ours, &theirs);
    let held = hold(planner, &source)?;
    let filter = reach(planner, &target, keys.filter(planner, &target, held.as_ref())?, &branches)?;
    let source = held.unwrap_or(source);
    // In an upsert a new key given twice would be inserted twice, and matched twice by the next one.
    if keys.complete && does(Side::Both, Edit::Replace) && does(Side::SourceOnly, Edit::Insert) {
        keys.check_unique(planner, &target, &source)?;
    }

    let join_type = match (has(Side::SourceOnly), has(Side::TargetOnly)) {
        (false, false) => JoinType::Inner,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
    let joined = with_column(source.into(), lit(true).alias(IN_SOURCE))?
        .join_on(target.scan(filter.clone())?.build()?, join_type, [on])
        .at(merge.on.span())?;
    // Each condition is evaluated once, so that all the columns of a row follow one clause.
    let picks = branches.iter().zip(0i32..).map(|(branch, number)| (branch.test(&target), lit(number)));
    let joined = with_column(joined, case(picks, None).alias(CLAUSE))?;
    let edits = edits(&target, &branches, keys.names(), has(Side::Both))?;
    let counts = edits.stage(planner, &target, joined, Operation::Merge)?;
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
            Action::CopyAll => {
                let edit = if clause.side == Side::Both { Edit::Replace } else { Edit::Insert };
                (edit, Some(copied(target, source, clause)?))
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

/// Every column of the target, from the source's column of its name.
fn copied(target: &Target, source: &DFSchema, clause: &Clause) -> Result<Row> {
    let columns = source.columns();
    let copy = |column: &bergy::Field| {
        let found =
            find(&Ident::with_span(clause.span, &column.name), columns.iter().map(|c| c.name.as_str()))?;
        let missing =
            || Fault::invalid(clause.span, format!("* needs a column {:?} in the source", column.name));
        Ok(assign(Expr::Column(columns[found.ok_or_else(missing)?].clone()), column))
    };
    target.columns.iter().map(copy).collect()
}

fn case(choices: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let choices = choices.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(None, choices, otherwise.map(Box::new)))
}

fn with_column(plan: LogicalPlanBuilder, column: Expr) -> Result<LogicalPlanBuilder> {
    let columns = plan.schema().columns().into_iter().map(Expr::Column).chain([column]);
    Ok(plan.project(columns)?)
}
