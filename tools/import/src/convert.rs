//! Reads a column of cells as a table's type. A value that does not fit is refused, never adjusted.

use std::sync::Arc;

use arrow_array::types::{
    ArrowTimestampType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray,
    PrimitiveArray, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, TimeUnit};

use crate::block::{Block, Column, Fault, Kind, Span};
use crate::error::{listed, quoted};
use crate::infer::Profile;
use crate::nested::{self, Opened};
use crate::value::moment::{self, Moment};
use crate::value::{self, Mark, Spelling, number};
use crate::{export, names};

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub column: Column<'a>,
    /// What the whole file showed of the column.
    pub profile: Option<&'a Profile>,
    /// What the options say of the spelling.
    pub given: &'a Spelling,
    /// Spaces around unquoted text are part of it.
    pub verbatim: bool,
}

/// Why a value is not of a type.
enum Misfit {
    Value,
    Because(&'static str),
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::new(0, format!("this row or one soon after it does not fit the column ({error})"))
    }
}

/// Refuses the first null of a required column, among the rows that are `present`.
pub(crate) fn require(field: &Field, array: &ArrayRef, present: Option<&[bool]>) -> Result<(), Fault> {
    let nulls =
        (!field.is_nullable()).then(|| array.logical_nulls()).flatten().filter(|it| it.null_count() > 0);
    let missing = |(row, valid): (usize, bool)| !valid && present.is_none_or(|present| present[row]);
    match nulls.and_then(|nulls| nulls.iter().enumerate().position(missing)) {
        Some(row) => Err(Fault::new(row, "a value is required here, but it is null or empty. Fill it in")),
        None => Ok(()),
    }
}

