//! Python values to Arrow columns, with no Arrow library on the Python side.
//!
//! A column takes the type that its values have, and the engine then fits it to the table as it
//! does any input. The table's type is consulted only where Python cannot say what is meant:
//! a dict may be a struct or a map, and a float may stand for a 32-bit float or a decimal.

use std::sync::Arc;

use arrow_buffer::{NullBuffer, OffsetBuffer};
use bergy::arrow_array::types::{
    Date32Type, Float32Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use bergy::arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Decimal128Array, FixedSizeBinaryArray,
    LargeBinaryArray, LargeListArray, LargeStringArray, MapArray, NullArray, PrimitiveArray, StructArray,
    new_null_array,
};
use bergy::arrow_schema::{ArrowError, DataType, Field, Fields};
use bergy::{Type, Value};
use bergy_format::values::{narrow_float, resolve};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::error::{exception, invalid};
use crate::scalar::{MAX_DIGITS, Scalar, decimal, decimal_class, is_missing, members};

/// Deeper than any table's type, and so the end of a list that contains itself.
const MAX_DEPTH: usize = 32;

/// The places that a new decimal column gets at the least, where its values leave room. A scale can
/// never be widened, and the first rows seldom show the finest one.
const NEW_SCALE: u8 = 9;

type Column = (Field, ArrayRef);

/// A function from a cell to its content, if it is of the given kind.
macro_rules! pick {
    ($kind:pat => $content:expr) => {
        |cell| if let $kind = cell { Some($content) } else { None }
    };
}

/// The values of one column, or of one level of a nested column.
pub struct Cells<'a, 'py> {
    py: Python<'py>,
    /// The top-level column, for messages.
    column: &'a str,
    depth: usize,
    /// Each value with the number of the row that it came from.
    values: Vec<(usize, Bound<'py, PyAny>)>,
}

impl<'a, 'py> Cells<'a, 'py> {
    pub fn new(py: Python<'py>, column: &'a str, first_row: usize, values: Vec<Bound<'py, PyAny>>) -> Self {
        Self { py, column, depth: 0, values: (first_row..).zip(values).collect() }
    }

    /// Builds the column. `wanted` is the type that the table has in this place, if any.
    pub fn build(&self, name: &str, wanted: Option<&Field>) -> PyResult<Column> {
        let Some((row, first)) = self.values.iter().find(|(_, value)| !is_missing(value)) else {
            return Ok(match wanted {
                Some(field) => {
                    let nulls = new_null_array(field.data_type(), self.values.len());
                    (field.clone().with_name(name).with_nullable(true), nulls)
                }
                None => named(name, Arc::new(NullArray::new(self.values.len()))),
            });
        };
        if self.depth > MAX_DEPTH {
            return Err(self.refuse(*row, "the value is nested too deeply"));
        }
        let array = match wanted.map(Field::data_type) {
            Some(DataType::Map(entries, _)) => self.maps(children(Some(entries.data_type())))?,
            wanted if first.is_instance_of::<PyDict>() => self.structs(children(wanted))?,
            Some(DataType::List(element)) => self.lists(Some(element))?,
            _ if is_sequence(first) => self.lists(None)?,
            wanted => return self.scalars(name, wanted),
        };
        Ok(named(name, array))
    }

    fn structs(&self, wanted: Fields) -> PyResult<ArrayRef> {
        // A dict keeps the field names in the order that they first appear.
        let names = PyDict::new(self.py);
        for field in &wanted {
            names.set_item(field.name(), ())?;
        }
        for (row, value) in self.values.iter().filter(|(_, value)| !is_missing(value)) {
            let dict = value.cast::<PyDict>().map_err(|_| self.mismatch(*row, value, "dicts"))?;
            names.update(dict.as_mapping())?;
        }
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for key in names.keys() {
            let name: String = key.extract().map_err(|_| {
                let hint = "a dict whose keys are not text needs a map column. Give the table a schema";
                invalid(self.py, format!("column {:?}: {hint}", self.column))
            })?;
            let mut cells = self.nested();
            for (row, value) in &self.values {
                let item = value.cast::<PyDict>().ok().map(|dict| dict.get_item(&key)).transpose()?;
                cells
                    .values
                    .push((*row, item.flatten().unwrap_or_else(|| self.py.None().into_bound(self.py))));
            }
            let (field, array) = cells.build(&name, wanted.find(&name).map(|(_, field)| field.as_ref()))?;
            fields.push(field);
            arrays.push(array);
        }
        self.finish(StructArray::try_new_with_length(fields.into(), arrays, self.nulls(), self.values.len()))
    }

