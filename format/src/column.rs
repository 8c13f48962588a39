//! One view of every primitive column, so that code over values is written once.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, TimeUnit};

use crate::{Cell, FormatError};

/// The values of a primitive column, those under nulls included.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Values<'a> {
    Bool(&'a BooleanBuffer),
    I32(&'a [i32]),
    I64(&'a [i64]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    I128(&'a [i128]),
    Bytes { offsets: &'a [i32], data: &'a [u8] },
    Fixed { size: usize, data: &'a [u8] },
}

/// A primitive column in the spelling of a table type.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    /// Its values.
    pub values: Values<'a>,
    /// Which rows are null, if any can be.
    pub nulls: Option<&'a NullBuffer>,
    /// Its length.
    pub rows: usize,
}

fn native<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

impl<'a> Column<'a> {
    /// Fails for nested columns, and for spellings that scans never return.
    pub fn of(array: &'a dyn Array) -> Result<Self, FormatError> {
        let values = match array.data_type() {
            DataType::Boolean => Values::Bool(array.as_boolean().values()),
            DataType::Int32 => Values::I32(native::<Int32Type>(array)),
            DataType::Date32 => Values::I32(native::<Date32Type>(array)),
            DataType::Int64 => Values::I64(native::<Int64Type>(array)),
            DataType::Time64(TimeUnit::Microsecond) => Values::I64(native::<Time64MicrosecondType>(array)),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Values::I64(native::<TimestampMicrosecondType>(array))
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                Values::I64(native::<TimestampNanosecondType>(array))
            }
            DataType::Float32 => Values::F32(native::<Float32Type>(array)),
            DataType::Float64 => Values::F64(native::<Float64Type>(array)),
            DataType::Decimal128(..) => Values::I128(native::<Decimal128Type>(array)),
            DataType::Utf8 => {
                let text = array.as_string::<i32>();
                Values::Bytes { offsets: text.value_offsets(), data: text.value_data() }
            }
            DataType::Binary => {
                let bytes = array.as_binary::<i32>();
                Values::Bytes { offsets: bytes.value_offsets(), data: bytes.value_data() }
            }
            DataType::FixedSizeBinary(size) => {
                Values::Fixed { size: *size as usize, data: array.as_fixed_size_binary().value_data() }
            }
            other => {
                return Err(FormatError::Invalid(format!("values of the type {other} cannot be compared")));
            }
        };
        Ok(Self { values, nulls: array.nulls(), rows: array.len() })
    }

    /// The value of a row, or `None` for null.
    #[inline]
    pub fn get(&self, row: usize) -> Option<Cell<'a>> {
        self.nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| self.value(row))
    }

    #[inline]
    fn value(&self, row: usize) -> Cell<'a> {
        match self.values {
            Values::Bool(v) => Cell::Bool(v.value(row)),
            Values::I32(v) => Cell::Int(v[row].into()),
            Values::I64(v) => Cell::Int(v[row]),
            Values::F32(v) => Cell::Float(v[row].into()),
            Values::F64(v) => Cell::Float(v[row]),
            Values::I128(v) => Cell::Decimal(v[row]),
            Values::Bytes { offsets, data } => {
                Cell::Bytes(&data[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Values::Fixed { size, data } => Cell::Bytes(&data[row * size..(row + 1) * size]),
        }
    }

    /// Every row's value.
    pub fn iter(self) -> impl Iterator<Item = Option<Cell<'a>>> {
        (0..self.rows).map(move |row| self.get(row))
    }

    /// Applies `test` to every row. What it says of null rows means nothing.
    #[inline]
    pub fn test(&self, test: impl Fn(Cell<'a>) -> bool) -> BooleanBuffer {
        // The commonest key types get loops with no dispatch inside.
        match self.values {
            Values::I32(v) => BooleanBuffer::collect_bool(v.len(), |row| test(Cell::Int(v[row].into()))),
            Values::I64(v) => BooleanBuffer::collect_bool(v.len(), |row| test(Cell::Int(v[row]))),
            _ => BooleanBuffer::collect_bool(self.rows, |row| test(self.value(row))),
        }
    }
}
