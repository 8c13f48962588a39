//! Finding the columns of a Rust type, by deserializing it from made-up values and noting what it asks for.
//!
//! One pass stops at the first error, and errors are how serde says that a field has no default. So passes are made
//! until one learns nothing, each steered by the [`Shape`] that the earlier ones left.

use std::any::type_name;
use std::cell::Cell;
use std::fmt;

use arrow_schema::FieldRef;
use bergy_format::{Type, limits};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, Unexpected, Visitor};

use super::expected::{Sample, UNSIGNED_64, column_for, is_struct, words};
use super::shape::{Deferred, Kind, Member, Shape};
use crate::{Error, Result};

/// The columns for rows of the type `T`.
pub(crate) fn fields_of<T: DeserializeOwned>() -> Result<Vec<FieldRef>> {
    let mut shape = Shape::default();
    let discoveries = Cell::new(0);
    // A pass that is not the last learns a fact, and a field has only a few. A type whose requests vary is cut short.
    for _ in 0..8 * limits::COLUMNS {
        let before = discoveries.get();
        let _ = T::deserialize(Tracer {
            shape: &mut shape,
            discoveries: &discoveries,
            within: None,
            may_defer: false,
        });
        if discoveries.get() == before {
            break;
        }
    }
    let columns = shape.columns().ok_or_else(|| {
        Error::invalid(format!(
            "cannot tell the columns from {}, which is not a struct with fields. Use TableDef::new with a schema",
            type_name::<T>()
        ))
    })?;
    Ok(columns.iter().map(|field| field.to_arrow().into()).collect())
}

/// Why a pass stopped.
#[derive(Debug)]
pub(super) enum Signal {
    Missing(&'static str),
    Duplicate(&'static str),
    /// A sample was of the wrong type, and this was wanted.
    Expected(String),
    /// A sample named none of these variants.
    Variants(&'static [&'static str]),
    Other,
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Signal {}

impl de::Error for Signal {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::Duplicate(name)
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Expected(words(expected))
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> Self {
        Self::Variants(variants)
    }
}

pub(super) type Traced<T> = std::result::Result<T, Signal>;

/// The types that enclose a value, innermost first.
pub(super) struct Enclosing<'a> {
    name: &'static str,
    outer: Option<&'a Enclosing<'a>>,
}

pub(super) struct Tracer<'a> {
    pub shape: &'a mut Shape,
    /// How many facts all passes have learned.
    pub discoveries: &'a Cell<usize>,
    within: Option<&'a Enclosing<'a>>,
    /// It is a field of a struct that uses `flatten`.
    may_defer: bool,
}

/// Stores `value`, and counts a discovery if it is new.
pub(super) fn note<T: PartialEq>(discoveries: &Cell<usize>, slot: &mut T, value: T) {
    if *slot != value {
        *slot = value;
        discoveries.set(discoveries.get() + 1);
    }
}

impl Tracer<'_> {
    /// Traces one of the parts. If it fails and nothing was learned, it would fail the same way for ever.
    pub fn part<'de, S: DeserializeSeed<'de>>(&mut self, at: usize, seed: S) -> Traced<S::Value> {
        let may_defer = self.shape.kind == Kind::Flattened;
        let shape = self.shape.parts.get_mut(at).ok_or(Signal::Other)?;
        let discoveries = self.discoveries;
        let before = discoveries.get();
        seed.deserialize(Tracer { shape, discoveries, within: self.within, may_defer }).map_err(|_| {
            if discoveries.get() == before {
                note(discoveries, &mut shape.rejects_samples, true);
            }
            Signal::Other
        })
    }

    /// Notes a type that has parts, and has `visit` walk them. A type inside itself has no end, so there it is JSON.
    fn compound<'de, V: Visitor<'de>>(
        self,
        kind: Kind,
        parts: usize,
        visitor: V,
        visit: impl FnOnce(Tracer<'_>, V) -> Traced<V::Value>,
    ) -> Traced<V::Value> {
        let name = type_name::<V>();
        if std::iter::successors(self.within, |inner| inner.outer).any(|outer| outer.name == name) {
            return Err(Signal::Other);
        }
        note(self.discoveries, &mut self.shape.kind, kind);
        if self.shape.parts.len() < parts {
            self.shape.parts.resize_with(parts, Shape::default);
        }
        let within = Enclosing { name, outer: self.within };
        visit(Tracer { within: Some(&within), ..self }, visitor)
    }

    fn single<'de, V: Visitor<'de>>(self, kind: Kind, sample: Sample, visitor: V) -> Traced<V::Value> {
        note(self.discoveries, &mut self.shape.kind, kind);
        match sample {
            Sample::Unit => visitor.visit_unit(),
            Sample::Bool => visitor.visit_bool(false),
            Sample::Int => visitor.visit_u8(1),
            Sample::Text(text) => visitor.visit_borrowed_str(text),
            Sample::EmptyList => visitor.visit_seq(SeqDeserializer::new(std::iter::empty::<()>())),
            Sample::EmptyMap => visitor.visit_map(MapDeserializer::new(std::iter::empty::<((), ())>())),
        }
    }
}