    fn lists(&self, wanted: Option<&Field>) -> PyResult<ArrayRef> {
        let mut elements = self.nested();
        let mut lengths = Vec::new();
        for (row, value) in &self.values {
            let before = elements.values.len();
            if is_sequence(value) {
                let items = members(value)?.ok_or_else(|| self.mismatch(*row, value, "lists"))?;
                elements.values.extend(items.iter().map(|element| (*row, element)));
            } else if !is_missing(value) {
                return Err(self.mismatch(*row, value, "lists"));
            }
            lengths.push(elements.values.len() - before);
        }
        let (field, array) = elements.build("element", wanted)?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        self.finish(LargeListArray::try_new(field.into(), offsets, array, self.nulls()))
    }

    /// Takes dicts, and the lists of pairs that pyarrow makes of a map.
    fn maps(&self, wanted: Fields) -> PyResult<ArrayRef> {
        let mut keys = self.nested();
        let mut items = self.nested();
        let mut lengths = Vec::new();
        for (row, value) in &self.values {
            let pairs: Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)> = match value.cast::<PyDict>() {
                Ok(dict) => dict.iter().collect(),
                Err(_) if is_missing(value) => Vec::new(),
                Err(_) => value.extract().map_err(|_| self.mismatch(*row, value, "dicts"))?,
            };
            lengths.push(pairs.len());
            for (key, item) in pairs {
                if is_missing(&key) {
                    return Err(self.refuse(*row, "a map's key cannot be None"));
                }
                keys.values.push((*row, key));
                items.values.push((*row, item));
            }
        }
        let (key, keys) = keys.build("key", wanted.first().map(Arc::as_ref))?;
        let (item, items) = items.build("value", wanted.last().map(Arc::as_ref))?;
        let fields = vec![key.with_nullable(false), item].into();
        self.finish(StructArray::try_new(fields, vec![keys, items], None).and_then(|entries| {
            let field = Field::new("key_value", entries.data_type().clone(), false);
            MapArray::try_new(field.into(), OffsetBuffer::from_lengths(lengths), entries, self.nulls(), false)
        }))
    }

