//! Single Python values: cells, keys, parameters and defaults.

use bergy::{Expr, Value};
use chrono::{NaiveDate, TimeDelta};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyFloat, PyInt, PyList, PyMemoryView, PyString, PyTime,
    PyTimeAccess, PyType,
};

use crate::error::invalid;
use crate::invoke::{invoke, invoke_method};

/// The most digits that a decimal column holds.
pub const MAX_DIGITS: u8 = 38;

/// The day that dates and timestamps count from.
pub const EPOCH: NaiveDate = chrono::DateTime::UNIX_EPOCH.naive_utc().date();

/// A Python value, with the two distinctions that a [`Value`] leaves to its column.
pub enum Scalar {
    Plain(Value),
    /// Nanoseconds since 1970, from a datetime that has a time zone.
    Zoned(i128),
    Uuid(u128),
}

impl Scalar {
    /// Reads a value. The inner error says what is wrong with it; the caller adds where it was.
    pub fn read(object: &Bound<'_, PyAny>) -> PyResult<Result<Self, String>> {
        let py = object.py();
        let value = if object.is_none() {
            Value::Null
        } else if let Ok(text) = object.cast::<PyString>() {
            let Ok(text) = text.to_str() else { return Ok(Err("the text is not valid Unicode".into())) };
            Value::Text(text.to_owned())
        } else if let Ok(flag) = object.cast::<PyBool>() {
            Value::Bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            match object.extract() {
                Ok(int) => Value::Int(int),
                Err(_) => {
                    let digits = invoke(&py.get_type::<PyString>(), (object,))?;
                    return Ok(decimal(digits.extract()?).map(Self::Plain));
                }
            }
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Value::Float(float.value())
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Value::Bytes(bytes.as_bytes().to_vec())
        } else if is_missing(object) {
            Value::Null
        } else if let Ok(datetime) = object.cast::<PyDateTime>() {
            return timestamp(datetime).map(Ok);
        } else if object.is_instance_of::<PyDate>() {
            Value::Date((object.extract::<NaiveDate>()? - EPOCH).num_days() as i32)
        } else if let Ok(time) = object.cast::<PyTime>() {
            if !time.getattr(intern!(py, "tzinfo"))?.is_none() {
                return Ok(Err("a time of day cannot have a time zone".into()));
            }
            Value::Time(micros_of_day(time))
        } else if object.is_instance(decimal_class(py)?)? {
            let text = invoke(&object.getattr(intern!(py, "__format__"))?, ("f",))?;
            return Ok(decimal(&text.extract::<String>()?).map(Self::Plain));
        } else if object.is_instance(uuid_class(py)?)? {
            return Ok(Ok(Self::Uuid(object.getattr(intern!(py, "int"))?.extract()?)));
        } else if object.is_instance_of::<PyByteArray>() || object.is_instance_of::<PyMemoryView>() {
            return Self::read(&invoke(&py.get_type::<PyBytes>(), (object,))?);
        } else {
            return Self::read_wrapped(object);
        };
        Ok(Ok(Self::Plain(value)))
    }

    /// The scalars of NumPy and pyarrow, which wrap a Python value.
    fn read_wrapped(object: &Bound<'_, PyAny>) -> PyResult<Result<Self, String>> {
        let py = object.py();
        let class = object.get_type();
        let module = class.module()?;
        let name = class.name()?;
        let inner = if module == "numpy" && name == "datetime64" {
            let item = invoke_method(object, intern!(py, "item"))?;
            // NumPy gives a bare count where a datetime would lose digits.
            if item.is_instance_of::<PyInt>() && object.getattr("dtype")?.eq("datetime64[ns]")? {
                return Ok(Ok(Self::Plain(Value::Timestamp(item.extract()?))));
            }
            Some(item).filter(|item| !item.is_instance_of::<PyInt>())
        } else if module == "numpy" && name != "ndarray" && name != "timedelta64" {
            Some(invoke_method(object, intern!(py, "item"))?)
        } else if module == "pyarrow.lib" && object.hasattr("as_py")? {
            Some(invoke_method(object, intern!(py, "as_py"))?)
        } else {
            None
        };
        match inner {
            Some(inner) if !inner.get_type().is(&class) => Self::read(&inner),
            _ => Ok(Err(format!(
                "a value of type {name} cannot be used here. Give None, or a bool, int, float, Decimal, str, \
                 bytes, date, time, datetime or UUID"
            ))),
        }
    }
}

