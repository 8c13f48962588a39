//! A table of a store, a transaction or a snapshot.

use std::time::SystemTime;

use bergy::{At, Commit, Description, History, Index, lit};
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{call, checkpoint};
use crate::data::{ColumnType, Data, Source};
use crate::merge::{Clause, assignments, with_clause};
use crate::scalar::{Literal, Sql, expr};
use crate::scan::{Read, Scan, narrow};
use crate::store::Span;

/// The fields of `bergy.Commit`.
pub type CommitFields = (u64, u64, u64, bool, Option<i64>);

/// The fields of `bergy.HistoryEntry`, with those of each `bergy.TableChange` last.
pub type EntryFields = (u64, SystemTime, Option<String>, Option<String>, Vec<(String, String, u64, u64)>);

pub fn commit_fields(commit: Commit) -> CommitFields {
    (commit.version.0, commit.rows_added, commit.rows_deleted, commit.repeated, commit.first_id)
}

/// [`commit_fields`] for a call that took a commit key.
pub fn checked_commit_fields(py: Python<'_>, commit: Commit) -> PyResult<CommitFields> {
    /// The frame above the method of the Python package.
    const CALLER: i32 = 2;
    if commit.key_used_elsewhere {
        let message = c"nothing was written: the commit key was first used on another table. Give this write a key of its own";
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), message, CALLER)?;
    }
    Ok(commit_fields(commit))
}

pub fn write(py: Python<'_>, work: impl FnOnce() -> bergy::Result<Commit> + Send) -> PyResult<CommitFields> {
    checked_commit_fields(py, call(py, work)?)
}

pub fn entries(history: History, limit: Option<usize>, maintenance: bool) -> bergy::Result<Vec<EntryFields>> {
    let wanted = history
        .map(|entry| checkpoint().and(entry))
        .filter(|entry| maintenance || !entry.as_ref().is_ok_and(|entry| entry.is_maintenance()));
    let fields = wanted.take(limit.unwrap_or(usize::MAX)).map(|entry| {
        let entry = entry?;
        let changes = entry.changes.into_iter();
        let changes = changes.map(|c| (c.table, c.operation.to_string(), c.rows_added, c.rows_deleted));
        Ok((entry.version.0, entry.time, entry.message, entry.commit_key, changes.collect()))
    });
    fields.collect()
}

/// A version, a time, or text that names either or a tag.
#[derive(FromPyObject)]
pub enum Moment {
    Version(u64),
    Text(String),
    Time(SystemTime),
}

impl From<Moment> for At {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Version(version) => version.into(),
            Moment::Text(text) => text.into(),
            Moment::Time(time) => time.into(),
        }
    }
}

/// A handle of the engine's.
#[pyclass(frozen, module = "bergy._native")]
pub struct Table(pub bergy::Table);

impl Table {
    fn scan_at(&self, at: Option<Moment>) -> bergy::Scan {
        match at {
            Some(at) => self.0.scan().at(at),
            None => self.0.scan(),
        }
    }
}

#[pymethods]
impl Table {
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    fn labelled(&self, message: Option<String>, commit_key: Option<String>) -> Self {
        let mut table = self.0.clone();
        if let Some(message) = message {
            table = table.with_message(message);
        }
        if let Some(key) = commit_key {
            table = table.with_commit_key(key);
        }
        Self(table)
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Data> {
        call(py, || self.0.schema().map(Data::empty))
    }

    fn columns_with_defaults(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let columns = call(py, || self.0.outline())?.columns.into_iter();
        Ok(columns.filter(|column| column.default_text().is_some()).map(|column| column.name).collect())
    }

    /// The fields of `bergy.Description`, by name.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let d: Description = call(py, || self.0.describe())?;
        let columns = d.columns.iter().map(|c| (&c.name, c.ty.to_string(), c.required, c.default_text()));
        let fields = PyDict::new(py);
        fields.set_item("name", &d.name)?;
        fields.set_item("version", d.version.0)?;
        fields.set_item("columns", columns.collect::<Vec<_>>())?;
        fields.set_item("partition_by", &d.partition_by)?;
        fields.set_item("primary_key", &d.primary_key)?;
        fields.set_item("sort_by", &d.sort_by)?;
        fields.set_item("auto_id", &d.auto_id)?;
        for (kind, unique) in [("unique", true), ("indexes", false)] {
            let indexes = d.indexes.iter().filter(|index| index.unique == unique);
            fields.set_item(kind, indexes.map(|index| &index.columns).collect::<Vec<_>>())?;
        }
        fields.set_item("checks", &d.checks)?;
        fields.set_item("rows", d.rows)?;
        fields.set_item("deleted_rows", d.deleted_rows)?;
        fields.set_item("partitions", d.partitions)?;
        fields.set_item("files", d.files)?;
        fields.set_item("log_extents", d.log_extents)?;
        fields.set_item("bitmaps", d.bitmaps)?;
        fields.set_item("bytes", d.bytes)?;
        fields.set_item("maintenance_failure", &d.maintenance_failure)?;
        Ok(fields)
    }

