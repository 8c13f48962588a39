use std::time::{SystemTime, UNIX_EPOCH};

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