macro_rules! singles {
    ($($($method:ident)+ => $kind:expr, $sample:expr;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
            self.single($kind, $sample, visitor)
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Signal;

    singles! {
        deserialize_bool => Kind::Single(Type::Boolean), Sample::Bool;
        deserialize_u8 => Kind::Byte, Sample::Int;
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_u16 => Kind::Single(Type::Int), Sample::Int;
        deserialize_i64 deserialize_u32 => Kind::Single(Type::Long), Sample::Int;
        deserialize_u64 => Kind::Single(UNSIGNED_64), Sample::Int;
        deserialize_i128 deserialize_u128 => Kind::Single(Type::Decimal { precision: 38, scale: 0 }), Sample::Int;
        deserialize_f32 => Kind::Single(Type::Float), Sample::Int;
        deserialize_f64 => Kind::Single(Type::Double), Sample::Int;
        deserialize_char => Kind::Single(Type::Long), Sample::Text("a");
        deserialize_bytes deserialize_byte_buf => Kind::Single(Type::Binary), Sample::Text("");
        deserialize_unit deserialize_ignored_any => Kind::Json, Sample::Unit;
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        let (ty, sample) = column_for(&words(&visitor)).unwrap_or((Type::String, Sample::Text("")));
        self.single(Kind::Single(ty), sample, visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        let words = words(&visitor);
        let (kind, sample) = match (column_for(&words), &self.shape.kind) {
            (Some((ty, sample)), _) => (Kind::Single(ty), sample),
            (None, Kind::Deferred(deferred)) => (self.shape.kind.clone(), deferred.sample),
            (None, _) if self.may_defer && words == "any value" => {
                (Kind::Deferred(Deferred::default()), Sample::Unit)
            }
            (None, _) => (Kind::Json, Sample::Unit),
        };
        self.single(kind, sample, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        note(self.discoveries, &mut self.shape.is_option, true);
        if self.shape.rejects_samples { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Traced<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Traced<V::Value> {
        let kind = self.shape.kind.clone();
        self.compound(kind, 0, visitor, |tracer, visitor| visitor.visit_newtype_struct(tracer))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        self.compound(Kind::List, 1, visitor, |tracer, visitor| tracer.visit_elements(visitor))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Traced<V::Value> {
        let kind = if words(&visitor).starts_with("an array") { Kind::Array } else { Kind::Tuple };
        self.compound(kind, len, visitor, |tracer, visitor| tracer.visit_elements(visitor))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Traced<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        match is_struct(&visitor) {
            true => {
                self.compound(Kind::Flattened, 0, visitor, |tracer, visitor| tracer.visit_members(visitor))
            }
            false => self.compound(Kind::Map, 2, visitor, |tracer, visitor| tracer.visit_entry(visitor)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Traced<V::Value> {
        if words(&visitor).starts_with("adjacently tagged enum") {
            return self.deserialize_unit(visitor);
        }
        self.compound(Kind::Struct, fields.len(), visitor, |tracer, visitor| {
            if tracer.shape.members.is_empty() {
                tracer.shape.members =
                    fields.iter().map(|name| Member { name, ..Member::default() }).collect();
            }
            tracer.visit_members(visitor)
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Traced<V::Value> {
        let first = variants.first().copied().unwrap_or_default();
        self.compound(Kind::Single(Type::String), 1, visitor, |tracer, visitor| {
            tracer.visit_variant(first, visitor)
        })
    }
}