    fn append(&self, py: Python<'_>, source: Source) -> PyResult<CommitFields> {
        write(py, || self.0.append(source.input()))
    }

    fn overwrite(&self, py: Python<'_>, source: Source, filter: Option<Sql>) -> PyResult<CommitFields> {
        write(py, || match filter {
            Some(filter) => self.0.overwrite_where(expr(filter), source.replacement()?),
            None => self.0.overwrite(source.replacement()?),
        })
    }

    fn overwrite_partitions(&self, py: Python<'_>, source: Source) -> PyResult<CommitFields> {
        write(py, || self.0.overwrite_partitions(source.input()))
    }

    fn upsert(&self, py: Python<'_>, source: Source, on: Option<Vec<String>>) -> PyResult<CommitFields> {
        write(py, || match on {
            Some(on) => self.0.upsert_on(on, source.input()),
            None => self.0.upsert(source.input()),
        })
    }

    fn merge(
        &self,
        py: Python<'_>,
        source: Source,
        on: Option<Vec<String>>,
        clauses: Vec<Clause>,
    ) -> PyResult<CommitFields> {
        write(py, || {
            let merge = on.into_iter().fold(self.0.merge(source.with_columns()), bergy::Merge::on);
            clauses.into_iter().fold(merge, with_clause).execute()
        })
    }

    fn replace(&self, py: Python<'_>, source: Source) -> PyResult<CommitFields> {
        write(py, || self.0.replace(source.with_columns()))
    }

    fn delete(&self, py: Python<'_>, filter: Sql) -> PyResult<CommitFields> {
        write(py, || self.0.delete(expr(filter)))
    }

    fn update(
        &self,
        py: Python<'_>,
        values: Vec<(String, Literal)>,
        formulas: Vec<(String, Sql)>,
        filter: Option<Sql>,
    ) -> PyResult<CommitFields> {
        write(py, || self.0.update(assignments((values, formulas)), filter.map_or_else(|| lit(true), expr)))
    }

    fn restore(&self, py: Python<'_>, to: Moment) -> PyResult<CommitFields> {
        write(py, || self.0.restore(to))
    }

    fn scan(
        &self,
        columns: Option<Vec<String>>,
        filter: Option<Sql>,
        at: Option<Moment>,
        limit: Option<u64>,
        order_by: Vec<String>,
        offset: u64,
    ) -> Scan {
        Scan(Read::Rows(narrow(self.scan_at(at), columns, filter, limit).order_by(order_by).offset(offset)))
    }

    fn changes(
        &self,
        start: Moment,
        end: Option<Moment>,
        columns: Option<Vec<String>>,
        filter: Option<Sql>,
    ) -> Scan {
        crate::feed::changes(self.0.feed(start), end, columns, filter)
    }

    fn diff(&self, start: Moment, end: Option<Moment>) -> Scan {
        Scan(Read::Diff { table: self.0.clone(), start: start.into(), end: end.map(At::from) })
    }

    fn clone_as(&self, py: Python<'_>, name: &str, at: Option<Moment>) -> PyResult<Self> {
        call(py, || self.0.clone_as(name, at.map(At::from))).map(Self)
    }

    fn count(&self, py: Python<'_>, filter: Option<Sql>, at: Option<Moment>) -> PyResult<u64> {
        call(py, || narrow(self.scan_at(at), None, filter, None).count())
    }

    fn get(&self, py: Python<'_>, key: Vec<Literal>) -> PyResult<Data> {
        let key: Vec<_> = key.into_iter().map(|part| part.0).collect();
        call(py, || Read::Rows(bergy::unstable::lookup_now(&self.0, key)?).collect())
    }

