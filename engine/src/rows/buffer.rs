//! The growing values of one column that is not nested. Unlike Arrow's builders, it can give back its last rows.

use std::mem::take;

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use bergy_format::{Cell, Type};

use crate::{Error, Result};

pub(super) enum ValueBuffer {
    Bool(Vec<bool>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    I128(Vec<i128>),
    Bytes(Offsets, Vec<u8>),
    Fixed(usize, Vec<u8>),
}

/// Where each row's bytes or elements start, and then where the last row's end.
pub(super) struct Offsets(Vec<i32>);

impl Default for Offsets {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Offsets {
    pub fn end_row(&mut self, end: usize) -> Result<()> {
        let too_large =
            |_| Error::invalid("the rows hold more than 2 GiB in one column. Write fewer at once");
        self.0.push(i32::try_from(end).map_err(too_large)?);
        Ok(())
    }

    pub fn push_empty(&mut self) {
        self.0.extend_from_within(self.0.len() - 1..);
    }

    /// Keeps the first `rows`, and gives their end.
    pub fn truncate(&mut self, rows: usize) -> usize {
        self.0.truncate(rows + 1);
        self.0[rows] as usize
    }

    pub fn finish(&mut self) -> Buffer {
        take(self).0.into()
    }
}

impl ValueBuffer {
    pub fn new(ty: &Type) -> Self {
        match ty {
            Type::Boolean => Self::Bool(Vec::new()),
            Type::Int | Type::Date => Self::I32(Vec::new()),
            Type::Float => Self::F32(Vec::new()),
            Type::Double => Self::F64(Vec::new()),
            Type::Decimal { .. } => Self::I128(Vec::new()),
            Type::String | Type::Binary => Self::Bytes(Offsets::default(), Vec::new()),
            Type::Uuid => Self::Fixed(16, Vec::new()),
            Type::Fixed(size) => Self::Fixed(*size as usize, Vec::new()),
            _ => Self::I64(Vec::new()),
        }
    }

    /// `cell` is a value of the column's type. Gives the bytes that it takes.
    #[inline]
    pub fn push(&mut self, cell: Cell<'_>) -> Result<usize> {
        fn put<T>(values: &mut Vec<T>, value: T) -> usize {
            values.push(value);
            size_of::<T>()
        }
        Ok(match (self, cell) {
            (Self::Bool(values), Cell::Bool(flag)) => put(values, flag),
            (Self::I32(values), Cell::Int(int)) => put(values, int as i32),
            (Self::I64(values), Cell::Int(int)) => put(values, int),
            (Self::F32(values), Cell::Float(float)) => put(values, float as f32),
            (Self::F64(values), Cell::Float(float)) => put(values, float),
            (Self::I128(values), Cell::Decimal(digits)) => put(values, digits),
            (Self::Bytes(offsets, data), Cell::Bytes(bytes)) => {
                offsets.end_row(data.len() + bytes.len())?;
                data.extend_from_slice(bytes);
                bytes.len() + size_of::<i32>()
            }
            (Self::Fixed(size, data), Cell::Bytes(bytes)) if bytes.len() == *size => {
                data.extend_from_slice(bytes);
                bytes.len()
            }
            _ => return Err(Error::invalid("the value is not of the column's type")),
        })
    }

    /// Adds the room that a null takes, and gives its bytes.
    pub fn push_placeholder(&mut self) -> usize {
        match self {
            Self::Bool(values) => values.push(false),
            Self::I32(values) => values.push(0),
            Self::I64(values) => values.push(0),
            Self::F32(values) => values.push(0.0),
            Self::F64(values) => values.push(0.0),
            Self::I128(values) => values.push(0),
            Self::Bytes(offsets, _) => offsets.push_empty(),
            Self::Fixed(size, data) => {
                data.resize(data.len() + *size, 0);
                return *size;
            }
        }
        size_of::<i64>()
    }

    pub fn truncate(&mut self, rows: usize) {
        match self {
            Self::Bool(values) => values.truncate(rows),
            Self::I32(values) => values.truncate(rows),
            Self::I64(values) => values.truncate(rows),
            Self::F32(values) => values.truncate(rows),
            Self::F64(values) => values.truncate(rows),
            Self::I128(values) => values.truncate(rows),
            Self::Bytes(offsets, data) => data.truncate(offsets.truncate(rows)),
            Self::Fixed(size, data) => data.truncate(rows * *size),
        }
    }

    /// Leaves it empty.
    pub fn finish(&mut self, ty: &Type, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let buffers = match self {
            Self::Bool(values) => vec![BooleanBuffer::from(take(values)).into_inner()],
            Self::I32(values) => vec![take(values).into()],
            Self::I64(values) => vec![take(values).into()],
            Self::F32(values) => vec![take(values).into()],
            Self::F64(values) => vec![take(values).into()],
            Self::I128(values) => vec![take(values).into()],
            Self::Bytes(offsets, data) => vec![offsets.finish(), take(data).into()],
            Self::Fixed(_, data) => vec![take(data).into()],
        };
        Ok(make_array(ArrayData::builder(ty.data_type()).len(rows).buffers(buffers).nulls(nulls).build()?))
    }
}
