//! The verbs that change rows.

use serde::Serialize;

use super::{Scope, Table};
use crate::api::repeat::Target;
use crate::definition::owned;
use crate::maintenance::compact;
use crate::transaction::{Overwritten, Rerun, Session, StagedInput};
use crate::{At, Commit, Compacted, Error, Expr, Input, Operation, Result, lit, rows};

/// Hands over an input that a statement reads once, however often it runs.
pub(super) fn once<'a>(input: &mut Option<Input<'a>>) -> Result<Input<'a>> {
    input.take().ok_or_else(|| Error::invalid("the input has been read already"))
}

impl Table {
    /// Runs a statement in the handle's transaction, or else as a commit of its own.
    pub(super) fn write(
        &self,
        rerun: Rerun,
        mut statement: impl FnMut(&Session) -> Result<Commit>,
    ) -> Result<Commit> {
        match &self.scope {
            Scope::Newest => {
                let commit = self.store.single(rerun, |session| statement(session).map(drop))?;
                self.store.check_repeat(commit, &[Target::Id(self.id)])
            }
            Scope::Transaction(session) => statement(session),
            Scope::Snapshot(_) => {
                Err(Error::invalid("a snapshot cannot be written. Get the table from the store"))
            }
        }
    }

    /// Adds rows. With no primary key, it never conflicts with another write of rows.
    pub fn append<'a>(&self, rows: impl Into<Input<'a>>) -> Result<Commit> {
        let mut input = Some(rows.into());
        self.write(Rerun::Never, |session| self.statement(session)?.append(once(&mut input)?))
    }

    /// Replaces every row.
    pub fn overwrite<'a>(&self, rows: impl Into<Input<'a>>) -> Result<Commit> {
        self.overwrite_where(lit(true), rows)
    }

    /// Replaces the rows that match `filter`, which every new row must match too.
    pub fn overwrite_where<'a>(&self, filter: impl Into<Expr>, rows: impl Into<Input<'a>>) -> Result<Commit> {
        self.overwrite_range(&Overwritten::Matching(filter.into()), rows.into())
    }

    /// Replaces the partitions that the new rows fall in. An unpartitioned table is one partition.
    pub fn overwrite_partitions<'a>(&self, rows: impl Into<Input<'a>>) -> Result<Commit> {
        self.overwrite_range(&Overwritten::Partitions, rows.into())
    }

    fn overwrite_range(&self, range: &Overwritten, input: Input<'_>) -> Result<Commit> {
        let mut input = Some(input);
        self.write(Rerun::Never, |session| self.statement(session)?.overwrite(range, once(&mut input)?))
    }

    /// Adds rows, each in place of the whole row that has its primary key.
    pub fn upsert<'a>(&self, rows: impl Into<Input<'a>>) -> Result<Commit> {
        self.upsert_by(None, rows.into())
    }

    /// Adds rows, each in place of all those that equal it in these columns.
    pub fn upsert_on<'a>(
        &self,
        key: impl IntoIterator<Item = impl AsRef<str>>,
        rows: impl Into<Input<'a>>,
    ) -> Result<Commit> {
        self.upsert_by(Some(&owned(key)), rows.into())
    }

    fn upsert_by(&self, key: Option<&[String]>, input: Input<'_>) -> Result<Commit> {
        let (mut input, mut copy) = (Some(input), None::<StagedInput>);
        self.write(Rerun::InTurn(self.id), |session| {
            let statement = self.statement(session)?;
            let key = statement.match_key("an upsert", key)?;
            let staged = copy.take().map_or_else(|| statement.stage(once(&mut input)?, None), Ok)?;
            statement.upsert(key, copy.insert(staged))
        })
    }

    /// Removes the rows for which `filter` is true. No data file is rewritten.
    pub fn delete(&self, filter: impl Into<Expr>) -> Result<Commit> {
        let filter = filter.into();
        self.write(Rerun::InTurn(self.id), |session| self.statement(session)?.delete(&filter))
    }

    /// Sets columns in the rows for which `filter` is true. Each value is computed from the row as it was.
    ///
    /// Text is SQL here, as in `[("n", "n + 1")]`. For a plain value, use [`lit`].
    pub fn update(
        &self,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Expr>)>,
        filter: impl Into<Expr>,
    ) -> Result<Commit> {
        let values: Vec<_> =
            values.into_iter().map(|(name, value)| (name.as_ref().to_owned(), value.into())).collect();
        let filter = filter.into();
        self.write(Rerun::InTurn(self.id), |session| self.statement(session)?.update(&values, &filter))
    }

    /// [`Self::append`] for structs, whose fields match columns by name.
    pub fn append_rows<T: Serialize>(&self, rows: &[T]) -> Result<Commit> {
        self.append(rows::to_batches(self.reading(None)?.schema.input(), rows)?)
    }

    /// [`Self::upsert`] for structs, whose fields match columns by name.
    pub fn upsert_rows<T: Serialize>(&self, rows: &[T]) -> Result<Commit> {
        self.upsert(rows::to_batches(self.reading(None)?.schema.input(), rows)?)
    }

    /// Makes the rows and the schema of an earlier version current, as a new commit.
    pub fn restore(&self, to: impl Into<At>) -> Result<Commit> {
        let to = to.into();
        self.write(Rerun::Never, |session| {
            session.change(|writes| writes.restore_table(self.id, self.name(), &to))
        })
    }

    /// Like [`Store::compact`](crate::Store::compact). Other tables only have their share of the log flushed.
    pub fn compact(&self) -> Result<Compacted> {
        if !matches!(self.scope, Scope::Newest) {
            return Err(Error::invalid("only a table that comes from the store itself can be compacted"));
        }
        self.reading(None)?;
        compact(self.store.committer()?, self.call(), Some(self.id))
    }

    fn session(&self) -> Result<&Session> {
        match &self.scope {
            Scope::Transaction(session) => Ok(session),
            _ => Err(Error::invalid("this needs a table that comes from a transaction")),
        }
    }

    /// For query engines: changes rows by the ids that [`Scan::with_row_ids`](crate::Scan::with_row_ids) gave in
    /// this transaction.
    ///
    /// A batch with only `_row_id` removes those rows, one with `_row_id` and other columns replaces them, and one
    /// without `_row_id` adds rows. `operation` is `Delete`, `Update` or `Merge`. Only a delete may name a row twice.
    pub fn edit<'a>(&self, operation: Operation, rows: impl Into<Input<'a>>) -> Result<Commit> {
        if !matches!(operation, Operation::Delete | Operation::Update | Operation::Merge) {
            return Err(Error::invalid(format!(
                "an edit is a delete, an update or a merge, and cannot be {operation}"
            )));
        }
        self.statement(self.session()?)?.edit(operation, rows.into())
    }

    /// Makes the transaction fail, at either level of isolation, if another has added or removed a matching row.
    pub fn guard(&self, filter: impl Into<Expr>) -> Result<()> {
        self.statement(self.session()?)?.guard(&filter.into()).map(drop)
    }
}
