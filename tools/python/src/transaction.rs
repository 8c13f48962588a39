//! A transaction that Python can share between threads and finish once.

use std::path::PathBuf;

use bergy::{Error, ErrorKind, Index, TableDef};
use parking_lot::RwLock;
use pyo3::prelude::*;

use crate::branch::{MergedFields, merge_options, merged_fields};
use crate::call::call;
use crate::data::Source;
use crate::import::{self, ImportOptions, StoreSettings};
use crate::scalar::Literal;
use crate::table::{CommitFields, Moment, Table, commit_fields, write};

/// A new table: its name, partitioning, primary key, sort order, defaults and other rules.
#[derive(FromPyObject)]
pub struct Definition(String, Vec<String>, Vec<String>, Vec<String>, Vec<(String, Literal)>, Rules);

/// A new table's column of automatic ids, its unique indexes, its other indexes, and its checks.
#[derive(FromPyObject)]
struct Rules(Option<String>, Vec<Vec<String>>, Vec<Vec<String>>, Vec<(String, String)>);

impl Rules {
    fn add_to(self, mut definition: TableDef) -> TableDef {
        let Self(auto_id, unique, indexes, checks) = self;
        let indexes = unique.into_iter().map(Index::unique).chain(indexes.into_iter().map(Index::on));
        definition = auto_id.into_iter().fold(definition, TableDef::auto_id);
        definition = indexes.fold(definition, TableDef::index);
        checks.into_iter().fold(definition, |definition, (name, sql)| definition.check(name, sql))
    }
}

#[pyclass(frozen, module = "bergy._native")]
pub struct Transaction {
    /// Empty once committed or aborted. The lock is only taken without the GIL, so the two never deadlock.
    open: RwLock<Option<bergy::Transaction>>,
    store: StoreSettings,
}

impl Transaction {
    pub fn new(transaction: bergy::Transaction, store: &bergy::Store) -> Self {
        Self { open: RwLock::new(Some(transaction)), store: store.into() }
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&bergy::Transaction) -> bergy::Result<T> + Send,
    ) -> PyResult<T> {
        // No writer ever queues for this lock, so a generator that fills a new table may take it again.
        call(py, || work(self.open.read().as_ref().ok_or_else(finished)?))
    }

    fn take(&self) -> bergy::Result<Option<bergy::Transaction>> {
        let busy =
            || Error::new(ErrorKind::Busy, "the transaction is still running a statement. Wait for it");
        Ok(self.open.try_write().ok_or_else(busy)?.take())
    }
}

#[pymethods]
impl Transaction {
    fn base(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |tx| Ok(tx.base().0))
    }

    fn table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        self.with(py, |tx| tx.table(name)).map(Table)
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, bergy::Transaction::table_names)
    }

    /// Creates the table with the source's schema and rows. One that exists gets no rows.
    fn create_table(
        &self,
        py: Python<'_>,
        table: Definition,
        source: Source,
        exist_ok: bool,
    ) -> PyResult<Table> {
        let Definition(name, partition_by, primary_key, sort_by, defaults, rules) = table;
        let mut def = TableDef::new(&name, source.schema()).primary_key(primary_key).sort_by(sort_by);
        def = rules.add_to(def);
        for partition in partition_by {
            def = def.partition_by(partition);
        }
        for (column, value) in defaults {
            def = def.default_value(column, value.0);
        }
        self.with(py, |tx| bergy_binding::create_with_rows(tx, &name, def, source.input(), exist_ok))
            .map(Table)
    }

    fn drop_table(&self, py: Python<'_>, name: &str) -> PyResult<CommitFields> {
        self.with(py, |tx| tx.drop_table(name)).map(commit_fields)
    }

    fn rename_table(&self, py: Python<'_>, old: &str, new: &str) -> PyResult<CommitFields> {
        self.with(py, |tx| tx.rename_table(old, new)).map(commit_fields)
    }

    fn restore(&self, py: Python<'_>, to: Moment, table: Option<&str>) -> PyResult<CommitFields> {
        let restore = |tx: &bergy::Transaction| match table {
            Some(name) => tx.restore_table(name, to),
            None => tx.restore(to),
        };
        self.with(py, restore).map(commit_fields)
    }

    fn merge_branch(
        &self,
        py: Python<'_>,
        name: &str,
        on_conflict: &str,
        dry_run: bool,
    ) -> PyResult<MergedFields> {
        let options = merge_options(py, on_conflict, dry_run)?;
        merged_fields(py, self.with(py, |tx| tx.merge_branch_with(name, options))?)
    }

    fn revert(&self, py: Python<'_>, version: Moment) -> PyResult<CommitFields> {
        self.with(py, |tx| tx.revert(version)).map(commit_fields)
    }

    fn import_files(
        &self,
        py: Python<'_>,
        table: &str,
        files: Vec<PathBuf>,
        options: ImportOptions,
    ) -> PyResult<(CommitFields, Vec<String>)> {
        let imported = self.with(py, |tx| {
            import::run(&self.store, files, options, |sources, options| {
                bergy_import::import_in_transaction(tx, table, sources, options)
            })
        })?;
        Ok((commit_fields(imported.commit), imported.warnings))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<CommitFields> {
        write(py, || self.take()?.ok_or_else(finished)?.commit())
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.take().map(drop))
    }
}

fn finished() -> Error {
    Error::new(ErrorKind::InvalidInput, "the transaction has been committed or aborted. Begin a new one")
}
