//! Keeps large integers from changing in silence. DataFusion casts an integer to the floating type of
//! the value beside it, and a double has only 53 bits.
//!
//! A comparison is made exact. Where the integer itself is the result, as in UNION, CASE or a list, the
//! statement fails if it would be rounded. Arithmetic is floating-point, and warns if it rounds one.
//! The rule runs before DataFusion adds its casts, and changes the type of no column.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::type_coercion::other::get_coerce_type_for_case_expression;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Operator, Projection, Subquery, WindowFunctionDefinition,
};
use datafusion::optimizer::AnalyzerRule;

use super::decimals;
use super::overflow::rewrite_expressions;
use super::rounding::{Response, Rounded, comparable, first_rounded, guarded, may_round};

/// The functions that give back an integer as it is, beside those on lists and maps.
const PASS_ON: [&str; 10] =
    ["coalesce", "nvl", "nvl2", "nullif", "greatest", "least", "round", "trunc", "floor", "ceil"];

/// Below this size, a double holds every integer.
const DENSE: u64 = 1 << f64::MANTISSA_DIGITS;

#[derive(Debug)]
pub struct ExactIntegers(pub Rounded);

impl AnalyzerRule for ExactIntegers {
    fn name(&self) -> &str {
        "bergy_integers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|plan| node(plan).map(Transformed::yes))?.data;
        rewrite_expressions(plan, |mut expr, schema| {
            self.expr(&mut expr, schema);
            Transformed::yes(expr)
        })
    }
}

impl ExactIntegers {
    /// An expression whose types are wrong is left for DataFusion to report.
    fn expr(&self, expr: &mut Expr, schema: &DFSchema) {
        use Operator::*;
        let warn = || Response::Warn(self.0.clone());
        match expr {
            Expr::BinaryExpr(both) => match both.op {
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                    compare(vec![(&mut both.left, schema), (&mut both.right, schema)]);
                }
                Plus | Minus | Multiply | Divide | Modulo => {
                    let left = type_of(&both.left, schema);
                    let right = type_of(&both.right, schema);
                    guard(&mut both.left, &left, &right, warn());
                    guard(&mut both.right, &right, &left, warn());
                }
                _ => {}
            },
            Expr::Between(range) => {
                compare(vec![(&mut range.expr, schema), (&mut range.low, schema), (&mut range.high, schema)]);
            }
            Expr::InList(list) => {
                let operands = std::iter::once(&mut *list.expr).chain(&mut list.list);
                compare(operands.map(|operand| (operand, schema)).collect());
            }
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
                compare_with_rows(expr, schema, subquery);
            }
            Expr::Case(case) => {
                let (tests, results): (Vec<_>, Vec<_>) =
                    case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
                if let Some(subject) = case.expr.as_deref_mut() {
                    compare(std::iter::once(subject).chain(tests).map(|test| (test, schema)).collect());
                }
                unite(results.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema);
            }
            Expr::ScalarFunction(call) => {
                let name = call.func.name();
                let passes_on = PASS_ON.contains(&name) || name.contains("array") || name.contains("map");
                let response = if passes_on { Response::Fail } else { warn() };
                arguments(&mut call.args, &*call.func, schema, &response);
            }
            Expr::AggregateFunction(call) => arguments(&mut call.params.args, &*call.func, schema, &warn()),
            Expr::WindowFunction(call) => {
                if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun {
                    arguments(&mut call.params.args, &**function, schema, &warn());
                }
            }
            _ => {}
        }
    }
}

/// The nodes that bring values of several types together outside any expression.
fn node(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    match &mut plan {
        LogicalPlan::Union(union) => {
            for input in &mut union.inputs {
                // Under UNION BY NAME, a projection claims the union's types before it has them.
                if let LogicalPlan::Projection(_) = &**input {
                    *input = Arc::new(LogicalPlan::clone(input).recompute_schema()?);
                }
                let mut columns = columns_of(input);
                for (column, united) in columns.iter_mut().zip(union.schema.fields()) {
                    guard(column, &type_of(column, input.schema()), united.data_type(), Response::Fail);
                }
                project(input, columns)?;
            }
        }
        // INTERSECT and EXCEPT.
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                compare(vec![(left, join.left.schema()), (right, join.right.schema())]);
            }
        }
        // These casts are made with the plan. The binder has hidden the user's own under a second one.
        LogicalPlan::Values(values) => {
            for cell in values.values.iter_mut().flatten() {
                if let Expr::Cast(cast) = cell {
                    let from = type_of(&cast.expr, &DFSchema::empty());
                    guard(&mut cast.expr, &from, cast.field.data_type(), Response::Fail);
                }
            }
        }
        _ => {}
    }
    Ok(plan)
}

fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

