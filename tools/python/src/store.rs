//! A store, the options that open it, and its snapshots.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bergy::{At, Isolation, TransactionOptions, VacuumOptions, Version};
use pyo3::prelude::*;

use crate::branch::{MergedFields, merge_options, merged_fields};
use crate::call::{abandonable, call, proceed};
use crate::data::Data;
use crate::error::exception;
use crate::import::{self, ImportOptions};
use crate::table::{
    CommitFields, EntryFields, Moment, Table, checked_commit_fields, commit_fields, entries, write,
};
use crate::transaction::Transaction;

type DamageFields = (PathBuf, String, Vec<(String, u64, u64)>);
type UsageFields = ([u64; 8], Vec<(String, u64)>);
type RescuedFields = (Vec<(String, u64, u64)>, Vec<String>);
type PreviewFields = (Vec<String>, Vec<(String, String)>, Data, u64, Vec<String>);

/// The keywords of `bergy.open`. None leaves the engine's default.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    read_only: bool,
    must_exist: bool,
    exclusive: bool,
    memory_maps: bool,
    auto_maintenance: bool,
    memory_limit: Option<Size>,
    threads: Option<usize>,
    lock_timeout: Option<Span>,
}

/// The arguments `copy`, `location` and `update` of `export_iceberg`.
#[derive(FromPyObject)]
struct ExportForm(bool, Option<String>, bool);

/// A span of time, or text such as `7d`.
#[derive(FromPyObject)]
pub enum Span {
    Exact(Duration),
    Text(String),
}

impl Span {
    pub fn read(self, py: Python<'_>) -> PyResult<Duration> {
        match self {
            Self::Exact(span) => Ok(span),
            Self::Text(text) => bergy::parse_duration(&text).map_err(|error| exception(py, &error)),
        }
    }
}

/// Bytes, or text such as `32MiB`.
#[derive(FromPyObject)]
enum Size {
    Bytes(usize),
    Text(String),
}

