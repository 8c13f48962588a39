//! Indexes, automatic ids, and the rules on single columns that can be set later.

use bergy_format::record::{self, AutoId};
use bergy_format::{FieldId, Type};

use super::{DefinitionBuilder, owned};
use crate::schema::{TableSchema, check_name, find_column, same_name};
use crate::{Error, Result, Value};

/// Each index is a file beside every data file.
const MOST_INDEXES: usize = 64;

/// An index, which filters use by themselves where they give all its columns with `=` or `IN`.
///
/// ```
/// use bergy::Index;
///
/// let by_place = Index::on(["country", "city"]);
/// let one_account_each = Index::unique(["email"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// Its columns.
    pub columns: Vec<String>,
    /// Whether it refuses two rows that are equal in those columns. A null equals nothing.
    pub unique: bool,
    /// Its name, if it was given one.
    pub name: Option<String>,
}

impl Index {
    /// An index that allows equal rows.
    pub fn on(columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { columns: owned(columns), unique: false, name: None }
    }

    /// An index that is enforced as a primary key is, except that its columns may be null.
    pub fn unique(columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { unique: true, ..Self::on(columns) }
    }

    /// Gives it a name, by which SQL's `DROP INDEX` finds it.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(crate) fn of(schema: &TableSchema, index: &record::Index) -> Self {
        let columns = schema.fields(&index.columns).into_iter().map(|field| field.name).collect();
        Self { columns, unique: index.unique, name: index.name.clone() }
    }
}

impl DefinitionBuilder {
    fn index_columns(&self, names: &[String]) -> Result<Vec<FieldId>> {
        let mut ids = Vec::new();
        for name in names {
            let field = &self.definition.columns[find_column(&self.definition.columns, name, false)?];
            if field.ty.is_nested() {
                let problem = format!("column {name:?} is a {}, which cannot be in an index", field.ty);
                return Err(Error::invalid(problem));
            }
            if ids.contains(&field.id) {
                return Err(Error::invalid(format!("column {name:?} is in the index twice")));
            }
            ids.push(field.id);
        }
        if ids.is_empty() { Err(Error::invalid("an index needs at least one column")) } else { Ok(ids) }
    }

    /// Indexes and checks share their names, since SQL's `DROP CONSTRAINT` takes either.
    pub(super) fn check_constraint_name(&self, what: &str, name: &str) -> Result<()> {
        check_name(what, name)?;
        let indexes = self.definition.indexes.iter().filter_map(|index| index.name.as_ref());
        let checks = self.definition.checks.iter().map(|check| &check.name);
        match indexes.chain(checks).find(|taken| same_name(taken, name)) {
            Some(taken) => Err(Error::invalid(format!(
                "the table already has an index or a check called {taken:?}. Use another name, or drop it"
            ))),
            None => Ok(()),
        }
    }

    /// Adding an index that the table has changes nothing.
    pub fn add_index(&mut self, index: &Index) -> Result<()> {
        let columns = self.index_columns(&index.columns)?;
        let index = record::Index { name: index.name.clone(), columns, unique: index.unique };
        self.always_conflicts = true;
        if self.definition.indexes.contains(&index) {
            return Ok(());
        }
        if let Some(name) = &index.name {
            self.check_constraint_name("index", name)?;
        }
        if self.definition.indexes.len() >= MOST_INDEXES {
            return Err(Error::invalid(format!(
                "a table has at most {MOST_INDEXES} indexes. Drop some first"
            )));
        }
        self.definition.indexes.push(index);
        Ok(())
    }

    /// Drops every index on exactly these columns.
    pub fn drop_index(&mut self, names: &[String]) -> Result<()> {
        let columns = self.index_columns(names)?;
        self.drop_indexes(&format!("on ({})", names.join(", ")), |index| index.columns == columns)
    }

    pub fn drop_index_named(&mut self, name: &str) -> Result<()> {
        let has_name = |index: &record::Index| index.name.as_ref().is_some_and(|own| same_name(own, name));
        self.drop_indexes(&format!("called {name:?}"), has_name)
    }

    fn drop_indexes(&mut self, which: &str, is_meant: impl Fn(&record::Index) -> bool) -> Result<()> {
        match self.definition.indexes.extract_if(.., |index| is_meant(index)).count() {
            0 => Err(Error::not_found(format!(
                "the table has no index {which}. Describe it to see its indexes"
            ))),
            _ => Ok(()),
        }
    }

    /// The counter is named when the table is created.
    pub(super) fn set_auto_id(&mut self, name: &str) -> Result<()> {
        let field = self.column(name)?;
        if !matches!(field.ty, Type::Int | Type::Long) {
            return Err(Error::invalid(format!(
                "column {name:?} is {}, and automatic ids need an int or a long",
                field.ty.with_article()
            )));
        }
        if field.default.is_some() {
            return Err(has_automatic_ids(name, "have a default"));
        }
        field.required = true;
        self.definition.auto_id = Some(AutoId { column: field.id, sequence: 0 });
        Ok(())
    }

    pub(super) fn is_auto_id(&self, column: FieldId) -> bool {
        self.definition.auto_id.is_some_and(|auto| auto.column == column)
    }

    pub fn make_required(&mut self, name: &str) -> Result<()> {
        self.always_conflicts = true;
        self.column(name)?.required = true;
        Ok(())
    }

    pub fn add_primary_key(&mut self, names: &[String]) -> Result<()> {
        if !self.definition.primary_key.is_empty() {
            return Err(Error::invalid(
                "the table has a primary key, which cannot change. Add a unique index, or copy the rows to a new table",
            ));
        }
        if names.is_empty() {
            return Err(Error::invalid("a primary key needs at least one column"));
        }
        self.set_primary_key(names)
    }

    /// Sets what later writes give the column. Its own default stays, since older rows read as that.
    pub fn set_write_default(&mut self, name: &str, value: &Value) -> Result<()> {
        self.always_conflicts = true;
        let field = self.column(name)?.clone();
        if self.is_auto_id(field.id) {
            return Err(has_automatic_ids(name, "have a default"));
        }
        self.set_default(name, value)?;
        let default = std::mem::replace(&mut self.column(name)?.default, field.default.clone());
        let defaults = &mut self.definition.write_defaults;
        defaults.retain(|(id, _)| *id != field.id);
        if default != field.default {
            defaults.push((field.id, default));
            defaults.sort_by_key(|(id, _)| *id);
        }
        Ok(())
    }
}

pub(super) fn has_automatic_ids(column: &str, what: &str) -> Error {
    Error::invalid(format!("column {column:?} has automatic ids, so it cannot {what}"))
}
