//! The appender, with a short way in for a dict of plain values.

use std::collections::HashMap;

use bergy::{AppenderOptions, Type};
use bergy_format::values::narrow_float;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDateTime, PyDict, PyFloat, PyInt, PyString};
use serde::{Serialize, Serializer};

use crate::call::call;
use crate::data::{Data, Source};
use crate::error::exception;
use crate::store::Span;
use crate::table::Table;

#[pyclass(frozen, module = "bergy._native")]
pub struct Appender {
    appender: bergy::Appender,
    /// The columns at its start. Rows with others take the long way.
    types: HashMap<String, Type>,
    naive_epoch: Py<PyAny>,
    utc_epoch: Py<PyAny>,
}

/// A value that means the same to the engine's structs as it does in a list of dicts.
#[derive(Serialize)]
#[serde(untagged)]
enum Plain<'a> {
    Null,
    Bool(bool),
    /// Also the ticks of a timestamp.
    Int(i64),
    Float(f32),
    Double(f64),
    Text(&'a str),
    #[serde(serialize_with = "as_bytes")]
    Bytes(&'a [u8]),
}

fn as_bytes<S: Serializer>(bytes: &&[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(bytes)
}

struct Row<'a>(Vec<(&'a str, Plain<'a>)>);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Appender {
    fn plain<'a>(&self, value: &'a Bound<'_, PyAny>, ty: &Type) -> Option<Plain<'a>> {
        let int = || value.cast_exact::<PyInt>().ok()?.extract::<i64>().ok();
        Some(match ty {
            _ if value.is_none() && !ty.is_nested() => Plain::Null,
            Type::Boolean => Plain::Bool(value.cast::<PyBool>().ok()?.is_true()),
            Type::Int | Type::Long => Plain::Int(int()?),
            Type::Float | Type::Double if value.is_exact_instance_of::<PyInt>() => Plain::Int(int()?),
            Type::Float => Plain::Float(narrow_float(value.cast::<PyFloat>().ok()?.value())?),
            Type::Double => Plain::Double(value.cast::<PyFloat>().ok()?.value()),
            Type::String => Plain::Text(value.cast::<PyString>().ok()?.to_str().ok()?),
            Type::Binary => Plain::Bytes(value.cast::<PyBytes>().ok()?.as_bytes()),
            Type::Timestamp => Plain::Int(micros_since(value, &self.naive_epoch)?),
            Type::Timestamptz => Plain::Int(micros_since(value, &self.utc_epoch)?),
            Type::TimestampNs => Plain::Int(micros_since(value, &self.naive_epoch)?.checked_mul(1000)?),
            Type::TimestamptzNs => Plain::Int(micros_since(value, &self.utc_epoch)?.checked_mul(1000)?),
            _ => return None,
        })
    }

    fn row<'a>(&self, items: &'a [(Bound<'_, PyAny>, Bound<'_, PyAny>)]) -> Option<Row<'a>> {
        let mut cells = Vec::with_capacity(items.len());
        for (name, value) in items {
            let name = name.cast::<PyString>().ok()?.to_str().ok()?;
            cells.push((name, self.plain(value, self.types.get(name)?)?));
        }
        Some(Row(cells))
    }
}

/// Python refuses the subtraction if only one of the two has a time zone.
fn micros_since(value: &Bound<'_, PyAny>, epoch: &Py<PyAny>) -> Option<i64> {
    let py = value.py();
    let delta = value.cast_exact::<PyDateTime>().ok()?.sub(epoch).ok()?;
    let part = |name| delta.getattr(name).ok()?.extract::<i64>().ok();
    let seconds = part(intern!(py, "days"))? * 86_400 + part(intern!(py, "seconds"))?;
    Some(seconds * 1_000_000 + part(intern!(py, "microseconds"))?)
}

#[pymethods]
impl Appender {
    #[new]
    fn new(py: Python<'_>, table: &Table, max_delay: Span, max_rows: Option<usize>) -> PyResult<Self> {
        let mut options = AppenderOptions::new().max_delay(max_delay.read(py)?);
        if let Some(rows) = max_rows {
            options = options.max_rows(rows);
        }
        let (appender, schema) = call(py, || Ok((table.0.appender_with(options)?, table.0.schema()?)))?;
        let types = schema
            .fields()
            .iter()
            .filter_map(|field| Some((field.name().clone(), Type::from_arrow(field).ok()?)));
        let epoch = chrono::DateTime::UNIX_EPOCH;
        Ok(Self {
            appender,
            types: types.collect(),
            naive_epoch: epoch.naive_utc().into_pyobject(py)?.into_any().unbind(),
            utc_epoch: epoch.into_pyobject(py)?.into_any().unbind(),
        })
    }

    /// Takes a dict of plain values without letting go of the GIL. Returns false for anything else, or if it is full.
    fn try_push(&self, row: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Ok(dict) = row.cast::<PyDict>() else { return Ok(false) };
        let items: Vec<_> = dict.iter().collect();
        let Some(plain) = self.row(&items) else { return Ok(false) };
        self.appender.try_push(&plain).map_err(|error| exception(row.py(), &error))
    }

    fn push(&self, py: Python<'_>, source: Source) -> PyResult<()> {
        call(py, || self.appender.push_batch(source.input()))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<u64> {
        call(py, || Ok(self.appender.flush()?.0))
    }

    fn pending_rows(&self) -> u64 {
        self.appender.pending_rows()
    }

    fn refused(&self) -> Vec<Data> {
        let data =
            |batch: bergy::arrow_array::RecordBatch| Data { schema: batch.schema(), batches: vec![batch] };
        self.appender.refused().into_iter().map(data).collect()
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.appender.close())
    }
}
