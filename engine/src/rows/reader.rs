//! Batches to structs.

use std::cell::{Cell as Flag, OnceCell};
use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_buffer::NullBuffer;
use bergy_format::{Column, Field, Type};
use serde::de::{self, DeserializeOwned};

use super::cell::CellReader;
use super::is_json;
use crate::schema::{conform_array, resolve};
use crate::{Error, Result};

/// The rows of any batch as structs, whose fields match columns by name. Other columns are ignored.
pub(crate) fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let ty = Type::from_arrow(field)?;
        // A batch that Bergy did not make may spell a type otherwise.
        arrays.push(if is_spelt_as(array, &ty) { array.clone() } else { conform_array(array, &ty)? });
        fields.push(Field::new(field.name(), ty));
    }
    let whole = Field::new("", Type::Struct(fields));
    let content = Content::Struct(Members::new(whole.ty.children(), &arrays)?);
    let column = ColumnReader { field: &whole, nulls: None, content, omit_null: Flag::new(false) };
    let read = |row| loop {
        // Each retry sets one more `omit_null`, so this ends.
        match T::deserialize(CellReader { column: &column, row }) {
            Ok(value) => return Ok(value),
            Err(Misread::Retry) => {}
            Err(why) => return Err(Error::invalid(format!("the rows do not fit the struct: {why}"))),
        }
    };
    (0..batch.num_rows()).map(read).collect()
}

fn is_spelt_as(array: &ArrayRef, ty: &Type) -> bool {
    array.data_type().equals_datatype(&ty.data_type())
}

#[derive(Debug)]
pub(super) enum Misread {
    /// A field could not take a null. The row is read again with that field left out, for serde to give its default.
    Retry,
    Because(String),
}

impl fmt::Display for Misread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry => f.write_str("a value is null"),
            Self::Because(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Misread {}

impl de::Error for Misread {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self::Because(why.to_string())
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Because(format!(
            "the field {name:?} has no column, or its column is null. Make it an Option, or give it #[serde(default)]"
        ))
    }
}

/// One column of a batch, or one level of a nested column.
pub(super) struct ColumnReader<'a> {
    pub field: &'a Field,
    nulls: Option<&'a NullBuffer>,
    pub content: Content<'a>,
    /// The struct's field has refused a null.
    pub omit_null: Flag<bool>,
}

pub(super) enum Content<'a> {
    Values(Column<'a>),
    Json(&'a StringArray),
    Struct(Members<'a>),
    List(&'a [i32], Box<ColumnReader<'a>>),
    /// The offsets, then the keys and the values.
    Map(&'a [i32], Box<[ColumnReader<'a>; 2]>),
}

pub(super) struct Members<'a> {
    pub columns: Vec<ColumnReader<'a>>,
    /// What the struct calls each column. Every row of a batch is read as the same struct.
    names: OnceCell<Vec<&'a str>>,
}

impl<'a> ColumnReader<'a> {
    /// `array` is in the spelling of the field's type.
    fn new(field: &'a Field, array: &'a ArrayRef) -> Result<Self> {
        let content = match &field.ty {
            ty if is_json(ty) => Content::Json(array.as_struct().column(0).as_string()),
            ty @ Type::Struct(_) => {
                Content::Struct(Members::new(ty.children(), array.as_struct().columns())?)
            }
            Type::List(element) => {
                let list = array.as_list::<i32>();
                Content::List(list.value_offsets(), Self::new(element, list.values())?.into())
            }
            Type::Map(key, value) => {
                let map = array.as_map();
                Content::Map(
                    map.value_offsets(),
                    [Self::new(key, map.keys())?, Self::new(value, map.values())?].into(),
                )
            }
            _ => Content::Values(Column::of(array)?),
        };
        Ok(Self { field, nulls: array.nulls(), content, omit_null: Flag::new(false) })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
            || matches!(self.content, Content::Json(texts) if texts.is_null(row))
    }
}

impl<'a> Members<'a> {
    fn new(fields: Vec<&'a Field>, arrays: &'a [ArrayRef]) -> Result<Self> {
        let columns = fields.into_iter().zip(arrays).map(|(field, array)| ColumnReader::new(field, array));
        Ok(Self { columns: columns.collect::<Result<_>>()?, names: OnceCell::new() })
    }

    /// Each column's name, in the letter case of the one of `fields` that matches it.
    pub fn names(&self, fields: &'static [&'static str]) -> &[&'a str] {
        self.names.get_or_init(|| {
            let own: Vec<&str> = self.columns.iter().map(|column| column.field.name.as_str()).collect();
            let mut names = own.clone();
            for field in fields {
                if let Some(at) = resolve(own.iter().copied().zip(0usize..), field)
                    && !fields.contains(&own[at])
                {
                    names[at] = field;
                }
            }
            names
        })
    }
}
