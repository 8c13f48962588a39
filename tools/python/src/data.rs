//! Rows on their way in and out, through the Arrow C stream interface.

use std::sync::Arc;

use bergy::arrow_array::{
    ArrayIterator, ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader, StructArray,
};
use bergy::arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use bergy::{Error, Input, Type};
use bergy_format::values::{Policy, convert};
use pyo3::exceptions::PyStopIteration;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyIterator, PyString};
use pyo3_arrow::ffi::{to_schema_pycapsule, to_stream_pycapsule};
use pyo3_arrow::{PyField, PyRecordBatchReader, PySchema};

use crate::call::{checkpoint, in_python};
use crate::columns::{Cells, find};
use crate::error::{exception, invalid};
use crate::invoke::invoke_method;
use crate::objects;

/// Batches in memory. With none, it is just a schema.
#[pyclass(frozen, module = "bergy._native")]
pub struct Data {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Data {
    pub fn empty(schema: SchemaRef) -> Self {
        Self { schema, batches: Vec::new() }
    }
}

#[pymethods]
impl Data {
    /// Columns of Python values, each of `rows` values. `table` is the schema that they are meant for.
    #[staticmethod]
    fn from_columns<'py>(
        py: Python<'py>,
        columns: Vec<(String, Vec<Bound<'py, PyAny>>)>,
        rows: usize,
        first_row: usize,
        table: Option<PyRef<'py, Self>>,
    ) -> PyResult<Self> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (name, values) in columns {
            let wanted = table.as_ref().and_then(|table| find(table.schema.fields(), &name));
            let (field, array) = Cells::new(py, &name, first_row, values).build(&name, wanted)?;
            fields.push(field);
            arrays.push(array);
        }
        let schema = Arc::new(Schema::new(fields));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
            .map_err(|error| exception(py, &error.into()))?;
        Ok(Self { schema, batches: if rows == 0 { Vec::new() } else { vec![batch] } })
    }

    /// A schema from names, types and whether each column is required.
    #[staticmethod]
    fn from_types(columns: Vec<(String, ColumnType, bool)>) -> Self {
        let fields = columns.iter().map(|(name, ty, required)| ty.0.to_arrow(name).with_nullable(!required));
        Self::empty(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }

    /// A schema from another library's.
    #[staticmethod]
    fn from_schema(schema: &Bound<'_, PyAny>) -> PyResult<Self> {
        let imported = schema.extract::<PySchema>().map_err(|error| not_arrow(schema, error))?;
        Ok(Self::empty(imported.into_inner()))
    }

    /// Its schema with the types that a query engine reads fastest.
    fn compact_schema(&self) -> Self {
        Self::empty(bergy::unstable::compact_schema(self.schema.clone()))
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn to_pylist<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let mut rows = Vec::new();
        for batch in &self.batches {
            py.check_signals()?;
            rows.extend(objects::rows(py, batch)?);
        }
        Ok(rows)
    }

    /// The first rows as text, which exists even for dates that Python has no object for.
    fn first_cells(&self, py: Python<'_>, rows: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        let all = self.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let cells = all.take(rows).map(|(batch, row)| {
            let columns = self.schema.fields().iter().zip(batch.columns());
            columns.map(|(field, array)| bergy_import::cell_text(field, array, row)).collect()
        });
        cells.collect::<std::io::Result<_>>().map_err(|error| invalid(py, error.to_string()))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.schema.as_ref())?)
    }

    /// The interface lets a producer ignore the requested schema; the consumer then casts.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        export(py, &self.schema, self.batches.clone().into_iter().map(Ok))
    }
}

/// Hands batches to another library.
pub fn export<'py>(
    py: Python<'py>,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    let field = Field::new_struct("", schema.fields().clone(), false);
    let arrays = batches.map(|batch| Ok(Arc::new(StructArray::from(batch?)) as ArrayRef));
    Ok(to_stream_pycapsule(py, Box::new(ArrayIterator::new(arrays, field.into())), None)?)
}

/// A column's type, from its name, an Arrow type, or a `Data` with that one column.
pub struct ColumnType(pub Type);

impl FromPyObject<'_, '_> for ColumnType {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let ty = if let Ok(text) = object.cast::<PyString>() {
            text.to_str()?.parse().map_err(Error::from)
        } else if let Some(field) =
            object.cast::<Data>().ok().and_then(|d| d.get().schema.fields().first().cloned())
        {
            Type::from_arrow(&field).map_err(Error::from)
        } else {
            let field = object.extract::<PyField>().map_err(|error| not_arrow(&object, error))?;
            Type::from_arrow(&field.into_inner()).map_err(Error::from)
        };
        ty.map(Self).map_err(|error| exception(object.py(), &error))
    }
}

