//! Reading a literal as a column's type, exactly.

use std::fmt;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, new_empty_array};
use arrow_buffer::OffsetBuffer;
use arrow_cast::parse::{string_to_datetime, string_to_time_nanoseconds};
use arrow_select::concat::concat;
use bergy_format::{Cell, Datum, Type, datum_text, parse_decimal, parse_uuid};

use super::Value;
use crate::error::excerpt;
use crate::schema::constant;
use crate::{Error, Result};

const MAX_DIGITS: u8 = 38;

/// Where a literal lies among the values of a type.
pub(super) enum Fit {
    Null,
    Exact(Datum),
    /// Between this value and the next.
    JustAbove(Datum),
    BelowAll,
    AboveAll,
}

/// Nanoseconds since 1970 for an ISO date or time. Without a zone it is UTC.
pub(crate) fn parse_timestamp(text: &str) -> Option<i128> {
    let parse = |text: &str| string_to_datetime(&chrono::Utc, text).ok();
    let with_seconds = || parse(&format!("{}:00{}", text.get(..16)?, text.get(16..)?));
    let time = parse(text).or_else(with_seconds)?;
    Some(i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()))
}

pub(super) fn parse_number(text: &str) -> Option<Value> {
    let exact = || parse_decimal(text).map(|(digits, scale)| Value::Decimal(digits, scale));
    text.parse().ok().map(Value::Int).or_else(exact).or_else(|| text.parse().ok().map(Value::Float))
}

/// Places `numerator / denominator` among the whole numbers that `wrap` accepts.
fn quotient(numerator: i128, denominator: i128, wrap: impl Fn(i128) -> Option<Datum>) -> Fit {
    match wrap(numerator.div_euclid(denominator)) {
        Some(floor) if numerator.rem_euclid(denominator) == 0 => Fit::Exact(floor),
        Some(floor) => Fit::JustAbove(floor),
        None => out_of_range(numerator < 0),
    }
}

fn out_of_range(negative: bool) -> Fit {
    if negative { Fit::BelowAll } else { Fit::AboveAll }
}

fn int(value: i128) -> Option<Datum> {
    i64::try_from(value).ok().map(Datum::Int)
}

impl Value {
    /// An error means that the literal cannot be compared with values of this type at all.
    pub(super) fn fit(&self, ty: &Type) -> Result<Fit> {
        self.try_fit(ty).ok_or_else(|| {
            Error::invalid(format!("{} cannot be read as {}", Literal(self), ty.with_article()))
        })
    }

    fn try_fit(&self, ty: &Type) -> Option<Fit> {
        let bytes = |bytes: &[u8]| Fit::Exact(Datum::Bytes(bytes.to_vec()));
        Some(match (self, ty) {
            (Self::Null, _) => Fit::Null,
            (Self::Bool(value), Type::Boolean) => Fit::Exact(Datum::Bool(*value)),
            (Self::Text(text), Type::String | Type::Binary | Type::Fixed(_)) => bytes(text.as_bytes()),
            (Self::Text(text), Type::Uuid) => bytes(&parse_uuid(text)?),
            (Self::Text(text), Type::Boolean) => {
                Fit::Exact(Datum::Bool(text.to_ascii_lowercase().parse().ok()?))
            }
            (Self::Text(text), Type::Time) => {
                quotient(string_to_time_nanoseconds(text).ok()?.into(), 1000, int)
            }
            (Self::Text(text), _) if ty.tick_nanos().is_some() => {
                Self::Timestamp(parse_timestamp(text.trim())?).try_fit(ty)?
            }
            (Self::Text(text), _) => parse_number(text.trim())?.try_fit(ty)?,
            (Self::Bytes(value), Type::Binary | Type::Fixed(_) | Type::Uuid) => bytes(value),
            (Self::Time(micros), Type::Time) => Fit::Exact(Datum::Int(*micros)),
            (Self::Date(days), _) => Self::Timestamp(i128::from(*days) * 86_400_000_000_000).try_fit(ty)?,
            (Self::Timestamp(nanos), _) => quotient(*nanos, ty.tick_nanos()?.into(), int),
            (Self::Int(value), _) => Self::Decimal((*value).into(), 0).try_fit(ty)?,
            (Self::Decimal(digits, scale), Type::Float | Type::Double) => {
                Self::Float(format!("{digits}e-{scale}").parse().ok()?).try_fit(ty)?
            }
            (Self::Decimal(digits, scale), Type::Int | Type::Long) => {
                quotient(*digits, 10i128.checked_pow((*scale).into())?, int)
            }
            (Self::Decimal(digits, scale), Type::Decimal { scale: wanted, .. }) => {
                let power = |exponent: u8| 10i128.checked_pow(exponent.into());
                match digits.checked_mul(power(wanted.saturating_sub(*scale))?) {
                    Some(scaled) => {
                        quotient(scaled, power(scale.saturating_sub(*wanted))?, |v| Some(Datum::Decimal(v)))
                    }
                    None => out_of_range(*digits < 0),
                }
            }
            // `x = 0.1` should find the 0.1 that was stored as a float.
            (Self::Float(value), Type::Float) if (*value as f32).is_finite() => {
                Fit::Exact(Cell::Float((*value as f32).into()).to_datum())
            }
            (Self::Float(value), Type::Float | Type::Double) => Fit::Exact(Cell::Float(*value).to_datum()),
            (Self::Float(value), Type::Int | Type::Long | Type::Decimal { .. }) => {
                let digits = if value.fract() == 0.0 { format!("{value:.0}") } else { value.to_string() };
                match parse_number(&digits)? {
                    Self::Float(_) if value.abs() < 1.0 => {
                        let cut = format!("{value:.38}").replace("0.", "").parse::<i128>().ok()?;
                        Self::Decimal(if cut == 0 { value.signum() as i128 } else { cut }, MAX_DIGITS)
                            .try_fit(ty)?
                    }
                    Self::Float(_) => out_of_range(*value < 0.0),
                    exact => exact.try_fit(ty)?,
                }
            }
            _ => return None,
        })
    }

