//! The deserializer of one cell of a batch.

use std::any::type_name;

use bergy_format::{Cell, Type, datum_text};
use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use super::access::{Elements, Entries, Fields};
use super::expected::is_struct;
use super::reader::{ColumnReader, Content, Misread};

#[derive(Clone, Copy)]
pub(super) struct CellReader<'a, 'de> {
    pub column: &'a ColumnReader<'de>,
    pub row: usize,
}

pub(super) type Read<T> = Result<T, Misread>;

impl<'de> CellReader<'_, 'de> {
    fn ty(&self) -> &'de Type {
        &self.column.field.ty
    }

    /// The value, unless it is null or nested.
    fn cell(&self) -> Option<Cell<'de>> {
        if let Content::Values(values) = &self.column.content { values.get(self.row) } else { None }
    }

    pub fn json(&self) -> Option<&'de str> {
        match self.column.content {
            Content::Json(texts) if !self.column.is_null(self.row) => Some(texts.value(self.row)),
            _ => None,
        }
    }

    /// A date or time is its count of ticks here, and a number of any type is taken if it is whole.
    fn integer<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let int = match (self.cell(), self.ty()) {
            (Some(Cell::Int(int)), _) => return visitor.visit_i64(int),
            (Some(Cell::Bool(flag)), _) => flag.into(),
            (Some(Cell::Float(float)), _) if float as i128 as f64 == float && float.abs() < 1e38 => {
                float as i128
            }
            (Some(Cell::Decimal(digits)), Type::Decimal { scale, .. })
                if digits % 10i128.pow((*scale).into()) == 0 =>
            {
                digits / 10i128.pow((*scale).into())
            }
            _ => return self.any(visitor),
        };
        match (i64::try_from(int), u64::try_from(int)) {
            (Ok(int), _) => visitor.visit_i64(int),
            (_, Ok(int)) => visitor.visit_u64(int),
            _ => visitor.visit_i128(int),
        }
    }

    fn boolean<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match (self.cell(), self.ty()) {
            (Some(Cell::Int(int @ (0 | 1))), Type::Int | Type::Long) => visitor.visit_bool(int == 1),
            _ => self.any(visitor),
        }
    }

    fn double<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.cell() {
            Some(cell @ Cell::Decimal(_)) => {
                visitor.visit_f64(datum_text(cell, self.ty()).parse().map_err(Misread::custom)?)
            }
            _ => self.any(visitor),
        }
    }

    fn float<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.cell() {
            Some(Cell::Float(double)) if double.is_finite() && (double as f32).is_infinite() => {
                Err(Misread::custom(format!("{double:e} is too large for an f32")))
            }
            _ => self.double(visitor),
        }
    }

    fn character<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.cell() {
            Some(Cell::Int(code)) if let Some(char) = u32::try_from(code).ok().and_then(char::from_u32) => {
                visitor.visit_char(char)
            }
            _ => self.any(visitor),
        }
    }

    fn text<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.cell() {
            Some(cell @ Cell::Decimal(_)) => visitor.visit_string(datum_text(cell, self.ty())),
            Some(Cell::Float(float)) if *self.ty() == Type::Float => {
                visitor.visit_string((float as f32).to_string())
            }
            Some(Cell::Float(double)) => visitor.visit_string(double.to_string()),
            _ => self.any(visitor),
        }
    }

    fn bytes<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.cell() {
            Some(Cell::Bytes(bytes)) => visitor.visit_borrowed_bytes(bytes),
            _ => self.any(visitor),
        }
    }

    fn sequence<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match (self.cell(), &self.column.content) {
            (Some(Cell::Bytes(bytes)), _) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            (_, Content::Struct(members)) if !self.column.is_null(self.row) => visitor.visit_seq(Elements(
                members.columns.iter().map(|column| CellReader { column, row: self.row }),
            )),
            _ => self.any(visitor),
        }
    }

    fn named_fields<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Read<V::Value> {
        match &self.column.content {
            Content::Struct(members) if !self.column.is_null(self.row) => {
                visitor.visit_map(Fields::new(members, fields, self.row))
            }
            _ => self.any(visitor),
        }
    }

    /// A variant with no data is its name, and one with data is JSON.
    fn variant<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let Some(Cell::Bytes(bytes)) = self.cell() else { return self.any(visitor) };
        let text = str::from_utf8(bytes).map_err(Misread::custom)?;
        if text.starts_with('{') && !variants.contains(&text) {
            return from_json(text, |json| json.deserialize_enum(name, variants, visitor));
        }
        visitor.visit_enum(text.into_deserializer())
    }

    /// The value in its own form. Serde has no dates, times, decimals or UUIDs, so those are text.
    fn any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let row = self.row;
        let rows = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let cell = match &self.column.content {
            _ if self.column.is_null(row) => None,
            Content::Values(values) => values.get(row),
            Content::Json(texts) => return from_json(texts.value(row), |json| json.deserialize_any(visitor)),
            Content::Struct(members) if is_struct(&visitor) => {
                return visitor.visit_map(Fields::flattened(members, row)?);
            }
            Content::Struct(members) => return visitor.visit_map(Fields::new(members, &[], row)),
            Content::List(offsets, column) => {
                return visitor.visit_seq(Elements(rows(offsets).map(|row| CellReader { column, row })));
            }
            Content::Map(offsets, pair) => return visitor.visit_map(Entries::new(pair, rows(offsets))),
        };
        let Some(cell) = cell else { return visitor.visit_none() };
        match (cell, self.ty()) {
            (Cell::Bool(flag), _) => visitor.visit_bool(flag),
            (Cell::Int(int), Type::Int | Type::Long) => visitor.visit_i64(int),
            // Programs that read rows as JSON values are promised ticks for times, and every digit for decimals.
            (Cell::Int(ticks), _) if is_json_value::<V::Value>() => visitor.visit_i64(ticks),
            (Cell::Decimal(_), ty) if is_json_value::<V::Value>() => {
                visitor.visit_string(datum_text(cell, ty))
            }
            (Cell::Float(float), Type::Float) => visitor.visit_f32(float as f32),
            (Cell::Float(double), _) => visitor.visit_f64(double),
            // A `u64` is stored as a decimal.
            (Cell::Decimal(digits), Type::Decimal { precision: 20, scale: 0 })
                if let Ok(int) = u64::try_from(digits) =>
            {
                visitor.visit_u64(int)
            }
            // The widest decimals have a scale that nobody chose for the value, so 19.99 stays 19.99.
            (_, ty @ Type::Decimal { precision: 38, scale: 1.. }) => {
                visitor.visit_str(datum_text(cell, ty).trim_end_matches('0').trim_end_matches('.'))
            }
            (Cell::Bytes(bytes), Type::String) => {
                visitor.visit_borrowed_str(str::from_utf8(bytes).map_err(Misread::custom)?)
            }
            (Cell::Bytes(bytes), Type::Binary | Type::Fixed(_)) => visitor.visit_borrowed_bytes(bytes),
            (_, ty) => visitor.visit_string(datum_text(cell, ty)),
        }
    }
}

