//! Rows of JSON as batches.

use std::iter::Peekable;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
use bergy::{Error, Field, Result, Type};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::arrays::{self, Misfit};
use super::{Object, parse};
use crate::error::invalid;

const BATCH_ROWS: usize = 8192;

type Objects<'a> = Box<dyn Iterator<Item = Result<Object<'a>>> + 'a>;

/// The rows of a batch name the same columns, so that one that is left out takes its default.
pub struct Batches<'a> {
    rows: Peekable<Objects<'a>>,
    columns: Vec<Field>,
    rows_read: usize,
}

impl<'a> Batches<'a> {
    pub fn new(text: &'a str, table: &Schema) -> Result<Self> {
        let not_json = |error| invalid(format!("the rows are not valid JSON: {error}"));
        let values: Box<dyn Iterator<Item = Result<&RawValue>>> = if text.trim_start().starts_with('[') {
            Box::new(serde_json::from_str::<Vec<_>>(text).map_err(not_json)?.into_iter().map(Ok))
        } else {
            Box::new(Deserializer::from_str(text).into_iter().map(move |value| value.map_err(not_json)))
        };
        let rows: Objects = Box::new(values.enumerate().map(|(index, value)| {
            let mut row: Object = parse(value?).map_err(|cause| refusal(index, &cause))?;
            row.0.sort_by(|a, b| a.0.cmp(&b.0));
            Ok(row)
        }));
        let column = |field: &arrow_schema::FieldRef| Ok(Field::new(field.name(), Type::from_arrow(field)?));
        let columns = table.fields().iter().map(column).collect::<Result<_>>()?;
        Ok(Self { rows: rows.peekable(), columns, rows_read: 0 })
    }

    fn batch(&mut self, first: Object<'a>) -> Result<RecordBatch> {
        let (names, values): (Vec<_>, Vec<_>) = first.0.into_iter().unzip();
        let mut cells: Vec<_> = values.into_iter().map(|value| vec![Some(value)]).collect();
        let is_alike =
            |row: &Result<Object>| row.as_ref().is_ok_and(|row| row.0.iter().map(|m| &m.0).eq(&names));
        let mut count = 1;
        while count < BATCH_ROWS
            && let Some(row) = self.rows.next_if(is_alike)
        {
            cells.iter_mut().zip(row?.0).for_each(|(column, (_, value))| column.push(Some(value)));
            count += 1;
        }
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (name, cells) in names.iter().zip(&cells) {
            let refuse = |Misfit { index, cause }| {
                refusal(self.rows_read + index, &format!("column {name:?}: {cause}"))
            };
            let position =
                arrays::position(&self.columns, name).map_err(|cause| refuse(Misfit { index: 0, cause }))?;
            let array = arrays::build(cells, &self.columns[position].ty).map_err(refuse)?;
            fields.push(arrays::field_for(name, &array));
            columns.push(array);
        }
        self.rows_read += count;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.rows.next()?.and_then(|first| self.batch(first)))
    }
}

fn refusal(index: usize, cause: &str) -> Error {
    invalid(cause).with_place(format!("row {} of the input", index + 1))
}
