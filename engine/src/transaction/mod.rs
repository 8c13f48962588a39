//! Transactions. Every write is one: a single statement is a transaction that runs by itself.

mod draft;
mod retry;
mod session;
mod statements;
mod tables;
mod work;

use std::fmt;
use std::sync::Arc;

use bergy_format::Version;

pub(crate) use draft::gone;
pub(crate) use retry::{Rerun, run};
pub(crate) use session::Session;
pub(crate) use statements::{Overwritten, Staged};

use crate::table::Scope;
use crate::{At, Commit, Result, Store, Table, TableDef};

/// What a transaction checks when it commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// What it wrote and what it read. The result is as if transactions ran one after another.
    #[default]
    Serializable,
    /// Only what it wrote. Two transactions may each act on what the other has just changed.
    Snapshot,
}

/// How to run a transaction.
#[derive(Clone, Debug)]
pub struct TransactionOptions {
    isolation: Isolation,
    at: Option<At>,
    retries: u32,
    turn: Option<String>,
}

impl Default for TransactionOptions {
    fn default() -> Self {
        Self { isolation: Isolation::default(), at: None, retries: 10, turn: None }
    }
}

impl TransactionOptions {
    /// Serializable, on the newest version, with 10 retries.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to check at commit.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Starts from an older version. It commits only if its assumptions have held ever since.
    pub fn at(self, base: impl Into<At>) -> Self {
        Self { at: Some(base.into()), ..self }
    }

    /// How often [`Store::transact_with`] runs its closure again after a conflict.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Has [`Store::transact_with`] retry as a single statement on this table does: after a few conflicts it
    /// takes the table's turn, and other writers of the table wait until it is done.
    pub fn turn(self, table: impl Into<String>) -> Self {
        Self { turn: Some(table.into()), ..self }
    }
}

/// Changes to any tables that become visible together, or not at all. Its reads see its own writes.
///
/// Dropping it aborts it. A statement that fails leaves it as it was.
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Job { id: i64 }
/// # let dir = tempfile::tempdir()?;
/// # let store = bergy::Store::open(dir.path())?;
/// # store.create_table(bergy::TableDef::of::<Job>("queue")?)?.append_rows(&[Job { id: 7 }])?;
/// # store.create_table(bergy::TableDef::of::<Job>("done")?)?;
/// let tx = store.begin()?;
/// tx.table("queue")?.delete("id = 7")?;
/// tx.table("done")?.append_rows(&[Job { id: 7 }])?;
/// let commit = tx.commit()?;
/// assert_eq!((commit.rows_added, commit.rows_deleted), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Transaction {
    pub(crate) session: Arc<Session>,
    pub(crate) store: Store,
    /// Whoever lent it commits or ends it.
    pub(crate) is_lent: bool,
}

impl Transaction {
    /// The version that it reads.
    pub fn base(&self) -> Version {
        self.session.base
    }

    /// A table as this transaction sees it. Writes through the handle are part of the transaction.
    pub fn table(&self, name: &str) -> Result<Table> {
        let (name, id) = self.session.with(|draft| draft.find(name))?;
        Ok(Table::new(&self.store, id, name, Scope::Transaction(self.session.clone())))
    }

    /// The tables that it sees, sorted.
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.session.with(|draft| Ok(draft.names.keys().cloned().collect()))
    }

    /// Like [`Store::create_table`].
    pub fn create_table(&self, definition: TableDef) -> Result<Table> {
        let (name, id) = self.session.with(|draft| draft.create(&definition))?;
        Ok(Table::new(&self.store, id, name, Scope::Transaction(self.session.clone())))
    }

    /// Like [`Store::drop_table`].
    pub fn drop_table(&self, name: &str) -> Result<Commit> {
        self.session.change(|draft| draft.drop_table(draft.find(name)?.1))
    }

    /// Like [`Store::rename_table`].
    pub fn rename_table(&self, old: &str, new: &str) -> Result<Commit> {
        self.session.change(|draft| draft.rename(old, new))
    }

    /// Like [`Store::restore_table`].
    pub fn restore_table(&self, name: &str, to: impl Into<At>) -> Result<Commit> {
        self.session.change(|draft| draft.restore_named(name, &to.into()))
    }

    /// Like [`Store::restore`].
    pub fn restore(&self, to: impl Into<At>) -> Result<Commit> {
        self.session.change(|draft| draft.restore_store(&to.into()))
    }

    /// Publishes its changes as one version, which survives a power cut once this returns.
    pub fn commit(self) -> Result<Commit> {
        self.session.commit(None).map(|published| published.commit)
    }

    /// Discards its changes.
    pub fn abort(self) {}
}

impl Drop for Transaction {
    /// Its table handles may live on, and must not keep its pin and its files.
    fn drop(&mut self) {
        if !self.is_lent {
            self.session.end();
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("base", &self.base()).finish_non_exhaustive()
    }
}
