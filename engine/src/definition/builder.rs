//! Changes to a definition. None needs a data file rewritten, since files know columns by id.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::new_empty_array;
use arrow_schema::{DataType, Schema};
use bergy_format::record::{Counters, Definition};
use bergy_format::{Datum, DefinitionId, Field, FieldId, PartitionField, Type, limits};

use super::index::has_automatic_ids;
use super::partitioning::{parse_partitioning, parse_sort_order};
use crate::schema::{
    NameIndex, ROW_ID, TableSchema, check_name, conform_array, constant, find_column as column, resolve,
    same_name,
};
use crate::{Error, Result, Value};

const FIRST_PARTITION_FIELD: u32 = 1000;

/// The next definition of a table.
pub(crate) struct DefinitionBuilder {
    pub definition: Definition,
    counters: Counters,
    /// Fields so far, nested ones included.
    size: usize,
    /// It sets a rule, such as the sort order or an index. That conflicts with a rival's change of definition even if the
    /// value is the one that the table had, since the rival may have set another.
    pub always_conflicts: bool,
}

fn size(field: &Field) -> usize {
    1 + field.ty.children().into_iter().map(size).sum::<usize>()
}

fn check_not_reserved(name: &str) -> Result<()> {
    match name == ROW_ID {
        true => Err(Error::invalid(format!("the column name {ROW_ID} is reserved. Use another"))),
        false => Ok(()),
    }
}

fn name_taken(holder: &Field) -> Error {
    Error::invalid(format!("there is already a column {:?}", holder.name))
}

/// Fails unless these can be all the columns of a table. Their names may differ only in case.
pub(super) fn check_columns(columns: &[Field]) -> Result<()> {
    if columns.is_empty() {
        return Err(Error::invalid("a table needs at least one column"));
    }
    let mut names = HashSet::new();
    columns.iter().find(|field| !names.insert(&field.name)).map_or(Ok(()), |field| Err(name_taken(field)))
}

impl DefinitionBuilder {
    pub fn new(definition: Definition, counters: Counters) -> Self {
        Self {
            size: definition.columns.iter().map(size).sum(),
            definition,
            counters,
            always_conflicts: false,
        }
    }

    pub fn finish(mut self) -> (Arc<TableSchema>, Counters) {
        self.counters.definitions += 1;
        (TableSchema::new(DefinitionId(self.counters.definitions), self.definition), self.counters)
    }

    pub(super) fn column(&mut self, name: &str) -> Result<&mut Field> {
        let at = column(&self.definition.columns, name, false)?;
        Ok(&mut self.definition.columns[at])
    }

    /// Checks a new field, and gives it and its parts fresh ids.
    pub(super) fn admit(&mut self, field: &mut Field, depth: usize) -> Result<()> {
        check_name("column", &field.name)?;
        self.size += 1;
        if self.size > limits::COLUMNS || depth > limits::NESTING {
            let (columns, nesting) = (limits::COLUMNS, limits::NESTING);
            return Err(Error::invalid(format!(
                "a table has at most {columns} columns, nested ones included, and they nest at most {nesting} deep"
            )));
        }
        let mut names = HashSet::new();
        if !field.ty.is_valid() || !field.ty.children().iter().all(|child| names.insert(&child.name)) {
            return Err(Error::invalid(format!("column {:?} cannot have the type {}", field.name, field.ty)));
        }
        self.counters.fields += 1;
        (field.id, field.default) = (FieldId(self.counters.fields), None);
        field.ty.children_mut().into_iter().try_for_each(|child| self.admit(child, depth + 1))
    }

    /// Fails if a column has this name in any letter case, unless that is `owner`.
    fn check_free(&self, name: &str, owner: Option<FieldId>) -> Result<()> {
        check_not_reserved(name)?;
        let is_other = |field: &&Field| Some(field.id) != owner && same_name(&field.name, name);
        self.definition.columns.iter().find(is_other).map_or(Ok(()), |field| Err(name_taken(field)))
    }

