//! Partition specs, cut down to the fields that Iceberg's readers get right.
//!
//! Leaving a field out is always sound: a file in a fine partition also lies in the coarser one.

use bergy::layout::{Datum, Layout, PartitionField, PartitionSpec, Piece, Transform};
use bergy::{FieldId, Type};
use serde::{Deserialize, Serialize};

use crate::previous::Metadata;
use crate::schema::{Schema, is_float, is_nanoseconds};

const FIRST_FIELD_ID: u32 = 1000;

/// A spec as a metadata file has it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecRecord {
    pub spec_id: u32,
    pub fields: Vec<FieldRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct FieldRecord {
    pub name: String,
    transform: String,
    pub source_id: u32,
    field_id: u32,
}

/// One transform of one column. It has the same id and name in every spec.
pub struct Key {
    pub id: u32,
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

/// A spec, by its position in [`Specs`], and a value for each of its keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub spec: usize,
    pub values: Vec<Option<Datum>>,
}

/// The specs of one snapshot. Those that the previous one has keep their ids, and so do their fields.
pub struct Specs {
    keys: Vec<Key>,
    /// The table's present spec is first.
    specs: Vec<Spec>,
    earlier: Vec<SpecRecord>,
    pub last_field_id: u32,
}

struct Spec {
    id: u32,
    /// Positions in `Specs::keys`.
    keys: Vec<usize>,
}

impl Specs {
    pub fn of(layout: &Layout, schema: &Schema, previous: Option<&Metadata>) -> Self {
        let mut all = Self {
            keys: Vec::new(),
            specs: Vec::new(),
            earlier: previous.map(|previous| previous.partition_specs.clone()).unwrap_or_default(),
            last_field_id: previous.map_or(FIRST_FIELD_ID - 1, |previous| previous.last_partition_id),
        };
        let mut seen = Vec::new();
        for spec in std::iter::once(&layout.spec).chain(layout.pieces.iter().map(|piece| &piece.spec)) {
            if seen.contains(&spec) {
                continue;
            }
            seen.push(spec);
            spec.fields.iter().for_each(|field| all.add_key(field, layout, schema));
            let keys = all.keys_of(spec);
            if all.specs.iter().all(|spec| spec.keys != keys) {
                all.specs.push(Spec { id: all.spec_id(&keys), keys });
            }
        }
        all
    }

    fn spec_id(&self, keys: &[usize]) -> u32 {
        let is_same = |old: &&SpecRecord| {
            old.fields.iter().map(|field| field.field_id).eq(keys.iter().map(|&key| self.keys[key].id))
        };
        let taken = self.earlier.iter().map(|old| old.spec_id).chain(self.specs.iter().map(|spec| spec.id));
        let unused = taken.max().map_or(0, |highest| highest.saturating_add(1));
        self.earlier.iter().find(is_same).map_or(unused, |old| old.spec_id)
    }

    fn field_id(&mut self, source: FieldId, transform: &str) -> u32 {
        let mut earlier = self.earlier.iter().flat_map(|spec| &spec.fields);
        if let Some(old) = earlier.find(|old| old.source_id == source.0 && old.transform == transform) {
            return old.field_id;
        }
        self.last_field_id = self.last_field_id.saturating_add(1);
        self.last_field_id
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
        let id = self.field_id(field.source, &spelling);
        self.keys.push(Key {
            id,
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
            spec: self.specs.iter().take_while(|spec| spec.keys != keys).count(),
            values: values.collect(),
        }
    }

    pub fn id(&self, spec: usize) -> u32 {
        self.specs[spec].id
    }

    pub fn keys(&self, spec: usize) -> impl Iterator<Item = &Key> {
        self.specs[spec].keys.iter().map(|&key| &self.keys[key])
    }

    pub fn record(&self, spec: usize) -> SpecRecord {
        let field = |key: &Key| FieldRecord {
            name: key.name.clone(),
            transform: key.spelling.clone(),
            source_id: key.source.0,
            field_id: key.id,
        };
        SpecRecord { spec_id: self.id(spec), fields: self.keys(spec).map(field).collect() }
    }

    pub fn records(&self) -> Vec<SpecRecord> {
        (0..self.specs.len()).map(|spec| self.record(spec)).collect()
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
