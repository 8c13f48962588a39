//! Opens JSON objects and arrays into blocks of cells, one level at a time. Numbers stay text, so that
//! no digit is lost before their column's type is known.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::block::{Block, Column, Fault, Kind, Span};
use crate::error::quoted;
use crate::value;

/// More keys than this are data, and no columns.
pub(crate) const MOST_KEYS: usize = 2000;

pub(crate) enum Refusal {
    Syntax(serde_json::Error),
    Repeated(String),
    TooManyKeys,
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::Syntax(error)
    }
}

/// A string that borrows from the input unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries in their order, repeats included.
struct Entries<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

fn cell(text: &mut Vec<u8>, value: &RawValue) -> serde_json::Result<Span> {
    let json = value.get();
    Ok(match json.as_bytes() {
        b"null" => Span::NULL,
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Span::push(text, inner, Kind::String),
        [b'"', ..] => Span::push(text, serde_json::from_str::<Text<'_>>(json)?.0.as_bytes(), Kind::String),
        [b'[' | b'{', ..] => Span::push(text, json.as_bytes(), Kind::Nested),
        literal => Span::push(text, literal, Kind::Literal),
    })
}

/// Builds a block with a row for each object and a column for each key.
#[derive(Default)]
pub(crate) struct Objects {
    block: Block,
    names: Vec<String>,
    index: HashMap<String, usize>,
}

impl Objects {
    /// Text that is not JSON adds nothing.
    pub fn push(&mut self, json: &[u8], origin: u64) -> Result<(), Refusal> {
        let row = self.block.rows();
        for (position, (Text(key), value)) in
            serde_json::from_slice::<Entries<'_>>(json)?.0.into_iter().enumerate()
        {
            let column = self.column(&key, position)?;
            let span = cell(&mut self.block.text, value).inspect_err(|_| {
                self.block.columns.iter_mut().for_each(|column| column.truncate(row));
            })?;
            let column = &mut self.block.columns[column];
            if column.len() > row {
                return Err(Refusal::Repeated(key.into_owned()));
            }
            column.resize(row, Span::NULL);
            column.push(span);
        }
        self.block.origins.push(origin);
        Ok(())
    }

    /// Most objects repeat the first one's order, which spares the hash.
    fn column(&mut self, key: &str, position: usize) -> Result<usize, Refusal> {
        if self.names.get(position).is_some_and(|name| name == key) {
            return Ok(position);
        } else if let Some(&column) = self.index.get(key) {
            return Ok(column);
        } else if self.names.len() == MOST_KEYS {
            return Err(Refusal::TooManyKeys);
        }
        self.index.insert(key.to_owned(), self.names.len());
        self.names.push(key.to_owned());
        self.block.columns.push(Vec::new());
        Ok(self.names.len() - 1)
    }

    pub fn finish(mut self) -> Block {
        let rows = self.block.rows();
        self.block.columns.iter_mut().for_each(|column| column.resize(rows, Span::NULL));
        Block { names: self.names.into(), ..self.block }
    }
}

/// The inside of a column of nested values, and which of them are not null.
pub(crate) struct Opened {
    pub block: Block,
    pub valid: Vec<bool>,
}

fn each(
    column: Column<'_>,
    wanted: &str,
    mut open: impl FnMut(Option<&[u8]>, u64) -> Result<(), Refusal>,
) -> Result<Vec<bool>, Fault> {
    let cells = column.cells().enumerate().map(|(row, (text, kind))| {
        let json = (kind != Kind::Null && !value::is_missing(text.trim_ascii())).then_some(text);
        open(json, row as u64).map(|()| json.is_some()).map_err(|refusal| {
            let problem = match refusal {
                Refusal::Syntax(_) => format!("{} is not {wanted}", quoted(text)),
                Refusal::Repeated(key) => {
                    format!("the key {} appears twice in {}", quoted(key), quoted(text))
                }
                Refusal::TooManyKeys => format!("the objects have over {MOST_KEYS} different keys"),
            };
            Fault::new(row, problem)
        })
    });
    cells.collect()
}

/// A row for each row of `column`, and a column for each key.
pub(crate) fn fields(column: Column<'_>) -> Result<Opened, Fault> {
    let mut objects = Objects::default();
    let valid = each(column, "a JSON object", |json, row| objects.push(json.unwrap_or(b"{}"), row))?;
    Ok(Opened { block: objects.finish(), valid })
}

/// A row for each element, in one column.
pub(crate) fn elements(column: Column<'_>) -> Result<Opened, Fault> {
    let mut block = Block { columns: vec![Vec::new()], ..Block::default() };
    let valid = each(column, "a JSON array", |json, row| {
        for value in serde_json::from_slice::<Vec<&RawValue>>(json.unwrap_or(b"[]"))? {
            block.columns[0].push(cell(&mut block.text, value)?);
            block.origins.push(row);
        }
        Ok(())
    })?;
    Ok(Opened { block, valid })
}

/// A row for each entry, in a column of keys and one of values.
pub(crate) fn entries(column: Column<'_>) -> Result<Opened, Fault> {
    let mut block = Block { columns: vec![Vec::new(); 2], ..Block::default() };
    let valid = each(column, "a JSON object", |json, row| {
        for (Text(key), value) in serde_json::from_slice::<Entries<'_>>(json.unwrap_or(b"{}"))?.0 {
            block.columns[0].push(Span::push(&mut block.text, key.as_bytes(), Kind::String));
            block.columns[1].push(cell(&mut block.text, value)?);
            block.origins.push(row);
        }
        Ok(())
    })?;
    Ok(Opened { block, valid })
}