/// A key, parameter or default. A collection is a list, as `IN ?` takes.
pub struct Literal(pub Value);

impl FromPyObject<'_, '_> for Literal {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        literal(&object, 0).map(Self)
    }
}

fn literal(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    /// Deeper than any table's type, and so the end of a list that contains itself.
    const MAX_DEPTH: usize = 32;
    let problem = match Scalar::read(object)? {
        Ok(Scalar::Plain(value)) => return Ok(value),
        Ok(Scalar::Zoned(nanos)) => return Ok(Value::Timestamp(nanos)),
        Ok(Scalar::Uuid(bits)) => return Ok(Value::Text(uuid::Uuid::from_u128(bits).to_string())),
        Err(problem) => problem,
    };
    match members(object)?.filter(|_| depth < MAX_DEPTH) {
        Some(items) => {
            items.iter().map(|item| literal(&item, depth + 1)).collect::<PyResult<_>>().map(Value::List)
        }
        None => Err(invalid(object.py(), problem)),
    }
}

/// The items of a collection, or `None` for anything else.
pub fn members<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyList>>> {
    static MEMBERS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Ok(list) = object.cast_exact::<PyList>() {
        return Ok(Some(list.clone()));
    }
    Ok(invoke(MEMBERS.import(object.py(), "bergy._callbacks", "members")?, (object,))?.cast_into().ok())
}

/// SQL text and the values of its `?` marks.
pub type Sql = (String, Vec<Literal>);

pub fn expr((text, params): Sql) -> Expr {
    Expr::sql(text, params.into_iter().map(|literal| literal.0))
}

/// Whether the object is None, or one of pandas' two marks for a missing value.
pub fn is_missing(object: &Bound<'_, PyAny>) -> bool {
    object.is_none() || object.get_type().name().is_ok_and(|name| name == "NAType" || name == "NaTType")
}

/// Reads plain decimal notation, keeping its scale unless only dropping zeros makes it fit.
pub fn decimal(text: &str) -> Result<Value, String> {
    bergy_format::parse_decimal(text)
        .map(|(digits, scale)| Value::Decimal(digits, scale))
        .ok_or_else(|| format!("{text:.50} is not a number of at most {MAX_DIGITS} digits"))
}

pub fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "decimal", "Decimal")
}

pub fn uuid_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "uuid", "UUID")
}

fn micros_of_day(time: &impl PyTimeAccess) -> i64 {
    let minutes = i64::from(time.get_hour()) * 60 + i64::from(time.get_minute());
    (minutes * 60 + i64::from(time.get_second())) * 1_000_000 + i64::from(time.get_microsecond())
}

fn timestamp(datetime: &Bound<'_, PyDateTime>) -> PyResult<Scalar> {
    let py = datetime.py();
    let days = (datetime.extract::<NaiveDate>()? - EPOCH).num_days();
    let mut nanos = (i128::from(days) * 86_400_000_000 + i128::from(micros_of_day(datetime))) * 1000;
    // pandas' Timestamp is a datetime with three more digits.
    if !datetime.is_exact_instance_of::<PyDateTime>()
        && let Some(more) = datetime.getattr_opt(intern!(py, "nanosecond"))?
    {
        nanos += i128::from(more.extract::<u16>()?);
    }
    let offset: Option<TimeDelta> = invoke_method(datetime, intern!(py, "utcoffset"))?.extract()?;
    Ok(match offset.and_then(|offset| offset.num_nanoseconds()) {
        Some(offset) => Scalar::Zoned(nanos - i128::from(offset)),
        None => Scalar::Plain(Value::Timestamp(nanos)),
    })
}