    fn scalars(&self, name: &str, wanted: Option<&DataType>) -> PyResult<Column> {
        use Scalar::{Plain, Uuid, Zoned};

        let mut cells = Vec::with_capacity(self.values.len());
        for (row, value) in &self.values {
            cells.push(Scalar::read(value)?.map_err(|problem| self.refuse(*row, &problem))?);
        }
        let any = |test: fn(&Scalar) -> bool| cells.iter().any(test);
        let floats = any(|cell| matches!(cell, Plain(Value::Float(_))));
        let decimals = any(|cell| matches!(cell, Plain(Value::Decimal(..))));
        let array: ArrayRef = match cells.iter().find(|cell| !matches!(cell, Plain(Value::Null))) {
            Some(Plain(Value::Int(_) | Value::Float(_) | Value::Decimal(..))) => match wanted {
                Some(DataType::Decimal128(..)) => self.decimals(&cells, 0)?,
                None if decimals && self.has_decimal_object()? => {
                    self.decimals(&cells, NEW_SCALE).or_else(|_| self.decimals(&cells, 0))?
                }
                _ if decimals => self.decimals(&cells, 0)?,
                Some(DataType::Float32) => {
                    Arc::new(self.primitive::<Float32Type>(&cells, "32-bit floats", single)?)
                }
                _ if floats => Arc::new(self.primitive::<Float64Type>(&cells, "floats", double)?),
                _ => Arc::new(self.primitive::<Int64Type>(
                    &cells,
                    "numbers",
                    pick!(Plain(Value::Int(int)) => *int),
                )?),
            },
            Some(Plain(Value::Bool(_))) => Arc::new(self.collect::<_, BooleanArray>(
                &cells,
                "bools",
                pick!(Plain(Value::Bool(flag)) => *flag),
            )?),
            Some(Plain(Value::Text(_))) => Arc::new(self.collect::<_, LargeStringArray>(
                &cells,
                "text",
                pick!(Plain(Value::Text(text)) => text),
            )?),
            Some(Plain(Value::Bytes(_))) => Arc::new(self.collect::<_, LargeBinaryArray>(
                &cells,
                "bytes",
                pick!(Plain(Value::Bytes(b)) => b),
            )?),
            Some(Plain(Value::Date(_))) => Arc::new(self.primitive::<Date32Type>(
                &cells,
                "dates",
                pick!(Plain(Value::Date(day)) => *day),
            )?),
            Some(Plain(Value::Time(_))) => Arc::new(self.primitive::<Time64MicrosecondType>(
                &cells,
                "times",
                pick!(Plain(Value::Time(t)) => *t),
            )?),
            Some(Plain(Value::Timestamp(_))) => {
                let kind = "datetimes without a time zone";
                self.timestamps(self.collect(&cells, kind, pick!(Plain(Value::Timestamp(t)) => *t))?, None)?
            }
            Some(Zoned(_)) => {
                let nanos =
                    self.collect(&cells, "datetimes with a time zone", pick!(Zoned(nanos) => *nanos))?;
                self.timestamps(nanos, Some("UTC"))?
            }
            Some(Uuid(_)) => {
                let ids: Vec<_> = self.collect(&cells, "UUIDs", pick!(Uuid(bits) => bits.to_be_bytes()))?;
                let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids.into_iter(), 16);
                return Ok((Type::Uuid.to_arrow(name), self.finish(array)?));
            }
            _ => Arc::new(NullArray::new(cells.len())),
        };
        Ok(named(name, array))
    }

    /// An int beyond 64 bits is read as a decimal too, and needs no places.
    fn has_decimal_object(&self) -> PyResult<bool> {
        let class = decimal_class(self.py)?;
        Ok(self.values.iter().any(|(_, value)| value.is_instance(class).unwrap_or(false)))
    }

    fn decimals(&self, cells: &[Scalar], least_scale: u8) -> PyResult<ArrayRef> {
        let numbers: Vec<_> = self.collect(cells, "decimals", |cell| match cell {
            Scalar::Plain(Value::Int(int)) => Some((i128::from(*int), 0)),
            Scalar::Plain(Value::Decimal(digits, scale)) => Some((*digits, *scale)),
            // The digits that the user typed: 0.1, not the binary fraction nearest to it.
            Scalar::Plain(Value::Float(float)) => match decimal(&float.to_string()) {
                Ok(Value::Decimal(digits, scale)) => Some((digits, scale)),
                _ => None,
            },
            _ => None,
        })?;
        let scale = numbers.iter().flatten().map(|(_, scale)| *scale).fold(least_scale, u8::max);
        let problem = format!("the number needs over {MAX_DIGITS} digits when {scale} follow the point");
        let array: Decimal128Array = self.convert(numbers, &problem, |(digits, own)| {
            let scaled = digits.checked_mul(10_i128.pow((scale - own).into()))?;
            (scaled.unsigned_abs() < 10_u128.pow(MAX_DIGITS.into())).then_some(scaled)
        })?;
        self.finish(array.with_precision_and_scale(MAX_DIGITS, scale.cast_signed()))
    }

    fn timestamps(&self, nanos: Vec<Option<i128>>, zone: Option<&str>) -> PyResult<ArrayRef> {
        let problem = "a column with nanoseconds holds only the years 1678 to 2261";
        Ok(if nanos.iter().flatten().all(|nanos| nanos % 1000 == 0) {
            let array: PrimitiveArray<TimestampMicrosecondType> =
                self.convert(nanos, problem, |nanos| i64::try_from(nanos / 1000).ok())?;
            Arc::new(array.with_timezone_opt(zone))
        } else {
            let array: PrimitiveArray<TimestampNanosecondType> =
                self.convert(nanos, problem, |nanos| i64::try_from(nanos).ok())?;
            Arc::new(array.with_timezone_opt(zone))
        })
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        cells: &[Scalar],
        kind: &str,
        pick: impl Fn(&Scalar) -> Option<T::Native>,
    ) -> PyResult<PrimitiveArray<T>> {
        Ok(self.collect::<_, Vec<_>>(cells, kind, pick)?.iter().collect())
    }

    /// Gathers what `pick` finds in each cell that is not null; a cell of another kind is refused.
    fn collect<'c, T, C: FromIterator<Option<T>>>(
        &self,
        cells: &'c [Scalar],
        kind: &str,
        pick: impl Fn(&'c Scalar) -> Option<T>,
    ) -> PyResult<C> {
        let picked = cells.iter().zip(&self.values).map(|(cell, (row, value))| match cell {
            Scalar::Plain(Value::Null) => Ok(None),
            cell => pick(cell).map(Some).ok_or_else(|| self.mismatch(*row, value, kind)),
        });
        // Arrow's builders want an exact length, which an iterator that may fail does not give.
        Ok(picked.collect::<PyResult<Vec<_>>>()?.into_iter().collect())
    }

    fn convert<S, T: ArrowPrimitiveType>(
        &self,
        cells: Vec<Option<S>>,
        problem: &str,
        convert: impl Fn(S) -> Option<T::Native>,
    ) -> PyResult<PrimitiveArray<T>> {
        let converted = cells.into_iter().zip(&self.values).map(|(cell, (row, _))| {
            cell.map(|cell| convert(cell).ok_or_else(|| self.refuse(*row, problem))).transpose()
        });
        Ok(converted.collect::<PyResult<Vec<_>>>()?.iter().collect())
    }

    fn nested(&self) -> Self {
        Self { py: self.py, column: self.column, depth: self.depth + 1, values: Vec::new() }
    }

    fn nulls(&self) -> Option<NullBuffer> {
        Some(self.values.iter().map(|(_, value)| !is_missing(value)).collect())
    }

    fn finish(&self, array: Result<impl Array + 'static, ArrowError>) -> PyResult<ArrayRef> {
        Ok(Arc::new(array.map_err(|error| exception(self.py, &error.into()))?))
    }

    fn mismatch(&self, row: usize, value: &Bound<'py, PyAny>, kind: &str) -> PyErr {
        self.refuse(row, &format!("{:.60} does not fit a column of {kind}", format!("{value:?}")))
    }

    fn refuse(&self, row: usize, problem: &str) -> PyErr {
        invalid(self.py, format!("row {}, column {:?}: {problem}", row + 1, self.column))
    }
}

