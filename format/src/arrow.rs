//! Table types in Arrow's terms. Each has one spelling in scans, and accepts several in writes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField, Schema, SchemaRef, TimeUnit};

use crate::values::resolve;
use crate::{Field, FormatError, Type, limits};

/// The zone of every zoned timestamp.
pub const UTC: &str = "UTC";
/// The name of the struct that holds a map's entries.
pub const MAP_ENTRIES: &str = "key_value";

const FIELD_ID: &str = "PARQUET:field_id";
const EXTENSION: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";

/// The schema that rows of these columns have.
pub fn arrow_schema_of(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect::<Vec<_>>()))
}

/// Whether Arrow's metadata marks this field as a UUID.
pub fn is_uuid(field: &ArrowField) -> bool {
    field.extension_type_name() == Some(UUID)
}

impl Field {
    /// The field as scans return it, with its id in the metadata.
    pub fn to_arrow(&self) -> ArrowField {
        let mut metadata = HashMap::new();
        if self.id.0 != 0 {
            metadata.insert(FIELD_ID.to_owned(), self.id.to_string());
        }
        if self.ty == Type::Uuid {
            metadata.insert(EXTENSION.to_owned(), UUID.to_owned());
        }
        ArrowField::new(&self.name, self.ty.data_type(), !self.required).with_metadata(metadata)
    }
}

impl Type {
    /// An optional Arrow field of this type.
    pub fn to_arrow(&self, name: &str) -> ArrowField {
        Field::new(name, self.clone()).to_arrow()
    }

    /// The type that holds every value of an Arrow field.
    pub fn from_arrow(field: &ArrowField) -> Result<Self, FormatError> {
        Self::from_arrow_like(field, None, None)
    }

    /// A part that holds only nulls has no type. It takes that of the same part of `known`, or else `otherwise`.
    #[doc(hidden)]
    pub fn from_arrow_like(
        field: &ArrowField,
        known: Option<&Self>,
        otherwise: Option<&Self>,
    ) -> Result<Self, FormatError> {
        convert(field, field.data_type(), 0, ForNulls { known, otherwise })
            .map_err(|why| FormatError::Invalid(format!("column {:?} {why}", field.name())))
    }

    #[doc(hidden)]
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
            Self::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into())),
            Self::String => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Fixed(size) => DataType::FixedSizeBinary(*size as i32),
            Self::Binary => DataType::Binary,
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Field::to_arrow).collect()),
            Self::List(element) => DataType::List(Arc::new(element.to_arrow())),
            Self::Map(key, value) => {
                let entries = DataType::Struct(vec![key.to_arrow(), value.to_arrow()].into());
                DataType::Map(Arc::new(ArrowField::new(MAP_ENTRIES, entries, false)), false)
            }
        }
    }
}

/// Where a part that holds only nulls gets its type.
#[derive(Clone, Copy)]
struct ForNulls<'a> {
    known: Option<&'a Type>,
    otherwise: Option<&'a Type>,
}

impl ForNulls<'_> {
    fn of_part(self, name: &str) -> Self {
        let parts = self.known.map(Type::children).unwrap_or_default();
        Self { known: resolve(parts.iter().map(|part| (part.name.as_str(), &part.ty)), name), ..self }
    }
}

fn convert(
    field: &ArrowField,
    data_type: &DataType,
    depth: usize,
    nulls: ForNulls<'_>,
) -> Result<Type, String> {
    use DataType as A;
    if depth > limits::NESTING {
        return Err(format!("is nested more than {} deep, which is the limit", limits::NESTING));
    }
    let child = |name: &str, inner: &ArrowField| -> Result<Field, String> {
        let ty = convert(inner, inner.data_type(), depth + 1, nulls.of_part(name))?;
        Ok(Field { required: !inner.is_nullable(), ..Field::new(name, ty) })
    };
    let refusal = || format!("has the Arrow type {data_type}, which a table cannot hold. Cast it first");
    let ty = match data_type {
        A::Boolean => Type::Boolean,
        A::Int8 | A::Int16 | A::Int32 | A::UInt8 | A::UInt16 => Type::Int,
        A::Int64 | A::UInt32 => Type::Long,
        A::UInt64 => Type::Decimal { precision: 20, scale: 0 },
        A::Float16 | A::Float32 => Type::Float,
        A::Float64 => Type::Double,
        A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s) | A::Decimal256(p, s) => {
            Type::Decimal { precision: *p, scale: u8::try_from(*s).map_err(|_| refusal())? }
        }
        A::Date32 | A::Date64 => Type::Date,
        A::Time32(_) | A::Time64(_) => Type::Time,
        A::Timestamp(TimeUnit::Nanosecond, None) => Type::TimestampNs,
        A::Timestamp(TimeUnit::Nanosecond, Some(_)) => Type::TimestamptzNs,
        A::Timestamp(_, None) => Type::Timestamp,
        A::Timestamp(_, Some(_)) => Type::Timestamptz,
        A::Utf8 | A::LargeUtf8 | A::Utf8View => Type::String,
        A::Binary | A::LargeBinary | A::BinaryView => Type::Binary,
        A::FixedSizeBinary(16) if is_uuid(field) => Type::Uuid,
        A::FixedSizeBinary(size) => Type::Fixed(*size as u32),
        A::Dictionary(_, values) => convert(field, values, depth, nulls)?,
        A::RunEndEncoded(_, values) => convert(values, values.data_type(), depth, nulls)?,
        A::Struct(fields) => {
            Type::Struct(fields.iter().map(|f| child(f.name(), f)).collect::<Result<_, _>>()?)
        }
        A::List(e) | A::LargeList(e) | A::FixedSizeList(e, _) | A::ListView(e) | A::LargeListView(e) => {
            Type::List(Box::new(child("element", e)?))
        }
        A::Map(entries, _) => match entries.data_type() {
            A::Struct(pair) if pair.len() == 2 => Type::Map(
                Box::new(Field { required: true, ..child("key", &pair[0])? }),
                Box::new(child("value", &pair[1])?),
            ),
            _ => return Err(refusal()),
        },
        A::Null if let Some(ty) = nulls.known.or(nulls.otherwise) => ty.clone(),
        A::Null if depth > 0 => {
            return Err(format!(
                "has a part {:?} that holds only nulls, so it has no type. Give it one",
                field.name()
            ));
        }
        A::Null => return Err("holds only nulls, so it has no type. Give it one".to_owned()),
        _ => return Err(refusal()),
    };
    if ty.is_valid() { Ok(ty) } else { Err(refusal()) }
}