/// Whether a cast of `value` to `to` can round an integer.
fn is_at_risk(value: &Expr, from: &DataType, to: &DataType) -> bool {
    may_round(from, to)
        && match value {
            Expr::Literal(literal, _) => {
                literal.to_array().is_ok_and(|one| first_rounded(&one, to).is_some())
            }
            _ => true,
        }
}

fn guard(value: &mut Expr, from: &DataType, to: &DataType, response: Response) {
    if is_at_risk(value, from, to) {
        *value = guarded(std::mem::take(value), to, response);
    }
}

/// The results of a CASE.
fn unite(results: Vec<&mut Expr>, schema: &DFSchema) {
    let types: Vec<_> = results.iter().map(|result| type_of(result, schema)).collect();
    let Some(united) = get_coerce_type_for_case_expression(&types, None) else { return };
    for (result, ty) in results.into_iter().zip(&types) {
        guard(result, ty, &united, Response::Fail);
    }
}

fn arguments(values: &mut [Expr], function: &impl UDFCoercionExt, schema: &DFSchema, response: &Response) {
    let given: Result<Vec<FieldRef>> = values.iter().map(|value| Ok(value.to_field(schema)?.1)).collect();
    let Ok(given) = given else { return };
    let Ok(needed) = fields_with_udf(&given, function) else { return };
    for ((value, given), needed) in values.iter_mut().zip(given).zip(needed) {
        guard(value, given.data_type(), needed.data_type(), response.clone());
    }
}

/// Makes exact the comparisons of the first operand with each of the others.
fn compare(mut operands: Vec<(&mut Expr, &DFSchema)>) {
    let types: Vec<_> = operands.iter().map(|(operand, schema)| type_of(operand, schema)).collect();
    if decimals::compare_exactly(&mut operands, &types) {
        return;
    }
    let [first, others @ ..] = types.as_slice() else { return };
    // The other decimals are left out, since a floating operand turns them into doubles too.
    let mut joining = types.iter().filter(|ty| !ty.is_decimal());
    let Some(common) = joining.try_fold(DataType::Null, |all, ty| comparison_coercion(&all, ty)) else {
        return;
    };

    // A literal is read as the type of a floating column beside it.
    let typed = || operands.iter().map(|(operand, _)| &**operand).zip(&types);
    let has_floating_column = typed().any(|(operand, ty)| ty.is_floating() && !is_literal(operand));
    let at_risk = typed().filter(|(operand, ty)| is_at_risk(operand, ty, &common));
    if at_risk.filter(|(operand, _)| !(has_floating_column && is_literal(operand))).count() == 0 {
        return;
    }
    // Rounding keeps a large integer on its side of any small number.
    if typed().filter(|(operand, _)| !is_small_literal(operand)).count() == 1 && common == DataType::Float64 {
        return;
    }
    // Two floating values must not be compared through `comparable`.
    let is_whole = |ty: &DataType| ty.is_integer() || ty.is_null();
    let only_with_integers = common.is_floating() && (is_whole(first) || others.iter().all(is_whole));
    for ((operand, _), ty) in operands.iter_mut().zip(&types) {
        if !only_with_integers {
            guard(operand, ty, &common, Response::Fail);
        } else if ty.is_floating() {
            **operand = comparable(std::mem::take(&mut **operand), None);
        }
    }
}

fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(..))
}

fn is_small_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(ScalarValue::Float64(Some(number)), _) => number.abs() < DENSE as f64,
        Expr::Literal(ScalarValue::Int64(Some(number)), _) => number.unsigned_abs() < DENSE,
        _ => false,
    }
}

/// `a IN (SELECT …)`, `(a, b) IN (SELECT …)` and `a > ALL (SELECT …)`.
fn compare_with_rows(subject: &mut Expr, schema: &DFSchema, rows: &mut Subquery) {
    let mut columns = columns_of(&rows.subquery);
    let mut changed = subject.clone();
    let parts = match &mut changed {
        Expr::ScalarFunction(tuple) if columns.len() > 1 => tuple.args.as_mut_slice(),
        one => std::slice::from_mut(one),
    };
    for (part, column) in parts.iter_mut().zip(&mut columns) {
        compare(vec![(part, schema), (column, rows.subquery.schema())]);
    }
    // Both sides change, or neither.
    if project(&mut rows.subquery, columns).is_ok() {
        *subject = changed;
    }
}

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// Gives each column of `plan` a new value, under its old name.
fn project(plan: &mut Arc<LogicalPlan>, values: Vec<Expr>) -> Result<()> {
    if values.iter().all(|value| matches!(value, Expr::Column(_))) {
        return Ok(());
    }
    let named = values.into_iter().zip(plan.schema().iter()).map(|(value, (qualifier, field))| match value {
        Expr::Column(_) => value,
        _ => value.alias_qualified(qualifier.cloned(), field.name()),
    });
    *plan = Arc::new(LogicalPlan::Projection(Projection::try_new(named.collect(), plan.clone())?));
    Ok(())
}