/// The field that the engine will match `name` with.
pub fn find<'a>(fields: &'a Fields, name: &str) -> Option<&'a Field> {
    resolve(fields.iter().map(|field| (field.name().as_str(), field.as_ref())), name)
}

fn named(name: &str, array: ArrayRef) -> Column {
    (Field::new(name, array.data_type().clone(), true), array)
}

fn children(data_type: Option<&DataType>) -> Fields {
    match data_type {
        Some(DataType::Struct(fields)) => fields.clone(),
        _ => Fields::empty(),
    }
}

fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.get_type().name().is_ok_and(|name| name == "ndarray")
}

/// An int counts only if the float holds it exactly.
fn double(cell: &Scalar) -> Option<f64> {
    match cell {
        Scalar::Plain(Value::Float(float)) => Some(*float),
        Scalar::Plain(Value::Int(int)) => {
            Some(*int as f64).filter(|float| *float as i128 == i128::from(*int))
        }
        _ => None,
    }
}

/// Python has no 32-bit float, so a float is rounded to one, but never to infinity.
fn single(cell: &Scalar) -> Option<f32> {
    let wide = double(cell)?;
    let may_round = matches!(cell, Scalar::Plain(Value::Float(_)));
    narrow_float(wide).filter(|narrow| may_round || f64::from(*narrow) == wide)
}
