//! Which values that are not nested go into which columns, under each policy.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Time64MicrosecondType};
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, StringArray};
use arrow_cast::CastOptions;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{ArrowError, DataType};

use super::convert::trimmed;
use super::refusal::excerpt;
use super::{Policy, Reason, Refusal, from_views};
use crate::{Column, Type, parse_uuid};

const DAY_MICROS: i64 = 86_400_000_000;

/// How values of one type become those of another.
#[derive(Clone, Copy)]
enum Method {
    Unchanged,
    /// The same bytes in another layout.
    Respell,
    /// Arrow's cast, if casting back gives the input again.
    ExactCast,
    /// Arrow's cast, which may round, parse or print.
    Cast,
    NarrowFloat,
    /// Through a float's shortest digits, so that 0.1 is 0.1 at any scale.
    FloatToDecimal,
    ParseUuid,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Boolean,
    Number,
    Text,
    Bytes,
    /// A date, or a timestamp with no zone.
    LocalTime,
    Instant,
    TimeOfDay,
    Other,
}

fn family(ty: &DataType) -> Family {
    use DataType as A;
    match ty {
        A::Boolean => Family::Boolean,
        number if number.is_numeric() => Family::Number,
        A::Utf8 | A::LargeUtf8 | A::Utf8View => Family::Text,
        A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Family::Bytes,
        A::Date32 | A::Date64 | A::Timestamp(_, None) => Family::LocalTime,
        A::Timestamp(_, Some(_)) => Family::Instant,
        A::Time32(_) | A::Time64(_) => Family::TimeOfDay,
        _ => Family::Other,
    }
}

/// The rules, as the manual's table of conversions has them. The first line that fits decides.
fn method(given: &DataType, ty: &Type, policy: Policy) -> Option<Method> {
    use Family::*;
    let target = ty.data_type();
    let rounds = policy >= Policy::Assign;
    let parses = policy == Policy::Parse;
    Some(match (family(given), family(&target)) {
        _ if *given == target => Method::Unchanged,
        (Text, Text) => Method::Respell,
        (Bytes, Bytes) if *ty == Type::Binary || !matches!(given, DataType::FixedSizeBinary(_)) => {
            Method::Respell
        }
        (Text, _) if *ty == Type::Uuid => Method::ParseUuid,
        (Number, Number) => match (given, ty) {
            (DataType::Float16 | DataType::Float32, Type::Float | Type::Double) => Method::Cast,
            _ if !rounds || target.is_integer() => Method::ExactCast,
            (DataType::Float64, Type::Float) => Method::NarrowFloat,
            (DataType::Float32 | DataType::Float64, Type::Decimal { .. }) => Method::FloatToDecimal,
            _ => Method::Cast,
        },
        (LocalTime | Instant, LocalTime | Instant) if parses && *ty != Type::Date => Method::Cast,
        (LocalTime | Instant, LocalTime | Instant) if rounds => Method::ExactCast,
        (TimeOfDay, TimeOfDay) if parses => Method::Cast,
        (LocalTime, LocalTime) | (Instant, Instant) | (TimeOfDay, TimeOfDay) => Method::ExactCast,
        (Text, _) if parses && !ty.is_nested() => Method::Cast,
        (from, Text) if parses && (from == Boolean || given.is_primitive()) => Method::Cast,
        _ => return None,
    })
}

/// Why some value of an array was not converted.
#[derive(Clone, Copy)]
enum Miss {
    OutOfRange,
    WouldChange,
}

impl From<ArrowError> for Miss {
    fn from(_: ArrowError) -> Self {
        Self::OutOfRange
    }
}

pub(super) fn convert_singles(array: &ArrayRef, ty: &Type, policy: Policy) -> Result<ArrayRef, Refusal> {
    let wrong_type = || Reason::WrongType(array.data_type().clone(), ty.clone());
    let method = method(array.data_type(), ty, policy).ok_or_else(wrong_type)?;
    let attempt = |array: &ArrayRef| apply(method, array, ty).and_then(|converted| in_range(converted, ty));
    if let Ok(converted) = attempt(array) {
        return Ok(converted);
    }
    attempt(&array.slice(0, 0)).map_err(|_| wrong_type())?;
    // Halving finds the first value that fails.
    let mut suspects = array.clone();
    while suspects.len() > 1 {
        let half = suspects.len() / 2;
        let first = suspects.slice(0, half);
        suspects = if attempt(&first).is_err() { first } else { suspects.slice(half, suspects.len() - half) };
    }
    Err(match attempt(&suspects) {
        Err(Miss::OutOfRange) => Reason::OutOfRange(shown(&suspects), ty.clone()),
        Err(Miss::WouldChange) => Reason::WouldChange(shown(&suspects), ty.clone()),
        Ok(_) => Reason::Arrow("the values take more than 2 GiB. Write fewer rows at once".to_owned()),
    }
    .into())
}

fn shown(value: &ArrayRef) -> String {
    let text = array_value_to_string(value, 0).map_or("a value".to_owned(), |text| excerpt(&text));
    if family(value.data_type()) == Family::Text { format!("{text:?}") } else { text }
}

