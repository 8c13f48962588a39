use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike};
use serde::Serialize;

use crate::Result;
use crate::rows::Item;

/// A value that a caller supplies: a literal, a parameter, a default or a key.
///
/// It is read as the type of the column that it meets, so text serves for dates, times and UUIDs too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// An exact number: its digits, and how many of them follow the point.
    Decimal(i128, u8),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Nanoseconds since 1970-01-01 00:00 UTC.
    Timestamp(i128),
    /// The values for `IN ?`, one tuple among them, or the elements for a list column.
    List(Vec<Value>),
}

impl Value {
    /// A [`Value::List`]. For `(a, b) IN ?`, give a list of lists.
    ///
    /// ```
    /// use bergy::{Expr, Value};
    ///
    /// let ids = Expr::sql("id IN ?", [Value::list([1, 2, 3])]);
    /// let pairs = Expr::sql("(a, b) IN ?", [Value::list([[1, 2], [3, 4]].map(Value::list))]);
    /// ```
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// What a struct's field with this value stores, such as an enum or a newtype. One with parts is its JSON text.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Ok(match Item::of(value)? {
            Item::Null => Self::Null,
            Item::Bool(flag) => flag.into(),
            Item::Byte(byte) => byte.into(),
            Item::Int(int) => i64::try_from(int).map_or(Self::Decimal(int, 0), Self::Int),
            Item::Float(float) => float.into(),
            Item::Double(double) => double.into(),
            Item::Char(char) => u32::from(char).into(),
            Item::Text(text) => Self::Text(text.into_owned()),
            Item::Bytes(bytes) => bytes.into(),
            compound => Self::Text(compound.to_json()?),
        })
    }
}

macro_rules! value_from {
    ($($variant:ident: $($ty:ty),+;)*) => {$($(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}

value_from! {
    Bool: bool;
    Int: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    Text: &str, String, &String;
    Bytes: &[u8], Vec<u8>;
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Decimal(value.into(), 0), Self::Int)
    }
}

impl From<SystemTime> for Value {
    fn from(time: SystemTime) -> Self {
        let nanos = |span: std::time::Duration| span.as_nanos() as i128;
        Self::Timestamp(
            time.duration_since(UNIX_EPOCH).map_or_else(|before| -nanos(before.duration()), nanos),
        )
    }
}

impl<Zone: TimeZone> From<DateTime<Zone>> for Value {
    fn from(time: DateTime<Zone>) -> Self {
        Self::Timestamp(
            i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()),
        )
    }
}

impl From<NaiveDateTime> for Value {
    fn from(time: NaiveDateTime) -> Self {
        time.and_utc().into()
    }
}

impl From<NaiveDate> for Value {
    fn from(date: NaiveDate) -> Self {
        Self::Date(date.to_epoch_days())
    }
}

/// To the microsecond, as a column stores it.
impl From<NaiveTime> for Value {
    fn from(time: NaiveTime) -> Self {
        Self::Time(
            i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000),
        )
    }
}

/// As text, which both a `uuid` and a `string` column take.
impl From<uuid::Uuid> for Value {
    fn from(id: uuid::Uuid) -> Self {
        Self::Text(id.to_string())
    }
}

impl From<rust_decimal::Decimal> for Value {
    fn from(number: rust_decimal::Decimal) -> Self {
        Self::Decimal(number.mantissa(), number.scale() as u8)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A primary key: one value, a tuple of values, or a `Vec<Value>`.
#[derive(Clone, Debug)]
pub struct Key(pub(crate) Vec<Value>);

impl<T: Into<Value>> From<T> for Key {
    fn from(value: T) -> Self {
        Self(vec![value.into()])
    }
}

impl From<Vec<Value>> for Key {
    fn from(values: Vec<Value>) -> Self {
        Self(values)
    }
}

macro_rules! key_from_tuple {
    ($(($($ty:ident $at:tt),+))*) => {$(
        impl<$($ty: Into<Value>),+> From<($($ty,)+)> for Key {
            fn from(values: ($($ty,)+)) -> Self {
                Self(vec![$(values.$at.into()),+])
            }
        }
    )*};
}

key_from_tuple!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
