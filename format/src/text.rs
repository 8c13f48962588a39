//! Values as a person writes them.

use arrow_array::types::{Decimal128Type, DecimalType};
use chrono::{DateTime, NaiveTime};
use uuid::Uuid;

use crate::{Cell, Type};

/// Writes a value of the given type.
pub fn datum_text(cell: Cell<'_>, ty: &Type) -> String {
    match (cell, ty) {
        (Cell::Bool(value), _) => value.to_string(),
        (Cell::Int(value), _) => time_text(value, ty).unwrap_or_else(|| value.to_string()),
        (Cell::Float(value), Type::Float) => format!("{:?}", value as f32),
        (Cell::Float(value), _) => format!("{value:?}"),
        (Cell::Decimal(value), Type::Decimal { scale: scale @ 1.., .. }) => {
            Decimal128Type::format_decimal(value, u8::MAX, *scale as i8)
        }
        (Cell::Decimal(value), _) => value.to_string(),
        (Cell::Bytes(bytes), Type::String) => String::from_utf8_lossy(bytes).into_owned(),
        (Cell::Bytes(bytes), Type::Uuid) if let Ok(uuid) = Uuid::from_slice(bytes) => uuid.to_string(),
        (Cell::Bytes(bytes), _) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}

fn time_text(value: i64, ty: &Type) -> Option<String> {
    if *ty == Type::Time {
        let seconds = u32::try_from(value / 1_000_000).ok()?;
        let micros = u32::try_from(value % 1_000_000).ok()?;
        return Some(NaiveTime::from_num_seconds_from_midnight_opt(seconds, micros * 1000)?.to_string());
    }
    let nanos = i128::from(value) * i128::from(ty.tick_nanos()?);
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
    let time = DateTime::from_timestamp(seconds, nanos.rem_euclid(1_000_000_000) as u32)?.naive_utc();
    Some(match ty {
        Type::Date => time.date().to_string(),
        Type::Timestamptz | Type::TimestamptzNs => format!("{time:?}Z"),
        _ => format!("{time:?}"),
    })
}

/// Reads 32 hex digits, with or without dashes and braces, or a `urn:uuid:`.
pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let with_other_groups = |_| Uuid::try_parse(&text.replace(['-', '{', '}'], ""));
    Uuid::try_parse(text).or_else(with_other_groups).ok().map(Uuid::into_bytes)
}

/// Reads digits with an optional sign and point, as the digits and how many of them follow the point.
///
/// There may be 38 of each. Zeros at the end of the fraction are kept, unless only dropping them makes it fit.
pub fn parse_decimal(text: &str) -> Option<(i128, u8)> {
    const MOST_DIGITS: u8 = 38;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_negative = whole.starts_with('-');
    let whole = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let read = |fraction: &str| {
        let scale = u8::try_from(fraction.len()).ok().filter(|scale| *scale <= MOST_DIGITS)?;
        let next =
            |so_far: i128, digit: char| so_far.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = whole.chars().chain(fraction.chars()).try_fold(0, next)?;
        (digits < 10i128.pow(MOST_DIGITS.into()))
            .then_some((if is_negative { -digits } else { digits }, scale))
    };
    let has_digits = !whole.is_empty() || !fraction.is_empty();
    read(fraction).or_else(|| read(fraction.trim_end_matches('0'))).filter(|_| has_digits)
}
