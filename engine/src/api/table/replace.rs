//! The verbs that write every row again, so as to change the columns in any way.

use super::Table;
use super::write::once;
use crate::transaction::Rerun;
use crate::{Commit, Expr, Input, Result, TableDef, Type};

impl Table {
    /// Replaces every row, and the columns by those of `rows`. It stays the same table, with its history, its change
    /// feed and its cursors.
    ///
    /// Columns match by name. The table keeps its key, partitioning, sort order, indexes, checks and defaults, so the
    /// new rows must have the columns that those use.
    pub fn replace<'a>(&self, rows: impl Into<Input<'a>>) -> Result<Commit> {
        let mut input = Some(rows.into());
        self.write(Rerun::Never, |session| self.statement(session)?.replace_table(once(&mut input)?))
    }

    /// Like [`Self::replace`], but the table is as `definition` says in everything but its name.
    pub fn replace_as<'a>(&self, definition: &TableDef, rows: impl Into<Input<'a>>) -> Result<Commit> {
        let mut input = Some(rows.into());
        self.write(Rerun::Never, |session| {
            self.statement(session)?.replace_table_as(definition, once(&mut input)?)
        })
    }

    /// Gives a column another type, in one commit. Unless that [widens](Self::widen_column) it, every row is written
    /// again, and the change feed shows each as deleted and inserted.
    ///
    /// Text is parsed, and anything can become text. A value that would change, such as 10.5 in a long, is an error.
    /// `using` computes each new value from the old row instead, and is rounded as in an [update](Self::update).
    pub fn change_type(&self, column: &str, ty: Type, using: Option<Expr>) -> Result<Commit> {
        self.write(Rerun::InTurn(self.id), |session| {
            self.statement(session)?.change_type(column, &ty, using.as_ref())
        })
    }
}
