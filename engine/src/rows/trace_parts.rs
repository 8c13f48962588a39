//! Tracing the parts of a type: which of them one pass offers, and what it learns from the answer.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::shape::{Kind, Member, Shape};
use super::trace::{Signal, Traced, Tracer, note};

impl Tracer<'_> {
    pub fn visit_elements<'de, V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        visitor.visit_seq(Elements { tracer: self, next: 0 })
    }

    pub fn visit_entry<'de, V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        visitor.visit_map(OneEntry { tracer: self, is_given: false })
    }

    pub fn visit_variant<'de, V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Traced<V::Value> {
        MapAccessDeserializer::new(OneVariant { tracer: self, name }).deserialize_enum("", &[], visitor)
    }

    /// Offers the fields that are required or not yet traced. Serde then names the first other one that it needs.
    pub fn visit_members<'de, V: Visitor<'de>>(self, visitor: V) -> Traced<V::Value> {
        let mut members = Members { tracer: self, offered: Vec::new(), is_done: false };
        let answer = visitor.visit_map(&mut members);
        members.learn(answer.as_ref().err());
        answer
    }
}

/// Whether the part takes some sample. An `Option` always takes `None`.
fn can_be_given(part: &Shape) -> bool {
    !part.rejects_samples || part.is_option
}

/// The one element of a sequence, or each part of a tuple.
struct Elements<'a> {
    tracer: Tracer<'a>,
    next: usize,
}

impl<'de> SeqAccess<'de> for Elements<'_> {
    type Error = Signal;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<Option<S::Value>> {
        if !self.tracer.shape.parts.get(self.next).is_some_and(can_be_given) {
            return Ok(None);
        }
        self.next += 1;
        self.tracer.part(self.next - 1, seed).map(Some)
    }
}

struct OneEntry<'a> {
    tracer: Tracer<'a>,
    is_given: bool,
}

impl<'de> MapAccess<'de> for OneEntry<'_> {
    type Error = Signal;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<Option<S::Value>> {
        if std::mem::replace(&mut self.is_given, true) || !self.tracer.shape.parts.iter().all(can_be_given) {
            return Ok(None);
        }
        self.tracer.part(0, seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<S::Value> {
        self.tracer.part(1, seed)
    }
}

/// An enum's variant, as a map from its name to its data.
struct OneVariant<'a> {
    tracer: Tracer<'a>,
    name: &'static str,
}

impl<'de> MapAccess<'de> for OneVariant<'_> {
    type Error = Signal;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<Option<S::Value>> {
        seed.deserialize(BorrowedStrDeserializer::new(self.name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<S::Value> {
        self.tracer.part(0, seed)
    }
}

struct Members<'a> {
    tracer: Tracer<'a>,
    /// The positions of the fields that this pass has offered.
    offered: Vec<usize>,
    /// Serde has taken every field, so a later error is about the struct as a whole.
    is_done: bool,
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Signal;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<Option<S::Value>> {
        let Shape { members, parts, .. } = &*self.tracer.shape;
        let is_offered = |at: &usize| {
            let member = &members[*at];
            !member.is_alias && (member.is_required || !member.is_traced) && can_be_given(&parts[*at])
        };
        let start = self.offered.last().map_or(0, |last| last + 1);
        let Some(at) = (start..members.len()).find(is_offered) else {
            self.is_done = true;
            return Ok(None);
        };
        self.offered.push(at);
        seed.deserialize(BorrowedStrDeserializer::new(members[at].name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Traced<S::Value> {
        let at = *self.offered.last().ok_or(Signal::Other)?;
        let discoveries = self.tracer.discoveries;
        let before = discoveries.get();
        let value = self.tracer.part(at, seed)?;
        if discoveries.get() == before {
            note(discoveries, &mut self.tracer.shape.members[at].is_traced, true);
        }
        Ok(value)
    }
}

impl Members<'_> {
    fn learn(self, answer: Option<&Signal>) {
        let discoveries = self.tracer.discoveries;
        let Shape { kind, members, parts, .. } = self.tracer.shape;
        // Flattened fields are found one at a time, so only the newest can be at fault.
        if let Some(Kind::Deferred(deferred)) = parts.last_mut().map(|last| &mut last.kind)
            && self.is_done
            && deferred.learn(answer)
        {
            return discoveries.set(discoveries.get() + 1);
        }
        match answer {
            Some(Signal::Missing(name)) => {
                if *kind == Kind::Flattened && members.iter().all(|member| member.name != *name) {
                    members.push(Member { name, ..Member::default() });
                    parts.push(Shape::default());
                }
                for member in members.iter_mut().filter(|member| member.name == *name) {
                    note(discoveries, &mut member.is_required, true);
                }
            }
            // Serde lists a field's names together, so the last two offered are both names of this field.
            Some(Signal::Duplicate(name)) => {
                for at in self.offered.iter().rev().take(2) {
                    let member = &mut members[*at];
                    member.is_traced = false;
                    let is_alias = member.name != *name;
                    note(discoveries, &mut member.is_alias, is_alias);
                }
            }
            _ => {}
        }
    }
}
