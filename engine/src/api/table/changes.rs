//! The change feed.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bergy_format::Version;
use serde::de::DeserializeOwned;

use super::{Cursor, Rows, Scope, Table};
use crate::definition::owned;
use crate::expr::Binder;
use crate::read::{CHANGE_TYPE, COMMIT_VERSION, Changes, Directory, Gaps, Hold, INSERT, PinnedVersion};
use crate::rows::from_batch;
use crate::transaction::was_another_table;
use crate::{At, Batches, Error, Expr, Result};

/// A read of the rows that commits added and removed, in commit order. It can be run any number of times.
///
/// The rows have the columns of the last version, then `_change_type` (`delete` or `insert`; an update is both, in that
/// order) and `_commit_version`. Maintenance never shows.
///
/// A range with an expired commit is refused, unless its start is tagged. Then the net change of the expired commits
/// comes with the next one that is retained. A [`Cursor`] keeps every commit.
#[derive(Clone, Debug)]
#[must_use = "a feed reads nothing until it is run"]
pub struct Feed {
    table: Table,
    start: Start,
    end: Option<At>,
    columns: Option<Vec<String>>,
    filter: Option<Expr>,
}

#[derive(Clone, Debug)]
enum Start {
    At(At),
    Cursor(Cursor),
}

/// A row of a [`Feed`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change<T> {
    /// Whether the row came or went.
    pub kind: ChangeKind,
    /// The commit.
    pub version: Version,
    /// The row.
    pub row: T,
}

/// What a commit did to a row. An update is a delete and then an insert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It added the row.
    Insert,
    /// It removed the row.
    Delete,
}

impl Table {
    /// Runs the [feed](Self::feed) after `from`, up to and including `to` or the version that the handle reads.
    pub fn changes(&self, from: impl Into<At>, to: Option<At>) -> Result<Batches> {
        Feed { end: to, ..self.feed(from) }.run()
    }

    /// Starts a read of the changes after `from`. Version 0 stands for the beginning.
    ///
    /// It is refused if the table's name was another table's at `from`, since that table's rows would never show as
    /// deleted. A transaction's own writes have no version yet, so once it has changed the table's rows, the feed
    /// needs an [end](Feed::until).
    pub fn feed(&self, from: impl Into<At>) -> Feed {
        Feed::new(self, Start::At(from.into()))
    }
}

impl Feed {
    fn new(table: &Table, start: Start) -> Self {
        Self { table: table.clone(), start, end: None, columns: None, filter: None }
    }

    pub(super) fn from_cursor(table: &Table, cursor: &Cursor) -> Self {
        Self::new(table, Start::Cursor(cursor.clone()))
    }

    /// Ends with this version. Otherwise it ends with the one that the table's handle reads.
    pub fn until(self, end: impl Into<At>) -> Self {
        Self { end: Some(end.into()), ..self }
    }

    /// Gives only these columns, in this order. The feed's own two can be among them.
    pub fn select(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { columns: Some(owned(columns)), ..self }
    }

    /// Keeps the rows for which `filter` is true, beside any earlier filter. It prunes as a scan's does, so
    /// `_change_type = 'insert'` reads no deleted rows.
    pub fn filter(self, filter: impl Into<Expr>) -> Self {
        let filter = filter.into();
        Self { filter: Some(self.filter.map_or(filter.clone(), |earlier| earlier.and(filter))), ..self }
    }

    /// Streams the rows.
    pub fn run(&self) -> Result<Batches> {
        let table = &self.table;
        let start = self.pin_start()?;
        let end = self.pin_end()?;
        let from = match &self.start {
            Start::At(_) => start.version,
            Start::Cursor(cursor) => cursor.version()?,
        };
        if from > end.version {
            let end = end.version;
            return Err(Error::invalid(format!(
                "the start, version {from}, is after the end, version {end}"
            )));
        }
        let mut changes = Changes::new(&start, &end, table.id, self.gaps(&start)?)?;
        let columns = changes.columns.clone();
        if let Some(names) = &self.columns {
            changes
                .set_columns(names.iter().map(|name| columns.column(name).cloned()).collect::<Result<_>>()?);
        }
        if let Some(filter) = &self.filter {
            changes.set_filter(Binder { schema: &*columns, now: start.files.dir.now() }.predicate(filter)?);
        }
        let schema = changes.schema.clone();
        // The stream reads the catalog, so it keeps the store open.
        let store = table.store.clone();
        let batches = changes.inspect(move |_| _ = &store);
        Ok(Batches::new(schema, batches, start, table.call(), None))
    }

