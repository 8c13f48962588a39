//! JSON values as an array of a column's type. Every part may be null here: the engine checks what is required.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, FieldRef};
use bergy::{Field, Type};
use bergy_format::values::resolve;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Object, leaves, parse};

/// A value, unless it was left out.
pub type Cell<'a> = Option<&'a RawValue>;

/// The first value that does not fit.
pub struct Misfit {
    pub index: usize,
    pub cause: String,
}

impl From<ArrowError> for Misfit {
    fn from(error: ArrowError) -> Self {
        Self { index: 0, cause: error.to_string() }
    }
}

pub fn field_for(name: &str, array: &ArrayRef) -> FieldRef {
    arrow_schema::Field::new(name, array.data_type().clone(), true).into()
}

pub fn position(fields: &[Field], name: &str) -> Result<usize, String> {
    let names = || fields.iter().map(|field| field.name.as_str());
    resolve(names().zip(0..), name)
        .ok_or_else(|| format!("{name:?} is not one of {:?}", Vec::from_iter(names())))
}

pub fn build(cells: &[Cell], ty: &Type) -> Result<ArrayRef, Misfit> {
    match ty {
        Type::List(element) => list(cells, &element.ty),
        Type::Struct(fields) => structure(cells, fields),
        Type::Map(key, value) => map(cells, &key.ty, &value.ty),
        leaf => leaves::build(cells, leaf),
    }
}

/// Reads each cell that is not null as a `T`.
fn containers<'a, T: Deserialize<'a>>(cells: &[Cell<'a>]) -> Result<Vec<Option<T>>, Misfit> {
    let read = |(index, cell): (usize, &Cell<'a>)| {
        cell.map_or(Ok(None), parse).map_err(|cause| Misfit { index, cause })
    };
    cells.iter().enumerate().map(read).collect()
}

fn nulls<T>(containers: &[Option<T>]) -> Option<NullBuffer> {
    Some(containers.iter().map(Option::is_some).collect())
}

/// Builds the elements of all lists, and blames a misfit on its list.
fn elements(cells: &[Cell], ty: &Type, offsets: &OffsetBuffer<i32>) -> Result<ArrayRef, Misfit> {
    build(cells, ty).map_err(|Misfit { index, cause }| Misfit {
        index: offsets.partition_point(|&start| start as usize <= index) - 1,
        cause,
    })
}

fn list(cells: &[Cell], element: &Type) -> Result<ArrayRef, Misfit> {
    let lists = containers::<Vec<Cell>>(cells)?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
    let values = elements(&Vec::from_iter(lists.iter().flatten().flatten().copied()), element, &offsets)?;
    Ok(Arc::new(ListArray::try_new(field_for("element", &values), offsets, values, nulls(&lists))?))
}

fn structure(cells: &[Cell], fields: &[Field]) -> Result<ArrayRef, Misfit> {
    let objects = containers::<Object>(cells)?;
    let mut parts = vec![vec![None; cells.len()]; fields.len()];
    for (index, object) in objects.iter().enumerate() {
        for (name, value) in object.iter().flat_map(|object| &object.0) {
            let part = position(fields, name).map_err(|cause| Misfit { index, cause })?;
            if parts[part][index].replace(*value).is_some() {
                return Err(Misfit { index, cause: format!("{name:?} comes twice") });
            }
        }
    }
    let arrays = fields.iter().zip(&parts).map(|(field, cells)| build(cells, &field.ty));
    let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
    let named = fields.iter().zip(&arrays).map(|(field, array)| field_for(&field.name, array)).collect();
    Ok(Arc::new(StructArray::try_new(named, arrays, nulls(&objects))?))
}

/// A map is an object, so a key of any type comes as text.
fn map(cells: &[Cell], key: &Type, value: &Type) -> Result<ArrayRef, Misfit> {
    let objects = containers::<Object>(cells)?;
    let offsets =
        OffsetBuffer::from_lengths(objects.iter().map(|map| map.as_ref().map_or(0, |map| map.0.len())));
    let members = || objects.iter().flatten().flat_map(|object| &object.0);
    let names = members().map(|(name, _)| to_raw_value(name)).collect::<Result<Vec<_>, _>>();
    let names = names.map_err(|error| Misfit { index: 0, cause: error.to_string() })?;
    let keys = elements(&Vec::from_iter(names.iter().map(|name| Some(&**name))), key, &offsets)?;
    let values = elements(&Vec::from_iter(members().map(|(_, value)| Some(*value))), value, &offsets)?;
    let key_field = arrow_schema::Field::new("key", keys.data_type().clone(), false);
    let parts = vec![key_field.into(), field_for("value", &values)];
    let entries = StructArray::try_new(parts.into(), vec![keys, values], None)?;
    let entries_field = arrow_schema::Field::new_struct("entries", entries.fields().clone(), false);
    Ok(Arc::new(MapArray::try_new(entries_field.into(), offsets, entries, nulls(&objects), false)?))
}
