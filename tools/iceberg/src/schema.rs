//! The table's schema as format version 2 can say it: no nanoseconds and no defaults.

use std::sync::Arc;

use arrow_cast::cast;
use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::{self, SchemaRef};
use bergy::layout::Layout;
use bergy::{Error, ErrorKind, Field, FieldId, Result, Type};
use serde_json::{Value, json};

use crate::previous::Metadata;

/// The most digits of a decimal that Parquet stores as an integer.
const INTEGER_DIGITS: u8 = 18;

pub struct Schema {
    pub id: u32,
    /// With microseconds in place of nanoseconds.
    pub columns: Vec<Field>,
    pub arrow: SchemaRef,
    identifier: Vec<FieldId>,
}

impl Schema {
    /// It keeps the id of the previous snapshot's schema if it is the same.
    pub fn of(layout: &Layout, previous: Option<&Metadata>) -> Self {
        let mut columns = layout.columns.clone();
        columns.iter_mut().for_each(to_microseconds);
        let arrow =
            Arc::new(arrow_schema::Schema::new(columns.iter().map(Field::to_arrow).collect::<Vec<_>>()));
        // Iceberg's rules for identifier fields are stricter than those for a primary key.
        let may_identify = |id: &FieldId| {
            columns.iter().any(|c| c.id == *id && c.required && !c.ty.is_nested() && !is_float(&c.ty))
        };
        let identifier =
            if layout.primary_key.iter().all(may_identify) { layout.primary_key.clone() } else { vec![] };
        let id = previous.map_or(0, |previous| previous.current_schema_id);
        let mut schema = Self { id, columns, arrow, identifier };
        if previous.is_some_and(|previous| *previous.schema() != schema.to_json()) {
            schema.id = id.wrapping_add(1);
        }
        schema
    }

    /// For each column, all that decides what a file written under this schema holds.
    pub fn signature(&self) -> Vec<String> {
        let describe = |column: &Field| json!([column.id.0, type_json(&column.ty), column.default_text()]);
        self.columns.iter().map(|column| describe(column).to_string()).collect()
    }

    /// Whether a file written under the signature `old` differs only by lacking columns that read as null.
    pub fn reads_as_written(&self, old: &[String]) -> bool {
        let new = self.signature();
        let mut columns = self.columns.iter().zip(&new);
        old.iter().all(|column| new.contains(column))
            && columns.all(|(column, signature)| old.contains(signature) || may_be_absent(column))
    }

    pub fn to_json(&self) -> Value {
        let identifier: Vec<_> = self.identifier.iter().map(|id| id.0).collect();
        json!({"type": "struct", "schema-id": self.id, "identifier-field-ids": identifier, "fields": fields_json(&self.columns)})
    }

    pub fn last_column_id(&self) -> u32 {
        fn highest(field: &Field) -> u32 {
            field.ty.children().into_iter().map(highest).fold(field.id.0, u32::max)
        }
        self.columns.iter().map(highest).max().unwrap_or(0)
    }

    /// A batch of the table in this schema, unless that would lose a digit.
    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.arrow.fields()).map(|(column, field)| {
            if column.data_type() == field.data_type() {
                return Ok(column.clone());
            }
            let converted = cast(column, field.data_type())?;
            if cast(&converted, column.data_type())? == column.clone() {
                return Ok(converted);
            }
            let message = format!(
                "cannot export column {:?}: it has timestamps finer than a microsecond, which Iceberg v2 \
                 cannot hold. Round them or drop the column first",
                field.name()
            );
            Err(Error::new(ErrorKind::InvalidInput, message))
        });
        Ok(RecordBatch::try_new(self.arrow.clone(), columns.collect::<Result<_>>()?)?)
    }
}

/// Whether Iceberg's readers find the values of the `wanted` columns in a file that holds `stored`.
pub fn reads_as_stored(wanted: &[&Field], stored: &[&Field]) -> bool {
    // Daft mistakes the columns that follow a dropped one for their neighbours.
    let none_dropped = stored.iter().all(|old| wanted.iter().any(|field| field.id == old.id));
    none_dropped
        && wanted.iter().all(|field| match stored.iter().find(|old| old.id == field.id) {
            None => may_be_absent(field),
            Some(old) => {
                // A deleted row may have null in a column that has become required.
                (old.required || !field.required)
                    && !is_nanoseconds(&old.ty)
                    && !is_stored_otherwise(&old.ty, &field.ty)
                    && reads_as_stored(&field.ty.children(), &old.ty.children())
            }
        })
}

fn may_be_absent(field: &Field) -> bool {
    field.default.is_none() && !field.required
}

/// Whether a widening changed the kind of value in Parquet's statistics. Trino fails on filters over such a file.
fn is_stored_otherwise(old: &Type, new: &Type) -> bool {
    match (old, new) {
        (Type::Float, Type::Double) => true,
        (Type::Decimal { precision: old, .. }, Type::Decimal { precision: new, .. }) => {
            *old <= INTEGER_DIGITS && *new > INTEGER_DIGITS
        }
        _ => false,
    }
}

pub fn is_nanoseconds(ty: &Type) -> bool {
    matches!(ty, Type::TimestampNs | Type::TimestamptzNs)
}

pub fn is_float(ty: &Type) -> bool {
    matches!(ty, Type::Float | Type::Double)
}

fn to_microseconds(field: &mut Field) {
    match &mut field.ty {
        Type::TimestampNs => field.ty = Type::Timestamp,
        Type::TimestamptzNs => field.ty = Type::Timestamptz,
        Type::Struct(fields) => fields.iter_mut().for_each(to_microseconds),
        Type::List(element) => to_microseconds(element),
        Type::Map(key, value) => [key, value].into_iter().for_each(|part| to_microseconds(part)),
        _ => {}
    }
}

fn fields_json(fields: &[Field]) -> Value {
    let field =
        |f: &Field| json!({"id": f.id.0, "name": f.name, "required": f.required, "type": type_json(&f.ty)});
    fields.iter().map(field).collect()
}

fn type_json(ty: &Type) -> Value {
    match ty {
        Type::Struct(fields) => json!({"type": "struct", "fields": fields_json(fields)}),
        Type::List(element) => json!({
            "type": "list",
            "element-id": element.id.0,
            "element": type_json(&element.ty),
            "element-required": element.required,
        }),
        Type::Map(key, value) => json!({
            "type": "map",
            "key-id": key.id.0,
            "key": type_json(&key.ty),
            "value-id": value.id.0,
            "value": type_json(&value.ty),
            "value-required": value.required,
        }),
        Type::Decimal { precision, scale } => json!(format!("decimal({precision}, {scale})")),
        Type::Fixed(bytes) => json!(format!("fixed[{bytes}]")),
        named => json!(named.to_string()),
    }
}
