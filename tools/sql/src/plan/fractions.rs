//! A fraction is a double, unless an integer that no double holds is written beside it. Then it is a
//! decimal, and so is their common type.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, SetExpr,
    UnaryOperator, Value, ValueWithSpan,
};

use super::literals;

/// The functions whose arguments take one type.
const UNITING: [&str; 9] =
    ["coalesce", "ifnull", "nvl", "nvl2", "nullif", "greatest", "least", "make_array", "make_list"];

/// Settles the fractions among the operands of one expression.
pub fn in_expr(expr: &mut Expr) {
    use BinaryOperator::{Minus, Modulo, Multiply, Plus};
    settle(match expr {
        Expr::BinaryOp { left, op: Plus | Minus | Multiply | Modulo, right } => vec![left, right],
        Expr::Array(list) => list.elem.iter_mut().collect(),
        Expr::Case { conditions, else_result, .. } => {
            conditions.iter_mut().map(|case| &mut case.result).chain(else_result.as_deref_mut()).collect()
        }
        Expr::Function(call) if UNITING.contains(&call.name.to_string().to_lowercase().as_str()) => {
            let FunctionArguments::List(list) = &mut call.args else { return };
            let plain = list.args.iter_mut().filter_map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
                _ => None,
            });
            plain.collect()
        }
        _ => return,
    });
}

/// Settles the fractions in each column of a VALUES or a UNION.
pub fn in_rows(body: &mut SetExpr) {
    let mut columns = Vec::new();
    gather(body, &mut columns);
    columns.into_iter().for_each(settle);
}

fn gather<'a>(body: &'a mut SetExpr, columns: &mut Vec<Vec<&'a mut Expr>>) {
    let mut add = |position: usize, value: &'a mut Expr| {
        columns.resize_with(columns.len().max(position + 1), Vec::new);
        columns[position].push(value);
    };
    match body {
        SetExpr::Values(values) => {
            for row in &mut values.rows {
                row.iter_mut().enumerate().for_each(|(position, value)| add(position, value));
            }
        }
        SetExpr::Select(select) => {
            // After a `*`, positions are not known.
            let values = select.projection.iter_mut().map_while(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                _ => None,
            });
            values.enumerate().for_each(|(position, value)| add(position, value));
        }
        SetExpr::Query(query) => gather(&mut query.body, columns),
        SetExpr::SetOperation { left, right, .. } => {
            gather(left, columns);
            gather(right, columns);
        }
        _ => {}
    }
}

fn settle(values: Vec<&mut Expr>) {
    let numbers: Vec<_> = values.into_iter().map(unsigned).collect();
    let is_large = |digits: &str| digits.parse::<u128>().is_ok_and(|whole| whole > 1 << f64::MANTISSA_DIGITS);
    if !numbers.iter().any(|number| digits(number).is_some_and(is_large)) {
        return;
    }
    for number in numbers {
        if let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span }) = &*number
            && digits.contains('.')
            && let Some(exact) = literals::decimal(digits, *span)
        {
            *number = exact;
        }
    }
}

fn digits(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => Some(digits),
        _ => None,
    }
}

/// What is inside any signs and brackets.
fn unsigned(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Nested(inner)
        | Expr::UnaryOp { op: UnaryOperator::Plus | UnaryOperator::Minus, expr: inner } => unsigned(inner),
        other => other,
    }
}
