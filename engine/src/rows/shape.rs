//! What tracing has learned of a Rust type so far, and the columns that follow from it.

use bergy_format::{Field, Type};

use super::expected::{Sample, column_for};
use super::trace::Signal;
use super::{REST_COLUMN, json_type};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub kind: Kind,
    pub is_option: bool,
    /// It takes no sample that is known, so it is left out where that is possible.
    pub rejects_samples: bool,
    /// An element, a key and a value, the parts of a tuple, a struct's fields, or the data of an enum's first variant.
    pub parts: Vec<Shape>,
    /// For a struct, one for each of `parts`.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Kind {
    /// It has no fixed shape, or none that serde tells.
    #[default]
    Json,
    Single(Type),
    /// A `u8`, of which a sequence is bytes.
    Byte,
    List,
    Map,
    Tuple,
    /// `[T; N]`
    Array,
    Struct,
    /// A struct that uses `flatten`. Serde names its fields only by finding them missing.
    Flattened,
    /// A field that serde puts aside to read later, so that its type shows only in what it says of a wrong sample.
    Deferred(Deferred),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Member {
    pub name: &'static str,
    /// Serde has found it missing, so it has no default.
    pub is_required: bool,
    /// It is only another name of a field.
    pub is_alias: bool,
    /// Nothing more can be learned inside it.
    pub is_traced: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Deferred {
    pub sample: Sample,
    /// `None` is JSON.
    ty: Option<Type>,
    /// For an enum, the variants after the one that is the sample.
    untried_variants: &'static [&'static str],
    unit_variant: Option<&'static str>,
}

impl Deferred {
    /// Takes in how its struct answered the sample. Gives whether to try another before looking for more fields.
    pub fn learn(&mut self, answer: Option<&Signal>) -> bool {
        match (self.sample, answer) {
            (Sample::Unit, Some(Signal::Expected(words))) => {
                let (ty, sample) = match words.as_str() {
                    "a sequence" => (None, Sample::EmptyList),
                    "a map" => (None, Sample::EmptyMap),
                    // An enum, which answers a wrong name with the right ones.
                    "string or map" => (None, Sample::Text("")),
                    _ => column_for(words).map_or((None, Sample::Unit), |(ty, sample)| (Some(ty), sample)),
                };
                self.ty = ty;
                self.sample = sample;
                sample != Sample::Unit
            }
            (Sample::Text(""), Some(Signal::Variants(all @ [_, ..]))) if self.ty.is_none() => {
                self.ty = Some(Type::String);
                self.untried_variants = all;
                self.next_variant()
            }
            (Sample::Text(variant), Some(Signal::Expected(_))) if self.unit_variant != Some(variant) => {
                // The variant has data, which serde would not read back from text here.
                self.ty = None;
                self.next_variant()
            }
            (Sample::Text(variant), _) if !self.untried_variants.is_empty() => {
                self.unit_variant = Some(variant);
                self.next_variant()
            }
            _ => false,
        }
    }

    /// After the last variant, it goes back to one that was taken.
    fn next_variant(&mut self) -> bool {
        let next = self.untried_variants.split_off_first().copied().or(self.unit_variant);
        next.inspect(|variant| self.sample = Sample::Text(variant)).is_some()
    }
}

impl Shape {
    /// The columns, if this is the shape of a row.
    pub fn columns(&self) -> Option<Vec<Field>> {
        let named = self.members.iter().zip(&self.parts).filter(|(member, _)| !member.is_alias);
        let named = named.map(|(member, part)| part.field(member.name, member.is_required));
        let fields: Vec<_> = match self.kind {
            Kind::Struct => named.collect(),
            Kind::Flattened => named.chain([Field::new(REST_COLUMN, json_type())]).collect(),
            Kind::Tuple | Kind::Array => {
                self.parts.iter().enumerate().map(|(at, part)| part.field(&at.to_string(), true)).collect()
            }
            _ => return None,
        };
        Some(fields).filter(|fields| !fields.is_empty())
    }

    fn field(&self, name: &str, is_required: bool) -> Field {
        let mut field = Field::new(name, self.ty());
        field.required = is_required && !self.is_option;
        field
    }

    fn ty(&self) -> Type {
        let is_byte = |part: &Self| part.kind == Kind::Byte && !part.is_option;
        match (&self.kind, &self.parts[..]) {
            (Kind::Single(ty) | Kind::Deferred(Deferred { ty: Some(ty), .. }), _) => ty.clone(),
            (Kind::Byte, _) => Type::Int,
            (Kind::List, [element]) if is_byte(element) => Type::Binary,
            (Kind::List, [element]) => Type::List(element.field("element", true).into()),
            (Kind::Array, [first, ..]) if is_byte(first) => Type::Fixed(self.parts.len() as u32),
            (Kind::Map, [key, value]) => {
                let mut key = key.field("key", true);
                key.required = true;
                Type::Map(key.into(), value.field("value", true).into())
            }
            _ => self.columns().map_or_else(json_type, Type::Struct),
        }
    }
}
