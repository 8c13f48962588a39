//! The parts of a nested cell, as serde walks them.

use std::ops::Range;

use serde::Deserialize;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Error as _, IntoDeserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use super::cell::{CellReader, Read, from_json};
use super::is_rest;
use super::reader::{ColumnReader, Members, Misread};

pub(super) struct Elements<I>(pub I);

impl<'a, 'de: 'a, I: ExactSizeIterator<Item = CellReader<'a, 'de>>> SeqAccess<'de> for Elements<I> {
    type Error = Misread;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.0.next().map(|cell| seed.deserialize(cell)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

pub(super) struct Entries<'a, 'de> {
    /// The keys, then the values.
    pair: &'a [ColumnReader<'de>; 2],
    /// It starts at the entry whose value is next.
    rows: Range<usize>,
}

impl<'a, 'de> Entries<'a, 'de> {
    pub fn new(pair: &'a [ColumnReader<'de>; 2], rows: Range<usize>) -> Self {
        Self { pair, rows }
    }
}

impl<'de> MapAccess<'de> for Entries<'_, 'de> {
    type Error = Misread;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let key = self.rows.clone().next().map(|row| CellReader { column: &self.pair[0], row });
        key.map(|key| seed.deserialize(key)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        let row = self.rows.next().ok_or_else(no_key)?;
        seed.deserialize(CellReader { column: &self.pair[1], row })
    }
}

fn no_key() -> Misread {
    Misread::custom("a value was asked for before its key")
}

/// The fields of a row or of a struct: its columns, then the entries of its `_rest`.
pub(super) struct Fields<'a, 'de> {
    columns: std::iter::Zip<std::slice::Iter<'a, ColumnReader<'de>>, std::slice::Iter<'a, &'de str>>,
    row: usize,
    /// For a struct that uses `flatten`.
    rest: Option<serde_json::map::IntoIter>,
    next_value: Option<FieldValue<'a, 'de>>,
}

enum FieldValue<'a, 'de> {
    Column(&'a ColumnReader<'de>),
    Json(Value),
}

impl<'a, 'de> Fields<'a, 'de> {
    pub fn new(members: &'a Members<'de>, fields: &'static [&'static str], row: usize) -> Self {
        Self { columns: members.columns.iter().zip(members.names(fields)), row, rest: None, next_value: None }
    }

    /// Serde reads flattened fields only after the whole row, too late for a retry, so nulls are always left out.
    pub fn flattened(members: &'a Members<'de>, row: usize) -> Read<Self> {
        let column = members.columns.iter().find(|column| is_rest(column.field));
        let mut rest = match column.and_then(|column| CellReader { column, row }.json()) {
            Some(text) => from_json(text, |json| Map::deserialize(json))?,
            None => Map::new(),
        };
        // A field that got a column after the row was written is in both, once that column is set.
        rest.retain(|name, _| {
            members.columns.iter().all(|column| column.field.name != *name || column.is_null(row))
        });
        Ok(Self { rest: Some(rest.into_iter()), ..Self::new(members, &[], row) })
    }
}

impl<'de> MapAccess<'de> for Fields<'_, 'de> {
    type Error = Misread;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let is_left_out = |column: &ColumnReader<'_>| match self.rest {
            Some(_) => column.is_null(self.row) || is_rest(column.field),
            None => column.omit_null.get() && column.is_null(self.row),
        };
        if let Some((column, name)) = self.columns.find(|(column, _)| !is_left_out(column)) {
            self.next_value = Some(FieldValue::Column(column));
            return seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some);
        }
        let Some((name, value)) = self.rest.as_mut().and_then(Iterator::next) else { return Ok(None) };
        self.next_value = Some(FieldValue::Json(value));
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        let column = match self.next_value.take().ok_or_else(no_key)? {
            FieldValue::Column(column) => column,
            FieldValue::Json(value) => return seed.deserialize(value).map_err(Misread::custom),
        };
        seed.deserialize(CellReader { column, row: self.row }).map_err(|why| match why {
            _ if column.is_null(self.row) && !column.omit_null.replace(true) => Misread::Retry,
            Misread::Retry => Misread::Retry,
            Misread::Because(why) => Misread::Because(format!("column {:?}: {why}", column.field.name)),
        })
    }
}