    fn history(&self, py: Python<'_>, limit: Option<usize>, maintenance: bool) -> PyResult<Vec<EntryFields>> {
        call(py, || entries(self.0.history()?, limit, maintenance))
    }

    fn compact(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        call(py, || self.0.compact()).map(|done| (done.pieces_before, done.pieces_after))
    }

    fn add_column(
        &self,
        py: Python<'_>,
        name: &str,
        ty: ColumnType,
        default: Option<Literal>,
    ) -> PyResult<CommitFields> {
        write(py, || match default {
            Some(default) => self.0.add_column_with_default(name, ty.0, default.0),
            None => self.0.add_column(name, ty.0),
        })
    }

    fn rename_column(&self, py: Python<'_>, old: &str, new: &str) -> PyResult<CommitFields> {
        write(py, || self.0.rename_column(old, new))
    }

    fn drop_column(&self, py: Python<'_>, name: &str) -> PyResult<CommitFields> {
        write(py, || self.0.drop_column(name))
    }

    fn widen_column(&self, py: Python<'_>, name: &str, ty: ColumnType) -> PyResult<CommitFields> {
        write(py, || self.0.widen_column(name, ty.0))
    }

    fn change_type(
        &self,
        py: Python<'_>,
        name: &str,
        ty: ColumnType,
        using: Option<Sql>,
    ) -> PyResult<CommitFields> {
        write(py, || self.0.change_type(name, ty.0, using.map(expr)))
    }

    fn make_optional(&self, py: Python<'_>, name: &str) -> PyResult<CommitFields> {
        write(py, || self.0.make_optional(name))
    }

    fn make_required(&self, py: Python<'_>, column: &str) -> PyResult<CommitFields> {
        write(py, || self.0.make_required(column))
    }

    fn set_default(&self, py: Python<'_>, column: &str, value: Literal) -> PyResult<CommitFields> {
        write(py, || self.0.set_default(column, value.0))
    }

    fn set_primary_key(&self, py: Python<'_>, columns: Vec<String>) -> PyResult<CommitFields> {
        write(py, || self.0.set_primary_key(columns))
    }

    fn add_index(&self, py: Python<'_>, columns: Vec<String>, unique: bool) -> PyResult<CommitFields> {
        write(py, || self.0.add_index(if unique { Index::unique(columns) } else { Index::on(columns) }))
    }

    fn drop_index(&self, py: Python<'_>, columns: Vec<String>) -> PyResult<CommitFields> {
        write(py, || self.0.drop_index(columns))
    }

    fn add_check(&self, py: Python<'_>, name: &str, sql: &str) -> PyResult<CommitFields> {
        write(py, || self.0.add_check(name, sql))
    }

    fn drop_check(&self, py: Python<'_>, name: &str) -> PyResult<CommitFields> {
        write(py, || self.0.drop_check(name))
    }

    fn set_partitioning(&self, py: Python<'_>, partition_by: Vec<String>) -> PyResult<CommitFields> {
        write(py, || self.0.set_partitioning(partition_by))
    }

    fn set_expiry(&self, py: Python<'_>, column: &str, age: Span) -> PyResult<CommitFields> {
        let age = age.read(py)?;
        write(py, || self.0.set_expiry(column, age))
    }

    fn remove_expiry(&self, py: Python<'_>) -> PyResult<CommitFields> {
        write(py, || self.0.remove_expiry())
    }

    fn config(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        call(py, || self.0.config())
    }

    fn set_config(&self, py: Python<'_>, key: &str, value: &str) -> PyResult<()> {
        call(py, || self.0.set_config(key, value))
    }

    fn set_sort_order(&self, py: Python<'_>, sort_by: Vec<String>) -> PyResult<CommitFields> {
        write(py, || self.0.set_sort_order(sort_by))
    }

    /// Only a source that is in memory is read, since a stream would be used up.
    fn merge_schema(&self, py: Python<'_>, source: Source, is_in_memory: bool) -> PyResult<CommitFields> {
        write(py, move || match is_in_memory {
            true => self.0.merge_schema(&source.narrowest_schema(&*self.0.schema()?)?),
            false => self.0.merge_schema(&source.schema()),
        })
    }
}