/// The input of a write: an Arrow stream, and perhaps a Python iterator of more streams.
pub struct Source {
    stream: Box<dyn RecordBatchReader + Send>,
    rest: Option<Py<PyIterator>>,
    /// Whether it is a list of dicts, which names no columns when it is empty.
    is_list: bool,
}

impl Source {
    pub fn schema(&self) -> SchemaRef {
        self.stream.schema()
    }

    pub fn input(self) -> Input<'static> {
        Input::stream(self)
    }

    /// The input of a write that takes its columns from it. They come first, since a batch may hide a column's type.
    pub fn with_columns(self) -> Input<'static> {
        Input::stream(std::iter::once(Ok(RecordBatch::new_empty(self.schema()))).chain(self))
    }

    /// The input of an overwrite.
    pub fn replacement(self) -> bergy::Result<Input<'static>> {
        let schema = self.schema();
        if self.is_list && schema.fields().is_empty() {
            return Ok(self.input());
        }
        bergy_binding::replacement(&schema, self)
    }

    /// Its columns, where one of floats or decimals that fits a column of integers in `table` has that column's type.
    /// pandas holds whole numbers as floats when one is missing.
    pub fn narrowest_schema(self, table: &Schema) -> bergy::Result<Schema> {
        let mut fields = self.schema().fields().to_vec();
        let integer_type = |field: &Field| {
            let stored =
                find(table.fields(), field.name()).filter(|stored| stored.data_type().is_integer())?;
            let may_be_whole = field.data_type().is_floating() || field.data_type().is_decimal();
            Type::from_arrow(stored).ok().filter(|_| may_be_whole)
        };
        let mut narrower: Vec<_> = fields
            .iter()
            .enumerate()
            .filter_map(|(index, field)| Some((index, integer_type(field)?)))
            .collect();
        if !narrower.is_empty() {
            for batch in self {
                let batch = batch?;
                narrower.retain(|(index, ty)| convert(batch.column(*index), ty, Policy::Exact).is_ok());
            }
        }
        for (index, ty) in narrower {
            fields[index] = ty.to_arrow(fields[index].name()).into();
        }
        Ok(Schema::new(fields))
    }

    fn pull(&mut self) -> bergy::Result<Option<RecordBatch>> {
        loop {
            checkpoint()?;
            if let Some(batch) = self.stream.next() {
                return bergy_binding::accept(batch).map(Some);
            }
            let Some(rest) = &self.rest else { return Ok(None) };
            match in_python(|py| next_stream(rest.bind(py)))? {
                Some(stream) => self.stream = stream,
                None => self.rest = None,
            }
        }
    }
}

impl Iterator for Source {
    type Item = bergy::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pull().transpose()
    }
}

impl<'py> FromPyObject<'_, 'py> for Source {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (first, rest): (Bound<'py, PyAny>, Option<Py<PyIterator>>) = object.extract()?;
        let is_list = rest.is_some() && first.is_instance_of::<Data>();
        Ok(Self { stream: import(&first)?, rest, is_list })
    }
}

fn next_stream(streams: &Bound<'_, PyIterator>) -> PyResult<Option<Box<dyn RecordBatchReader + Send>>> {
    match invoke_method(streams, intern!(streams.py(), "__next__")) {
        Err(end) if end.is_instance_of::<PyStopIteration>(streams.py()) => Ok(None),
        next => import(&next?).map(Some),
    }
}

fn import(object: &Bound<'_, PyAny>) -> PyResult<Box<dyn RecordBatchReader + Send>> {
    if let Ok(data) = object.cast::<Data>() {
        let Data { schema, batches } = data.get();
        let batches = batches.clone().into_iter().map(Ok);
        return Ok(Box::new(bergy::arrow_array::RecordBatchIterator::new(batches, schema.clone())));
    }
    // Called here, so that the producer's own exceptions pass through as they are.
    let capsule = invoke_method(object, intern!(object.py(), "__arrow_c_stream__"))?;
    let reader = PyRecordBatchReader::from_arrow_pycapsule(capsule.cast()?);
    reader.map_err(|error| not_arrow(object, error))?.into_reader()
}

fn not_arrow(object: &Bound<'_, PyAny>, cause: PyErr) -> PyErr {
    let py = object.py();
    let class = object.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    invalid(
        py,
        format!("this {class} is not a table with columns of types that Arrow knows: {}", cause.value(py)),
    )
}
