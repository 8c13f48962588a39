//! The columns of a scan as Python values, with no Arrow library on the Python side.

use std::ops::Range;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use bergy::arrow_array::{Array, ArrayRef, RecordBatch};
use bergy::arrow_schema::{DataType, Field, Fields, TimeUnit};
use chrono::{DateTime, Datelike, NaiveTime, TimeDelta};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyString};

use crate::error::invalid;
use crate::invoke::invoke;
use crate::scalar::{EPOCH, decimal_class, uuid_class};

type Object<'py> = Bound<'py, PyAny>;

/// A dict for each row.
pub fn rows<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Vec<Bound<'py, PyDict>>> {
    dicts(py, batch.schema_ref().fields(), batch.columns(), batch.num_rows())
}

fn dicts<'py>(
    py: Python<'py>,
    fields: &Fields,
    arrays: &[ArrayRef],
    len: usize,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let dicts: Vec<_> = (0..len).map(|_| PyDict::new(py)).collect();
    for (field, array) in fields.iter().zip(arrays) {
        let name = PyString::new(py, field.name());
        for (dict, value) in dicts.iter().zip(column(py, field, array)?) {
            dict.set_item(&name, value)?;
        }
    }
    Ok(dicts)
}

fn column<'py>(py: Python<'py>, field: &Field, array: &dyn Array) -> PyResult<Vec<Object<'py>>> {
    let beyond = || {
        let name = field.name();
        invalid(
            py,
            format!("column {name:?} holds a date or time that Python's cannot. Read it with to_arrow()"),
        )
    };
    match array.data_type() {
        DataType::Boolean => each(py, array.as_boolean(), Ok),
        DataType::Int32 => each(py, array.as_primitive::<Int32Type>(), Ok),
        DataType::Int64 => each(py, array.as_primitive::<Int64Type>(), Ok),
        DataType::Float32 => each(py, array.as_primitive::<Float32Type>(), Ok),
        DataType::Float64 => each(py, array.as_primitive::<Float64Type>(), Ok),
        DataType::Utf8 => each(py, array.as_string::<i32>(), Ok),
        DataType::Binary => each(py, array.as_binary::<i32>(), |bytes| Ok(PyBytes::new(py, bytes))),
        DataType::FixedSizeBinary(_) if field.extension_type_name() == Some("arrow.uuid") => {
            let class = uuid_class(py)?;
            each(py, array.as_fixed_size_binary(), |bytes| {
                invoke(class, (py.None(), PyBytes::new(py, bytes)))
            })
        }
        DataType::FixedSizeBinary(_) => each(py, array.as_fixed_size_binary(), |b| Ok(PyBytes::new(py, b))),
        DataType::Decimal128(_, scale) => {
            let class = decimal_class(py)?;
            each(py, array.as_primitive::<Decimal128Type>(), |n| invoke(class, (format!("{n}E-{scale}"),)))
        }
        DataType::Date32 => each(py, array.as_primitive::<Date32Type>(), |days| {
            EPOCH.checked_add_signed(TimeDelta::days(days.into())).filter(in_range).ok_or_else(beyond)
        }),
        DataType::Time64(TimeUnit::Microsecond) => {
            each(py, array.as_primitive::<Time64MicrosecondType>(), |micros| {
                let (time, past) = NaiveTime::MIN.overflowing_add_signed(TimeDelta::microseconds(micros));
                (past == 0).then_some(time).ok_or_else(beyond)
            })
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            each(py, array.as_primitive::<TimestampMicrosecondType>(), |micros| {
                datetime(py, micros, zone.is_some()).ok_or_else(beyond)?
            })
        }
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            each(py, array.as_primitive::<TimestampNanosecondType>(), |nanos| {
                if nanos % 1000 == 0 {
                    return datetime(py, nanos / 1000, zone.is_some()).ok_or_else(beyond)?;
                }
                let make = py.import("bergy._callbacks")?.getattr("pandas_timestamp")?;
                Some(invoke(&make, (nanos, zone.as_deref()))?)
                    .filter(|made| !made.is_none())
                    .ok_or_else(beyond)
            })
        }
        DataType::Struct(fields) => {
            let dicts = dicts(py, fields, array.as_struct().columns(), array.len())?;
            each(py, dicts.into_iter().enumerate().map(|(row, dict)| array.is_valid(row).then_some(dict)), Ok)
        }
        DataType::List(element) => {
            let lists = array.as_list::<i32>();
            let elements = used(py, element, lists.values(), lists.offsets())?;
            each(py, ranges(array, lists.offsets()), |range| PyList::new(py, &elements[range]))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (key, value) = maps.entries_fields();
            let keys = used(py, key, maps.keys(), maps.offsets())?;
            let values = used(py, value, maps.values(), maps.offsets())?;
            each(py, ranges(array, maps.offsets()), |range| {
                let pairs = keys[range.clone()].iter().zip(&values[range]);
                // A dict cannot have lists or dicts as keys.
                if key.data_type().is_nested() {
                    PyList::new(py, pairs).map(Bound::into_any)
                } else {
                    pairs.into_py_dict(py).map(Bound::into_any)
                }
            })
        }
        other => Err(invalid(py, format!("column {:?} has the type {other}. Use to_arrow()", field.name()))),
    }
}

fn each<'py, S, T: IntoPyObject<'py>>(
    py: Python<'py>,
    cells: impl IntoIterator<Item = Option<S>>,
    convert: impl Fn(S) -> PyResult<T>,
) -> PyResult<Vec<Object<'py>>> {
    cells.into_iter().map(|cell| cell.map(&convert).transpose()?.into_bound_py_any(py)).collect()
}

/// The part of a child array that a slice of lists refers to.
fn used<'py>(
    py: Python<'py>,
    field: &Field,
    child: &dyn Array,
    offsets: &[i32],
) -> PyResult<Vec<Object<'py>>> {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    column(py, field, &child.slice(start, end - start))
}

/// Where each list lies in the result of [`used`].
fn ranges(lists: &dyn Array, offsets: &[i32]) -> impl Iterator<Item = Option<Range<usize>>> {
    let at = move |row: usize| (offsets[row] - offsets[0]) as usize;
    (0..lists.len()).map(move |row| lists.is_valid(row).then(|| at(row)..at(row + 1)))
}

fn datetime(py: Python<'_>, micros: i64, zoned: bool) -> Option<PyResult<Object<'_>>> {
    let time = DateTime::from_timestamp_micros(micros).filter(in_range)?;
    Some(if zoned { time.into_bound_py_any(py) } else { time.naive_utc().into_bound_py_any(py) })
}

fn in_range(date: &impl Datelike) -> bool {
    (1..=9999).contains(&date.year())
}
