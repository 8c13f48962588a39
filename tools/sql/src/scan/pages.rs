//! `ORDER BY … LIMIT` straight over a table. The engine finds the page by its statistics, and DataFusion then sorts
//! only those rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::Provider;

/// A longer page is left to DataFusion, which sorts on all its threads.
const MOST_ROWS: usize = 10_000;

/// It must follow the rules that push filters and limits down.
#[derive(Debug)]
pub struct Pages;

impl OptimizerRule for Pages {
    fn name(&self) -> &str {
        "bergy_pages"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, mut plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Sort(sort) = &mut plan
            && let Some(rows @ 1..=MOST_ROWS) = sort.fetch
            && let Some(input) = paged(&sort.input, sort.expr.clone(), rows)
        {
            sort.input = input;
            return Ok(Transformed::yes(plan));
        }
        Ok(Transformed::no(plan))
    }
}

/// `plan` with only its first rows in this order, if nothing between it and a table drops or adds a row. A filter that
/// the engine does not apply exactly is a node of its own, and so ends the search.
fn paged(plan: &LogicalPlan, order: Vec<SortExpr>, rows: usize) -> Option<Arc<LogicalPlan>> {
    // The order again, with each of the plan's columns in the terms of what lies under it.
    let below = |column: &dyn Fn(usize) -> Expr| {
        let key = |key: &SortExpr| {
            let position = plan.schema().maybe_index_of_column(key.expr.try_as_col()?)?;
            Some(key.with_expr(column(position)))
        };
        order.iter().map(key).collect::<Option<Vec<_>>>()
    };
    let mut plan = plan.clone();
    match &mut plan {
        LogicalPlan::Projection(node) => {
            node.input = paged(&node.input, below(&|at| node.expr[at].clone().unalias())?, rows)?;
        }
        LogicalPlan::SubqueryAlias(node) => {
            let columns = node.input.schema().columns();
            node.input = paged(&node.input, below(&|at| columns[at].clone().into())?, rows)?;
        }
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let provider = source_as_provider(&scan.source).ok()?;
            scan.source =
                provider_as_source(Arc::new(provider.downcast_ref::<Provider>()?.page(&order, rows)?));
        }
        _ => return None,
    }
    Some(Arc::new(plan))
}
