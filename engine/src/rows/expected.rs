//! What a visitor says that it expects. Serde shows a date, a UUID and a decimal all as text, and tells nothing of a
//! flattened field's type, so these words are the only sign of the type that is meant.

use bergy_format::Type;
use serde::de::Expected;

/// It holds every `rust_decimal` value with up to 20 digits before the point and 18 after it.
const DECIMAL: Type = Type::Decimal { precision: 38, scale: 18 };
pub(super) const UNSIGNED_64: Type = Type::Decimal { precision: 20, scale: 0 };

/// A value to give a visitor, so that tracing can go on to the next field.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Sample {
    #[default]
    Unit,
    Bool,
    Int,
    Text(&'static str),
    EmptyList,
    EmptyMap,
}

pub(super) fn words(visitor: &dyn Expected) -> String {
    visitor.to_string()
}

/// Whether the visitor is one that serde derives for a struct.
pub(super) fn is_struct(visitor: &dyn Expected) -> bool {
    words(visitor).starts_with("struct ")
}

/// The column for a visitor that expects this, and a value that it takes.
pub(super) fn column_for(words: &str) -> Option<(Type, Sample)> {
    let text = |ty, sample| (ty, Sample::Text(sample));
    Some(match words {
        "a boolean" => (Type::Boolean, Sample::Bool),
        "i8" | "i16" | "i32" | "u8" | "u16" => (Type::Int, Sample::Int),
        "i64" | "u32" | "isize" => (Type::Long, Sample::Int),
        "u64" | "usize" => (UNSIGNED_64, Sample::Int),
        "f32" => (Type::Float, Sample::Int),
        "f64" => (Type::Double, Sample::Int),
        "a string" | "path string" => text(Type::String, ""),
        // Nanoseconds, since `Utc::now()` has them and must come back as it went in.
        "an RFC 3339 formatted date and time string" => text(Type::TimestamptzNs, "2000-01-01T00:00:00Z"),
        "a formatted date and time string" => text(Type::TimestampNs, "2000-01-01T00:00:00"),
        "a formatted date string" => text(Type::Date, "2000-01-01"),
        "a formatted time string" => text(Type::Time, "00:00:00"),
        "a formatted UUID string" | "a UUID string" => {
            text(Type::Uuid, "00000000-0000-0000-0000-000000000001")
        }
        "a Decimal type representing a fixed-point number" => text(DECIMAL, "1"),
        _ => return None,
    })
}