impl<'a> Reader<'a> {
    pub fn read(self, field: &Field) -> Result<ArrayRef, Fault> {
        let spelling =
            self.profile.map_or_else(|| self.given.clone(), |profile| profile.spelling(self.given));
        let mark = spelling.mark;
        Ok(match field.data_type() {
            DataType::Utf8 => self.text()?,
            DataType::Boolean => {
                let (values, nulls) =
                    self.values("true or false", |text, _| value::flag(text).ok_or(Misfit::Value))?;
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            DataType::Int32 => {
                Arc::new(self.numbers::<Int32Type>("a whole number of 32 bits", mark, |text, mark| {
                    number::scaled(text, mark, 0)?.try_into().ok()
                })?)
            }
            DataType::Int64 => {
                Arc::new(self.numbers::<Int64Type>("a whole number of 64 bits", mark, |text, mark| {
                    number::scaled(text, mark, 0)?.try_into().ok()
                })?)
            }
            DataType::Float32 => {
                Arc::new(self.numbers::<Float32Type>("a number that a float holds", mark, number::nearest)?)
            }
            DataType::Float64 => {
                Arc::new(self.numbers::<Float64Type>("a number that a double holds", mark, number::double)?)
            }
            &DataType::Decimal128(precision, scale) => {
                let wanted = format!("a number that decimal({precision},{scale}) holds");
                let limit = 10u128.saturating_pow(precision.into());
                let array = self.numbers::<Decimal128Type>(&wanted, mark, |text, mark| {
                    number::scaled(text, mark, scale.unsigned_abs().into())
                        .filter(|it| it.unsigned_abs() < limit)
                })?;
                Arc::new(array.with_precision_and_scale(precision, scale)?)
            }
            DataType::Date32 => Arc::new(self.primitive::<Date32Type>("a date", |text, _| {
                let moment = read_moment(text, &spelling)?;
                if moment.time.is_some_and(|time| time != 0) {
                    return Err(Misfit::Because("has a time of day, which a date column would lose"));
                }
                moment.days(spelling.order).and_then(|days| days.try_into().ok()).ok_or(Misfit::Value)
            })?),
            DataType::Time64(TimeUnit::Microsecond) => Arc::new(self.primitive::<Time64MicrosecondType>(
                "a time of day in microseconds",
                |text, _| {
                    moment::clock(text)
                        .filter(|nanos| nanos % 1000 == 0)
                        .map(|nanos| nanos / 1000)
                        .ok_or(Misfit::Value)
                },
            )?),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                self.timestamps::<TimestampMicrosecondType, 1000>(zone.clone(), &spelling)?
            }
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                self.timestamps::<TimestampNanosecondType, 1>(zone.clone(), &spelling)?
            }
            DataType::Binary => self.binary()?,
            &DataType::FixedSizeBinary(size) => self.fixed(size, export::is_uuid(field))?,
            DataType::Struct(fields) => self.structs(fields)?,
            DataType::List(element) => {
                let Opened { block, valid } = nested::elements(self.column)?;
                let values = self.inner(&block, 0, self.profile.and_then(Profile::element), element, "[]")?;
                Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    offsets(&block, &valid),
                    values,
                    Some(valid.into()),
                )?)
            }
            DataType::Map(entries, _) => self.maps(entries)?,
            other => return Err(Fault::new(0, format!("text cannot be read as {other}"))),
        })
    }

    /// Null wherever the source is, or holds `NA` or its like.
    #[inline(always)]
    fn values<T: Default>(
        self,
        wanted: &str,
        mut parse: impl FnMut(&[u8], Kind) -> Result<T, Misfit>,
    ) -> Result<(Vec<T>, Option<NullBuffer>), Fault> {
        let rows = self.column.spans.len();
        let mut values = Vec::with_capacity(rows);
        let mut nulls = NullBufferBuilder::new(rows);
        for (row, (text, kind)) in self.column.cells().enumerate() {
            let text = text.trim_ascii();
            let value = if text.is_empty() { Err(Misfit::Value) } else { parse(text, kind) };
            nulls.append(value.is_ok());
            values.push(match value {
                Ok(value) => value,
                Err(_) if value::is_missing(text) => T::default(),
                Err(misfit) => return Err(refuse(row, text, wanted, misfit)),
            });
        }
        Ok((values, nulls.finish()))
    }

    #[inline(always)]
    fn primitive<T: ArrowPrimitiveType>(
        self,
        wanted: &str,
        parse: impl FnMut(&[u8], Kind) -> Result<T::Native, Misfit>,
    ) -> Result<PrimitiveArray<T>, Fault> {
        self.values(wanted, parse).map(|(values, nulls)| PrimitiveArray::new(values.into(), nulls))
    }

    fn numbers<T: ArrowPrimitiveType>(
        self,
        wanted: &str,
        mark: Option<Mark>,
        parse: impl Fn(&[u8], Mark) -> Option<T::Native>,
    ) -> Result<PrimitiveArray<T>, Fault> {
        self.primitive(wanted, |text, kind| {
            let mark = match mark {
                _ if kind == Kind::Literal => Mark::Point,
                Some(mark) => mark,
                None => only_mark(text)?,
            };
            parse(text, mark).ok_or(Misfit::Value)
        })
    }

    fn timestamps<T: ArrowTimestampType, const NANOS: i64>(
        self,
        zone: Option<Arc<str>>,
        spelling: &Spelling,
    ) -> Result<ArrayRef, Fault> {
        let array = self.primitive::<T>("a date and time that the column holds", |text, _| {
            let moment = read_moment(text, spelling)?;
            if zone.is_none() && moment.offset.is_some_and(|offset| offset != 0) {
                return Err(Misfit::Because(
                    "has a zone, which the column would lose. Import it into a timestamptz",
                ));
            } else if moment.time.is_some_and(|time| time % NANOS != 0) {
                return Err(Misfit::Because(
                    "is finer than the column's microseconds. Import it into a timestamp_ns",
                ));
            }
            moment.ticks(spelling.order, NANOS).ok_or(Misfit::Value)
        })?;
        Ok(Arc::new(array.with_timezone_opt(zone)))
    }

    fn text(self) -> Result<ArrayRef, Fault> {
        let rows = self.column.spans.len();
        let size: usize = self.column.spans.iter().map(|span| (span.end - span.start) as usize).sum();
        let mut bytes = Vec::with_capacity(size);
        let mut nulls = NullBufferBuilder::new(rows);
        let lengths = self.column.cells().map(|(text, kind)| {
            let text = if kind == Kind::Bare && !self.verbatim { text.trim_ascii() } else { text };
            nulls.append(kind != Kind::Null);
            bytes.extend_from_slice(text);
            text.len()
        });
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), nulls.finish())?))
    }

    fn binary(self) -> Result<ArrayRef, Fault> {
        let mut bytes = Vec::new();
        let mut lengths = Vec::new();
        for (row, (text, _)) in self.column.cells().enumerate() {
            let start = bytes.len();
            value::unhex(text.trim_ascii(), &mut bytes)
                .ok_or_else(|| refuse(row, text, "bytes in hexadecimal", Misfit::Value))?;
            lengths.push(bytes.len() - start);
        }
        let nulls = self.column.spans.iter().map(|span| span.kind != Kind::Null).collect();
        Ok(Arc::new(BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), Some(nulls))?))
    }

    fn fixed(self, size: i32, uuid: bool) -> Result<ArrayRef, Fault> {
        let wanted = if uuid { "a UUID".to_owned() } else { format!("{size} bytes in hexadecimal") };
        let read = if uuid { value::uuid } else { value::unhex };
        let width = size.unsigned_abs() as usize;
        let mut bytes = Vec::new();
        let mut valid = Vec::new();
        for (row, (text, _)) in self.column.cells().enumerate() {
            let text = text.trim_ascii();
            let end = (row + 1) * width;
            valid.push(!value::is_missing(text));
            if !valid[row] {
                bytes.resize(end, 0);
            } else if read(text, &mut bytes).is_none() || bytes.len() != end {
                return Err(refuse(row, text, &wanted, Misfit::Value));
            }
        }
        Ok(Arc::new(FixedSizeBinaryArray::try_new(size, bytes.into(), Some(valid.into()))?))
    }

    /// A column of list elements or of map entries.
    fn inner(
        self,
        block: &Block,
        index: usize,
        profile: Option<&Profile>,
        field: &Field,
        step: &str,
    ) -> Result<ArrayRef, Fault> {
        let array = Reader { column: block.column(index), profile, ..self }.read(field);
        array
            .and_then(|array| require(field, &array, None).map(|()| array))
            .map_err(|fault| fault.outside(block, step))
    }

    fn structs(self, fields: &Fields) -> Result<ArrayRef, Fault> {
        let Opened { block, valid } = nested::fields(self.column)?;
        let known: Vec<&String> = fields.iter().map(|field| field.name()).collect();
        let pairs = names::pair(&block.names, &known);
        if let Some(index) = pairs.iter().position(Option::is_none) {
            let row = block.columns[index].iter().position(|span| span.kind != Kind::Null).unwrap_or(0);
            let key = quoted(&block.names[index]);
            let known = listed(&known);
            return Err(Fault::new(
                row,
                format!("the key {key} is not one of {known}. --merge-schema adds it"),
            ));
        }
        let absent = vec![Span::NULL; valid.len()];
        let children = fields.iter().enumerate().map(|(index, field)| {
            let source = pairs.iter().position(|&pair| pair == Some(index));
            let column = source.map_or(Column { text: &[], spans: &absent }, |source| block.column(source));
            let profile = source.and_then(|source| self.profile?.field(&block.names[source]));
            let array = Reader { column, profile, ..self }.read(field);
            let array = array.and_then(|array| require(field, &array, Some(&valid)).map(|()| array));
            array.map_err(|fault| fault.outside(&block, &format!(".{}", field.name())))
        });
        let children = children.collect::<Result<_, _>>()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), children, Some(valid.into()))?))
    }

    fn maps(self, entries: &FieldRef) -> Result<ArrayRef, Fault> {
        let DataType::Struct(parts) = entries.data_type() else {
            return Err(Fault::new(0, "the map has no keys"));
        };
        let Opened { block, valid } = nested::entries(self.column)?;
        // Entries are JSON, whose numbers have a decimal point even where they are keys.
        let given = Spelling { mark: self.given.mark.or(Some(Mark::Point)), ..self.given.clone() };
        let reader = Reader { given: &given, ..self };
        let arrays = parts
            .iter()
            .take(2)
            .enumerate()
            .map(|(index, part)| reader.inner(&block, index, None, part, "[]"));
        let pairs = StructArray::try_new(parts.clone(), arrays.collect::<Result<_, _>>()?, None)?;
        Ok(Arc::new(MapArray::try_new(
            Arc::clone(entries),
            offsets(&block, &valid),
            pairs,
            Some(valid.into()),
            false,
        )?))
    }
}

