//! JSON on its way in. Numbers stay text until their column's type is known, so none passes through a double.

mod arrays;
mod batches;
mod leaves;

use std::collections::HashSet;
use std::fmt;

use bergy::{Result, Value};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub use self::batches::Batches;
use crate::error::invalid;

/// Bounds the recursion, which the parser does not do for raw values.
const MAX_DEPTH: usize = 32;

/// The members of an object, in order. No name comes twice.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = self.0.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(de::Error::custom(format!("{name:?} comes twice")));
        }
        Ok(self)
    }
}

/// Reads a part of a larger text. The error has no line and column, which would count from the part.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> std::result::Result<T, String> {
    T::deserialize(json).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        error.to_string().trim_end_matches(&place).to_owned()
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bytes {
    hex: String,
}

/// A key, a parameter or a value to set. The engine reads text as the type that it meets.
pub fn value(json: &RawValue) -> Result<Value> {
    nested_value(json, MAX_DEPTH)
}

fn nested_value(json: &RawValue, depth_left: usize) -> Result<Value> {
    let text = json.get();
    let value = match text.as_bytes().first() {
        Some(b'n') => Some(Value::Null),
        Some(b't' | b'f') => parse(json).ok().map(Value::Bool),
        Some(b'"') => parse(json).ok().map(Value::Text),
        Some(b'{') => {
            parse::<Bytes>(json).ok().and_then(|bytes| hex::decode(bytes.hex).ok()).map(Value::Bytes)
        }
        Some(b'[') => {
            let depth_left =
                depth_left.checked_sub(1).ok_or_else(|| invalid("a value is nested too deeply"))?;
            let items: Vec<&RawValue> = parse(json).map_err(invalid)?;
            Some(Value::List(items.iter().map(|item| nested_value(item, depth_left)).collect::<Result<_>>()?))
        }
        _ => number(text),
    };
    value
        .ok_or_else(|| invalid(format!("{text:.60} is not a value. Bytes are written {{\"hex\": \"00ff\"}}")))
}

fn number(text: &str) -> Option<Value> {
    let exact = || leaves::decimal_digits(text).map(|(digits, scale)| Value::Decimal(digits, scale));
    let rounded = || text.parse().ok().filter(|value: &f64| value.is_finite()).map(Value::Float);
    text.parse().ok().map(Value::Int).or_else(exact).or_else(rounded)
}
