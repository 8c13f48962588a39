//! The text and the JSON of the values of any Arrow array.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeBinaryArray, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, TimeUnit};

use crate::value::moment::{SECOND, calendar};

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

pub(crate) struct Cells {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Text(StringArray),
    Integer(ScalarBuffer<i64>),
    Float(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, usize),
    Date(ScalarBuffer<i32>),
    Timestamp {
        ticks: ScalarBuffer<i64>,
        per_second: i64,
        zoned: bool,
    },
    Bytes {
        bytes: LargeBinaryArray,
        uuid: bool,
    },
    List(OffsetBuffer<i32>, Box<Cells>),
    Struct(Vec<Vec<u8>>, Vec<Cells>),
    Map(OffsetBuffer<i32>, Box<[Cells; 2]>),
    /// As Arrow displays it, which for some types is JSON too.
    Other {
        array: ArrayRef,
        is_json: bool,
    },
}

impl Cells {
    pub fn new(field: &Field, array: &ArrayRef) -> io::Result<Self> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let cast = |to: &DataType| cast_with_options(array, to, &strict).map_err(io::Error::other);
        let values = match array.data_type() {
            DataType::Dictionary(_, values) => return Self::new(field, &cast(values)?),
            DataType::RunEndEncoded(_, values) => return Self::new(field, &cast(values.data_type())?),
            DataType::LargeList(element)
            | DataType::FixedSizeList(element, _)
            | DataType::ListView(element)
            | DataType::LargeListView(element) => {
                return Self::new(field, &cast(&DataType::List(Arc::clone(element)))?);
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                Values::Text(cast(&DataType::Utf8)?.as_string().clone())
            }
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => {
                Values::Integer(cast(&DataType::Int64)?.as_primitive::<Int64Type>().values().clone())
            }
            DataType::Float16 | DataType::Float32 => {
                Values::Float(cast(&DataType::Float32)?.as_primitive::<Float32Type>().values().clone())
            }
            DataType::Float64 => Values::Double(array.as_primitive::<Float64Type>().values().clone()),
            &DataType::Decimal128(_, scale @ 0..=38) => {
                Values::Decimal(array.as_primitive::<Decimal128Type>().values().clone(), scale as usize)
            }
            DataType::Date32 => Values::Date(array.as_primitive::<Date32Type>().values().clone()),
            DataType::Timestamp(unit, zone) => Values::Timestamp {
                ticks: cast(&DataType::Int64)?.as_primitive::<Int64Type>().values().clone(),
                per_second: match unit {
                    TimeUnit::Second => 1,
                    TimeUnit::Millisecond => 1000,
                    TimeUnit::Microsecond => 1_000_000,
                    TimeUnit::Nanosecond => SECOND,
                },
                zoned: zone.is_some(),
            },
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Values::Bytes {
                bytes: cast(&DataType::LargeBinary)?.as_binary().clone(),
                uuid: is_uuid(field),
            },
            DataType::List(element) => {
                let list = array.as_list::<i32>();
                Values::List(
                    list.offsets().clone(),
                    Self::within(element, list.values(), list.offsets())?.into(),
                )
            }
            DataType::Struct(fields) => {
                let children =
                    fields.iter().zip(array.as_struct().columns()).map(|(field, it)| Self::new(field, it));
                Values::Struct(keys(fields)?, children.collect::<io::Result<_>>()?)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (offsets, (key, value)) = (map.offsets(), map.entries_fields());
                let parts =
                    [Self::within(key, map.keys(), offsets)?, Self::within(value, map.values(), offsets)?];
                Values::Map(offsets.clone(), parts.into())
            }
            other => Values::Other {
                array: Arc::clone(array),
                is_json: other.is_numeric() || *other == DataType::Boolean,
            },
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }

