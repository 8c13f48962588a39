//! A table's definition in use, and fitting rows to it.

mod adapt;
mod conform;
mod mixed;
mod names;
mod origins;
mod retype;
mod rules;
mod views;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use bergy_format::record::Definition;
use bergy_format::{DefinitionId, Field, FieldId, PartitionSpec, Type, arrow_schema_of};

pub(crate) use adapt::{adapt, constant, fill, strict_cast};
pub(crate) use conform::{conform_array, conform_batch};
pub(crate) use names::{NameIndex, check_name, column as find_column, resolve, same_name};
pub(crate) use retype::retype;
pub(crate) use views::{conform_keeping_views, text_bytes, view_texts, views_are_dense, without_views};

use crate::{Error, Result};

/// The name of the hidden column of row ids.
pub(crate) const ROW_ID: &str = "_row_id";

pub(crate) fn row_id_field() -> Field {
    let mut field = Field::new(ROW_ID, Type::Long);
    (field.id, field.required) = (FieldId::ROW_ID, true);
    field
}

/// A definition, ready for use.
#[derive(Debug)]
pub(crate) struct TableSchema {
    pub id: DefinitionId,
    pub definition: Definition,
    pub arrow: SchemaRef,
    positions: HashMap<FieldId, usize>,
    /// The schema of a write's input, where that is another.
    input: OnceLock<Arc<Self>>,
    /// The schema of its mixed pieces, once one is needed.
    mixed: OnceLock<Arc<Self>>,
    /// In the schema of a mixed piece, the definition's own partitioning.
    mixed_spec: Option<PartitionSpec>,
}

impl TableSchema {
    pub fn new(id: DefinitionId, definition: Definition) -> Arc<Self> {
        Arc::new(Self::unshared(id, definition))
    }

    fn unshared(id: DefinitionId, definition: Definition) -> Self {
        let positions = definition.columns.iter().enumerate().map(|(at, field)| (field.id, at)).collect();
        let arrow = arrow_schema_of(&definition.columns);
        Self {
            id,
            arrow,
            definition,
            positions,
            input: OnceLock::new(),
            mixed: OnceLock::new(),
            mixed_spec: None,
        }
    }

    pub fn columns(&self) -> &[Field] {
        &self.definition.columns
    }

    /// The columns of a payload, which may end with the row ids.
    pub fn stored_columns(&self, with_row_ids: bool) -> Vec<Field> {
        self.columns().iter().cloned().chain(with_row_ids.then(row_id_field)).collect()
    }

    pub fn stored_arrow(&self, with_row_ids: bool) -> SchemaRef {
        if with_row_ids { arrow_schema_of(&self.stored_columns(true)) } else { self.arrow.clone() }
    }

    pub fn position(&self, id: FieldId) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    pub fn field(&self, id: FieldId) -> Option<&Field> {
        self.columns().get(self.position(id)?)
    }

    /// The positions of columns that the definition itself refers to.
    pub fn positions(&self, ids: impl IntoIterator<Item = FieldId>) -> Result<Vec<usize>> {
        let position =
            |id| self.position(id).ok_or_else(|| Error::invalid(format!("the table has no field {id}")));
        ids.into_iter().map(position).collect()
    }

    pub fn column(&self, name: &str) -> Result<&Field> {
        names::column(self.columns(), name, false).map(|at| &self.columns()[at])
    }

    pub fn key_fields(&self) -> Vec<Field> {
        self.fields(&self.definition.primary_key)
    }

    /// Whether rows written under this definition can be read under `other`. A restore or a change of type breaks that.
    pub fn reads_as(&self, other: &Self) -> bool {
        fn fits(old: Option<&Field>, new: &Field) -> bool {
            let Some(old) = old else { return !new.required || new.default.is_some() };
            let part_fits =
                |part: &Field| fits(old.ty.children().into_iter().find(|own| own.id == part.id), part);
            let type_fits = old.ty == new.ty || old.ty.widens_to(&new.ty) || new.ty.is_nested();
            (old.required || !new.required) && type_fits && new.ty.children().into_iter().all(part_fits)
        }
        // A column that has become required is a constraint, against which the rows themselves are checked.
        let reads = |new: &Field| {
            let mut optional = new.clone();
            optional.required = false;
            fits(self.field(new.id), &optional) && self.retyped(other, new.id).is_none()
        };
        self.id == other.id || other.columns().iter().all(reads)
    }

    pub fn has_key(&self) -> bool {
        !self.definition.primary_key.is_empty()
    }
}
