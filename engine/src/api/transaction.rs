//! The transaction handle.

use std::fmt;
use std::sync::Arc;

use bergy_format::Version;

use super::table::Scope;
use crate::transaction::Session;
use crate::{At, Commit, Result, Store, Table, TableDef};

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
        let (name, id) = self.session.with(|writes| writes.find(name))?;
        Ok(Table::new(&self.store, id, name, Scope::Transaction(self.session.clone())))
    }

    /// The tables that it sees, sorted.
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.session.with(|writes| Ok(writes.names.sorted_names()))
    }

    /// Like [`Store::create_table`].
    pub fn create_table(&self, definition: TableDef) -> Result<Table> {
        let (name, id) = self.session.create(&definition)?;
        Ok(Table::new(&self.store, id, name, Scope::Transaction(self.session.clone())))
    }

    /// Like [`Store::drop_table`].
    pub fn drop_table(&self, name: &str) -> Result<Commit> {
        self.session.change(|writes| writes.drop_table(writes.find(name)?.1))
    }

    /// Like [`Store::rename_table`].
    pub fn rename_table(&self, old: &str, new: &str) -> Result<Commit> {
        self.session.change(|writes| writes.rename(old, new))
    }

    /// Like [`Store::restore_table`].
    pub fn restore_table(&self, name: &str, to: impl Into<At>) -> Result<Commit> {
        self.session.change(|writes| writes.restore_named(name, &to.into()))
    }

    /// Like [`Store::restore`].
    pub fn restore(&self, to: impl Into<At>) -> Result<Commit> {
        self.session.change(|writes| writes.restore_store(&to.into()))
    }

    /// Publishes its changes as one version, which survives a power cut once this returns.
    pub fn commit(self) -> Result<Commit> {
        let instance = self.store.instance()?;
        let targets = self.store.targets(&self.session);
        let published = self.session.commit(None)?;
        self.store.check_repeat(instance.after_commit(&published), &targets)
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
