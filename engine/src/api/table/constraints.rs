//! Indexes and constraints that are added later. Each change is a commit, and none rewrites a data file.

use super::Table;
use crate::definition::owned;
use crate::{Commit, Index, Result, Value};

impl Table {
    /// Adds an index, unless the table has that very one. A unique one is first checked against every row.
    ///
    /// ```
    /// # use bergy::{ErrorKind, Index, Store, TableDef};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct User { email: String }
    /// # let dir = tempfile::tempdir()?;
    /// # let users = Store::open(dir.path())?.create_table(TableDef::of::<User>("users")?)?;
    /// let ada = [User { email: "ada@example.org".into() }];
    /// users.append_rows(&ada)?;
    /// users.add_index(Index::unique(["email"]))?;
    /// assert_eq!(users.append_rows(&ada).unwrap_err().kind(), ErrorKind::Constraint);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_index(&self, index: Index) -> Result<Commit> {
        self.alter(|builder| builder.add_index(&index))
    }

    /// Drops every index on exactly these columns.
    pub fn drop_index(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Commit> {
        let columns = owned(columns);
        self.alter(|builder| builder.drop_index(&columns))
    }

    /// Drops the index that was [named](Index::named) so.
    pub fn drop_index_named(&self, name: &str) -> Result<Commit> {
        self.alter(|builder| builder.drop_index_named(name))
    }

    /// Adds a condition, in the SQL of filters, that no row may make false. Null passes.
    pub fn add_check(&self, name: &str, sql: &str) -> Result<Commit> {
        self.alter(|builder| builder.add_check(name, sql))
    }

    /// Drops a check.
    pub fn drop_check(&self, name: &str) -> Result<Commit> {
        self.alter(|builder| builder.drop_check(name))
    }

    /// Refuses null in a column, which must have none.
    pub fn make_required(&self, column: &str) -> Result<Commit> {
        self.alter(|builder| builder.make_required(column))
    }

    /// Sets what later writes give a column that they leave out. [`Value::Null`] removes the default. No row changes.
    pub fn set_default(&self, column: &str, value: impl Into<Value>) -> Result<Commit> {
        let value = value.into();
        self.alter(|builder| builder.set_write_default(column, &value))
    }

    /// Gives a table that has no primary key one. The rows must have no null and no repeat in these columns.
    pub fn set_primary_key(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Commit> {
        let columns = owned(columns);
        self.alter(|builder| builder.add_primary_key(&columns))
    }
}
