//! Single values, between DataFusion's spelling and the engine's.

use bergy::Value;
use bergy::layout::Datum;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;

/// `None` for a type that the engine has no value of.
pub fn to_engine(value: &ScalarValue) -> Option<Value> {
    use ScalarValue as S;
    let instant = |count: &i64, nanos: i128| Value::Timestamp(i128::from(*count) * nanos);
    Some(match value {
        _ if value.is_null() => Value::Null,
        S::Boolean(Some(v)) => Value::Bool(*v),
        S::Int32(Some(v)) => Value::Int((*v).into()),
        S::Int64(Some(v)) => Value::Int(*v),
        S::Float32(Some(v)) => Value::Float((*v).into()),
        S::Float64(Some(v)) => Value::Float(*v),
        S::Decimal128(Some(v), _, scale) => Value::Decimal(*v, u8::try_from(*scale).ok()?),
        S::Utf8(Some(v)) => Value::Text(v.clone()),
        S::Binary(Some(v)) | S::FixedSizeBinary(_, Some(v)) => Value::Bytes(v.clone()),
        S::Date32(Some(v)) => Value::Date(*v),
        S::Time64Microsecond(Some(v)) => Value::Time(*v),
        S::TimestampMicrosecond(Some(v), _) => instant(v, 1000),
        S::TimestampNanosecond(Some(v), _) => instant(v, 1),
        _ => return None,
    })
}

/// A parameter as a constant. `None` if DataFusion cannot hold it.
pub fn from_engine(value: &Value) -> Option<ScalarValue> {
    use ScalarValue as S;
    Some(match value {
        Value::Null => S::Null,
        Value::Bool(v) => S::from(*v),
        Value::Int(v) => S::from(*v),
        Value::Float(v) => S::from(if v.is_nan() { f64::NAN } else { *v }),
        Value::Decimal(v, scale) => decimal(*v, *scale)?,
        Value::Text(v) => S::Utf8(Some(v.clone())),
        Value::Bytes(v) => S::Binary(Some(v.clone())),
        Value::Date(v) => S::Date32(Some(*v)),
        Value::Time(v) => S::Time64Microsecond(Some(*v)),
        Value::Timestamp(v) if v % 1000 == 0 => {
            S::TimestampMicrosecond(Some((v / 1000).try_into().ok()?), None)
        }
        Value::Timestamp(v) => S::TimestampNanosecond(Some((*v).try_into().ok()?), None),
        _ => return None,
    })
}

/// A stored default or bound, as a value of its column.
pub fn from_datum(datum: &Datum, column: &DataType) -> Option<ScalarValue> {
    use {DataType as T, ScalarValue as S};
    Some(match (datum, column) {
        (Datum::Bool(v), T::Boolean) => S::from(*v),
        (Datum::Int(v), T::Int32) => S::Int32(Some((*v).try_into().ok()?)),
        (Datum::Int(v), T::Int64) => S::from(*v),
        (Datum::Int(v), T::Date32) => S::Date32(Some((*v).try_into().ok()?)),
        (Datum::Int(v), T::Time64(_)) => S::Time64Microsecond(Some(*v)),
        (Datum::Int(v), T::Timestamp(TimeUnit::Microsecond, zone)) => {
            S::TimestampMicrosecond(Some(*v), zone.clone())
        }
        (Datum::Int(v), T::Timestamp(_, zone)) => S::TimestampNanosecond(Some(*v), zone.clone()),
        (Datum::Float(v), T::Float32) => S::from(*v as f32),
        (Datum::Float(v), T::Float64) => S::from(*v),
        (Datum::Decimal(v), T::Decimal128(precision, scale)) => S::Decimal128(Some(*v), *precision, *scale),
        (Datum::Bytes(v), T::Utf8) => S::Utf8(Some(String::from_utf8(v.clone()).ok()?)),
        (Datum::Bytes(v), T::Binary) => S::Binary(Some(v.clone())),
        (Datum::Bytes(v), T::FixedSizeBinary(length)) => S::FixedSizeBinary(*length, Some(v.clone())),
        _ => return None,
    })
}

/// Digits with an optional sign and point, as the narrowest decimal that holds them.
pub fn parse_decimal(text: &str) -> Option<ScalarValue> {
    let (digits, scale) = bergy_format::parse_decimal(text)?;
    decimal(digits, scale)
}

fn decimal(unscaled: i128, scale: u8) -> Option<ScalarValue> {
    let digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    let precision = digits.max(scale);
    (precision <= 38).then_some(ScalarValue::Decimal128(Some(unscaled), precision, scale as i8))
}
