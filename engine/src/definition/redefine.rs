//! The next definition of a table whose rows are all written again. Unlike other changes, it may alter any type.

use arrow_schema::{DataType, FieldRef, Schema};
use bergy_format::record::{Counters, Definition};
use bergy_format::values::Policy;
use bergy_format::{Column, Field, Type};

use super::builder::check_columns;
use super::{DefinitionBuilder, Index, partition_text, sort_text};
use crate::schema::{NameIndex, TableSchema, constant, retype};
use crate::{Error, Result};

/// For each of `columns`, the one of `old` that goes by its name.
fn namesakes<'a>(columns: &[Field], old: &'a [Field]) -> Vec<Option<&'a Field>> {
    let old_names = NameIndex::of(old);
    let new_names = NameIndex::of(columns);
    let namesake = |(at, column): (usize, &Field)| {
        let found = &old[old_names.position(&column.name)?];
        // Two names may differ only in case.
        (new_names.position(&found.name) == Some(at)).then_some(found)
    };
    columns.iter().enumerate().map(namesake).collect()
}

/// The column with another type, and its default in that type.
pub(crate) fn with_type(column: &Field, ty: Type) -> Result<Field> {
    let mut field = column.clone();
    if let Some(text) = column.default_text().filter(|_| column.ty != ty) {
        let advice = format!("column {:?} has the default {text}, so change that first", column.name);
        let value = constant(column.default.as_ref(), &column.ty, 1)?;
        let value = retype(&value, &ty, Policy::Exact).map_err(|error| error.context(advice))?;
        field.default = Column::of(&value)?.get(0).map(|cell| cell.to_datum());
    }
    field.ty = ty;
    Ok(field)
}

/// The columns of `input`. Those that the table has keep their names, their defaults, and whether they are required.
pub(crate) fn columns_of_input(input: &Schema, table: &TableSchema) -> Result<Vec<Field>> {
    let known = table.columns_as_written();
    let named: Vec<_> = input.fields().iter().map(|given| Field::new(given.name(), Type::String)).collect();
    let column = |(given, namesake): (&FieldRef, Option<&Field>)| match namesake {
        Some(column) if given.data_type() == &DataType::Null => Ok(column.clone()),
        Some(column) => with_type(column, Type::from_arrow_like(given, Some(&column.ty), None)?),
        None => Ok(Field::new(given.name(), Type::from_arrow(given)?)),
    };
    input.fields().iter().zip(namesakes(&named, &known)).map(column).collect()
}

impl DefinitionBuilder {
    /// Follows `old` with these columns, whose defaults are those of writes, and with the key, partitioning, sort order,
    /// indexes, checks and automatic ids of `rules`. Columns are known by name throughout.
    pub fn redefined(
        old: &TableSchema,
        counters: Counters,
        columns: &[Field],
        rules: &TableSchema,
    ) -> Result<Self> {
        check_columns(columns)?;
        let mut next = Self::with_columns(old, counters, columns)?;
        next.copy_rules(rules)?;
        Ok(next)
    }

    /// A column keeps its id if old pieces can be read as its new type.
    fn with_columns(old: &TableSchema, counters: Counters, columns: &[Field]) -> Result<Self> {
        let mut definition = Definition { spec: old.definition.spec.clone(), ..Definition::default() };
        let mut fresh = Vec::new();
        for (column, namesake) in columns.iter().zip(namesakes(columns, old.columns())) {
            // The spelling leaves out the ids of nested fields.
            let is_same = |field: &Field| field.ty.to_string() == column.ty.to_string();
            let Some(kept) = namesake.filter(|field| is_same(field) || field.ty.widens_to(&column.ty)) else {
                fresh.push((column, namesake));
                continue;
            };
            let mut field = kept.clone();
            field.name.clone_from(&column.name);
            field.required = column.required;
            if !is_same(kept) {
                field.ty = column.ty.clone();
            }
            if column.default != field.default {
                definition.write_defaults.push((field.id, column.default.clone()));
            }
            definition.former_ids.extend(old.ids_of(field.id).skip(1).map(|former| (field.id, former)));
            definition.columns.push(field);
        }
        let mut next = Self::new(definition, counters);
        for (column, namesake) in fresh {
            let field = next.push_column(column.clone())?;
            field.default.clone_from(&column.default);
            let id = field.id;
            let former_ids = namesake.into_iter().flat_map(|field| old.ids_of(field.id));
            next.definition.former_ids.extend(former_ids.map(|former| (id, former)));
        }
        let definition = &mut next.definition;
        let names = NameIndex::of(columns);
        definition.columns.sort_by_cached_key(|field| names.position(&field.name));
        definition.write_defaults.sort_by_key(|(id, _)| *id);
        definition.former_ids.sort_unstable();
        Ok(next)
    }

    fn copy_rules(&mut self, rules: &TableSchema) -> Result<()> {
        let keeping = |rule: &str, parts: &[String]| {
            let place =
                format!("the table keeps its {rule} ({}), which the new columns must suit", parts.join(", "));
            move |error: Error| error.context(place)
        };
        let Definition { spec, sort_order, indexes, checks, auto_id, .. } = &rules.definition;
        let key: Vec<_> = rules.key_fields().into_iter().map(|field| field.name).collect();
        self.set_primary_key(&key).map_err(keeping("primary key", &key))?;
        let partitioning: Vec<_> = spec.fields.iter().map(|field| partition_text(rules, field)).collect();
        self.set_partitioning(&partitioning).map_err(keeping("partitioning", &partitioning))?;
        let order: Vec<_> = sort_order.iter().map(|field| sort_text(rules, field)).collect();
        self.set_sort_order(&order).map_err(keeping("sort order", &order))?;
        for index in indexes.iter().map(|index| Index::of(rules, index)) {
            self.add_index(&index).map_err(keeping("index", &index.columns))?;
        }
        self.definition.checks.clone_from(checks);
        self.verify_checks()?;
        if let Some((auto, field)) = auto_id.and_then(|auto| Some((auto, rules.field(auto.column)?))) {
            self.set_auto_id(&field.name)
                .map_err(keeping("automatic ids", std::slice::from_ref(&field.name)))?;
            self.definition.auto_id.iter_mut().for_each(|own| own.sequence = auto.sequence);
        }
        Ok(())
    }
}
