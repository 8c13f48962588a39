use bincode::de::Decoder;
use bincode::error::DecodeError;
use bincode::{BorrowDecode, Decode, Encode};

use crate::seal::Context;
use crate::{Datum, FieldId, datum_text, limits};

/// The type of a column: Iceberg's types, exactly.
///
/// It prints and parses as text: `long`, `decimal(10,2)`, `list<string>`, `struct<x: double>`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[bincode(decode_context = "Context")]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Boolean,
    /// A 32-bit integer.
    Int,
    /// A 64-bit integer.
    Long,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// An exact number.
    Decimal {
        /// Digits in all, at most 38.
        precision: u8,
        /// Digits after the point.
        scale: u8,
    },
    /// A calendar day.
    Date,
    /// A time of day, in microseconds.
    Time,
    /// A date and time with no zone, in microseconds.
    Timestamp,
    /// An instant, in microseconds.
    Timestamptz,
    /// A date and time with no zone, in nanoseconds.
    TimestampNs,
    /// An instant, in nanoseconds.
    TimestamptzNs,
    /// UTF-8 text.
    String,
    /// A 16-byte identifier.
    Uuid,
    /// Exactly this many bytes.
    Fixed(u32),
    /// Any bytes.
    Binary,
    /// Named fields.
    Struct(Vec<Field>),
    /// Any number of elements.
    List(Box<Field>),
    /// Keys, which are required, and their values.
    Map(Box<Field>, Box<Field>),
}

/// A column, or a part of a nested column.
#[derive(Clone, Debug, PartialEq, Eq, Encode)]
#[non_exhaustive]
pub struct Field {
    /// What files know the field by.
    pub id: FieldId,
    /// Its name today.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Whether null is refused.
    pub required: bool,
    /// The value of rows that were written without this field.
    pub default: Option<Datum>,
}

impl Field {
    /// An optional field with no default, and no id yet.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { id: FieldId(0), name: name.into(), ty, required: false, default: None }
    }

    /// The default as a person would write it.
    pub fn default_text(&self) -> Option<String> {
        self.default.as_ref().map(|value| datum_text(value.cell(), &self.ty))
    }
}

// By hand, to bound the recursion.
impl Decode<Context> for Field {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        if decoder.context().depth > limits::NESTING {
            return Err(DecodeError::Other("types are nested too deeply"));
        }
        decoder.context().depth += 1;
        let (id, name, ty, required, default) = Decode::decode(decoder)?;
        decoder.context().depth -= 1;
        Ok(Self { id, name, ty, required, default })
    }
}

impl<'de> BorrowDecode<'de, Context> for Field {
    fn borrow_decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Self::decode(decoder)
    }
}

impl Type {
    /// The fields directly inside this type.
    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::Struct(fields) => fields.iter().collect(),
            Self::List(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    #[doc(hidden)]
    pub fn children_mut(&mut self) -> Vec<&mut Field> {
        match self {
            Self::Struct(fields) => fields.iter_mut().collect(),
            Self::List(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Whether this is a struct, list or map.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::List(_) | Self::Map(..))
    }

    /// Whether a column can change to `wider` with no rewrite.
    pub fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: more, scale: same }) => {
                precision < more && scale == same
            }
            _ => false,
        }
    }

    /// Nanoseconds in one unit of a date or timestamp.
    #[doc(hidden)]
    pub fn tick_nanos(&self) -> Option<i64> {
        match self {
            Self::Date => Some(86_400_000_000_000),
            Self::Timestamp | Self::Timestamptz => Some(1000),
            Self::TimestampNs | Self::TimestamptzNs => Some(1),
            _ => None,
        }
    }

    /// Whether the parameters of this type, its children aside, are in range.
    #[doc(hidden)]
    pub fn is_valid(&self) -> bool {
        match self {
            Self::Decimal { precision, scale } => (1..=38).contains(precision) && scale <= precision,
            Self::Fixed(size) => (1..=limits::ROW_BYTES).contains(&(*size as usize)),
            Self::Struct(fields) => !fields.is_empty(),
            Self::Map(key, _) => key.required,
            _ => true,
        }
    }
}
