//! Constants in the syntax tree: parameters, and numbers that a double would spoil.

use std::fmt::Write;

use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    Array, CastKind, DataType, ExactNumberInfo, Expr, TimezoneInfo, Value, ValueWithSpan,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::fault::{Fault, Result};
use crate::values;

/// What to plan in place of `literal`, if not itself. A parameter becomes a node of the tree, never text.
pub fn replace(literal: &ValueWithSpan, parameters: &[bergy::Value]) -> Result<Option<Expr>> {
    let span = literal.span;
    match &literal.value {
        Value::Placeholder(name) => parameter(name, parameters)
            .and_then(|value| of_value(value, span))
            .map(Some)
            .ok_or_else(|| unfit(span)),
        Value::Number(digits, _) if digits.len() > 15 && digits.parse::<u64>().is_err() => {
            let prints_alike = digits.parse::<f64>().is_ok_and(|double| double.to_string() == *digits);
            let stays_double = digits.contains('.') && prints_alike;
            Ok(if stays_double { None } else { decimal(digits, span) })
        }
        _ => Ok(None),
    }
}

/// Gives `IN ?` the items of its parameter, if that is a list. An item that is a list is a tuple.
pub fn spread_list(expr: &mut Expr, parameters: &[bergy::Value]) -> Result<()> {
    let Expr::InList { list, negated, .. } = expr else { return Ok(()) };
    let [Expr::Value(ValueWithSpan { value: Value::Placeholder(name), span })] = list.as_slice() else {
        return Ok(());
    };
    let (Some(bergy::Value::List(items)), span) = (parameter(name, parameters), *span) else { return Ok(()) };
    let item = |item| match of_value(item, span)? {
        Expr::Array(tuple) => Some(Expr::Tuple(tuple.elem)),
        single => Some(single),
    };
    *list = items.iter().map(item).collect::<Option<_>>().ok_or_else(|| unfit(span))?;
    if list.is_empty() {
        *expr = Expr::Value(Value::Boolean(*negated).with_span(span));
    }
    Ok(())
}

fn parameter<'a>(name: &str, parameters: &'a [bergy::Value]) -> Option<&'a bergy::Value> {
    parameters.get(name.get(1..)?.parse::<usize>().ok()?.checked_sub(1)?)
}

fn unfit(span: Span) -> Fault {
    Fault::invalid(span, "this parameter is missing or out of range")
}

fn of_value(value: &bergy::Value, span: Span) -> Option<Expr> {
    let bergy::Value::List(items) = value else { return constant(values::from_engine(value)?, span) };
    let elem = items.iter().map(|item| of_value(item, span)).collect::<Option<_>>()?;
    Some(Expr::Array(Array { elem, named: false }))
}

/// Digits with no exponent as a decimal, if one holds them.
pub fn decimal(digits: &str, span: Span) -> Option<Expr> {
    constant(values::parse_decimal(digits)?, span)
}

/// Repeats the cast at the top of a cell of VALUES. A cast there that changes the type is then
/// DataFusion's own, which must not round an integer.
pub fn mark_cast(cell: &mut Expr) {
    match cell {
        Expr::Nested(inner) => mark_cast(inner),
        Expr::Cast { data_type, .. } => {
            let data_type = data_type.clone();
            let expr = Box::new(std::mem::replace(cell, Expr::value(Value::Null)));
            *cell = Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None };
        }
        _ => {}
    }
}

fn constant(value: ScalarValue, span: Span) -> Option<Expr> {
    let plain = |value: Value| Some(Expr::Value(value.with_span(span)));
    let data_type = match &value {
        ScalarValue::Null => return plain(Value::Null),
        ScalarValue::Boolean(Some(flag)) => return plain(Value::Boolean(*flag)),
        ScalarValue::Int64(Some(number)) => return plain(Value::Number(number.to_string(), false)),
        ScalarValue::Float64(Some(number)) => return plain(Value::Number(format!("{number:e}"), false)),
        ScalarValue::Utf8(Some(text)) => return plain(Value::SingleQuotedString(text.clone())),
        ScalarValue::Binary(Some(bytes)) => {
            let mut hex = String::new();
            bytes.iter().try_for_each(|byte| write!(hex, "{byte:02x}")).ok()?;
            return plain(Value::HexStringLiteral(hex));
        }
        ScalarValue::Decimal128(_, precision, scale) => {
            DataType::Decimal(ExactNumberInfo::PrecisionAndScale((*precision).into(), (*scale).into()))
        }
        ScalarValue::Date32(_) => DataType::Date,
        ScalarValue::Time64Microsecond(_) => DataType::Time(None, TimezoneInfo::None),
        ScalarValue::TimestampMicrosecond(..) => DataType::Timestamp(None, TimezoneInfo::None),
        ScalarValue::TimestampNanosecond(..) => DataType::Timestamp(Some(9), TimezoneInfo::None),
        _ => return None,
    };
    let text = constant(value.cast_to(&ArrowType::Utf8).ok()?, span)?;
    Some(Expr::Cast { kind: CastKind::Cast, expr: Box::new(text), data_type, format: None })
}
