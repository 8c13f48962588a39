//! Bringing a table's columns up to those of a newer definition, without touching its rows.

use bergy_format::record::Definition;
use bergy_format::{Field, FieldId, Type};

use super::builder::position;
use super::{DefinitionBuilder, Index};
use crate::rows::is_json;
use crate::schema::NameIndex;
use crate::{Error, Result};

impl DefinitionBuilder {
    /// Adds, widens and relaxes what `wanted` asks for. If anything else differs, the error lists all of it.
    pub fn evolve(&mut self, wanted: &Definition) -> Result<()> {
        let mut columns = self.definition.columns.clone();
        let mut evolution = Evolution { builder: self, obstacles: Vec::new() };
        evolution.fields(&mut columns, &wanted.columns, &[])?;
        let mut obstacles = evolution.obstacles;
        self.definition.columns = columns;

        let own_key = key_names(&self.definition);
        let wanted_key = key_names(wanted);
        let is_same = |name: &&str, id: &FieldId| {
            position(&self.definition.columns, name).is_some_and(|at| self.definition.columns[at].id == *id)
        };
        let keys_agree = own_key.len() == wanted_key.len()
            && wanted_key.iter().zip(&self.definition.primary_key).all(|(name, id)| is_same(name, id));
        if !wanted_key.is_empty() && !keys_agree {
            let [own, wanted] = [own_key, wanted_key].map(|names| names.join(", "));
            obstacles.push(format!("the primary key is ({own}), and ({wanted}) is asked for"));
        }
        if let Some(name) = wanted.auto_id.and_then(|auto| name_of(wanted, auto.column))
            && !self.definition.auto_id.is_some_and(|auto| is_same(&name, &auto.column))
        {
            obstacles
                .push(format!("column {name:?} has no automatic ids, which only a new table can be given"));
        }
        if obstacles.is_empty() {
            self.evolve_rules(wanted)
        } else {
            Err(Error::invalid(obstacles.join("; ")))
        }
    }

    /// Leaves alone what the table has, so that an application's every start conflicts with nothing.
    fn evolve_rules(&mut self, wanted: &Definition) -> Result<()> {
        let always_conflicts = self.always_conflicts;
        for index in &wanted.indexes {
            let columns = index.columns.iter().filter_map(|id| name_of(wanted, *id));
            self.add_index(&Index { unique: index.unique, name: index.name.clone(), ..Index::on(columns) })?;
        }
        for check in &wanted.checks {
            self.definition.checks.retain(|own| own.name != check.name || own.sql == check.sql);
            self.add_check(&check.name, &check.sql)?;
        }
        self.always_conflicts = always_conflicts;
        Ok(())
    }
}

fn key_names(definition: &Definition) -> Vec<&str> {
    definition.primary_key.iter().filter_map(|id| name_of(definition, *id)).collect()
}

fn name_of(definition: &Definition, id: FieldId) -> Option<&str> {
    definition.columns.iter().find(|field| field.id == id).map(|field| field.name.as_str())
}

struct Evolution<'a> {
    builder: &'a mut DefinitionBuilder,
    obstacles: Vec<String>,
}

impl Evolution<'_> {
    /// The columns of the table, or the fields of the struct that `parents` lead to.
    fn fields(&mut self, own: &mut Vec<Field>, wanted: &[Field], parents: &[&str]) -> Result<()> {
        let own_names = NameIndex::of(own);
        let wanted_names = NameIndex::of(wanted);
        let is_filled = |field: &Field| {
            let written = self.builder.definition.write_defaults.iter().find(|(id, _)| *id == field.id);
            written.map_or(&field.default, |(_, default)| default).is_some()
                || self.builder.is_auto_id(field.id)
        };
        for field in own.iter().filter(|field| field.required && !is_filled(field)) {
            if wanted_names.position(&field.name).is_none() {
                let path = [parents, &[&field.name]].concat().join(".");
                self.obstacles.push(format!(
                    "column {path:?} is required, and no field fills it. Rename it, drop it or make it optional"
                ));
            }
        }
        for field in wanted {
            let path = [parents, &[&field.name]].concat();
            if let Some(at) = own_names.position(&field.name) {
                self.field(&mut own[at], field, &path)?;
            } else if field.required && field.default.is_none() {
                self.obstacles.push(format!(
                    "the new field {:?} has no value for the old rows. Make it an Option, or give it a default",
                    path.join(".")
                ));
            } else {
                let mut new = field.clone();
                self.builder.admit(&mut new, parents.len())?;
                new.default.clone_from(&field.default);
                own.push(new);
            }
        }
        Ok(())
    }

    fn field(&mut self, own: &mut Field, wanted: &Field, path: &[&str]) -> Result<()> {
        let is_key = self.builder.definition.primary_key.contains(&own.id);
        own.required &= wanted.required || is_key || self.builder.is_auto_id(own.id);
        let same_kind_of_struct = is_json(&own.ty) == is_json(&wanted.ty);
        match (&mut own.ty, &wanted.ty) {
            (Type::Struct(own), Type::Struct(wanted)) if same_kind_of_struct => self.fields(own, wanted, path)?,
            (Type::List(own), Type::List(wanted)) => self.field(own, wanted, &[path, &["element"]].concat())?,
            (Type::Map(own_key, own_value), Type::Map(key, value)) => {
                self.field(own_key, key, &[path, &["key"]].concat())?;
                self.field(own_value, value, &[path, &["value"]].concat())?;
            }
            (own, wanted) if own.widens_to(wanted) => *own = wanted.clone(),
            (own, wanted) if stores(own, wanted) => {}
            (own, wanted) => self.obstacles.push(format!(
                "column {:?} is {}, and its field is {}. Change the column's type, or give the field another name",
                path.join("."),
                own.with_article(),
                wanted.with_article()
            )),
        }
        Ok(())
    }
}

/// Whether a column can go on storing a field that a new table would give the type `field`. Tables that were defined
/// by hand, or by an older struct, have such columns.
fn stores(column: &Type, field: &Type) -> bool {
    use Type::*;
    let is_time = |ty: &Type| *ty == Time || ty.tick_nanos().is_some();
    let is_text_to_serde = |ty: &Type| is_time(ty) || matches!(ty, Uuid | Decimal { .. });
    match (column, field) {
        _ if column == field => true,
        (Int | Long | Float | Double | Decimal { .. }, Int | Long | Decimal { scale: 0, .. }) => true,
        (Float | Double | Decimal { .. }, Float | Double | Decimal { .. }) => true,
        (Timestamp | TimestampNs, Timestamp | TimestampNs) => true,
        (Timestamptz | TimestamptzNs, Timestamptz | TimestamptzNs) => true,
        (_, Int | Long) => is_time(column),
        (String, Decimal { scale: 0, .. }) => false,
        (String, other) | (other, String) => is_text_to_serde(other),
        (Binary | Fixed(_) | Uuid, Binary) | (Binary, Fixed(_)) | (Uuid, Fixed(16)) => true,
        (List(element), Binary | Fixed(_)) => matches!(element.ty, Int | Long),
        (Struct(bytes), Fixed(size)) => bytes.len() == *size as usize && bytes[0].name == "0",
        _ => false,
    }
}