    /// The literal as a value of this type, which it must be with no rounding.
    pub(crate) fn exactly(&self, ty: &Type) -> Result<Option<Datum>> {
        match self.fit(ty)? {
            Fit::Null => Ok(None),
            Fit::Exact(datum) => Ok(Some(datum)),
            _ => Err(Error::invalid(format!("{} does not fit the type {ty}", Literal(self)))),
        }
    }

    /// The literal as an array of one value of this type.
    pub(super) fn to_array(&self, ty: &Type) -> Result<ArrayRef> {
        let (Self::List(items), Type::List(element)) = (self, ty) else {
            return constant(self.exactly(ty)?.as_ref(), ty, 1);
        };
        let mut parts = vec![new_empty_array(&element.ty.data_type())];
        for item in items {
            parts.push(item.to_array(&element.ty)?);
        }
        let values = concat(&parts.iter().map(|part| part as &dyn Array).collect::<Vec<_>>())?;
        let offsets = OffsetBuffer::from_lengths([items.len()]);
        Ok(Arc::new(ListArray::try_new(element.to_arrow().into(), offsets, values, None)?))
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Float(_) | Self::Decimal(..))
    }

    /// Its type where nothing else suggests one.
    pub(super) fn own_type(&self) -> Type {
        match self {
            Self::Null | Self::Text(_) | Self::List(_) => Type::String,
            Self::Bool(_) => Type::Boolean,
            Self::Int(_) => Type::Long,
            Self::Float(_) => Type::Double,
            Self::Decimal(_, scale) => Type::Decimal { precision: MAX_DIGITS, scale: MAX_DIGITS.min(*scale) },
            Self::Bytes(_) => Type::Binary,
            Self::Date(_) => Type::Date,
            Self::Time(_) => Type::Time,
            Self::Timestamp(nanos) if nanos % 1000 == 0 => Type::Timestamptz,
            Self::Timestamp(_) => Type::TimestamptzNs,
        }
    }
}

/// A value as SQL writes it, for messages.
pub(super) struct Literal<'a>(pub &'a Value);

impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ty = self.0.own_type();
        match (self.0, self.0.try_fit(&ty)) {
            (Value::Null, _) => f.write_str("NULL"),
            (Value::List(items), _) => write!(f, "a list of {} values", items.len()),
            (_, Some(Fit::Exact(datum))) => f.write_str(&value_text(Some(datum.cell()), &ty)),
            (value, _) => write!(f, "{value:?}"),
        }
    }
}

/// A stored value as SQL writes it, for messages.
pub(crate) fn value_text(value: Option<Cell<'_>>, ty: &Type) -> String {
    match value {
        None => "NULL".to_owned(),
        Some(cell @ Cell::Bytes(_)) => format!("'{}'", excerpt(&datum_text(cell, ty))),
        Some(cell) => datum_text(cell, ty),
    }
}
