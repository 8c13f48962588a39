//! Fitting a user's columns to a table's, by name. A conversion that would change a value is refused.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Time64MicrosecondType};
use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, ListArray, RecordBatch, StructArray, UInt32Array, new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Fields};
use arrow_select::take::take;
use bergy_format::{Field, Type, parse_uuid};

use super::adapt::{fill, rebuild_map, strict_cast};
use super::views::{from_views, spelt_as_given};
use super::{TableSchema, resolve};
use crate::error::{excerpt, no_panic};
use crate::{Error, Result};

const DAY_MICROS: i64 = 86_400_000_000;

type Keeps<'a> = &'a dyn Fn(&Field, &ArrayRef) -> bool;

/// The rows of `batch` in the table's columns.
pub(crate) fn conform_batch(batch: &RecordBatch, schema: &TableSchema) -> Result<RecordBatch> {
    conform_except(batch, schema, &|_, _| false)
}

/// The columns that `keeps` picks stay in the spelling that they came in.
pub(super) fn conform_except(
    batch: &RecordBatch,
    schema: &TableSchema,
    keeps: Keeps<'_>,
) -> Result<RecordBatch> {
    let conform = || {
        let columns =
            by_name(batch.schema_ref().fields(), batch.columns(), batch.num_rows(), schema.columns(), keeps)?;
        for (field, array) in schema.columns().iter().zip(&columns) {
            if field.required && array.null_count() > 0 {
                let role =
                    if schema.definition.primary_key.contains(&field.id) { "in the key" } else { "required" };
                return Err(Error::constraint(format!(
                    "column {:?} is {role}, so it cannot be null",
                    field.name
                )));
            }
        }
        spelt_as_given(&schema.arrow, columns)
    };
    no_panic(conform, |why| Error::invalid(why))
}

fn by_name(
    given: &Fields,
    arrays: &[ArrayRef],
    rows: usize,
    fields: &[Field],
    keeps: Keeps<'_>,
) -> Result<Vec<ArrayRef>> {
    let mut columns: Vec<Option<ArrayRef>> = vec![None; fields.len()];
    for (position, (own, array)) in given.iter().zip(arrays).enumerate() {
        let name = own.name();
        let in_place = fields.get(position).is_some_and(|field| field.name == *name).then_some(position);
        let found =
            in_place.or_else(|| resolve(fields.iter().map(|field| field.name.as_str()).zip(0..), name));
        let at = found.ok_or_else(|| {
            Error::invalid(format!(
                "the table has no column {:?}. Leave it out, or add it first",
                excerpt(name)
            ))
        })?;
        let conformed = match keeps(&fields[at], array) {
            true => array.clone(),
            false => {
                conform_array(array, &fields[at].ty).map_err(|e| e.context(format!("column {name:?}")))?
            }
        };
        if columns[at].replace(conformed).is_some() {
            return Err(Error::invalid(format!("column {:?} is given twice", fields[at].name)));
        }
    }
    let complete = |(field, column): (&Field, Option<ArrayRef>)| match column {
        Some(column) => Ok(column),
        None if field.required && field.default.is_none() && rows > 0 => {
            Err(Error::constraint(format!("column {:?} is required, and is missing", field.name)))
        }
        None => fill(field, rows),
    };
    fields.iter().zip(columns).map(complete).collect()
}

/// The same values in the spelling of `ty`.
pub(crate) fn conform_array(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    use DataType as A;
    let target = ty.data_type();
    let null_inside = |error| Error::constraint(format!("a required part of the value is null ({error})"));
    Ok(match (array.data_type(), ty, &target) {
        (A::Null, ..) => new_null_array(&target, array.len()),
        (A::Dictionary(..), ..) => {
            let dictionary = array.as_any_dictionary();
            conform_array(&take(dictionary.values(), dictionary.keys(), None)?, ty)?
        }
        (A::RunEndEncoded(_, values), ..) => conform_array(&strict_cast(array, values.data_type())?, ty)?,
        (A::Struct(given), Type::Struct(fields), A::Struct(arrow_fields)) => {
            let children = by_name(given, array.as_struct().columns(), array.len(), fields, &|_, _| false)?;
            let nulls = array.nulls().cloned();
            Arc::new(StructArray::try_new(arrow_fields.clone(), children, nulls).map_err(null_inside)?)
        }
        (
            A::List(given)
            | A::LargeList(given)
            | A::FixedSizeList(given, _)
            | A::ListView(given)
            | A::LargeListView(given),
            Type::List(element),
            A::List(arrow_element),
        ) => {
            let list = trimmed(&strict_cast(array, &A::LargeList(given.clone()))?)?;
            let list = list.as_list::<i64>();
            let offsets = OffsetBuffer::<i32>::from_lengths(list.offsets().lengths());
            let values = conform_array(list.values(), &element.ty)?;
            let nulls = list.nulls().cloned();
            Arc::new(ListArray::try_new(arrow_element.clone(), offsets, values, nulls).map_err(null_inside)?)
        }
        (A::Map(..), Type::Map(key, value), _) => {
            let map = trimmed(array)?;
            let map = map.as_map();
            rebuild_map(
                map,
                conform_array(map.keys(), &key.ty)?,
                conform_array(map.values(), &value.ty)?,
                ty,
            )?
        }
        (given, ..) if *given == target => in_range(array.clone(), ty)?,
        (A::Utf8 | A::LargeUtf8 | A::Utf8View, Type::String, _)
        | (A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_), Type::Binary, _) => {
            // A slice of a large array keeps its large offsets, so it is copied first.
            match array.data_type() {
                A::Utf8View => from_views(array.as_string_view())?,
                A::LargeUtf8 | A::LargeBinary => strict_cast(&trimmed(array)?, &target)?,
                _ => strict_cast(array, &target)?,
            }
        }
        (A::Binary | A::LargeBinary | A::BinaryView, Type::Fixed(_) | Type::Uuid, _) => {
            strict_cast(&conform_array(array, &Type::Binary)?, &target)?
        }
        (A::Utf8 | A::LargeUtf8 | A::Utf8View, Type::Uuid, _) => {
            uuids(&conform_array(array, &Type::String)?)?
        }
        (given, ..) if same_kind(given, &target) => in_range(exact_cast(array, ty)?, ty)?,
        (A::Timestamp(..), _, A::Timestamp(..)) => {
            return Err(Error::invalid(format!(
                "it is {}, and the input is {}. Times with and without a zone do not mix: convert them first",
                ty.one(),
                described(array.data_type())
            )));
        }
        (given, ..) => {
            return Err(Error::invalid(format!(
                "it is {}, and the input is {}. Cast it first",
                ty.one(),
                described(given)
            )));
        }
    })
}