    /// Only the part of `values` that a sliced list uses, so that one row costs no more than its size.
    fn within(field: &Field, values: &ArrayRef, offsets: &OffsetBuffer<i32>) -> io::Result<Self> {
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        Self::new(field, &values.slice(start, end - start))
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn is_text(&self) -> bool {
        matches!(self.values, Values::Text(_))
    }

    pub fn may_be_empty(&self) -> bool {
        matches!(self.values, Values::Text(_) | Values::Bytes { uuid: false, .. })
    }

    /// Appends a value that is not null. Nested values are JSON.
    pub fn text(&self, row: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let range = |offsets: &OffsetBuffer<i32>| {
            ((offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize).enumerate()
        };
        match &self.values {
            Values::Text(array) => out.write_all(array.value(row).as_bytes()),
            Values::Integer(values) => write!(out, "{}", values[row]),
            Values::Float(values) => write!(out, "{:?}", values[row]),
            Values::Double(values) => write!(out, "{:?}", values[row]),
            Values::Decimal(values, 0) => write!(out, "{}", values[row]),
            &Values::Decimal(ref values, scale) => {
                let (size, one) = (values[row].unsigned_abs(), 10u128.pow(scale as u32));
                write!(out, "{}{}.{:0scale$}", if values[row] < 0 { "-" } else { "" }, size / one, size % one)
            }
            Values::Date(days) => date(days[row].into(), out),
            &Values::Timestamp { ref ticks, per_second, zoned } => {
                let seconds = ticks[row].div_euclid(per_second);
                date(seconds.div_euclid(86_400), out)?;
                let second = seconds.rem_euclid(86_400);
                write!(out, "T{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60)?;
                match ticks[row].rem_euclid(per_second) * (SECOND / per_second) {
                    0 => {}
                    nanos if nanos % 1_000_000 == 0 => write!(out, ".{:03}", nanos / 1_000_000)?,
                    nanos if nanos % 1000 == 0 => write!(out, ".{:06}", nanos / 1000)?,
                    nanos => write!(out, ".{nanos:09}")?,
                }
                out.write_all(if zoned { b"Z" } else { b"" })
            }
            Values::Bytes { bytes, uuid } => {
                bytes.value(row).iter().enumerate().try_for_each(|(index, byte)| {
                    out.extend((*uuid && matches!(index, 4 | 6 | 8 | 10)).then_some(b'-'));
                    write!(out, "{byte:02x}")
                })
            }
            Values::List(offsets, elements) => {
                out.push(b'[');
                for (count, index) in range(offsets) {
                    out.extend((count > 0).then_some(b','));
                    elements.json(index, out)?;
                }
                out.write_all(b"]")
            }
            Values::Struct(keys, children) => object(keys, children, row, out),
            Values::Map(offsets, parts) => {
                out.push(b'{');
                for (count, index) in range(offsets) {
                    out.extend((count > 0).then_some(b','));
                    parts[0].string(index, out)?;
                    out.push(b':');
                    parts[1].json(index, out)?;
                }
                out.write_all(b"}")
            }
            Values::Other { array, .. } => {
                out.write_all(array_value_to_string(array, row).map_err(io::Error::other)?.as_bytes())
            }
        }
    }

    fn json(&self, row: usize, out: &mut Vec<u8>) -> io::Result<()> {
        match &self.values {
            _ if self.is_null(row) => out.write_all(b"null"),
            Values::Float(values) if !values[row].is_finite() => non_finite(values[row].into(), out),
            Values::Double(values) if !values[row].is_finite() => non_finite(values[row], out),
            Values::Date(_) | Values::Timestamp { .. } | Values::Bytes { .. } => {
                out.push(b'"');
                self.text(row, out)?;
                out.write_all(b"\"")
            }
            Values::Text(_) | Values::Other { is_json: false, .. } => self.string(row, out),
            _ => self.text(row, out),
        }
    }

    /// The value's text as a JSON string.
    fn string(&self, row: usize, out: &mut Vec<u8>) -> io::Result<()> {
        if let Values::Text(array) = &self.values {
            return Ok(serde_json::to_writer(out, array.value(row))?);
        }
        let mut text = Vec::new();
        self.text(row, &mut text)?;
        Ok(serde_json::to_writer(out, &String::from_utf8_lossy(&text))?)
    }
}

/// JSON has no such numbers, so they are the strings that JavaScript and Python read as them.
fn non_finite(value: f64, out: &mut Vec<u8>) -> io::Result<()> {
    let sign = if value < 0.0 { "-" } else { "" };
    write!(out, "\"{sign}{}\"", if value.is_nan() { "NaN" } else { "Infinity" })
}

fn date(days: i64, out: &mut Vec<u8>) -> io::Result<()> {
    match calendar(days) {
        (year @ 0..=9999, month, day) => write!(out, "{year:04}-{month:02}-{day:02}"),
        (year, month, day) => write!(out, "{year:+05}-{month:02}-{day:02}"),
    }
}

/// The names of `fields` as JSON strings.
pub(super) fn keys(fields: &Fields) -> io::Result<Vec<Vec<u8>>> {
    fields.iter().map(|field| Ok(serde_json::to_vec(field.name())?)).collect()
}

pub(super) fn object(keys: &[Vec<u8>], columns: &[Cells], row: usize, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'{');
    for (index, (key, column)) in keys.iter().zip(columns).enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(key);
        out.push(b':');
        column.json(row, out)?;
    }
    out.write_all(b"}")
}
