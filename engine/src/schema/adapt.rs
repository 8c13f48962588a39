//! Reading stored columns as a later definition has them, by field id.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray, make_array,
    new_empty_array, new_null_array,
};
use arrow_cast::CastOptions;
use arrow_schema::DataType;
use bergy_format::{Datum, Field, Type, datum_text};

use crate::error::excerpt;
use crate::{Error, Result};

/// `array`, which was written as `from`, as `to`.
pub(crate) fn adapt(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    if from == to {
        return Ok(array.clone());
    }
    Ok(match (from, to, to.data_type()) {
        (Type::Struct(old), Type::Struct(new), DataType::Struct(fields)) => {
            let array = array.as_struct();
            let child = |field: &Field| match old.iter().position(|old| old.id == field.id) {
                Some(at) => adapt(array.column(at), &old[at].ty, &field.ty),
                None => fill(field, array.len()),
            };
            let children = new.iter().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields, children, array.nulls().cloned())?)
        }
        (Type::List(old), Type::List(new), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let values = adapt(list.values(), &old.ty, &new.ty)?;
            Arc::new(ListArray::try_new(element, list.offsets().clone(), values, list.nulls().cloned())?)
        }
        (Type::Map(old_key, old_value), Type::Map(key, value), _) => {
            let map = array.as_map();
            let keys = adapt(map.keys(), &old_key.ty, &key.ty)?;
            rebuild_map(map, keys, adapt(map.values(), &old_value.ty, &value.ty)?, to)?
        }
        (_, _, data_type) => strict_cast(array, &data_type)?,
    })
}

/// A cast that fails, rather than giving null, for a value that does not fit.
pub(crate) fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(arrow_cast::cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The entries of `map` with other keys and values, as a map of the type `ty`.
pub(super) fn rebuild_map(map: &MapArray, keys: ArrayRef, values: ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let fields: Vec<_> = ty.children().into_iter().map(Field::to_arrow).collect();
    let entries = StructArray::try_new(fields.into(), vec![keys, values], None)?;
    let field = arrow_schema::Field::new(bergy_format::MAP_ENTRIES, entries.data_type().clone(), false);
    Ok(Arc::new(MapArray::try_new(
        field.into(),
        map.offsets().clone(),
        entries,
        map.nulls().cloned(),
        false,
    )?))
}

/// The column of rows that were written without it.
pub(crate) fn fill(field: &Field, rows: usize) -> Result<ArrayRef> {
    constant(field.default.as_ref(), &field.ty, rows)
}

/// One value, or null, `rows` times.
pub(crate) fn constant(value: Option<&Datum>, ty: &Type, rows: usize) -> Result<ArrayRef> {
    let Some(value) = value else { return Ok(new_null_array(&ty.data_type(), rows)) };
    if rows == 0 {
        return Ok(new_empty_array(&ty.data_type()));
    }
    let misfit =
        || Error::invalid(format!("{} does not fit the type {ty}", excerpt(&datum_text(value.cell(), ty))));
    let array: ArrayRef = match (value, ty) {
        (Datum::Bool(v), Type::Boolean) => Arc::new(BooleanArray::from(vec![*v; rows])),
        (Datum::Int(v), Type::Int | Type::Date) => {
            Arc::new(Int32Array::from_value(i32::try_from(*v).map_err(|_| misfit())?, rows))
        }
        (Datum::Int(v), _) => Arc::new(Int64Array::from_value(*v, rows)),
        (Datum::Float(v), Type::Float) if (*v as f32).is_finite() == v.is_finite() => {
            Arc::new(Float32Array::from_value(*v as f32, rows))
        }
        (Datum::Float(v), Type::Double) => Arc::new(Float64Array::from_value(*v, rows)),
        (Datum::Decimal(v), Type::Decimal { precision, .. })
            if v.unsigned_abs() < 10u128.pow((*precision).into()) =>
        {
            Arc::new(Decimal128Array::from_value(*v, rows))
        }
        (Datum::Bytes(v), _) if v.len().saturating_mul(rows) > i32::MAX as usize => return Err(misfit()),
        (Datum::Bytes(v), Type::String) => {
            Arc::new(StringArray::from_iter_values(repeat_n(str::from_utf8(v).map_err(|_| misfit())?, rows)))
        }
        (Datum::Bytes(v), Type::Binary) => Arc::new(BinaryArray::from_iter_values(repeat_n(v, rows))),
        (Datum::Bytes(v), _) if ty.data_type() == DataType::FixedSizeBinary(v.len() as i32) => {
            Arc::new(FixedSizeBinaryArray::try_from_iter(repeat_n(v, rows))?)
        }
        _ => return Err(misfit()),
    };
    // The values are right; this gives them the type's unit, zone or scale.
    Ok(make_array(array.to_data().into_builder().data_type(ty.data_type()).build()?))
}