fn apply(method: Method, array: &ArrayRef, ty: &Type) -> Result<ArrayRef, Miss> {
    let target = ty.data_type();
    Ok(match method {
        Method::Unchanged => array.clone(),
        Method::Respell => match array.data_type() {
            DataType::Utf8View => from_views(array.as_string_view())?,
            // A slice of a large array keeps its large offsets, so it is copied first.
            DataType::LargeUtf8 | DataType::LargeBinary => strict_cast(&trimmed(array)?, &target)?,
            DataType::BinaryView => strict_cast(&strict_cast(array, &DataType::Binary)?, &target)?,
            _ => strict_cast(array, &target)?,
        },
        Method::Cast => strict_cast(array, &target)?,
        Method::ExactCast => {
            let cast = strict_cast(array, &target)?;
            let is_exact = strict_cast(&cast, array.data_type()).is_ok_and(|back| same_values(&back, array));
            if is_exact { cast } else { return Err(Miss::WouldChange) }
        }
        Method::NarrowFloat => {
            let doubles = array.as_primitive::<Float64Type>();
            Arc::new(
                doubles
                    .try_unary::<_, Float32Type, _>(|double| narrow_float(double).ok_or(Miss::OutOfRange))?,
            )
        }
        Method::FloatToDecimal => {
            let digits: StringArray = match array.as_primitive_opt::<Float32Type>() {
                Some(floats) => floats.iter().map(|float| Some(float?.to_string())).collect(),
                None => array
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|double| Some(double?.to_string()))
                    .collect(),
            };
            strict_cast(&digits, &target)?
        }
        Method::ParseUuid => {
            let texts = apply(Method::Respell, array, &Type::String)?;
            let parse =
                |text: Option<&str>| text.map(|text| parse_uuid(text).ok_or(Miss::OutOfRange)).transpose();
            let uuids = texts.as_string::<i32>().iter().map(parse).collect::<Result<Vec<_>, _>>()?;
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?)
        }
    })
}

/// A cast that fails, rather than giving null, for a value that does not fit.
pub fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    arrow_cast::cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The nearest float, unless that would turn a number into infinity.
pub fn narrow_float(double: f64) -> Option<f32> {
    Some(double as f32).filter(|float| float.is_finite() == double.is_finite())
}

fn same_values(a: &ArrayRef, b: &ArrayRef) -> bool {
    // Arrow compares floats by their bits, which tells the two zeros and the many NaNs apart.
    a == b || Column::of(a).and_then(|a| Ok(a.iter().eq(Column::of(b)?.iter()))) == Ok(true)
}

/// Arrow does not hold arrays to their type's range, and Parquet would cut such values short.
fn in_range(array: ArrayRef, ty: &Type) -> Result<ArrayRef, Miss> {
    let fits = match ty {
        Type::Decimal { precision, .. } => {
            let decimals = array.as_primitive::<Decimal128Type>();
            let largest = 10i128.pow((*precision).into()) - 1;
            let fits = |value: i128| value.wrapping_add(largest) as u128 <= 2 * largest as u128;
            // What lies under a null does not count, and seldom matters.
            decimals.values().iter().all(|value| fits(*value)) || decimals.iter().flatten().all(fits)
        }
        Type::Time => {
            let times = array.as_primitive::<Time64MicrosecondType>();
            times.iter().flatten().all(|micros| (0..DAY_MICROS).contains(&micros))
        }
        _ => true,
    };
    if fits { Ok(array) } else { Err(Miss::OutOfRange) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::convert;

    #[test]
    fn each_policy_gives_what_the_manual_says() {
        const NO: &str = "refused";
        const FINE: &str = "2026-01-05T10:00:00.000001999";
        const ID: &str = "{00000000-0000-0000-0000-00000000000A}";
        for (given, value, ty, expected) in [
            ("Int64", "7", "int", ["7"; 3]),
            ("Float64", "7.5", "int", [NO; 3]),
            ("Float64", "0.1", "float", [NO, "0.1", "0.1"]),
            ("Float64", "1e300", "float", [NO; 3]),
            ("Float64", "1.005", "decimal(5,2)", [NO, "1.01", "1.01"]),
            ("Decimal128(5, 3)", "1.005", "decimal(5,2)", [NO, "1.01", "1.01"]),
            ("Int64", "1000", "decimal(5,2)", [NO; 3]),
            ("Date32", "2026-01-05", "timestamptz", [NO, "2026-01-05T00:00:00Z", "2026-01-05T00:00:00Z"]),
            ("Timestamp(ns)", FINE, "timestamp", [NO, NO, "2026-01-05T10:00:00.000001"]),
            ("Timestamp(ns)", FINE, "date", [NO; 3]),
            ("Utf8View", "7", "int", [NO, NO, "7"]),
            ("Int64", "7", "string", [NO, NO, "7"]),
            ("Int64", "1", "boolean", [NO; 3]),
            ("LargeUtf8", ID, "uuid", ["0000000000000000000000000000000a"; 3]),
        ] {
            let array =
                strict_cast(&StringArray::from(vec![None, Some(value)]), &given.parse().unwrap()).unwrap();
            let results = [Policy::Exact, Policy::Assign, Policy::Parse].map(|policy| {
                let converted = convert(&array, &ty.parse().unwrap(), policy);
                converted.map_or(NO.to_owned(), |array| array_value_to_string(&array, 1).unwrap())
            });
            assert_eq!(results, expected, "{value} into {ty}");
        }
    }
}
