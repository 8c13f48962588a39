//! The serializer that makes an [`Item`].

use std::fmt;

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::item::Item;

#[derive(Debug)]
pub(super) struct Unserializable(pub String);

impl fmt::Display for Unserializable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unserializable {}

impl ser::Error for Unserializable {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self(why.to_string())
    }
}

type Made<T = Item> = std::result::Result<T, Unserializable>;

pub(super) struct Itemizer;

macro_rules! single_values {
    ($($method:ident($ty:ty) $variant:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $ty) -> Made {
            Ok(Item::$variant(value.into()))
        }
    )*};
}

impl Serializer for Itemizer {
    type Ok = Item;
    type Error = Unserializable;
    type SerializeSeq = Elements;
    type SerializeTuple = Elements;
    type SerializeTupleStruct = Elements;
    type SerializeTupleVariant = Tagged<Elements>;
    type SerializeMap = Entries;
    type SerializeStruct = Members;
    type SerializeStructVariant = Tagged<Members>;

    single_values! {
        serialize_bool(bool) Bool; serialize_char(char) Char; serialize_bytes(&[u8]) Bytes;
        serialize_i8(i8) Int; serialize_i16(i16) Int; serialize_i32(i32) Int; serialize_i64(i64) Int;
        serialize_u8(u8) Byte; serialize_u16(u16) Int; serialize_u32(u32) Int; serialize_u64(u64) Int;
        serialize_i128(i128) Int; serialize_f32(f32) Float; serialize_f64(f64) Double;
    }

    fn serialize_u128(self, value: u128) -> Made {
        value.try_into().map(Item::Int).map_err(|_| Unserializable(format!("{value} has too many digits")))
    }

    fn serialize_str(self, text: &str) -> Made {
        Ok(Item::Text(text.to_owned().into()))
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, value: &T) -> Made {
        // Room for a timestamp or a UUID, which are written in many small pieces.
        let mut text = String::with_capacity(40);
        fmt::write(&mut text, format_args!("{value}")).map_err(ser::Error::custom)?;
        Ok(Item::Text(text.into()))
    }

    fn serialize_none(self) -> Made {
        Ok(Item::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Made {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Made {
        Ok(Item::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Made {
        Ok(Item::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Made {
        Ok(Item::Text(variant.into()))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Made {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        data: &T,
    ) -> Made {
        Ok(Item::Variant(variant, data.serialize(self)?.into()))
    }

    fn serialize_seq(self, _: Option<usize>) -> Made<Elements> {
        Ok(Elements::default())
    }

    fn serialize_tuple(self, _: usize) -> Made<Elements> {
        Ok(Elements::default())
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Made<Elements> {
        Ok(Elements::default())
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Made<Tagged<Elements>> {
        Ok(Tagged { variant, data: Elements::default() })
    }

    fn serialize_map(self, _: Option<usize>) -> Made<Entries> {
        Ok(Entries(Vec::new()))
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, len: usize) -> Made<Members> {
        Ok(Members(Vec::with_capacity(len)))
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        len: usize,
    ) -> Made<Tagged<Members>> {
        Ok(Tagged { variant, data: Members(Vec::with_capacity(len)) })
    }
}

/// The elements are in `bytes` for as long as all of them are `u8`s, and in `items` after that.
#[derive(Default)]
pub(super) struct Elements {
    bytes: Vec<u8>,
    items: Vec<Item>,
}

impl Elements {
    fn push<T: Serialize + ?Sized>(&mut self, element: &T) -> Made<()> {
        match element.serialize(Itemizer)? {
            Item::Byte(byte) if self.items.is_empty() => self.bytes.push(byte),
            item => self.items.extend(self.bytes.drain(..).map(Item::Byte).chain([item])),
        }
        Ok(())
    }

    fn finish(self) -> Item {
        if self.bytes.is_empty() { Item::List(self.items) } else { Item::Bytes(self.bytes) }
    }
}

macro_rules! sequences {
    ($($name:ident $method:ident;)*) => {$(
        impl ser::$name for Elements {
            type Ok = Item;
            type Error = Unserializable;

            fn $method<T: Serialize + ?Sized>(&mut self, element: &T) -> Made<()> {
                self.push(element)
            }

            fn end(self) -> Made {
                Ok(self.finish())
            }
        }
    )*};
}

sequences! {
    SerializeSeq serialize_element; SerializeTuple serialize_element; SerializeTupleStruct serialize_field;
}

pub(super) struct Entries(Vec<(Item, Item)>);

impl ser::SerializeMap for Entries {
    type Ok = Item;
    type Error = Unserializable;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Made<()> {
        self.0.push((key.serialize(Itemizer)?, Item::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Made<()> {
        let (_, slot) = self.0.last_mut().ok_or_else(|| ser::Error::custom("a map's value has no key"))?;
        *slot = value.serialize(Itemizer)?;
        Ok(())
    }

    fn end(self) -> Made {
        Ok(Item::Map(self.0))
    }
}

pub(super) struct Members(Vec<(&'static str, Item)>);

impl ser::SerializeStruct for Members {
    type Ok = Item;
    type Error = Unserializable;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Made<()> {
        self.0.push((name, value.serialize(Itemizer)?));
        Ok(())
    }

    fn end(self) -> Made {
        Ok(Item::Struct(self.0))
    }
}

/// The data of an enum's variant.
pub(super) struct Tagged<T> {
    variant: &'static str,
    data: T,
}

impl ser::SerializeTupleVariant for Tagged<Elements> {
    type Ok = Item;
    type Error = Unserializable;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, element: &T) -> Made<()> {
        self.data.push(element)
    }

    fn end(self) -> Made {
        Ok(Item::Variant(self.variant, self.data.finish().into()))
    }
}

impl ser::SerializeStructVariant for Tagged<Members> {
    type Ok = Item;
    type Error = Unserializable;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Made<()> {
        ser::SerializeStruct::serialize_field(&mut self.data, name, value)
    }

    fn end(self) -> Made {
        Ok(Item::Variant(self.variant, Item::Struct(self.data.0).into()))
    }
}
