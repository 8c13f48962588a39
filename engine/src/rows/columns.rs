//! The growing columns of a [`RowBuilder`](super::RowBuilder), nested as their types are.
//!
//! A push that fails may leave a part of its value behind, until `truncate` removes it. One that succeeds gives the
//! bytes that it added.

use std::mem::take;
use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use bergy_format::{Field, FieldId, Type};

use super::buffer::{Offsets, ValueBuffer};
use super::item::Item;
use super::scalar::{Nanoseconds, fit, wrong_kind};
use super::{is_json, is_rest};
use crate::error::excerpt;
use crate::schema::resolve;
use crate::{Error, Result};

struct ColumnBuilder {
    field: Field,
    in_key: bool,
    /// For each row, whether it has a value.
    valid: Vec<bool>,
    content: Content,
}

enum Content {
    Values(ValueBuffer),
    Json(Members),
    Struct(Members),
    List(Offsets, Box<ColumnBuilder>),
    /// The members are the keys and the values.
    Map(Offsets, Members),
}

/// The fields of a row, or of a struct inside one.
pub(super) struct Members {
    columns: Vec<ColumnBuilder>,
    rows: usize,
    /// The name at each position of the last row, and its column. The next row nearly always has the same.
    last_names: Vec<(String, usize)>,
    given: Vec<bool>,
    /// The column that takes the entries of a map which have no column of their own.
    rest: Option<usize>,
}

impl ColumnBuilder {
    fn new(field: &Field, in_key: bool) -> Self {
        let members = |fields: &[Field]| Members::new(fields, &[]);
        let content = match &field.ty {
            Type::Struct(fields) if is_json(&field.ty) => Content::Json(members(fields)),
            Type::Struct(fields) => Content::Struct(members(fields)),
            Type::List(element) => Content::List(Offsets::default(), Self::new(element, false).into()),
            Type::Map(key, value) => {
                Content::Map(Offsets::default(), members(&[(**key).clone(), (**value).clone()]))
            }
            ty => Content::Values(ValueBuffer::new(ty)),
        };
        Self { field: field.clone(), in_key, valid: Vec::new(), content }
    }

    fn push(&mut self, item: &Item) -> Result<usize> {
        let ty = &self.field.ty;
        let bytes = match (&mut self.content, item) {
            (_, Item::Null) if !self.field.required => return Ok(self.push_null()),
            (Content::Json(members), _) => members.push_in_order([&Item::Text(item.to_json()?.into())])?,
            (_, Item::Null) => {
                let role = if self.in_key { "in the key" } else { "required" };
                return Err(Error::constraint(format!("it is {role}, so it cannot be null")));
            }
            (Content::Values(values), _) => {
                let nanoseconds = if self.in_key { Nanoseconds::Refused } else { Nanoseconds::Dropped };
                let mut bytes = 0;
                fit(item, ty, nanoseconds, |cell| values.push(cell).map(|added| bytes = added))?;
                bytes
            }
            (Content::Struct(members), _) => members.push(item).ok_or_else(|| wrong_kind(item, ty))??,
            (Content::List(offsets, elements), _) => {
                let bytes: Result<usize> = match item {
                    Item::List(items) => items.iter().map(|item| elements.push(item)).sum(),
                    Item::Bytes(bytes) => bytes.iter().map(|byte| elements.push(&Item::Byte(*byte))).sum(),
                    _ => Err(wrong_kind(item, ty)),
                };
                offsets.end_row(elements.valid.len())?;
                bytes?
            }
            (Content::Map(offsets, entries), _) => {
                let mut push = |key: &Item, value: &Item| entries.push_in_order([key, value]);
                let bytes: Result<usize> = match item {
                    Item::Map(pairs) => pairs.iter().map(|(key, value)| push(key, value)).sum(),
                    Item::Struct(fields) => {
                        fields.iter().map(|(name, value)| push(&Item::Text((*name).into()), value)).sum()
                    }
                    _ => Err(wrong_kind(item, ty)),
                };
                offsets.end_row(entries.rows)?;
                bytes?
            }
        };
        self.valid.push(true);
        Ok(bytes)
    }

    /// Also for a required field, under a struct that is null.
    fn push_null(&mut self) -> usize {
        self.valid.push(false);
        match &mut self.content {
            Content::Values(values) => values.push_placeholder(),
            Content::Json(members) | Content::Struct(members) => {
                members.rows += 1;
                members.columns.iter_mut().map(Self::push_null).sum()
            }
            Content::List(offsets, _) | Content::Map(offsets, _) => {
                offsets.push_empty();
                size_of::<i32>()
            }
        }
    }

    fn push_missing(&mut self) -> Result<usize> {
        match (&self.field.default, &mut self.content) {
            (Some(default), Content::Values(values)) => {
                self.valid.push(true);
                values.push(default.cell())
            }
            _ if self.field.required => {
                Err(Error::constraint(format!("column {:?} is required, and is missing", self.field.name)))
            }
            _ => Ok(self.push_null()),
        }
    }

