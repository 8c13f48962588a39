//! JSON values as an array of a type that is not nested. Nothing is rounded, but a number to a float.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    StringArray,
};
use arrow_cast::cast;
use arrow_cast::parse::{string_to_datetime, string_to_time_nanoseconds};
use bergy::Type;

use super::arrays::{Cell, Misfit};
use super::parse;

const MAX_DIGITS: u32 = 38;
const SECOND: i128 = 1_000_000_000;

pub fn build(cells: &[Cell], ty: &Type) -> Result<ArrayRef, Misfit> {
    let column = Column { cells, ty };
    let ticks = |nanos: i128| column.read::<Int64Array, _>(|text| exact_quotient(timestamp(text)?, nanos));
    let array: ArrayRef = match *ty {
        Type::Boolean => Arc::new(column.read::<BooleanArray, bool>(|text| text.parse().ok())?),
        Type::Int => Arc::new(column.read::<Int32Array, i32>(|text| scaled(text, 0)?.try_into().ok())?),
        Type::Long => Arc::new(column.read::<Int64Array, i64>(|text| scaled(text, 0)?.try_into().ok())?),
        Type::Float => Arc::new(column.read::<Float32Array, f32>(float)?),
        Type::Double => Arc::new(column.read::<Float64Array, f64>(float)?),
        Type::Decimal { precision, scale } => {
            let fits = |digits: &i128| digits.unsigned_abs() < 10_u128.pow(precision.into());
            let digits = column.read::<Decimal128Array, _>(|text| scaled(text, scale).filter(fits))?;
            Arc::new(digits.with_data_type(ty.data_type()))
        }
        Type::Date => Arc::new(ticks(86_400 * SECOND)?),
        Type::Timestamp | Type::Timestamptz => Arc::new(ticks(1000)?),
        Type::TimestampNs | Type::TimestamptzNs => Arc::new(ticks(1)?),
        Type::Time => {
            let micros = |text: &str| exact_quotient(string_to_time_nanoseconds(text).ok()?.into(), 1000);
            Arc::new(column.read::<Int64Array, _>(micros)?)
        }
        // The engine checks the length of fixed bytes, and reads text as a UUID.
        Type::Binary | Type::Fixed(_) => {
            return Ok(Arc::new(column.read::<BinaryArray, _>(|text| hex::decode(text).ok())?));
        }
        _ => return Ok(Arc::new(column.read::<StringArray, _>(|text| Some(text.to_owned()))?)),
    };
    Ok(cast(&array, &ty.data_type())?)
}

struct Column<'a> {
    cells: &'a [Cell<'a>],
    ty: &'a Type,
}

impl Column<'_> {
    /// Any type takes a string, and only a number or a boolean takes anything else.
    fn read<A: FromIterator<Option<T>>, T>(&self, convert: impl Fn(&str) -> Option<T>) -> Result<A, Misfit> {
        let takes_bare = matches!(
            self.ty,
            Type::Boolean | Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. }
        );
        let read = |(index, cell): (usize, &Cell)| {
            let Some(json) = cell.filter(|json| json.get() != "null") else { return Ok(None) };
            let value = if json.get().starts_with('"') {
                parse::<String>(json).ok().and_then(|text| convert(&text))
            } else {
                takes_bare.then(|| convert(json.get())).flatten()
            };
            let cause = || format!("{:.60} does not fit the type {}", json.get(), self.ty);
            value.map(Some).ok_or_else(|| Misfit { index, cause: cause() })
        };
        // Arrow's builders want the length in advance, which a fallible iterator does not give.
        let values = self.cells.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        Ok(values.into_iter().collect())
    }
}

/// "Infinity" is a value, but a number too large for the type is not.
fn float<T: std::str::FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    let is_word = !text.contains(|c: char| c.is_ascii_digit());
    text.parse().ok().filter(|value: &T| is_word || (*value).into().is_finite())
}

/// Nanoseconds since 1970. Text without a zone is UTC.
fn timestamp(text: &str) -> Option<i128> {
    let time = string_to_datetime(&chrono::Utc, text).ok()?;
    Some(i128::from(time.timestamp()) * SECOND + i128::from(time.timestamp_subsec_nanos()))
}

fn exact_quotient<T: TryFrom<i128>>(dividend: i128, divisor: i128) -> Option<T> {
    (dividend % divisor == 0).then(|| (dividend / divisor).try_into().ok())?
}

/// A number's digits, and how many of them follow the point, if a decimal can hold it.
pub fn decimal_digits(text: &str) -> Option<(i128, u8)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (digits, scale) = bergy_format::parse_decimal(mantissa)?;
    let scale = i32::from(scale).checked_sub(exponent.parse().ok()?)?;
    let digits = digits.checked_mul(10_i128.checked_pow(scale.min(0).unsigned_abs())?)?;
    let scale = scale.max(0).unsigned_abs();
    (scale <= MAX_DIGITS && digits.unsigned_abs() < 10_u128.pow(MAX_DIGITS)).then_some((digits, scale as u8))
}

/// A number's digits with `scale` of them after the point, unless that would lose one.
fn scaled(text: &str, scale: u8) -> Option<i128> {
    let (digits, given) = decimal_digits(text)?;
    let power = |exponent: u8| 10_i128.checked_pow(exponent.into());
    exact_quotient(
        digits.checked_mul(power(scale.saturating_sub(given))?)?,
        power(given.saturating_sub(scale))?,
    )
}
