//! A single value as a column.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array, Float64Array,
    Int32Array, Int64Array, StringArray, make_array, new_empty_array, new_null_array,
};
use arrow_schema::DataType;

use super::refusal::excerpt;
use super::{Reason, Refusal, narrow_float};
use crate::{Datum, Type, datum_text};

/// One value, or null, `rows` times.
pub fn constant(value: Option<&Datum>, ty: &Type, rows: usize) -> Result<ArrayRef, Refusal> {
    let Some(value) = value else { return Ok(new_null_array(&ty.data_type(), rows)) };
    if rows == 0 {
        return Ok(new_empty_array(&ty.data_type()));
    }
    let misfit = || Refusal::from(Reason::OutOfRange(excerpt(&datum_text(value.cell(), ty)), ty.clone()));
    let array: ArrayRef = match (value, ty) {
        (Datum::Bool(v), Type::Boolean) => Arc::new(BooleanArray::from(vec![*v; rows])),
        (Datum::Int(v), Type::Int | Type::Date) => {
            Arc::new(Int32Array::from_value(i32::try_from(*v).map_err(|_| misfit())?, rows))
        }
        (Datum::Int(v), _) => Arc::new(Int64Array::from_value(*v, rows)),
        (Datum::Float(v), Type::Float) => {
            Arc::new(Float32Array::from_value(narrow_float(*v).ok_or_else(misfit)?, rows))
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
