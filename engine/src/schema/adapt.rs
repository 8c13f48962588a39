//! Reading stored columns as a later definition has them, by field id.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_schema::DataType;
use bergy_format::values::{self, rebuild_map};
use bergy_format::{Datum, Field, Type};

use crate::Result;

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
    Ok(values::strict_cast(array, to)?)
}

/// The column of rows that were written without it.
pub(crate) fn fill(field: &Field, rows: usize) -> Result<ArrayRef> {
    constant(field.default.as_ref(), &field.ty, rows)
}

/// One value, or null, `rows` times.
pub(crate) fn constant(value: Option<&Datum>, ty: &Type, rows: usize) -> Result<ArrayRef> {
    Ok(values::constant(value, ty, rows)?)
}
