//! The DataFrame that a Parquet or Arrow file was written from, as the file's `pandas` metadata describes it.
//!
//! The file gives the table that the frame itself would: the index comes first, unless it has no name and
//! only numbers the rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result, quoted};
use crate::names;
use crate::options::Options;

/// The places that Python's `Decimal` values get in a new column, where their digits leave room.
const ROOMY_SCALE: i8 = 9;

#[derive(Deserialize)]
struct Metadata {
    index_columns: Vec<Level>,
    columns: Vec<Described>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Level {
    /// The name of the column that holds it.
    Stored(String),
    /// Evenly spaced numbers, which no column holds.
    Range { name: Value, start: i64, stop: i64, step: i64 },
}

#[derive(Deserialize)]
struct Described {
    name: Value,
    field_name: Option<String>,
    numpy_type: Option<String>,
}

/// Where a column of the frame comes from.
enum Origin {
    Stored(usize),
    Range { start: i64, step: i64 },
}

/// The table that the file goes into.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    /// None if it is new.
    pub columns: &'a [String],
    pub options: &'a Options,
}

impl Target<'_> {
    fn has(self, name: &str) -> bool {
        names::pair(&[name], self.columns)[0].is_some()
    }

    fn takes(self, name: &str) -> bool {
        self.columns.is_empty() || self.options.merge_schema || self.has(name)
    }
}

pub(super) struct Frame {
    pub schema: SchemaRef,
    origins: Vec<Origin>,
}

impl Frame {
    /// None if pandas did not write `stored`.
    pub fn of(
        file: &str,
        stored: &Schema,
        count_rows: &dyn Fn() -> Result<u64>,
        target: Target<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let text = stored.metadata().get("pandas");
        let Some(metadata) = text.and_then(|text| serde_json::from_str::<Metadata>(text).ok()) else {
            return Ok(None);
        };
        let described =
            |name: &str| metadata.columns.iter().find(|it| it.field_name.as_deref() == Some(name));
        // A table that has a column under the file's own name for a level goes on getting it.
        let is_level = |name: &str| {
            let keeps_its_name = name.starts_with("__index_level_") && target.has(name);
            !keeps_its_name
                && metadata.index_columns.iter().any(|it| matches!(it, Level::Stored(own) if own == name))
        };
        let is_column = |name: &str| stored.index_of(name).is_ok() && !is_level(name);

        let mut columns = Vec::new();
        for (number, level) in metadata.index_columns.iter().enumerate() {
            match *level {
                Level::Stored(ref stored_name) => {
                    let found = stored.column_with_name(stored_name).filter(|_| is_level(stored_name));
                    let Some((position, field)) = found else { continue };
                    let name = match described(stored_name).and_then(|it| label(&it.name)) {
                        Some(name) if is_column(&name) => continue,
                        Some(name) => name,
                        None if field.data_type().is_integer() => continue,
                        None if metadata.index_columns.len() == 1 && !is_column("index") => "index".into(),
                        None => format!("level_{number}"),
                    };
                    columns.push((field.clone().with_name(name), Origin::Stored(position)));
                }
                Level::Range { ref name, start, stop, step } => {
                    let Some(name) = label(name).filter(|name| !is_column(name)) else { continue };
                    let problem = if !target.takes(&name) {
                        "the table has no such column. --merge-schema adds it"
                    } else if range_length(start, stop, step) != Some(count_rows()?) {
                        "the file holds only part of the frame. Write it with index=True, or after reset_index()"
                    } else {
                        columns
                            .push((Field::new(name, DataType::Int64, true), Origin::Range { start, step }));
                        continue;
                    };
                    warnings.push(format!(
                        "{file}: left out the frame's index {}, since {problem}",
                        quoted(name)
                    ));
                }
            }
        }
        let plain = stored.fields().iter().enumerate().filter(|(_, field)| !is_level(field.name()));
        columns.extend(plain.map(|(position, field)| (field.as_ref().clone(), Origin::Stored(position))));

        for (field, _) in &mut columns {
            let is_typed_by_hand = target.options.types.iter().any(|(name, _)| name == field.name());
            if field.extension_type_name() == Some("pandas.period")
                && !is_typed_by_hand
                && !target.has(field.name())
            {
                return Err(Error::input(format!(
                    "{file}: column {} holds periods, as plain counts. Convert it with to_timestamp(), or keep the \
                     counts with --type {}=long",
                    quoted(field.name()),
                    field.name()
                )));
            }
            // pyarrow gives Decimal objects just the digits that they have, and later rows would not fit.
            if let &DataType::Decimal128(precision, scale) = field.data_type()
                && described(field.name()).is_some_and(|it| it.numpy_type.as_deref() == Some("object"))
                && !target.has(field.name())
            {
                let whole_digits = i16::from(precision) - i16::from(scale);
                let has_room = whole_digits + i16::from(ROOMY_SCALE) <= 38;
                field.set_data_type(DataType::Decimal128(
                    38,
                    if has_room { scale.max(ROOMY_SCALE) } else { scale },
                ));
            }
        }
        let (fields, origins): (Vec<Field>, Vec<Origin>) = columns.into_iter().unzip();
        Ok(Some(Self { schema: Arc::new(Schema::new(fields)), origins }))
    }

    /// The frame's columns, for a batch that has `rows_before` it in the file.
    pub fn rebuild(&self, stored: &RecordBatch, rows_before: u64) -> Result<RecordBatch, ArrowError> {
        let column = |(origin, field): (&Origin, &Arc<Field>)| match *origin {
            Origin::Stored(position) => match stored.columns().get(position) {
                Some(array) => arrow_cast::cast(array, field.data_type()),
                None => Err(ArrowError::SchemaError("it changed while it was read".into())),
            },
            Origin::Range { start, step } => {
                // Every value lies between the range's ends, so what wraps around comes back.
                let value = |row: u64| start.wrapping_add(step.wrapping_mul(row as i64));
                let rows = rows_before..rows_before + stored.num_rows() as u64;
                Ok(Arc::new(Int64Array::from_iter_values(rows.map(value))) as ArrayRef)
            }
        };
        let columns = self.origins.iter().zip(self.schema.fields()).map(column).collect::<Result<_, _>>()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(stored.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &rows)
    }
}

/// A level's name, which need not be text. Old writers repeat their own name for one that has none.
fn label(name: &Value) -> Option<String> {
    match name {
        Value::Null => None,
        Value::String(text) => (!text.starts_with("__index_level_")).then(|| text.clone()),
        other => Some(other.to_string()),
    }
}

fn range_length(start: i64, stop: i64, step: i64) -> Option<u64> {
    let is_empty = (stop > start) != (step > 0);
    (step != 0).then(|| if is_empty { 0 } else { stop.abs_diff(start).div_ceil(step.unsigned_abs()) })
}
