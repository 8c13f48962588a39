//! DataFusion's filters as the engine's. Only what means the same to both is passed on: a column is
//! compared with a value of exactly its type, so neither side casts.

use bergy::{Value, col, lit};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};

use super::ROW_ID;
use crate::values;

/// Levels of AND, OR and NOT. With the balanced chains inside them, this keeps within the engine's depth.
const MAX_NESTING: usize = 5;

pub struct Pushed {
    pub filter: bergy::Expr,
    /// Otherwise it lets more rows through than the original.
    pub exact: bool,
}

pub fn translate(filter: &Expr, schema: &Schema) -> Option<Pushed> {
    logic(filter, schema, 0)
}

/// A filter that keeps at least the rows that pass all of these.
pub fn all(filters: &[Expr], schema: &Schema) -> Option<bergy::Expr> {
    let pushed = filters.iter().filter_map(|filter| translate(filter, schema));
    balanced(pushed.map(|pushed| pushed.filter).collect(), bergy::Expr::and)
}

/// Joins the parts into a tree of the least depth.
pub fn balanced(
    mut parts: Vec<bergy::Expr>,
    join: fn(bergy::Expr, bergy::Expr) -> bergy::Expr,
) -> Option<bergy::Expr> {
    if parts.len() < 2 {
        return parts.pop();
    }
    let right = parts.split_off(parts.len() / 2);
    Some(join(balanced(parts, join)?, balanced(right, join)?))
}

fn logic(filter: &Expr, schema: &Schema, nesting: usize) -> Option<Pushed> {
    match filter {
        _ if nesting > MAX_NESTING => None,
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let parts = split_binary(filter, *op);
            let pushed: Vec<_> = parts.iter().filter_map(|part| logic(part, schema, nesting + 1)).collect();
            let whole = pushed.len() == parts.len();
            let exact = whole && pushed.iter().all(|part| part.exact);
            let pushed = pushed.into_iter().map(|part| part.filter).collect();
            let filter = match op {
                Operator::And => balanced(pushed, bergy::Expr::and),
                _ if whole => balanced(pushed, bergy::Expr::or),
                _ => None,
            };
            Some(Pushed { filter: filter?, exact })
        }
        Expr::Not(inner) => {
            let inner = logic(inner, schema, nesting + 1).filter(|inner| inner.exact)?;
            Some(Pushed { filter: !inner.filter, exact: true })
        }
        _ => Some(Pushed { filter: test(filter, schema)?, exact: true }),
    }
}

fn test(filter: &Expr, schema: &Schema) -> Option<bergy::Expr> {
    let negate = |negated: bool, test: bergy::Expr| if negated { !test } else { test };
    match filter {
        Expr::Column(_) => match column(filter, schema)? {
            (flag, DataType::Boolean) => Some(flag.eq(true)),
            _ => None,
        },
        Expr::IsNull(inner) => Some(column(inner, schema)?.0.is_null()),
        Expr::IsNotNull(inner) => Some(column(inner, schema)?.0.is_not_null()),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            compare(left, *op, right, schema).or_else(|| compare(right, op.swap()?, left, schema))
        }
        Expr::InList(list) => {
            let (subject, ty) = column(&list.expr, schema)?;
            let values: Vec<_> = list.list.iter().map(|item| value(item, ty)).collect::<Option<_>>()?;
            (!values.is_empty()).then(|| negate(list.negated, subject.is_in(values)))
        }
        Expr::Like(Like { negated, expr, pattern, escape_char: None, case_insensitive: false }) => {
            match (column(expr, schema)?, value(pattern, &DataType::Utf8)?) {
                ((text, DataType::Utf8), Value::Text(pattern)) => Some(negate(*negated, text.like(pattern))),
                _ => None,
            }
        }
        _ => None,
    }
}

fn compare(left: &Expr, op: Operator, right: &Expr, schema: &Schema) -> Option<bergy::Expr> {
    let (left, ty) = column(left, schema)?;
    let right = match column(right, schema) {
        Some((other, other_ty)) => (other_ty == ty).then_some(other)?,
        None => lit(value(right, ty)?),
    };
    Some(match op {
        Operator::Eq => left.eq(right),
        Operator::NotEq => left.ne(right),
        Operator::Lt => left.lt(right),
        Operator::LtEq => left.le(right),
        Operator::Gt => left.gt(right),
        Operator::GtEq => left.ge(right),
        _ => return None,
    })
}

/// A column, or a value of one that cannot fail, with its type to DataFusion.
fn column<'a>(expr: &Expr, schema: &'a Schema) -> Option<(bergy::Expr, &'a DataType)> {
    match expr {
        Expr::Column(column) if column.name != ROW_ID => {
            let ty = schema.column_with_name(&column.name)?.1.data_type();
            (!ty.is_nested()).then(|| (col(&column.name), ty))
        }
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Int64 => match column(&cast.expr, schema)? {
            (narrow, DataType::Int32) => Some((narrow, &DataType::Int64)),
            _ => None,
        },
        // Workers often share a table out as `id % 4 = 1`. Other arithmetic can fail.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Modulo, right }) => {
            let (dividend, ty) = column(left, schema)?;
            let Value::Int(divisor @ 1..) = value(right, ty)? else { return None };
            Some((dividend % lit(divisor), ty))
        }
        _ => None,
    }
}

fn value(expr: &Expr, ty: &DataType) -> Option<Value> {
    let Expr::Literal(value, _) = expr else { return None };
    let odd_nan = match value {
        ScalarValue::Float32(Some(v)) => v.is_nan() && v.to_bits() != f32::NAN.to_bits(),
        ScalarValue::Float64(Some(v)) => v.is_nan() && v.to_bits() != f64::NAN.to_bits(),
        _ => false,
    };
    if odd_nan || value.is_null() || value.data_type() != *ty {
        return None;
    }
    values::to_engine(value)
}
