//! What a join's condition says about the target rows that it can match. The target's scan is narrowed
//! to those, which saves work and keeps the statement from conflicting with writers of other rows.

use std::sync::Arc;

use bergy::{Error, ErrorKind};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::MemTable;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ident, lit, try_cast,
};

use super::edits::key_text;
use super::target::Target;
use crate::fault::Result;
use crate::plan::Planner;
use crate::scan::{ROW_ID, pushdown};

pub struct Keys {
    /// Target columns, each with the expression on the source that it must equal.
    pairs: Vec<(String, Expr)>,
    /// The conditions on the target alone.
    fixed: Vec<Expr>,
    /// Whether those are all of ON.
    pub complete: bool,
}

impl Keys {
    pub fn of(on: &Expr, target: &DFSchema, source: &DFSchema) -> Self {
        let mut keys = Self { pairs: Vec::new(), fixed: Vec::new(), complete: true };
        let pair = |column: &Expr, value: &Expr| match column {
            Expr::Column(column)
                if target.has_column(column) && column.name != ROW_ID && reads_only(value, source) =>
            {
                Some((column.name.clone(), value.clone()))
            }
            _ => None,
        };
        for condition in split_conjunction(on) {
            let found = match condition {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                    pair(left, right).or(pair(right, left))
                }
                _ => None,
            };
            match found {
                _ if reads_only(condition, target) => keys.fixed.push(condition.clone()),
                Some(pair) if keys.pairs.iter().all(|(name, _)| *name != pair.0) => keys.pairs.push(pair),
                _ => keys.complete = false,
            }
        }
        keys
    }

    pub fn names(&self) -> Vec<String> {
        self.pairs.iter().map(|(name, _)| name.clone()).collect()
    }

    /// A filter for all the target rows that can match. `source` is given if it is small enough to list.
    pub fn filter(
        &self,
        planner: &Planner,
        target: &Target,
        source: Option<&LogicalPlan>,
    ) -> Result<Option<bergy::Expr>> {
        let listed = source.map(|source| self.listed(planner, target, source)).transpose()?.flatten();
        let fixed =
            conjunction(self.fixed.clone()).map(|all| narrow(planner, target, &all)).transpose()?.flatten();
        Ok(listed.into_iter().chain(fixed).reduce(bergy::Expr::and))
    }

    /// A filter for the target rows that have a key of `source`.
    pub fn listed(
        &self,
        planner: &Planner,
        target: &Target,
        source: &LogicalPlan,
    ) -> Result<Option<bergy::Expr>> {
        let schema = target.table.schema()?;
        let mut columns = Vec::new();
        for (name, value) in &self.pairs {
            let ty = schema.field_with_name(name)?.data_type();
            if finds_all(&value.get_type(source.schema())?, ty) {
                columns.push((name, try_cast(value.clone(), ty.clone())));
            }
        }
        let Some(known) = conjunction(columns.iter().map(|(name, _)| ident(*name).is_not_null())) else {
            return Ok(None);
        };
        let keys = LogicalPlanBuilder::from(source.clone())
            .project(columns.into_iter().map(|(name, value)| value.alias(name)))?
            .filter(known)?;
        let rows = planner.run(keys.build()?)?;
        let (schema, batches) = (rows.schema(), rows.collect::<bergy::Result<Vec<_>>>()?);
        Ok(Some(bergy::Expr::key_in(concat_batches(&schema, &batches)?)))
    }

    /// Fails if two rows of the source have one key.
    pub fn check_unique(&self, planner: &Planner, target: &Target, source: &LogicalPlan) -> Result<()> {
        let keys = self.pairs.iter().map(|(name, _)| ident(name));
        let Some(known) = conjunction(keys.clone().map(Expr::is_not_null)) else { return Ok(()) };
        let repeated = LogicalPlanBuilder::from(source.clone())
            .project(self.pairs.iter().map(|(name, value)| value.clone().alias(name)))?
            .filter(known)?
            .aggregate(keys, [count(lit(1)).alias(ROW_ID)])?
            .filter(ident(ROW_ID).gt(lit(1i64)))?;
        let Some(batch) =
            planner.run(repeated.build()?)?.find(|batch| !matches!(batch, Ok(b) if b.num_rows() == 0))
        else {
            return Ok(());
        };
        let (table, key) = (target.table.name(), key_text(&self.names(), batch?.columns(), 0));
        let problem = format!(
            "the key {key} is in the source twice, so the merge into table {table:?} has no one result. \
             Nothing was changed. Keep one source row for each key"
        );
        Err(Error::new(ErrorKind::Constraint, problem).into())
    }
}

/// The source as a table in memory, so that it is computed once and its keys are known. `None` if it is
/// too large for that.
pub fn hold(planner: &Planner, source: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let columns = source.schema().columns();
    let numbered =
        columns.iter().enumerate().map(|(n, column)| Expr::Column(column.clone()).alias(format!("#{n}")));
    let rows = planner.run(LogicalPlanBuilder::from(source.clone()).project(numbered)?.build()?)?;
    let (schema, mut batches, mut bytes) = (rows.schema(), Vec::new(), 0);
    for batch in rows {
        let batch = batch?;
        bytes += batch.get_array_memory_size();
        if bytes > planner.runner.memory_limit / 4 {
            return Ok(None);
        }
        batches.push(batch);
    }
    let table = provider_as_source(Arc::new(MemTable::try_new(schema, vec![batches])?));
    let renamed = columns
        .into_iter()
        .enumerate()
        .map(|(n, old)| ident(format!("#{n}")).alias_qualified(old.relation, old.name));
    Ok(Some(LogicalPlanBuilder::scan("held", table, None)?.project(renamed)?.build()?))
}

/// Whether a source value, cast to the column's type, equals every value that DataFusion would join
/// it with. A float equals many large integers, and a number many texts.
fn finds_all(source: &DataType, column: &DataType) -> bool {
    let exact = |ty: &DataType| ty.is_integer() || ty.is_decimal();
    let instant = |ty: &DataType| matches!(ty, DataType::Date32 | DataType::Timestamp(..));
    match column {
        _ if column.is_floating() || column.is_nested() => false,
        _ if source.is_string() => column.is_string() || column.is_integer() || instant(column),
        // DataFusion compares in the finer unit, or else in the source's.
        DataType::Timestamp(unit, _) => match source {
            DataType::Timestamp(other, _) => other >= unit,
            other => instant(other),
        },
        _ => source == column || exact(source) && exact(column) || instant(source) && instant(column),
    }
}

/// Whether `expr` depends on nothing but one row of `schema`.
pub fn reads_only(expr: &Expr, schema: &DFSchema) -> bool {
    let other = expr.exists(|part| {
        Ok(match part {
            Expr::Column(column) => !schema.has_column(column),
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_) => true,
            _ => part.is_volatile_node(),
        })
    });
    matches!(other, Ok(false))
}

/// A filter of the engine's for at least the target rows that pass `condition`: the one that the
/// optimiser would push into their scan.
pub fn narrow(planner: &Planner, target: &Target, condition: &Expr) -> Result<Option<bergy::Expr>> {
    let scan = target.scan(None)?;
    let usable = split_conjunction(condition).into_iter().filter(|part| reads_only(part, scan.schema()));
    let Some(usable) = conjunction(usable.cloned()) else { return Ok(None) };
    let mut filter = None;
    planner.state.optimize(&scan.filter(usable)?.build()?)?.apply(|plan| {
        if let LogicalPlan::TableScan(scan) = plan {
            filter = pushdown::all(&scan.filters, &scan.source.schema());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(filter)
}
