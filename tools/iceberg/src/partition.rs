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
        if self.position(field).is_some() || is_misread(field, &column.ty, layout) {
            return;
        }
        let (spelling, suffix, ty) = match field.transform {
            Transform::Identity => ("identity".into(), String::new(), column.ty.clone()),
            Transform::Year => ("year".into(), "_year".into(), Type::Int),
            Transform::Month => ("month".into(), "_month".into(), Type::Int),
            Transform::Day => ("day".into(), "_day".into(), Type::Date),
            Transform::Hour => ("hour".into(), "_hour".into(), Type::Int),
            Transform::Bucket(n) => (format!("bucket[{n}]"), format!("_bucket_{n}"), Type::Int),
            Transform::Truncate(n) => (format!("truncate[{n}]"), format!("_trunc_{n}"), column.ty.clone()),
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

/// Whether a reader in wide use would lose rows, or fail, if it were told of this field.
fn is_misread(field: &PartitionField, ty: &Type, layout: &Layout) -> bool {
    let mut values = (layout.pieces.iter())
        .flat_map(|piece| piece.spec.fields.iter().zip(&piece.partition))
        .filter(|(other, _)| other.source == field.source && other.transform == field.transform)
        .filter_map(|(_, value)| value.as_ref());
    match (field.transform, ty) {
        // Readers take the column's value from the partition, where -0.0 has become 0.0. Java orders
        // UUIDs as signed numbers.
        (Transform::Identity, _) => is_float(ty) || *ty == Type::Uuid,
        // Before 1970, DuckDB and Daft round towards it instead of down.
        (Transform::Year | Transform::Month | Transform::Day | Transform::Hour, _) => {
            values.any(|value| matches!(value, Datum::Int(..0)))
        }
        // Daft hashes negative decimals wrongly, and times and fixed bytes not at all. DuckDB misses UUIDs.
        (Transform::Bucket(_), Type::Decimal { .. } | Type::Time | Type::Fixed(_) | Type::Uuid) => true,
        // DuckDB fails on a negative decimal, and on any under IN.
        (Transform::Truncate(_), Type::Decimal { .. }) => true,
        // Daft counts bytes instead of characters.
        (Transform::Truncate(_), Type::String) => {
            values.any(|value| matches!(value, Datum::Bytes(text) if !text.is_ascii()))
        }
        _ => false,
    }
}
