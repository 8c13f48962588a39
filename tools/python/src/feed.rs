//! Change feeds, and the cursors that follow them.

use bergy::Version;
use pyo3::prelude::*;

use crate::call::call;
use crate::scalar::{Sql, expr};
use crate::scan::{Read, Scan};
use crate::table::{Moment, Table};

pub fn changes(
    mut feed: bergy::Feed,
    end: Option<Moment>,
    columns: Option<Vec<String>>,
    filter: Option<Sql>,
) -> Scan {
    if let Some(end) = end {
        feed = feed.until(end);
    }
    if let Some(columns) = columns {
        feed = feed.select(columns);
    }
    if let Some(filter) = filter {
        feed = feed.filter(expr(filter));
    }
    Scan(Read::Changes(feed))
}

#[pyclass(frozen, module = "bergy._native")]
pub struct FeedCursor(bergy::Cursor);

#[pymethods]
impl FeedCursor {
    #[new]
    fn new(py: Python<'_>, table: &Table, name: &str) -> PyResult<Self> {
        call(py, || table.0.cursor(name)).map(Self)
    }

    #[staticmethod]
    fn all(py: Python<'_>, table: &Table) -> PyResult<Vec<(String, u64)>> {
        call(py, || Ok(table.0.cursors()?.into_iter().map(|(name, version)| (name, version.0)).collect()))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        call(py, || Ok(self.0.version()?.0))
    }

    fn changes(&self, end: Option<Moment>, columns: Option<Vec<String>>, filter: Option<Sql>) -> Scan {
        changes(self.0.changes(), end, columns, filter)
    }

    fn advance(&self, py: Python<'_>, version: u64) -> PyResult<()> {
        call(py, || self.0.advance(Version(version)))
    }

    fn missed(&self, py: Python<'_>) -> PyResult<Option<(u64, u64)>> {
        call(py, || Ok(self.0.missed()?.map(|versions| (versions.start().0, versions.end().0))))
    }

    fn delete(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.delete())
    }
}
