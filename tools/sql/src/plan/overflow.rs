//! Integer arithmetic that fails on overflow. DataFusion's wraps around, and an UPDATE would store that.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;

use super::sums::checked_sums;

/// Rewrites every expression, children first, given its input's columns. Names and types must stay.
pub fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Transformed<Expr>,
) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        let named = |expr: Expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|expr| Ok(rewrite(expr, &schema)))?.update_data(|expr| name.restore(expr)))
        };
        plan.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(named),
            _ => named(expr),
        })
    });
    Ok(rewritten?.data)
}

#[derive(Debug)]
pub struct CheckOverflow;

impl AnalyzerRule for CheckOverflow {
    fn name(&self) -> &str {
        "bergy_overflow"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(checked_sums)?.data;
        rewrite_expressions(plan, |expr, schema| match expr {
            Expr::Negative(operand) => {
                match operand.get_type(schema).and_then(|ty| ScalarValue::new_zero(&ty)) {
                    Ok(zero) if zero.data_type().is_signed_integer() => {
                        Transformed::yes(checked(lit(zero), Operator::Minus, *operand))
                    }
                    _ => Transformed::no(Expr::Negative(operand)),
                }
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
                right,
            }) if right
                .get_type(schema)
                .is_ok_and(|ty| ty.is_integer() && left.get_type(schema).is_ok_and(|own| own == ty)) =>
            {
                Transformed::yes(checked(*left, op, *right))
            }
            other => Transformed::no(other),
        })
    }
}

fn checked(left: Expr, operator: Operator, right: Expr) -> Expr {
    let (mut operators, mut operands) = unfold(left);
    operators.push(operator);
    operands.push(right);
    ScalarUDF::from(Checked { operators, signature: Signature::variadic_any(Volatility::Immutable) })
        .call(operands)
}

/// The operators and operands of a chain so far. Nested calls would take cubic time to plan.
fn unfold(expr: Expr) -> (Vec<Operator>, Vec<Expr>) {
    if let Expr::ScalarFunction(call) = &expr
        && let Some(chain) = call.func.inner().downcast_ref::<Checked>()
    {
        return (chain.operators.clone(), call.args.clone());
    }
    (Vec::new(), vec![expr])
}

/// A chain such as `(a * b) + c`, worked from left to right.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operators: Vec<Operator>,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        "checked"
    }

    fn schema_name(&self, operands: &[Expr]) -> Result<String> {
        let operators: String = self.operators.iter().map(Operator::to_string).collect();
        let operands: Vec<_> = operands.iter().map(|operand| operand.schema_name().to_string()).collect();
        Ok(format!("checked{operators}({})", operands.join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands.first().cloned().unwrap_or(DataType::Null))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let [first, ..] = arguments.arg_fields else { return internal_err!("operands are needed") };
        let nullable = arguments.arg_fields.iter().any(|operand| operand.is_nullable());
        Ok(Arc::new(Field::new(self.name(), first.data_type().clone(), nullable)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [first, rest @ ..] = arguments.args.as_slice() else {
            return internal_err!("operands are needed");
        };
        self.operators.iter().zip(rest).try_fold(first.clone(), |left, (operator, right)| match operator {
            Operator::Plus => apply(&left, right, numeric::add),
            Operator::Minus => apply(&left, right, numeric::sub),
            _ => apply(&left, right, numeric::mul),
        })
    }
}
