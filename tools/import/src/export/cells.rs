//! The text of the values of any Arrow array: as Arrow displays them, but for those that would not import back.

use std::io::{self, Write};

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, TimeUnit};

use super::json;
use crate::value::moment::{SECOND, calendar};

/// Appends the value of a row, which is not null.
pub(super) type Print<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> io::Result<()> + 'a>;

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

pub(crate) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    /// Past any dictionary or run-end encoding.
    pub data_type: &'a DataType,
    is_uuid: bool,
    print: Print<'a>,
}

impl<'a> Cells<'a> {
    pub fn new(field: &'a FieldRef, array: &'a dyn Array) -> Result<Self, ArrowError> {
        let data_type = value_type(array.data_type());
        let print: Print<'a> = if let Some(plain) = decoded(array)? {
            printed_ahead(&plain, Cells::new(field, &plain)?.print)?
        } else if let Some(print) = own_spelling(field, array)? {
            print
        } else if data_type.is_nested() && !matches!(data_type, DataType::Union(..)) {
            json::printer(field, array)?
        } else {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            let mut text = String::new();
            Box::new(move |row, out| {
                text.clear();
                formatter.value(row).write(&mut text).map_err(io::Error::other)?;
                out.write_all(text.as_bytes())
            })
        };
        Ok(Self { nulls: array.logical_nulls(), data_type, is_uuid: is_uuid(field), print })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn is_text(&self) -> bool {
        self.data_type.is_string()
    }

    pub fn may_be_empty(&self) -> bool {
        use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
        let is_bytes = matches!(self.data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
        self.is_text() || (is_bytes && !self.is_uuid)
    }

    /// Appends a value that is not null. Nested values are JSON.
    pub fn text(&mut self, row: usize, out: &mut Vec<u8>) -> io::Result<()> {
        (self.print)(row, out)
    }
}

fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        plain => plain,
    }
}

/// The plain form of a dictionary or of runs.
pub(super) fn decoded(array: &dyn Array) -> Result<Option<ArrayRef>, ArrowError> {
    let plain = value_type(array.data_type());
    (plain != array.data_type()).then(|| cast(array, plain)).transpose()
}

/// What `print` gives for each row, in a form that outlives `array`.
pub(super) fn printed_ahead(array: &dyn Array, mut print: Print<'_>) -> io::Result<Print<'static>> {
    let nulls = array.logical_nulls();
    let mut text = Vec::new();
    let mut offsets = vec![0];
    for row in 0..array.len() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            print(row, &mut text)?;
        }
        offsets.push(text.len());
    }
    Ok(Box::new(move |row, out| out.write_all(&text[offsets[row]..offsets[row + 1]])))
}

/// Arrow has no UUIDs, cannot show the farthest dates, shows an instant in its zone where UTC is wanted,
/// and starts to use an exponent at other sizes than Rust does.
pub(super) fn own_spelling<'a>(field: &Field, array: &'a dyn Array) -> Result<Option<Print<'a>>, ArrowError> {
    Ok(Some(match array.data_type() {
        DataType::Float16 | DataType::Float32 => {
            let values = cast(array, &DataType::Float32)?.as_primitive::<Float32Type>().clone();
            Box::new(move |row, out| write!(out, "{:?}", values.value(row)))
        }
        DataType::Float64 => {
            Box::new(|row, out| write!(out, "{:?}", array.as_primitive::<Float64Type>().value(row)))
        }
        DataType::Date32 => {
            Box::new(|row, out| date(array.as_primitive::<Date32Type>().value(row).into(), out))
        }
        DataType::Timestamp(unit, zone) => {
            let ticks = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
            Box::new(move |row, out| {
                timestamp(ticks.value(row), *unit, out)?;
                out.write_all(if zone.is_some() { b"Z" } else { b"" })
            })
        }
        DataType::FixedSizeBinary(16) if is_uuid(field) => Box::new(|row, out| {
            let uuid = uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row));
            write!(out, "{}", uuid.map_err(io::Error::other)?)
        }),
        _ => return Ok(None),
    }))
}

fn date(days: i64, out: &mut Vec<u8>) -> io::Result<()> {
    match calendar(days) {
        (year @ 0..=9999, month, day) => write!(out, "{year:04}-{month:02}-{day:02}"),
        (year, month, day) => write!(out, "{year:+05}-{month:02}-{day:02}"),
    }
}

fn timestamp(ticks: i64, unit: TimeUnit, out: &mut Vec<u8>) -> io::Result<()> {
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => SECOND,
    };
    let seconds = ticks.div_euclid(per_second);
    date(seconds.div_euclid(86_400), out)?;
    let second = seconds.rem_euclid(86_400);
    write!(out, "T{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60)?;
    match ticks.rem_euclid(per_second) * (SECOND / per_second) {
        0 => Ok(()),
        nanos if nanos % 1_000_000 == 0 => write!(out, ".{:03}", nanos / 1_000_000),
        nanos if nanos % 1000 == 0 => write!(out, ".{:06}", nanos / 1000),
        nanos => write!(out, ".{nanos:09}"),
    }
}