    /// The caller knows that no column has exactly its name.
    pub(super) fn push_column(&mut self, mut field: Field) -> Result<&mut Field> {
        check_not_reserved(&field.name)?;
        self.admit(&mut field, 0)?;
        Ok(self.definition.columns.push_mut(field))
    }

    pub(super) fn set_default(&mut self, name: &str, value: &Value) -> Result<()> {
        let field = self.column(name)?;
        let default =
            value.exactly(&field.ty).and_then(|datum| constant(datum.as_ref(), &field.ty, 1).map(|_| datum));
        field.default = default.map_err(|error| error.context(format!("the default of column {name:?}")))?;
        match &field.default {
            Some(Datum::Bytes(bytes)) if bytes.len() > limits::TEXT_BYTES => {
                Err(Error::invalid(format!("a default takes at most {} bytes", limits::TEXT_BYTES)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn set_primary_key(&mut self, names: &[String]) -> Result<()> {
        for name in names {
            let field = self.column(name)?;
            if field.ty.is_nested() {
                return Err(Error::invalid(format!(
                    "column {name:?} is a {}, which cannot be in a key",
                    field.ty
                )));
            }
            field.required = true;
            let id = field.id;
            if self.definition.primary_key.contains(&id) {
                return Err(Error::invalid(format!("column {name:?} is in the key twice")));
            }
            self.definition.primary_key.push(id);
        }
        Ok(())
    }

    pub fn add_column(&mut self, name: &str, ty: Type, default: &Value) -> Result<()> {
        self.check_free(name, None)?;
        self.push_column(Field::new(name, ty))?;
        self.set_default(name, default)
    }

    pub fn rename_column(&mut self, old: &str, new: &str) -> Result<()> {
        let field = self.column(old)?.clone();
        check_name("column", new)?;
        self.check_free(new, Some(field.id))?;
        self.rename_in_checks(&field, new)?;
        self.column(old)?.name = new.to_owned();
        Ok(())
    }

    pub fn drop_column(&mut self, name: &str) -> Result<()> {
        let id = self.column(name)?.id;
        let Definition { columns, spec, primary_key, sort_order, indexes, .. } = &mut self.definition;
        let obstacle = if primary_key.contains(&id) {
            "it is in the primary key. Copy the rows to a table with another key"
        } else if spec.fields.iter().any(|field| field.source == id) {
            "the table is partitioned by it. Change the partitioning first"
        } else if sort_order.iter().any(|field| field.source == id) {
            "the table is sorted by it. Change the sort order first"
        } else if indexes.iter().any(|index| index.columns.contains(&id)) {
            "it is in an index. Drop the index first"
        } else if columns.len() == 1 {
            "it is the only one. Drop the table instead"
        } else {
            columns.retain(|field| field.id != id);
            self.definition.write_defaults.retain(|(column, _)| *column != id);
            self.definition.auto_id.take_if(|auto| auto.column == id);
            return self.verify_checks();
        };
        Err(Error::invalid(format!("cannot drop column {name:?}: {obstacle}")))
    }

    pub fn widen_column(&mut self, name: &str, ty: Type) -> Result<()> {
        let field = self.column(name)?;
        if field.ty != ty && !(field.ty.widens_to(&ty) && ty.is_valid()) {
            return Err(Error::invalid(format!(
                "cannot change column {name:?} from {} to {ty}: only int to long, float to double, and more \
                 decimal digits at the same scale keep every value. To write the rows again, change its type",
                field.ty
            )));
        }
        field.ty = ty;
        Ok(())
    }

    pub fn make_optional(&mut self, name: &str) -> Result<()> {
        let id = self.column(name)?.id;
        if self.definition.primary_key.contains(&id) {
            return Err(Error::invalid(format!(
                "column {name:?} is in the primary key, so it cannot be optional"
            )));
        }
        if self.is_auto_id(id) {
            return Err(has_automatic_ids(name, "be optional"));
        }
        self.column(name)?.required = false;
        Ok(())
    }

    pub fn set_partitioning(&mut self, texts: &[String]) -> Result<()> {
        self.always_conflicts = true;
        let spec = &mut self.definition.spec;
        let mut fields: Vec<PartitionField> = Vec::new();
        for (source, transform) in parse_partitioning(&self.definition.columns, texts)? {
            let same = |field: &&PartitionField| (field.source, field.transform) == (source, transform);
            if fields.iter().any(|field| same(&field)) {
                return Err(Error::invalid("the partitioning has one part twice"));
            }
            fields.push(spec.fields.iter().find(same).cloned().unwrap_or_else(|| {
                self.counters.partition_fields += 1;
                PartitionField::new(
                    source,
                    FIRST_PARTITION_FIELD + self.counters.partition_fields - 1,
                    transform,
                )
            }));
        }
        if fields != spec.fields {
            (spec.id, spec.fields) = (self.counters.definitions, fields);
        }
        Ok(())
    }

    pub fn set_sort_order(&mut self, texts: &[String]) -> Result<()> {
        self.always_conflicts = true;
        self.definition.sort_order = parse_sort_order(&self.definition.columns, texts)?;
        Ok(())
    }

    /// Adds what `schema` has and the table lacks, and widens what it has wider.
    pub fn merge(&mut self, schema: &Schema) -> Result<()> {
        let mut names = NameIndex::of(&self.definition.columns);
        for incoming in schema.fields().iter().filter(|field| field.data_type() != &DataType::Null) {
            let ty = Type::from_arrow(incoming)?;
            match names.position(incoming.name()) {
                Some(at) => {
                    let mut own = self.definition.columns[at].ty.clone();
                    self.merge_type(&mut own, ty, 1)
                        .map_err(|error| error.context(format!("column {:?}", incoming.name())))?;
                    self.definition.columns[at].ty = own;
                }
                None => names.push(&self.push_column(Field::new(incoming.name(), ty))?.name),
            }
        }
        Ok(())
    }

    /// It refuses a type that no write could convert, and fractions for whole numbers. Any other difference is left for
    /// the write, which takes the values that fit.
    fn merge_type(&mut self, own: &mut Type, incoming: Type, depth: usize) -> Result<()> {
        match (own, incoming) {
            (Type::Struct(fields), Type::Struct(incoming)) => {
                let mut names = NameIndex::of(fields);
                for mut field in incoming {
                    if let Some(at) = names.position(&field.name) {
                        self.merge_type(&mut fields[at].ty, field.ty, depth + 1)?;
                    } else {
                        field.required = false;
                        self.admit(&mut field, depth)?;
                        names.push(&field.name);
                        fields.push(field);
                    }
                }
            }
            (Type::List(own), Type::List(incoming)) | (Type::Map(_, own), Type::Map(_, incoming)) => {
                self.merge_type(&mut own.ty, incoming.ty, depth + 1)?;
            }
            (own, incoming) if own.widens_to(&incoming) => *own = incoming,
            (
                own @ (Type::Int | Type::Long),
                incoming @ (Type::Float | Type::Double | Type::Decimal { scale: 1.., .. }),
            ) => {
                return Err(Error::invalid(format!(
                    "{} does not widen to {}. Change the column's type, or give whole numbers",
                    own.with_article(),
                    incoming.with_article()
                )));
            }
            // A map in a language's own values, such as a dict, shows as one of these until the write converts it.
            (Type::Map(..), Type::Struct(_) | Type::List(_)) => {}
            (own, incoming) => drop(conform_array(&new_empty_array(&incoming.data_type()), own)?),
        }
        Ok(())
    }
}

pub(super) fn position(fields: &[Field], name: &str) -> Option<usize> {
    resolve(fields.iter().map(|field| field.name.as_str()).zip(0..), name)
}