    fn truncate(&mut self, rows: usize) {
        self.valid.truncate(rows);
        match &mut self.content {
            Content::Values(values) => values.truncate(rows),
            Content::Json(members) | Content::Struct(members) => members.truncate(rows),
            Content::List(offsets, elements) => elements.truncate(offsets.truncate(rows)),
            Content::Map(offsets, entries) => entries.truncate(offsets.truncate(rows)),
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let rows = self.valid.len();
        let nulls = Some(take(&mut self.valid)).filter(|valid| valid.contains(&false)).map(NullBuffer::from);
        let offsets = |offsets: &mut Offsets| OffsetBuffer::new(offsets.finish().into());
        Ok(match (&mut self.content, self.field.ty.data_type()) {
            (Content::Values(values), _) => values.finish(&self.field.ty, rows, nulls)?,
            (Content::Json(members) | Content::Struct(members), _) => Arc::new(members.finish_struct(nulls)?),
            (Content::Map(ends, entries), DataType::Map(entry, _)) => {
                Arc::new(MapArray::try_new(entry, offsets(ends), entries.finish_struct(None)?, nulls, false)?)
            }
            (Content::List(ends, elements), DataType::List(element)) => {
                Arc::new(ListArray::try_new(element, offsets(ends), elements.finish()?, nulls)?)
            }
            (_, other) => return Err(Error::invalid(format!("a struct cannot fill a column of {other}"))),
        })
    }
}

impl Members {
    pub fn new(fields: &[Field], key: &[FieldId]) -> Self {
        Self {
            columns: fields.iter().map(|field| ColumnBuilder::new(field, key.contains(&field.id))).collect(),
            rows: 0,
            last_names: Vec::new(),
            given: vec![false; fields.len()],
            rest: fields.iter().position(is_rest),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    /// The positions of the columns that any row has named.
    pub fn ever_given(&self) -> Vec<usize> {
        (0..self.given.len()).filter(|at| self.given[*at]).collect()
    }

    /// `None` if `item` is of a kind that has no fields.
    pub fn push(&mut self, item: &Item) -> Option<Result<usize>> {
        let given = match item {
            Item::Struct(fields) => self.push_named(fields.iter().map(|(name, item)| (*name, item))),
            Item::Map(entries) => self.push_entries(entries),
            Item::List(items) => self.push_tuple(items),
            Item::Bytes(bytes) => self.push_tuple(&bytes.iter().copied().map(Item::Byte).collect::<Vec<_>>()),
            _ => return None,
        };
        Some(given.and_then(|bytes| Ok(bytes + self.end_row()?)))
    }

    /// The fields of a tuple are named by their positions.
    fn push_tuple(&mut self, items: &[Item]) -> Result<usize> {
        let names: Vec<_> = (0..items.len()).map(|at| at.to_string()).collect();
        self.push_named(names.iter().map(String::as_str).zip(items))
    }

    fn push_entries(&mut self, entries: &[(Item, Item)]) -> Result<usize> {
        let mut named = Vec::with_capacity(entries.len());
        let mut others = Vec::new();
        for (key, item) in entries {
            let Item::Text(name) = key else {
                return Err(Error::invalid("the name of a field must be text"));
            };
            if self.rest.is_none() || self.columns.iter().any(|column| column.field.name == *name) {
                named.push((&**name, item));
            } else {
                others.push((key.clone(), item.clone()));
            }
        }
        let others = (!others.is_empty()).then_some(Item::Map(others));
        self.push_named(named.into_iter().chain(others.as_ref().map(|others| (super::REST_COLUMN, others))))
    }

    fn push_named<'a>(&mut self, fields: impl Iterator<Item = (&'a str, &'a Item)>) -> Result<usize> {
        let mut bytes = 0;
        for (position, (name, item)) in fields.enumerate() {
            let at = self.find(position, name)?;
            let column = &mut self.columns[at];
            if column.valid.len() > self.rows {
                return Err(Error::invalid(format!("column {:?} is given twice", column.field.name)));
            }
            bytes += column.push(item).map_err(|error| error.context(format!("column {name:?}")))?;
        }
        Ok(bytes)
    }

    /// The column for the field that a row has at `position`. All earlier positions have been asked for.
    fn find(&mut self, position: usize, name: &str) -> Result<usize> {
        if let Some((_, at)) = self.last_names.get(position).filter(|(last, _)| last == name) {
            return Ok(*at);
        }
        let names = self.columns.iter().map(|column| column.field.name.as_str());
        let at: usize = resolve(names.zip(0..), name).ok_or_else(|| {
            Error::invalid(format!(
                "the table has no column {:?}. Leave it out, or add it first",
                excerpt(name)
            ))
        })?;
        self.given[at] = true;
        match self.last_names.get_mut(position) {
            Some(last) => *last = (name.to_owned(), at),
            None => self.last_names.push((name.to_owned(), at)),
        }
        Ok(at)
    }

    fn end_row(&mut self) -> Result<usize> {
        let missing = self.columns.iter_mut().filter(|column| column.valid.len() == self.rows);
        let bytes = missing.map(ColumnBuilder::push_missing).sum();
        self.rows += 1;
        bytes
    }

    /// One item for each column.
    fn push_in_order<const N: usize>(&mut self, items: [&Item; N]) -> Result<usize> {
        self.rows += 1;
        self.columns.iter_mut().zip(items).map(|(column, item)| column.push(item)).sum()
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = rows;
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.rows = 0;
        self.columns.iter_mut().map(ColumnBuilder::finish).collect()
    }

    fn finish_struct(&mut self, nulls: Option<NullBuffer>) -> Result<StructArray> {
        let fields = self.columns.iter().map(|column| column.field.to_arrow()).collect();
        Ok(StructArray::try_new(fields, self.finish()?, nulls)?)
    }
}
