//! A literal is read as the type of the value beside it, as it is in the engine's filters.
//!
//! Left alone, DataFusion compares a timestamp with text in nanoseconds, which end in 2262; cannot
//! compare a UUID with text; and forces a double beside a decimal into 15 places, which a NaN fails.

use bergy_format::parse_uuid;
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::overflow::rewrite_expressions;
use crate::values;

#[derive(Debug)]
pub struct Operands;

/// Arithmetic is settled while planning, since it decides the types of columns.
impl ExprPlanner for Operands {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
        // The left operand may be a long chain, whose type is costly to find.
        let has_fraction = || raw.right.get_type(schema).is_ok_and(|ty| ty.is_floating() || ty.is_decimal());
        if matches!(raw.op, Plus | Minus | Multiply | Divide | Modulo) && has_fraction() {
            // A quotient of decimals would keep only four more places.
            let exact = raw.op != Divide;
            align(&mut [&mut raw.left, &mut raw.right], schema, |literal, ty| {
                read_as(literal, ty).filter(|_| exact && ty.is_decimal())
            });
        }
        Ok(PlannerResult::Original(raw))
    }
}

impl AnalyzerRule for Operands {
    fn name(&self) -> &str {
        "bergy_operands"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        rewrite_expressions(plan, |mut expr, schema| {
            let mut operands: Vec<&mut Expr> = match &mut expr {
                Expr::BinaryExpr(both)
                    if matches!(
                        both.op,
                        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
                    ) =>
                {
                    vec![&mut both.left, &mut both.right]
                }
                Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
                Expr::InList(list) => std::iter::once(&mut *list.expr).chain(&mut list.list).collect(),
                _ => Vec::new(),
            };
            let changed = align(&mut operands, schema, read_as);
            Transformed::new_transformed(expr, changed)
        })
    }
}

/// Gives whether anything changed.
fn align(
    operands: &mut [&mut Expr],
    schema: &DFSchema,
    read: impl Fn(&ScalarValue, &DataType) -> Option<ScalarValue>,
) -> bool {
    let type_of = |operand: &Expr| operand.get_type(schema).unwrap_or(DataType::Null);
    let Some(anchor) = operands.iter().find(|operand| !is_literal(operand)).map(|operand| type_of(operand))
    else {
        return false;
    };
    let mut changed = false;
    for operand in operands.iter_mut() {
        if let Expr::Literal(literal, _) = &**operand
            && let Some(typed) = read(literal, &anchor)
        {
            (**operand, changed) = (lit(typed), true);
        }
    }
    // A sum of literals, such as 0.06 + 0.01, is meant exactly, and DataFusion's rounding makes it so.
    let is_sum = |operand: &Expr| !is_literal(operand) && is_made_of_literals(operand);
    if operands.iter().any(|operand| type_of(operand).is_floating() && !is_sum(operand)) {
        for operand in operands.iter_mut().filter(|operand| type_of(operand).is_decimal()) {
            (**operand, changed) = (cast(std::mem::take(&mut **operand), DataType::Float64), true);
        }
    }
    changed
}

fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(..))
}

/// Whether it is a literal, or operators on literals.
pub fn is_made_of_literals(expr: &Expr) -> bool {
    matches!(expr.exists(|part| Ok(!is_literal(part) && !matches!(part, Expr::BinaryExpr(_)))), Ok(false))
}

fn read_as(literal: &ScalarValue, ty: &DataType) -> Option<ScalarValue> {
    match (literal, ty) {
        (ScalarValue::Float64(Some(number)), DataType::Decimal128(..)) => {
            values::parse_decimal(&number.to_string())
        }
        (ScalarValue::Float64(Some(number)), DataType::Float32) => {
            let narrow = *number as f32;
            (narrow.is_normal() || f64::from(narrow) == *number).then(|| narrow.into())
        }
        (ScalarValue::Utf8(Some(text)), DataType::FixedSizeBinary(16)) => {
            Some(ScalarValue::FixedSizeBinary(16, Some(parse_uuid(text)?.to_vec())))
        }
        (ScalarValue::Utf8(Some(text)), DataType::Timestamp(TimeUnit::Microsecond, zone)) => {
            let time =
                string_to_datetime(&zone.as_deref().unwrap_or("UTC").parse::<Tz>().ok()?, text).ok()?;
            let whole = time.timestamp_subsec_nanos() % 1000 == 0;
            whole.then(|| ScalarValue::TimestampMicrosecond(Some(time.timestamp_micros()), zone.clone()))
        }
        _ => None,
    }
}