/// An open store.
#[pyclass(frozen, module = "bergy._native")]
pub struct Store(bergy::Store);

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, keywords: Keywords) -> PyResult<Self> {
        let mut options = bergy::Options::new()
            .read_only(keywords.read_only)
            .must_exist(keywords.must_exist)
            .exclusive(keywords.exclusive)
            .memory_maps(keywords.memory_maps)
            .auto_maintenance(keywords.auto_maintenance);
        if let Some(size) = keywords.memory_limit {
            options = options.memory_limit(match size {
                Size::Bytes(bytes) => bytes,
                Size::Text(text) => bergy::parse_size(&text).map_err(|error| exception(py, &error))?,
            });
        }
        if let Some(threads) = keywords.threads {
            options = options.threads(threads);
        }
        if let Some(timeout) = keywords.lock_timeout {
            options = options.lock_timeout(timeout.read(py)?);
        }
        call(py, || Ok(Self(abandonable(move || options.open(path))?.with_monitor(|_| proceed()))))
    }

    #[staticmethod]
    fn rescue(py: Python<'_>, path: PathBuf, dir: PathBuf) -> PyResult<RescuedFields> {
        let rescued = call(py, || bergy::Options::new().rescue(path, dir))?;
        let tables = rescued.tables.into_iter().map(|table| (table.name, table.rows_saved, table.rows_lost));
        Ok((tables.collect(), rescued.problems))
    }

    #[getter]
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn labelled(&self, message: Option<String>, commit_key: Option<String>) -> Self {
        let mut store = self.0.clone();
        if let Some(message) = message {
            store = store.with_message(message);
        }
        if let Some(key) = commit_key {
            store = store.with_commit_key(key);
        }
        Self(store)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.close())
    }

    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        call(py, || Ok(self.0.version()?.0))
    }

    fn table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        call(py, || self.0.table(name)).map(Table)
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, || self.0.table_names())
    }

    fn drop_table(&self, py: Python<'_>, name: &str) -> PyResult<CommitFields> {
        write(py, || self.0.drop_table(name))
    }

    fn rename_table(&self, py: Python<'_>, old: &str, new: &str) -> PyResult<CommitFields> {
        write(py, || self.0.rename_table(old, new))
    }

    fn restore(&self, py: Python<'_>, to: Moment, table: Option<&str>) -> PyResult<CommitFields> {
        write(py, || match table {
            Some(name) => self.0.restore_table(name, to),
            None => self.0.restore(to),
        })
    }

    fn branch_name(&self) -> Option<&str> {
        self.0.branch_name()
    }

    fn create_branch(&self, py: Python<'_>, name: &str, at: Option<Moment>) -> PyResult<Self> {
        call(py, || self.0.create_branch(name, at.map(At::from))).map(Self)
    }

    fn branch(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        call(py, || self.0.branch(name)).map(Self)
    }

    fn branches(&self, py: Python<'_>) -> PyResult<Vec<(String, u64, u64)>> {
        let branches = call(py, || self.0.branches())?.into_iter();
        Ok(branches.map(|branch| (branch.name, branch.fork.0, branch.version.0)).collect())
    }

    fn drop_branch(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        call(py, || self.0.drop_branch(name))
    }

    fn merge_branch(
        &self,
        py: Python<'_>,
        name: &str,
        on_conflict: &str,
        dry_run: bool,
    ) -> PyResult<MergedFields> {
        let options = merge_options(py, on_conflict, dry_run)?;
        merged_fields(py, call(py, || self.0.merge_branch_with(name, options))?)
    }

    fn revert(&self, py: Python<'_>, version: Moment) -> PyResult<CommitFields> {
        write(py, || self.0.revert(version))
    }

    fn begin(&self, py: Python<'_>, serializable: bool, at: Option<Moment>) -> PyResult<Transaction> {
        let isolation = if serializable { Isolation::Serializable } else { Isolation::Snapshot };
        let mut options = TransactionOptions::new().isolation(isolation);
        if let Some(at) = at {
            options = options.at(at);
        }
        call(py, || self.0.begin_with(options)).map(|transaction| Transaction::new(transaction, &self.0))
    }

    fn snapshot(&self, py: Python<'_>, at: Option<Moment>) -> PyResult<Snapshot> {
        call(py, || at.map_or_else(|| self.0.snapshot(), |at| self.0.snapshot_at(at))).map(Snapshot)
    }

    fn history(&self, py: Python<'_>, limit: Option<usize>, maintenance: bool) -> PyResult<Vec<EntryFields>> {
        call(py, || entries(self.0.history()?, limit, maintenance))
    }

    fn find_commit(&self, py: Python<'_>, key: &str) -> PyResult<Option<CommitFields>> {
        call(py, || Ok(self.0.find_commit(key)?.map(commit_fields)))
    }

    fn forget_commit_key(&self, py: Python<'_>, key: &str) -> PyResult<()> {
        call(py, || self.0.forget_commit_key(key))
    }

    fn wait_for_commit(&self, py: Python<'_>, after: u64, timeout: Option<Span>) -> PyResult<Option<u64>> {
        let timeout = timeout.map(|span| span.read(py)).transpose()?;
        call(py, || Ok(self.0.wait_for_commit(Version(after), timeout)?.map(|version| version.0)))
    }

    fn tag(&self, py: Python<'_>, name: &str, at: Option<Moment>, replace: bool) -> PyResult<u64> {
        let at = at.map(At::from);
        call(py, || if replace { self.0.replace_tag(name, at) } else { self.0.tag(name, at) }).map(|v| v.0)
    }

    fn delete_tag(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        call(py, || self.0.delete_tag(name))
    }

    fn tags(&self, py: Python<'_>) -> PyResult<Vec<(String, u64)>> {
        call(py, || Ok(self.0.tags()?.into_iter().map(|(name, version)| (name, version.0)).collect()))
    }

    fn config(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        call(py, || self.0.config())
    }

    fn set_config(&self, py: Python<'_>, key: &str, value: &str) -> PyResult<()> {
        call(py, || self.0.set_config(key, value))
    }

    /// The fields of `bergy.DiskUsage`, with those of its tables apart.
    fn disk_usage(&self, py: Python<'_>) -> PyResult<UsageFields> {
        let u = call(py, || self.0.disk_usage())?;
        Ok((
            [
                u.total,
                u.live,
                u.history,
                u.catalog,
                u.held_by_tags,
                u.held_by_readers,
                u.held_by_cursors,
                u.held_by_branches,
            ],
            u.tables,
        ))
    }

    fn compact(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        call(py, || self.0.compact()).map(|done| (done.pieces_before, done.pieces_after))
    }

    fn vacuum(
        &self,
        py: Python<'_>,
        older_than: Option<Span>,
        keep: Option<u64>,
        dry_run: bool,
    ) -> PyResult<[u64; 8]> {
        let mut options = VacuumOptions::new().dry_run(dry_run);
        if let Some(age) = older_than {
            options = options.older_than(age.read(py)?);
        }
        if let Some(keep) = keep {
            options = options.keep(keep);
        }
        let v = call(py, || self.0.vacuum_with(options))?;
        Ok([
            v.versions_expired,
            v.files_removed,
            v.bytes_freed,
            v.held_by_tags,
            v.held_by_readers,
            v.held_by_retention,
            v.held_by_cursors,
            v.held_by_branches,
        ])
    }

    fn verify(&self, py: Python<'_>) -> PyResult<(u64, u64, Vec<DamageFields>)> {
        let verified = call(py, || self.0.verify())?;
        let damage = verified.damage.into_iter().map(|damage| {
            let tables = damage.tables.into_iter().map(|table| (table.name, table.first.0, table.last.0));
            (damage.file, damage.problem, tables.collect())
        });
        Ok((verified.files, verified.bytes, damage.collect()))
    }

    fn backup(&self, py: Python<'_>, dir: PathBuf, update: bool) -> PyResult<u64> {
        call(py, || if update { self.0.update_backup(dir) } else { self.0.backup(dir) })
            .map(|version| version.0)
    }

    fn export_iceberg(
        &self,
        py: Python<'_>,
        table: &str,
        dir: PathBuf,
        at: Option<Moment>,
        form: ExportForm,
    ) -> PyResult<PathBuf> {
        let ExportForm(copy, location, update) = form;
        let mut options = bergy_iceberg::Options::new().copy(copy).update(update).monitor(|_, _| proceed());
        if let Some(at) = at {
            options = options.at(at);
        }
        if let Some(location) = location {
            options = options.location(location);
        }
        call(py, || Ok(bergy_iceberg::export(&self.0, table, dir, &options)?.metadata))
    }

    fn import_files(
        &self,
        py: Python<'_>,
        table: &str,
        files: Vec<PathBuf>,
        options: ImportOptions,
    ) -> PyResult<(CommitFields, Vec<String>)> {
        let store = &self.0;
        let imported = call(py, || {
            import::run(&store.into(), files, options, |sources, options| {
                bergy_import::import(store, table, sources, options)
            })
        })?;
        Ok((checked_commit_fields(py, imported.commit)?, imported.warnings))
    }

    fn preview_files(
        &self,
        py: Python<'_>,
        table: &str,
        files: Vec<PathBuf>,
        options: ImportOptions,
    ) -> PyResult<PreviewFields> {
        let preview = call(py, || {
            import::run(&(&self.0).into(), files, options, |sources, options| {
                bergy_import::dry_run(Some(&self.0), table, sources, options)
            })
        })?;
        let first_rows = Data { schema: preview.first_rows.schema(), batches: vec![preview.first_rows] };
        Ok((preview.detected, preview.columns, first_rows, preview.rows, preview.warnings))
    }
}

/// One version of the whole store.
#[pyclass(frozen, module = "bergy._native")]
pub struct Snapshot(bergy::Snapshot);

#[pymethods]
impl Snapshot {
    fn version(&self) -> u64 {
        self.0.version().0
    }

    fn table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        call(py, || self.0.table(name)).map(Table)
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, || self.0.table_names())
    }
}