/// By the name that a table gives it, since the caller may never have seen Arrow.
fn described(given: &DataType) -> String {
    let own = Type::from_arrow(&arrow_schema::Field::new("", given.clone(), true));
    own.map_or_else(|_| given.to_string(), |ty| ty.one())
}

/// A copy that holds only what its own rows refer to.
fn trimmed(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = (0..array.len()).map(|row| array.is_valid(row).then_some(row as u32));
    Ok(take(array, &rows.collect::<UInt32Array>(), None)?)
}

fn same_kind(a: &DataType, b: &DataType) -> bool {
    let kind = |ty: &DataType| match ty {
        number if number.is_numeric() => Some("number"),
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(_, None) => Some("local time"),
        DataType::Timestamp(_, Some(_)) => Some("instant"),
        DataType::Time32(_) | DataType::Time64(_) => Some("time of day"),
        _ => None,
    };
    kind(a).is_some() && kind(a) == kind(b)
}

fn misfit(array: &dyn Array, ty: &Type) -> Error {
    // The caller narrows a failure down to one row.
    let value = array_value_to_string(array, 0).ok().filter(|_| array.len() == 1);
    Error::invalid(format!(
        "{} does not fit the type {ty}",
        value.map_or("a value".to_owned(), |value| excerpt(&value))
    ))
}

/// A cast is exact if the way back gives the input again.
fn exact_cast(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let is_exact = |cast: &ArrayRef| match (array.data_type(), ty) {
        (DataType::Float16 | DataType::Float32, Type::Float | Type::Double) => true,
        _ => strict_cast(cast, array.data_type()).is_ok_and(|back| same_values(&back, array)),
    };
    strict_cast(array, &ty.data_type()).ok().filter(is_exact).ok_or_else(|| misfit(array, ty))
}

fn same_values(a: &ArrayRef, b: &ArrayRef) -> bool {
    // Arrow compares floats by their bits, which tells the two zeros and the many NaNs apart.
    a == b
        || bergy_format::Column::of(a).and_then(|a| Ok(a.iter().eq(bergy_format::Column::of(b)?.iter())))
            == Ok(true)
}

/// Arrow does not hold arrays to their type's range, and Parquet would cut such values short.
fn in_range(array: ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let fits = match ty {
        Type::Decimal { precision, .. } => {
            let (decimals, limit) = (array.as_primitive::<Decimal128Type>(), 10i128.pow((*precision).into()));
            let fits = |value: i128| value.wrapping_add(limit - 1) as u128 <= 2 * (limit - 1) as u128;
            // What lies under a null does not count, and seldom matters.
            decimals.values().iter().all(|value| fits(*value)) || decimals.iter().flatten().all(fits)
        }
        Type::Time => array
            .as_primitive::<Time64MicrosecondType>()
            .iter()
            .flatten()
            .all(|t| (0..DAY_MICROS).contains(&t)),
        _ => true,
    };
    if fits { Ok(array) } else { Err(misfit(&array, ty)) }
}

fn uuids(texts: &ArrayRef) -> Result<ArrayRef> {
    let parse = |text: Option<&str>| {
        text.map(|text| parse_uuid(text).ok_or_else(|| misfit(texts, &Type::Uuid))).transpose()
    };
    let values = texts.as_string::<i32>().iter().map(parse).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), 16)?))
}
