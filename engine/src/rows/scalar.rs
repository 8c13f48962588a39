//! One value of a struct, as a value of its column.
//!
//! Numbers follow the exact conversion of all other input. Serde has no dates, times, decimals or UUIDs, and shows
//! them as text, so text is read as those types.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array};
use bergy_format::{Cell, Column, Datum, Type, parse_decimal, parse_uuid};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use super::item::Item;
use crate::error::excerpt;
use crate::schema::conform_array;
use crate::{Error, Result};

const DAY_MICROS: i128 = 86_400_000_000;

/// What happens to the nanoseconds of a time whose column has only microseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nanoseconds {
    /// chrono has no type of microseconds, and `Utc::now()` has to be storable.
    Dropped,
    /// In a key, since the row would not be found by the key that it was written with.
    Refused,
}

/// Gives `keep` the value that `item` is in a column of the type `ty`, which is not nested.
#[inline]
pub(super) fn fit(
    item: &Item,
    ty: &Type,
    nanoseconds: Nanoseconds,
    keep: impl FnOnce(Cell<'_>) -> Result<()>,
) -> Result<()> {
    match (item, ty) {
        (Item::Bool(flag), Type::Boolean) => keep(Cell::Bool(*flag)),
        (Item::Int(int), _) => keep(whole(*int, ty)?.cell()),
        (Item::Byte(byte), _) => keep(whole((*byte).into(), ty)?.cell()),
        (Item::Float(float), Type::Float | Type::Double) => keep(Cell::Float((*float).into())),
        (Item::Double(double), Type::Double) => keep(Cell::Float(*double)),
        (Item::Text(text), Type::String | Type::Binary) => keep(Cell::Bytes(text.as_bytes())),
        (Item::Text(text), Type::Uuid) => {
            keep(Cell::Bytes(&parse_uuid(text).ok_or_else(|| misfit(text, ty))?))
        }
        (Item::Text(text), Type::Decimal { .. } | Type::Float | Type::Double) => {
            keep(number(text, ty)?.cell())
        }
        (Item::Text(text), Type::Time) => keep(Cell::Int(time(text, ty, nanoseconds)?)),
        (Item::Text(text), _) if ty.tick_nanos().is_some() => keep(Cell::Int(time(text, ty, nanoseconds)?)),
        (Item::Char(char), Type::String) => keep(Cell::Bytes(char.encode_utf8(&mut [0; 4]).as_bytes())),
        (Item::Char(char), Type::Int | Type::Long) => keep(Cell::Int(u32::from(*char).into())),
        (Item::Variant(..), Type::String) => keep(Cell::Bytes(item.to_json()?.as_bytes())),
        (Item::Bytes(bytes), Type::Binary) => keep(Cell::Bytes(bytes)),
        (Item::List(none), Type::Binary) if none.is_empty() => keep(Cell::Bytes(&[])),
        (Item::Bytes(bytes), Type::Uuid) if bytes.len() == 16 => keep(Cell::Bytes(bytes)),
        (Item::Bytes(bytes), Type::Fixed(size)) if bytes.len() == *size as usize => keep(Cell::Bytes(bytes)),
        (Item::Bool(flag), _) => keep(converted(Arc::new(BooleanArray::from(vec![*flag])), ty)?.cell()),
        (Item::Float(float), _) => keep(converted(Arc::new(Float32Array::from(vec![*float])), ty)?.cell()),
        (Item::Double(double), _) => keep(converted(Arc::new(Float64Array::from(vec![*double])), ty)?.cell()),
        _ => Err(wrong_kind(item, ty)),
    }
}

pub(super) fn wrong_kind(item: &Item, ty: &Type) -> Error {
    let kind = match item {
        Item::Null => "nothing".to_owned(),
        Item::Bool(_) => "a bool".to_owned(),
        Item::Byte(_) | Item::Int(_) | Item::Float(_) | Item::Double(_) => "a number".to_owned(),
        Item::Char(_) | Item::Text(_) => "text".to_owned(),
        Item::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Item::List(items) => format!("a sequence of {}", items.len()),
        Item::Struct(_) => "a struct".to_owned(),
        Item::Map(_) => "a map".to_owned(),
        Item::Variant(..) => "an enum with data".to_owned(),
    };
    Error::invalid(format!("it is {}, and the input is {kind}. Convert it first", ty.with_article()))
}

fn misfit(text: &str, ty: &Type) -> Error {
    Error::invalid(format!("{:?} does not fit the type {ty}", excerpt(text)))
}

/// The only value of `array`, by the conversion that Arrow input gets.
#[cold]
fn converted(array: ArrayRef, ty: &Type) -> Result<Datum> {
    let array = conform_array(&array, ty)?;
    let cell = Column::of(&array)?.get(0);
    cell.map(Cell::to_datum).ok_or_else(|| Error::invalid(format!("the value does not fit the type {ty}")))
}

/// Into a date or a time, an integer counts the column's own ticks, as chrono's `ts_microseconds` does.
#[inline]
fn whole(int: i128, ty: &Type) -> Result<Datum> {
    let fits = match ty {
        Type::Int | Type::Date => i32::try_from(int).is_ok(),
        Type::Time => (0..DAY_MICROS).contains(&int),
        _ if matches!(ty, Type::Long) || ty.tick_nanos().is_some() => i64::try_from(int).is_ok(),
        _ => return decimal(int, 0, ty),
    };
    if fits {
        Ok(Datum::Int(int as i64))
    } else {
        Err(Error::invalid(format!("{int} does not fit the type {ty}")))
    }
}

fn number(text: &str, ty: &Type) -> Result<Datum> {
    match parse_decimal(text) {
        Some((digits, scale)) => decimal(digits, scale, ty),
        None => Err(misfit(text, ty)),
    }
}

fn decimal(digits: i128, scale: u8, ty: &Type) -> Result<Datum> {
    // The common case, in which only zeros are added, needs no array.
    if let Type::Decimal { precision, scale: wanted } = ty
        && let Some(zeros) = wanted.checked_sub(scale)
        && let Some(scaled) = digits.checked_mul(10i128.pow(zeros.into()))
        && scaled.unsigned_abs() < 10u128.pow((*precision).into())
    {
        return Ok(Datum::Decimal(scaled));
    }
    match i64::try_from(digits) {
        Ok(int) if scale == 0 => converted(Arc::new(Int64Array::from(vec![int])), ty),
        _ => converted(
            Arc::new(Decimal128Array::from(vec![digits]).with_precision_and_scale(38, scale as i8)?),
            ty,
        ),
    }
}

/// The ticks of a date, a time or a timestamp. Times with and without a zone do not mix.
fn time(text: &str, ty: &Type, nanoseconds: Nanoseconds) -> Result<i64> {
    let moment = match ty {
        Type::Date => {
            let date = text.parse::<NaiveDate>().map_err(|_| misfit(text, ty))?;
            return Ok(date.to_epoch_days().into());
        }
        Type::Time => text
            .parse::<NaiveTime>()
            .ok()
            .map(|time| DateTime::UNIX_EPOCH.date_naive().and_time(time).and_utc()),
        Type::Timestamp | Type::TimestampNs => text.parse::<NaiveDateTime>().ok().map(|time| time.and_utc()),
        // The strict parser is the quicker, and reads every year from 0 to 9999.
        _ => DateTime::parse_from_rfc3339(text)
            .map(|time| time.to_utc())
            .or_else(|_| text.parse::<DateTime<Utc>>())
            .ok(),
    };
    let moment = moment.ok_or_else(|| misfit(text, ty))?;
    if ty.tick_nanos() == Some(1) {
        return moment.timestamp_nanos_opt().ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} does not fit the type {ty}, which holds the years 1678 to 2261. Use a column of microseconds"
            ))
        });
    }
    if nanoseconds == Nanoseconds::Refused && moment.nanosecond() % 1000 != 0 {
        return Err(Error::invalid(format!(
            "{text:?} is finer than the microseconds of {}, so its row would not be found by it. Cut it with \
             trunc_subsecs(6), or use a column of nanoseconds",
            ty.with_article()
        )));
    }
    // A leap second at the end of a day is past the last time that a column holds.
    Some(moment.timestamp_micros())
        .filter(|micros| *ty != Type::Time || i128::from(*micros) < DAY_MICROS)
        .ok_or_else(|| misfit(text, ty))
}