fn offsets(inner: &Block, valid: &[bool]) -> OffsetBuffer<i32> {
    let mut lengths = vec![0; valid.len()];
    inner.origins.iter().for_each(|&row| lengths[row as usize] += 1);
    OffsetBuffer::from_lengths(lengths)
}

#[cold]
fn refuse(row: usize, text: &[u8], wanted: &str, misfit: Misfit) -> Fault {
    let value = quoted(text);
    Fault::new(
        row,
        match misfit {
            Misfit::Value => {
                format!("{value} is not {wanted}. Correct it or, if it means no value, pass it to --null")
            }
            Misfit::Because(reason) => format!("{value} {reason}"),
        },
    )
}

/// The mark of a number in a column that showed none.
#[inline]
fn only_mark(text: &[u8]) -> Result<Mark, Misfit> {
    let reads = |mark| number::Needs::of(text, mark).is_some();
    if !text.iter().any(|byte| matches!(byte, b'.' | b',')) || !reads(Mark::Comma) {
        Ok(Mark::Point)
    } else if reads(Mark::Point) {
        Err(Misfit::Because(
            "may have a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,",
        ))
    } else {
        Ok(Mark::Comma)
    }
}

#[inline]
fn read_moment(text: &[u8], spelling: &Spelling) -> Result<Moment, Misfit> {
    match Moment::parse(text, spelling.date_format.as_deref()).or_else(|| Moment::compact(text)) {
        Some(moment) if moment.days(spelling.order).is_some() => Ok(moment),
        Some(moment) if moment.is_ambiguous() => Err(Misfit::Because(
            "may be day first or month first. Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y",
        )),
        Some(_) => {
            Err(Misfit::Because("has its day and month in another order than earlier dates. Correct it"))
        }
        None => Err(Misfit::Because(
            "is not a date in a known form. Correct it, or give its form with --date-format",
        )),
    }
}
