//! Reads that can be run again: scans, change feeds, diffs and the rows of conflicts.

use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::SchemaRef;
use bergy::{At, Batches, Error, ErrorKind, MergeConflict};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{call, checkpoint};
use crate::data::{Data, export};
use crate::error::invalid;
use crate::scalar::{Sql, expr};

/// What a read is of.
pub enum Read {
    Rows(bergy::Scan),
    Changes(bergy::Feed),
    Diff { table: bergy::Table, start: At, end: Option<At> },
    Conflict(MergeConflict),
}

impl Read {
    fn run(&self) -> bergy::Result<Batches> {
        match self {
            Self::Rows(scan) => scan.run(),
            Self::Changes(feed) => feed.run(),
            Self::Diff { table, start, end } => table.diff(start.clone(), end.clone()),
            Self::Conflict(conflict) => conflict
                .rows()?
                .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "this conflict is not over rows")),
        }
    }

    fn schema(&self) -> bergy::Result<SchemaRef> {
        match self {
            Self::Rows(scan) => scan.schema(),
            _ => Ok(self.run()?.schema()),
        }
    }

    pub fn collect(&self) -> bergy::Result<Data> {
        let batches = self.run()?;
        let schema = batches.schema();
        let batches = batches.map(|batch| checkpoint().and(batch)).collect::<bergy::Result<_>>()?;
        Ok(Data { schema, batches })
    }
}

/// A description of a read.
#[pyclass(frozen, module = "bergy._native")]
pub struct Scan(pub Read);

#[pymethods]
impl Scan {
    fn schema(&self, py: Python<'_>) -> PyResult<Data> {
        call(py, || self.0.schema().map(Data::empty))
    }

    fn collect(&self, py: Python<'_>) -> PyResult<Data> {
        call(py, || self.0.collect())
    }

    fn cursor(&self, py: Python<'_>) -> PyResult<Cursor> {
        call(py, || Ok(Cursor(Mutex::new(self.0.run()?))))
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = call(py, || self.0.run())?.into_reader();
        export(py, &reader.schema(), reader)
    }

    /// A stream with the types of `Data.compact_schema`.
    fn compact_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let Read::Rows(scan) = &self.0 else {
            return Err(invalid(py, "only a table's rows have a compact form"));
        };
        let reader = call(py, || bergy::unstable::run_compact(scan))?.into_reader();
        export(py, &reader.schema(), reader)
    }

    /// The same read with fewer columns or rows, or None if it is not of a table's rows.
    fn narrow(&self, columns: Option<Vec<String>>, filter: Option<Sql>, limit: Option<u64>) -> Option<Self> {
        let Read::Rows(scan) = &self.0 else { return None };
        Some(Self(Read::Rows(narrow(scan.clone(), columns, filter, limit))))
    }
}

pub fn narrow(
    mut scan: bergy::Scan,
    columns: Option<Vec<String>>,
    filter: Option<Sql>,
    limit: Option<u64>,
) -> bergy::Scan {
    if let Some(columns) = columns {
        scan = scan.select(columns);
    }
    if let Some(filter) = filter {
        scan = scan.filter(expr(filter));
    }
    if let Some(limit) = limit {
        scan = scan.limit(limit);
    }
    scan
}

/// One run of a read, a batch at a time.
#[pyclass(frozen, module = "bergy._native")]
pub struct Cursor(Mutex<Batches>);

#[pymethods]
impl Cursor {
    fn next(&self, py: Python<'_>) -> PyResult<Option<Data>> {
        let batch = call(py, || self.0.lock().next().transpose())?;
        Ok(batch.map(|batch: RecordBatch| Data { schema: batch.schema(), batches: vec![batch] }))
    }
}
