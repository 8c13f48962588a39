//! Schema changes. Each is a commit, and none rewrites a data file.

use arrow_schema::Schema;

use super::Table;
use crate::definition::{DefinitionBuilder, owned};
use crate::transaction::Rerun;
use crate::{Commit, Result, Type, Value};

impl Table {
    pub(super) fn alter(&self, change: impl Fn(&mut DefinitionBuilder) -> Result<()>) -> Result<Commit> {
        self.write(Rerun::Never, |session| {
            session.change(|writes| writes.alter(self.id, self.name(), &change))
        })
    }

    /// Adds an optional column, which is null in the existing rows.
    pub fn add_column(&self, name: &str, ty: Type) -> Result<Commit> {
        self.add_column_with_default(name, ty, Value::Null)
    }

    /// Adds an optional column. The existing rows, and later ones written without it, have the default.
    pub fn add_column_with_default(&self, name: &str, ty: Type, default: impl Into<Value>) -> Result<Commit> {
        let default = default.into();
        self.alter(|builder| builder.add_column(name, ty.clone(), &default))
    }

    /// Renames a column.
    pub fn rename_column(&self, old: &str, new: &str) -> Result<Commit> {
        self.alter(|builder| builder.rename_column(old, new))
    }

    /// Drops a column that no key, index or check uses, nor the partitioning or the sort order.
    pub fn drop_column(&self, name: &str) -> Result<Commit> {
        self.alter(|builder| builder.drop_column(name))
    }

    /// Changes int to long, float to double, or a decimal to more digits at the same scale.
    pub fn widen_column(&self, name: &str, ty: Type) -> Result<Commit> {
        self.alter(|builder| builder.widen_column(name, ty.clone()))
    }

    /// Lets a required column hold null.
    pub fn make_optional(&self, name: &str) -> Result<Commit> {
        self.alter(|builder| builder.make_optional(name))
    }

    /// Sets how new rows are partitioned, as in [`TableDef::partition_by`](crate::TableDef::partition_by).
    /// Older rows follow when they are compacted.
    pub fn set_partitioning(&self, expressions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Commit> {
        let expressions = owned(expressions);
        self.alter(|builder| builder.set_partitioning(&expressions))
    }

    /// Sets the order that compaction leaves rows in, as in [`TableDef::sort_by`](crate::TableDef::sort_by).
    pub fn set_sort_order(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Commit> {
        let columns = owned(columns);
        self.alter(|builder| builder.set_sort_order(&columns))
    }

    /// Adds the columns and struct fields that `schema` has and the table lacks, and widens those that it has wider.
    ///
    /// It refuses a type that its column cannot take, such as a double for a long. [`Self::change_type`] is for that.
    pub fn merge_schema(&self, schema: &Schema) -> Result<Commit> {
        self.alter(|builder| builder.merge(schema))
    }
}