    /// Its rows as structs, whose fields match columns by name.
    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<Change<T>>> {
        self.iter()?.collect()
    }

    /// Streams its rows as structs, in bounded memory.
    pub fn iter<T: DeserializeOwned>(&self) -> Result<Rows<Change<T>>> {
        let mut labelled = self.clone();
        if let Some(columns) = &mut labelled.columns {
            columns.extend([CHANGE_TYPE, COMMIT_VERSION].map(String::from));
        }
        Ok(Rows::new(labelled.run()?, typed_changes))
    }

    fn pin_start(&self) -> Result<Arc<PinnedVersion>> {
        let pin = |at: &At| self.table.store.versions()?.pin(Some(at), Hold::AndLater);
        match &self.start {
            Start::Cursor(cursor) => pin(&cursor.start()?.into()),
            Start::At(at) => {
                let start = pin(at)?;
                self.check_same_table(&start)?;
                Ok(start)
            }
        }
    }

    fn pin_end(&self) -> Result<Arc<PinnedVersion>> {
        let table = &self.table;
        if let Some(end) = &self.end {
            // A scan on a branch can look back into main, and a feed cannot.
            let end = table.store.versions()?.pin(Some(end), Hold::Version)?;
            return Ok(table.reading(Some(&end.version.into()))?.view);
        }
        let view = table.view()?;
        if let Scope::Transaction(session) = &table.scope
            && session.with(|writes| Ok(writes.has_changed_rows(table.id)))?
        {
            return Err(Error::invalid(format!(
                "this transaction has written to table {:?}, and a change feed holds only commits. Commit first, or \
                 end the feed at version {}",
                table.name(),
                view.version
            )));
        }
        view.name_of(table.id).ok_or_else(|| crate::transaction::gone(table.name()))?;
        Ok(view)
    }

    /// Refuses a feed that would leave out changes which its caller can see under the table's name.
    fn check_same_table(&self, start: &PinnedVersion) -> Result<()> {
        let name = self.table.name();
        let names = match &self.table.scope {
            Scope::Transaction(session) => session.with(|writes| Ok(writes.names.clone()))?,
            _ => Directory::clone(&self.table.view()?.directory),
        };
        if was_another_table(name, self.table.id, &names, &start.directory) {
            return Err(Error::invalid(format!(
                "at version {}, {name:?} was another table, which this one has replaced, so no changes lead from \
                 there to here. Read the table whole, and follow its changes from the version that you read",
                start.version
            )));
        }
        Ok(())
    }

    fn gaps(&self, start: &PinnedVersion) -> Result<Gaps> {
        let Start::At(_) = self.start else { return Ok(Gaps::Refuse) };
        let tags = start.versions.catalog.read(|reader| reader.tags())?;
        Ok(if tags.values().any(|tagged| *tagged == start.version) { Gaps::Fold } else { Gaps::Refuse })
    }
}

/// `batch` ends with the feed's own two columns.
fn typed_changes<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<Change<T>>> {
    let malformed = || Error::internal("a feed lacks its own columns");
    let [columns @ .., kinds, versions] = batch.columns() else { return Err(malformed()) };
    let kinds = kinds.as_string_opt::<i32>().ok_or_else(malformed)?;
    let versions = versions.as_primitive_opt::<Int64Type>().ok_or_else(malformed)?;
    let rows = from_batch(&batch.project(&Vec::from_iter(0..columns.len()))?)?;
    let change = |(at, row)| Change {
        kind: if kinds.value(at) == INSERT { ChangeKind::Insert } else { ChangeKind::Delete },
        version: Version(versions.value(at) as u64),
        row,
    };
    Ok(rows.into_iter().enumerate().map(change).collect())
}
