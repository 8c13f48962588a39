//! Rows as serde structs.
//!
//! `trace` finds the columns of a Rust type. On the way in, `item` takes a row apart and `builder` fits the parts to
//! a table's columns. On the way out, `reader` gives a batch's cells to serde. The table's types decide both.

mod access;
mod buffer;
mod builder;
mod cell;
mod columns;
mod expected;
mod item;
mod itemizer;
mod reader;
mod scalar;
mod shape;
mod trace;
mod trace_parts;

use bergy_format::{Field, Type};

pub(crate) use builder::{RowBuilder, to_batches};
pub(crate) use item::Item;
pub(crate) use reader::from_batch;
pub(crate) use trace::fields_of;

/// A value with no fixed shape is JSON text, in a struct with this one field. In a plain `string` column, the text
/// "7" could not be told from the number.
const JSON_FIELD: &str = "_json";

/// In a struct that uses `flatten`, this JSON column has the fields that have no column of their own.
const REST_COLUMN: &str = "_rest";

fn json_type() -> Type {
    Type::Struct(vec![Field::new(JSON_FIELD, Type::String)])
}

/// Whether a column of this type holds JSON text.
pub(crate) fn is_json(ty: &Type) -> bool {
    matches!(ty, Type::Struct(fields) if matches!(&fields[..], [only] if only.name == JSON_FIELD && only.ty == Type::String))
}

fn is_rest(field: &Field) -> bool {
    field.name == REST_COLUMN && is_json(&field.ty)
}
