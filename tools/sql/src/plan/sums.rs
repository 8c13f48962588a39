//! Sums of integers that fail on overflow: they are added up as decimals, and cast back.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, cast};

/// Holds any 64-bit integer, and DataFusion adds it up in 128 bits.
const WIDE: DataType = DataType::Decimal128(20, 0);

/// Rewrites one node. Its columns keep their names and types.
pub fn checked_sums(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let input = match &plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.input.schema().clone(),
        LogicalPlan::Window(window) => window.input.schema().clone(),
        _ => return Ok(Transformed::no(plan)),
    };
    let (narrow, names) = (plan.schema().clone(), NamePreserver::new(&plan));
    let widened = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let widened = expr.transform_up(|expr| Ok(widen(expr, &input)))?;
        Ok(if widened.transformed { widened.update_data(|expr| name.restore(expr)) } else { widened })
    })?;
    if !widened.transformed {
        return Ok(widened);
    }
    let wide = widened.data.recompute_schema()?;
    let columns = wide.schema().iter().zip(narrow.fields()).map(|((qualifier, field), before)| {
        let column = Expr::from((qualifier, field));
        match field.data_type() == before.data_type() {
            true => column,
            false => {
                cast(column, before.data_type().clone()).alias_qualified(qualifier.cloned(), field.name())
            }
        }
    });
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns.collect(), wide.into())?)))
}

fn widen(mut expr: Expr, input: &DFSchema) -> Transformed<Expr> {
    let arguments = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => &mut call.params.args[..],
        // DataFusion has no distinct sum of decimals over a sliding frame.
        Expr::WindowFunction(call)
            if call.fun.name() == "sum"
                && (!call.params.distinct || call.params.window_frame.is_ever_expanding()) =>
        {
            &mut call.params.args[..]
        }
        _ => &mut [],
    };
    match arguments {
        [value] if value.get_type(input).is_ok_and(|ty| ty.is_integer()) => {
            *value = cast(std::mem::take(value), WIDE);
            Transformed::yes(expr)
        }
        _ => Transformed::no(expr),
    }
}
