//! How a value becomes a column's: text is parsed, a number is rounded to a decimal or floating column
//! and a time to a coarser one, and whatever else would change the value is refused.

use std::sync::Arc;

use bergy::{Field, Type};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, StringArray, StructArray,
    new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::datatypes::{
    DataType, Field as ArrowField, FieldRef, Fields, Float32Type, Float64Type,
};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{self, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::fault::{external, invalid};
use crate::plan::parse_uuid;

/// `value`, converted to the type of `column`.
pub fn assign(value: Expr, column: &Field) -> Expr {
    let (field, ty) = (Arc::new(column.to_arrow()), column.ty.to_string());
    ScalarUDF::from(Assign { field, ty, signature: Signature::any(1, Volatility::Immutable) })
        .call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Assign {
    field: FieldRef,
    ty: String,
    signature: Signature,
}

impl ScalarUDFImpl for Assign {
    fn name(&self) -> &str {
        "assign"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> common::Result<DataType> {
        Ok(self.field.data_type().clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> common::Result<ColumnarValue> {
        let [value] = arguments.args.as_slice() else { return internal_err!("one value is needed") };
        let convert = |values: &ArrayRef| {
            convert(values, &self.field).map_err(|Refusal(what)| {
                external(invalid(format!(
                    "column {:?} is {}, and cannot take {what}",
                    self.field.name(),
                    self.ty
                )))
            })
        };
        Ok(match value {
            ColumnarValue::Array(values) => ColumnarValue::Array(convert(values)?),
            ColumnarValue::Scalar(value) => {
                ScalarValue::try_from_array(&convert(&value.to_array()?)?, 0)?.into()
            }
        })
    }
}

/// What a column cannot take.
struct Refusal(String);

impl From<ArrowError> for Refusal {
    fn from(error: ArrowError) -> Self {
        Self(format!("this value: {error}"))
    }
}

fn convert(values: &ArrayRef, field: &ArrowField) -> Result<ArrayRef, Refusal> {
    use DataType::*;
    let (from, to) = (values.data_type(), field.data_type());
    match (from, to) {
        _ if from == to => Ok(values.clone()),
        (Null, _) => Ok(new_null_array(to, values.len())),
        (Dictionary(_, plain), _) => convert(&cast(values, plain)?, field),
        (Utf8View | LargeUtf8, _) => convert(&cast(values, &Utf8)?, field),
        (LargeList(item) | FixedSizeList(item, _), List(_)) => {
            convert(&cast(values, &List(item.clone()))?, field)
        }
        (List(_), List(element)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Ok(Arc::new(ListArray::try_new(element.clone(), offsets, convert(&items, element)?, nulls)?))
        }
        (Struct(_), Struct(fields)) => Ok(Arc::new(convert_struct(values.as_struct(), fields)?)),
        (Map(..), Map(entry, sorted)) => {
            let (map, Struct(pair)) = (values.as_map(), entry.data_type()) else {
                return Err(wrong_type(values));
            };
            let sides =
                [map.keys(), map.values()].into_iter().zip(pair).map(|(side, field)| convert(side, field));
            let entries = StructArray::try_new(pair.clone(), sides.collect::<Result<_, _>>()?, None)?;
            let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?))
        }
        (Utf8, FixedSizeBinary(16)) if field.extension_type_name().is_some() => {
            let uuids = values.as_string::<i32>().iter().map(|text| parse_uuid(text?));
            kept(values, Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?))
        }
        // Through its shortest digits, so that 0.1 is 0.1 at any scale.
        (Float32 | Float64, Decimal128(..)) => {
            let digits: StringArray = match values.as_primitive_opt::<Float32Type>() {
                Some(floats) => floats.iter().map(|float| Some(float?.to_string())).collect(),
                None => values
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|float| Some(float?.to_string()))
                    .collect(),
            };
            kept(values, cast(&digits, to)?)
        }
        (Float64, Float32) => {
            let fits = |wide: f64| Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite());
            kept(values, Arc::new(values.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(fits)))
        }
        (Timestamp(..), Date32) => unchanged(values, to),
        _ if from.is_numeric() && to.is_integer() => unchanged(values, to),
        _ if from.is_numeric() && to.is_numeric() => kept(values, cast(values, to)?),
        (Utf8, _) if !to.is_nested() => kept(values, cast(values, to)?),
        (_, Utf8) if from.is_primitive() || *from == Boolean => kept(values, cast(values, to)?),
        (Timestamp(..) | Date32 | Date64, Timestamp(..) | Date32)
        | (Time32(_) | Time64(_), Time64(_))
        | (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), Binary | FixedSizeBinary(_)) => {
            kept(values, cast(values, to)?)
        }
        _ => Err(wrong_type(values)),
    }
}

fn convert_struct(values: &StructArray, fields: &Fields) -> Result<StructArray, Refusal> {
    let position = |name: &str| {
        let exact = fields.iter().position(|field| field.name() == name);
        exact.or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
    };
    let mut columns = vec![None; fields.len()];
    for (given, column) in values.fields().iter().zip(values.columns()) {
        let index = position(given.name()).filter(|index| columns[*index].is_none());
        let index = index.ok_or_else(|| Refusal(format!("the field {:?}", given.name())))?;
        columns[index] = Some(convert(column, &fields[index])?);
    }
    let or_null = |(column, field): (Option<ArrayRef>, &FieldRef)| {
        column.unwrap_or_else(|| new_null_array(field.data_type(), values.len()))
    };
    let columns = columns.into_iter().zip(fields).map(or_null).collect();
    Ok(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?)
}

/// A cast that must be undone by casting back.
fn unchanged(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, Refusal> {
    let converted = kept(values, cast(values, to)?)?;
    let back = cast(&converted, values.data_type())?;
    let plain = common::float_semantics::normalize_floats(values);
    match distinct(&plain, &back)?.values().set_indices().next() {
        Some(row) => Err(Refusal(format!("{} without changing it. Round or CAST it", shown(values, row)))),
        None => Ok(converted),
    }
}

/// Arrow's casts make null of what they cannot convert.
fn kept(values: &ArrayRef, converted: ArrayRef) -> Result<ArrayRef, Refusal> {
    if converted.null_count() == values.null_count() {
        return Ok(converted);
    }
    let lost = (0..values.len()).find(|&row| converted.is_null(row) && values.is_valid(row));
    lost.map_or(Ok(converted), |row| Err(Refusal(shown(values, row))))
}

fn shown(values: &ArrayRef, row: usize) -> String {
    let text: String = array_value_to_string(values, row).unwrap_or_default().chars().take(80).collect();
    if values.data_type() == &DataType::Utf8 { format!("{text:?}") } else { text }
}

fn wrong_type(values: &ArrayRef) -> Refusal {
    let ty = Type::from_arrow(&ArrowField::new("", values.data_type().clone(), true));
    let ty = ty.map_or_else(|_| values.data_type().to_string(), |ty| ty.to_string());
    Refusal(format!("a value of type {ty}. CAST it"))
}
