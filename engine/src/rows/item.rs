//! A Rust value as serde shows it, before it meets a column.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use super::itemizer::{Itemizer, Unserializable};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) enum Item {
    Null,
    Bool(bool),
    /// A `u8`, which a sequence gathers into [`Item::Bytes`].
    Byte(u8),
    Int(i128),
    Float(f32),
    Double(f64),
    Char(char),
    /// Text, or the name of a variant that has no data.
    Text(Cow<'static, str>),
    Bytes(Vec<u8>),
    /// A sequence or a tuple.
    List(Vec<Item>),
    Struct(Vec<(&'static str, Item)>),
    /// A map, or a struct that uses `flatten`.
    Map(Vec<(Item, Item)>),
    Variant(&'static str, Box<Item>),
}

impl Item {
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        value.serialize(Itemizer).map_err(|Unserializable(why)| Error::invalid(why))
    }

    /// Refuses what JSON would not give back.
    pub fn to_json(&self) -> Result<String> {
        self.check_json(0)?;
        serde_json::to_string(self).map_err(Error::external)
    }

    fn check_json(&self, depth: usize) -> Result<()> {
        /// Below the 128 levels that `serde_json` reads.
        const MOST_LEVELS: usize = 120;
        let check = |item: &Self| item.check_json(depth + 1);
        let finite = |is_finite: bool| match is_finite {
            true => Ok(()),
            false => Err(Error::invalid("it is stored as JSON, which has no NaN or infinity")),
        };
        match self {
            _ if depth > MOST_LEVELS => {
                Err(Error::invalid(format!("it is stored as JSON, which nests at most {MOST_LEVELS} deep")))
            }
            Self::Float(float) => finite(float.is_finite()),
            Self::Double(double) => finite(double.is_finite()),
            Self::List(items) => items.iter().try_for_each(check),
            Self::Struct(fields) => fields.iter().try_for_each(|(_, item)| check(item)),
            Self::Map(entries) => entries.iter().try_for_each(|(_, item)| check(item)),
            Self::Variant(_, data) => check(data),
            _ => Ok(()),
        }
    }
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Byte(byte) => out.serialize_u8(*byte),
            Self::Int(int) => out.serialize_i128(*int),
            Self::Float(float) => out.serialize_f32(*float),
            Self::Double(double) => out.serialize_f64(*double),
            Self::Char(char) => out.serialize_char(*char),
            Self::Text(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::List(items) => out.collect_seq(items),
            Self::Struct(fields) => out.collect_map(fields.iter().map(|(name, item)| (name, item))),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, item)| (key, item))),
            Self::Variant(name, data) => out.collect_map([(name, data)]),
        }
    }
}
