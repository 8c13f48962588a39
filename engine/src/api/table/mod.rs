//! The table handle, and its verbs.

mod alter;
mod changes;
mod constraints;
mod cursors;
mod describe;
mod diff;
mod expiry;
mod merge;
mod read;
mod replace;
mod structs;
mod write;

use std::fmt;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use bergy_format::TableId;

pub use changes::{Change, ChangeKind, Feed};
pub use cursors::Cursor;
pub use describe::{Description, Outline};
pub use merge::Merge;
pub use read::{Estimate, Scan};
pub use structs::Rows;

use crate::call::CallContext;
use crate::expr::Predicate;
use crate::read::{Hold, Parts, PinnedVersion};
use crate::schema::TableSchema;
use crate::transaction::{Session, Statement, gone};
use crate::{At, Progress, Result, Store};

/// A table. Handles are cheap to clone and to share between threads.
///
/// One from a [`Store`] follows the newest version, also through a rename, and each write through it is a commit.
/// One from a [`Transaction`](crate::Transaction) reads and writes within that transaction. One from a
/// [`Snapshot`](crate::Snapshot) reads that version and refuses writes.
///
/// ```
/// use bergy::{Store, TableDef, col};
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Stock {
///     item: String,
///     left: i64,
/// }
///
/// # let dir = tempfile::tempdir()?;
/// # let store = Store::open(dir.path())?;
/// let stock = store.create_table(TableDef::of::<Stock>("stock")?.primary_key(["item"]))?;
/// stock.upsert_rows(&[Stock { item: "nail".into(), left: 90 }, Stock { item: "saw".into(), left: 1 }])?;
/// stock.update([("left", col("left") - 1)], col("item").eq("saw"))?;
/// stock.delete(col("left").eq(0))?;
///
/// assert_eq!(stock.get::<Stock>("saw")?, None);
/// for row in stock.scan().filter(col("left").gt(10)).iter::<Stock>()? {
///     assert_eq!(row?.item, "nail");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Table {
    pub(crate) store: Store,
    pub(crate) id: TableId,
    name: Arc<str>,
    pub(crate) scope: Scope,
}

#[derive(Clone)]
pub(crate) enum Scope {
    Newest,
    Transaction(Arc<Session>),
    Snapshot(Arc<PinnedVersion>),
}

/// A table as one read sees it.
pub(crate) struct Reading<'a> {
    table: &'a Table,
    /// The table's id in `view`. For a branch's table before the fork, that is the id on main.
    id: TableId,
    pub view: Arc<PinnedVersion>,
    pub schema: Arc<TableSchema>,
    pub rows: u64,
    session: Option<&'a Session>,
}

impl Reading<'_> {
    /// Its pieces, which take longer to load than the rest.
    pub fn parts(&self) -> Result<Vec<Parts>> {
        self.parts_for(&Predicate::everything())
    }

    /// At least the pieces that may match.
    fn parts_for(&self, predicate: &Predicate) -> Result<Vec<Parts>> {
        match self.session {
            Some(session) => session
                .with(|writes| Ok(writes.work(self.table.id, self.table.name())?.rows(&self.view)?.into())),
            None => Ok(vec![self.view.parts_for(self.id, predicate)?]),
        }
    }
}

impl Table {
    pub(crate) fn new(store: &Store, id: TableId, name: String, scope: Scope) -> Self {
        Self { store: store.clone(), id, name: name.into(), scope }
    }

    /// The name that it had when this handle was made.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The columns, as scans return them.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.reading(None)?.schema.arrow.clone())
    }

    /// Like [`Store::with_message`]. In a transaction, the transaction's own message applies.
    #[must_use = "the original handle is unchanged"]
    pub fn with_message(&self, message: impl Into<String>) -> Self {
        Self { store: self.store.with_message(message), ..self.clone() }
    }

    /// Like [`Store::with_commit_key`]. In a transaction, the transaction's own key applies.
    #[must_use = "the original handle is unchanged"]
    pub fn with_commit_key(&self, key: impl Into<String>) -> Self {
        Self { store: self.store.with_commit_key(key), ..self.clone() }
    }

    /// Like [`Store::with_monitor`].
    #[must_use = "the original handle is unchanged"]
    pub fn with_monitor(&self, monitor: impl Fn(Progress) -> bool + Send + Sync + 'static) -> Self {
        Self { store: self.store.with_monitor(monitor), ..self.clone() }
    }

    pub(crate) fn call(&self) -> &CallContext {
        &self.store.call
    }

    /// Starts a statement on this table.
    fn statement<'a>(&'a self, session: &'a Session) -> Result<Statement<'a>> {
        session.statement(self.id, self.name(), self.call())
    }

    /// The version that the handle reads, a transaction's own writes aside.
    pub(crate) fn view(&self) -> Result<Arc<PinnedVersion>> {
        match &self.scope {
            Scope::Newest => self.store.versions()?.pin(None, Hold::Version),
            Scope::Transaction(session) => session.with(|writes| Ok(writes.view.clone())),
            Scope::Snapshot(view) => Ok(view.clone()),
        }
    }

    pub(crate) fn reading(&self, at: Option<&At>) -> Result<Reading<'_>> {
        let view = at.map_or_else(|| self.view(), |at| self.store.versions()?.pin_to_read(at))?;
        if let (Scope::Transaction(session), None) = (&self.scope, at) {
            return session.with(|writes| {
                let work = writes.work(self.id, self.name())?;
                Ok(Reading {
                    table: self,
                    id: self.id,
                    view,
                    schema: work.schema.clone(),
                    rows: work.row_count(),
                    session: Some(session),
                })
            });
        }
        let is_other_line = at.is_some() && view.versions.branch.id != self.store.line().id;
        let id = if is_other_line { self.view()?.family_of(self.id)? } else { self.id };
        view.name_of(id).ok_or_else(|| gone(self.name()))?;
        let (record, schema) = view.table(id)?;
        Ok(Reading { table: self, id, view, schema, rows: record.rows, session: None })
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("name", &self.name).finish_non_exhaustive()
    }
}