fn is_json_value<T>() -> bool {
    type_name::<T>() == type_name::<serde_json::Value>()
}

type Json<'de> = serde_json::Deserializer<serde_json::de::StrRead<'de>>;

pub(super) fn from_json<'de, T>(
    text: &'de str,
    read: impl FnOnce(&mut Json<'de>) -> serde_json::Result<T>,
) -> Read<T> {
    let mut json = Json::from_str(text);
    read(&mut json).and_then(|value| json.end().map(|()| value)).map_err(Misread::custom)
}

/// Each method asks the JSON of a JSON column for the same thing, and otherwise calls the named reader.
macro_rules! requests {
    ($($method:ident($($argument:ident: $ty:ty),*) => $reader:ident($($passed:ident),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $ty,)* visitor: V) -> Read<V::Value> {
            match self.json() {
                Some(text) => from_json(text, |json| json.$method($($argument,)* visitor)),
                None => self.$reader($($passed,)* visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for CellReader<'_, 'de> {
    type Error = Misread;

    requests! {
        deserialize_any() => any(); deserialize_map() => any(); deserialize_identifier() => any();
        deserialize_bool() => boolean(); deserialize_char() => character();
        deserialize_i8() => integer(); deserialize_i16() => integer(); deserialize_i32() => integer();
        deserialize_i64() => integer(); deserialize_i128() => integer();
        deserialize_u8() => integer(); deserialize_u16() => integer(); deserialize_u32() => integer();
        deserialize_u64() => integer(); deserialize_u128() => integer();
        deserialize_f32() => float(); deserialize_f64() => double();
        deserialize_str() => text(); deserialize_string() => text();
        deserialize_bytes() => bytes(); deserialize_byte_buf() => bytes();
        deserialize_seq() => sequence(); deserialize_tuple(len: usize) => sequence();
        deserialize_tuple_struct(name: &'static str, len: usize) => sequence();
        deserialize_struct(name: &'static str, fields: &'static [&'static str]) => named_fields(fields);
        deserialize_enum(name: &'static str, variants: &'static [&'static str]) => variant(name, variants);
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.column.is_null(self.row) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }
}
