//! Types as text.

use std::fmt;
use std::str::FromStr;

use crate::{Field, FormatError, Type, limits};

/// The first name of each type is the one that it prints as.
const NAMES: [(Type, &[&str]); 14] = [
    (Type::Boolean, &["boolean", "bool"]),
    (Type::Int, &["int", "integer", "int32", "smallint", "tinyint"]),
    (Type::Long, &["long", "bigint", "int64"]),
    (Type::Float, &["float", "real", "float32"]),
    (Type::Double, &["double", "double precision", "float64"]),
    (Type::Date, &["date"]),
    (Type::Time, &["time"]),
    (Type::Timestamp, &["timestamp", "datetime", "timestamp without time zone"]),
    (Type::Timestamptz, &["timestamptz", "timestamp with time zone"]),
    (Type::TimestampNs, &["timestamp_ns"]),
    (Type::TimestamptzNs, &["timestamptz_ns"]),
    (
        Type::String,
        &["string", "text", "varchar", "str", "char", "character", "character varying", "nvarchar"],
    ),
    (Type::Uuid, &["uuid"]),
    (Type::Binary, &["binary", "blob", "bytes", "bytea"]),
];

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Fixed(size) => write!(f, "fixed({size})"),
            Self::List(element) => write!(f, "list<{}>", element.ty),
            Self::Map(key, value) => write!(f, "map<{}, {}>", key.ty, value.ty),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|f| format!("{}: {}", f.name, f.ty)).collect();
                write!(f, "struct<{}>", fields.join(", "))
            }
            simple => {
                f.write_str(NAMES.iter().find(|(ty, _)| ty == simple).map_or("", |(_, names)| names[0]))
            }
        }
    }
}

impl Type {
    /// Its name after "a" or "an", for messages.
    #[doc(hidden)]
    pub fn with_article(&self) -> String {
        format!("{} {self}", if *self == Self::Int { "an" } else { "a" })
    }
}

impl FromStr for Type {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        parse(text, 0).ok_or_else(|| {
            FormatError::Invalid(format!(
                "{:?} is not a type. Use boolean, int, long, float, double, decimal(P,S) with P up to 38, date, \
                 time, timestamp, timestamptz, timestamp_ns, timestamptz_ns, string, uuid, fixed(N), binary, \
                 or list<T>, map<K, V> and struct<name: T> nested up to {} deep",
                text.chars().take(80).collect::<String>(),
                limits::NESTING
            ))
        })
    }
}

fn parse(text: &str, depth: usize) -> Option<Type> {
    if depth > limits::NESTING {
        return None;
    }
    let text = text.trim();
    if let Some(element) = text.strip_suffix("[]") {
        return Some(Type::List(Box::new(Field::new("element", parse(element, depth + 1)?))));
    }
    let Some(open) = text.find(['(', '<', '[']) else { return named(text) };
    let (inside, after) = text[open + 1..].rsplit_once([')', '>', ']'])?;
    let arguments = split(inside);
    // SQL puts the digits inside the name: TIMESTAMP(6) WITH TIME ZONE.
    let name = format!("{}{after}", text[..open].trim()).to_ascii_lowercase();
    let field = |name: &str, ty: &str| Some(Field::new(name.trim(), parse(ty, depth + 1)?));
    let ty = match (name.as_str(), arguments.as_slice()) {
        ("decimal" | "numeric", [precision]) => {
            Type::Decimal { precision: precision.parse().ok()?, scale: 0 }
        }
        ("decimal" | "numeric", [precision, scale]) => {
            Type::Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? }
        }
        ("fixed", [size]) => Type::Fixed(size.parse().ok()?),
        ("list" | "array", [element]) => Type::List(Box::new(field("element", element)?)),
        ("map", [key, value]) => Type::Map(
            Box::new(Field { required: true, ..field("key", key)? }),
            Box::new(field("value", value)?),
        ),
        ("struct", fields) => Type::Struct(
            fields
                .iter()
                .map(|text| text.split_once(':').and_then(|(n, t)| field(n, t)))
                .collect::<Option<_>>()?,
        ),
        // Text is stored at any length.
        (name, [_]) if named(name) == Some(Type::String) => Type::String,
        (name, [digits]) => match (named(name)?, digits.parse::<u8>().ok()?) {
            (Type::Timestamp, 9) => Type::TimestampNs,
            (Type::Timestamptz, 9) => Type::TimestamptzNs,
            (ty @ (Type::Time | Type::Timestamp | Type::Timestamptz), 6) => ty,
            _ => return None,
        },
        _ => return None,
    };
    ty.is_valid().then_some(ty)
}

fn named(name: &str) -> Option<Type> {
    let name = name.to_ascii_lowercase();
    NAMES.into_iter().find(|(_, names)| names.contains(&name.as_str())).map(|(ty, _)| ty)
}

/// Splits at the commas that are outside brackets.
fn split(text: &str) -> Vec<&str> {
    let mut depth = 0i32;
    let at_comma = |c: char| {
        depth += i32::from("(<[".contains(c)) - i32::from(")>]".contains(c));
        c == ',' && depth == 0
    };
    text.split(at_comma).map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_print_as_they_parse() {
        for text in
            ["long", "decimal(10,2)", "fixed(3)", "map<string, list<struct<a: decimal(3,1), b: uuid>>>"]
        {
            assert_eq!(text.parse::<Type>().unwrap().to_string(), text);
        }
        assert_eq!("ARRAY<decimal(3,1)[]>".parse::<Type>(), "list<list<decimal(3,1)>>".parse());
        assert_eq!("BIGINT".parse(), Ok(Type::Long));
        assert_eq!("VARCHAR(20)".parse(), Ok(Type::String));
        assert_eq!("TIMESTAMP(9) WITH TIME ZONE".parse(), Ok(Type::TimestamptzNs));
    }

    #[test]
    fn impossible_types_are_refused() {
        let deep = format!("{}int{}", "list<".repeat(17), ">".repeat(17));
        for text in [
            "",
            "decimal(39,0)",
            "decimal(2,3)",
            "fixed(0)",
            "list<",
            "struct<>",
            "timestamp(3)",
            "list<int>x",
            &deep,
        ] {
            assert!(text.parse::<Type>().is_err(), "{text}");
        }
    }
}
