//! Partition specs, cut down to the fields that Iceberg's readers get right.
//!
//! Leaving a field out is always sound: a file in a fine partition also lies in the coarser one.

use bergy::layout::{Datum, Layout, PartitionField, PartitionSpec, Piece, Transform};
use bergy::{FieldId, Type};
use serde_json::{Value, json};

use crate::schema::{Schema, is_float, is_nanoseconds};

const FIRST_FIELD_ID: usize = 1000;

/// One transform of one column. It has the same id and name in every spec.
pub struct Key {
    pub id: usize,
    pub name: String,
    /// The type of its values.
    pub ty: Type,
    source: FieldId,
    transform: Transform,
    /// The transform, as metadata spells it.
    spelling: String,
    /// Whether the store has its values in nanoseconds.
    nanoseconds: bool,
}

/// A spec, by its id, and a value for each of its keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub spec: usize,
    pub values: Vec<Option<Datum>>,
}

#[derive(Default)]
pub struct Specs {
    keys: Vec<Key>,
    /// Positions in `keys`. A spec's id is its own position, and the table's present spec is first.
    specs: Vec<Vec<usize>>,
}

impl Specs {
    pub fn of(layout: &Layout, schema: &Schema) -> Self {
        let mut all = Self::default();
        for spec in std::iter::once(&layout.spec).chain(layout.pieces.iter().map(|piece| &piece.spec)) {
            spec.fields.iter().for_each(|field| all.add_key(field, layout, schema));
            let keys = all.keys_of(spec);
            if !all.specs.contains(&keys) {
                all.specs.push(keys);
            }
        }
        all
    }

    fn add_key(&mut self, field: &PartitionField, layout: &Layout, schema: &Schema) {
        let mut columns = schema.columns.iter().zip(&layout.columns);
        // An old spec may name a column that has been dropped since.
        let Some((column, stored)) = columns.find(|(column, _)| column.id == field.source) else { return };
        let identity = field.transform == Transform::Identity;
        // Readers take an identity column's value from the partition, where -0.0 has become 0.0,
        // and they disagree about the order of UUIDs.
        if self.position(field).is_some() || identity && (is_float(&column.ty) || column.ty == Type::Uuid) {
            return;
        }
        let (spelling, suffix, ty) = match field.transform {
            Transform::Identity => ("identity".into(), String::new(), column.ty.clone()),
            Transform::Year => ("year".into(), "_year".into(), Type::Int),
            Transform::Month => ("month".into(), "_month".into(), Type::Int),
            Transform::Day => ("day".into(), "_day".into(), Type::Date),
            Transform::Hour => ("hour".into(), "_hour".into(), Type::Int),
            Transform::Bucket(n) => (format!("bucket[{n}]"), format!("_bucket_{n}"), Type::Int),
            Transform::Truncate(n) if !outgrows(field, &column.ty, layout) => {
                (format!("truncate[{n}]"), format!("_trunc_{n}"), column.ty.clone())
            }
            _ => return,
        };
        // Only an identity field may share a column's name.
        let mut name = format!("{}{suffix}", column.name);
        while !identity
            && (schema.columns.iter().any(|c| c.name == name) || self.keys.iter().any(|k| k.name == name))
        {
            name.push('_');
        }
        self.keys.push(Key {
            id: FIRST_FIELD_ID + self.keys.len(),
            name,
            ty,
            source: field.source,
            transform: field.transform,
            spelling,
            nanoseconds: identity && is_nanoseconds(&stored.ty),
        });
    }

    fn position(&self, field: &PartitionField) -> Option<usize> {
        self.keys.iter().position(|key| key.source == field.source && key.transform == field.transform)
    }

    fn keys_of(&self, spec: &PartitionSpec) -> Vec<usize> {
        spec.fields.iter().filter_map(|field| self.position(field)).collect()
    }

    pub fn partition_of(&self, piece: &Piece) -> Partition {
        let values = piece.spec.fields.iter().zip(&piece.partition).filter_map(|(field, value)| {
            Some(match (self.keys[self.position(field)?].nanoseconds, value) {
                // Where this is inexact, the piece's rows are refused when they are written out.
                (true, Some(Datum::Int(nanoseconds))) => Some(Datum::Int(nanoseconds / 1000)),
                _ => value.clone(),
            })
        });
        let keys = self.keys_of(&piece.spec);
        Partition {
            spec: self.specs.iter().take_while(|spec| **spec != keys).count(),
            values: values.collect(),
        }
    }

    pub fn ids(&self) -> std::ops::Range<usize> {
        0..self.specs.len()
    }

    pub fn keys(&self, spec: usize) -> impl Iterator<Item = &Key> {
        self.specs[spec].iter().map(|&key| &self.keys[key])
    }

    pub fn last_field_id(&self) -> usize {
        FIRST_FIELD_ID + self.keys.len() - 1
    }

    pub fn fields_json(&self, spec: usize) -> Value {
        let field = |k: &Key| json!({"name": k.name, "transform": k.spelling, "source-id": k.source.0, "field-id": k.id});
        self.keys(spec).map(field).collect()
    }
}

/// Truncation floors, so it can give a negative decimal more digits than its type has.
fn outgrows(field: &PartitionField, ty: &Type, layout: &Layout) -> bool {
    let Type::Decimal { precision, .. } = ty else { return false };
    let limit = 10_i128.saturating_pow((*precision).into());
    let mut values = layout.pieces.iter().flat_map(|piece| piece.spec.fields.iter().zip(&piece.partition));
    values.any(|(other, value)| {
        other.source == field.source && matches!(value, Some(Datum::Decimal(v)) if *v <= -limit)
    })
}
