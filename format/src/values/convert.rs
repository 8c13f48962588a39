//! The conversion of an array into a column. This file walks encodings and nesting, and `single` has the rules.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, DataType, Fields};
use arrow_select::take::take;

use super::single::{convert_singles, strict_cast};
use super::{Reason, Refusal, constant, resolve};
use crate::{Field, MAP_ENTRIES, Type};

/// How far a conversion may change a value. Each policy takes all that the one before it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Policy {
    /// No value changes. For rows that are written.
    Exact,
    /// A number is rounded into a float or decimal column, and a time with no zone is UTC. For an update.
    Assign,
    /// Text is parsed, a value is printed into a text column, and a time is cut to a coarser one. For SQL.
    Parse,
}

/// The values of `array` as a column of the type `ty`, in that type's Arrow spelling.
pub fn convert(array: &ArrayRef, ty: &Type, policy: Policy) -> Result<ArrayRef, Refusal> {
    use DataType as A;
    let null_inside = |error: ArrowError| Reason::NullInside(error.to_string());
    Ok(match (array.data_type(), ty) {
        (A::Null, _) => new_null_array(&ty.data_type(), array.len()),
        (A::Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            convert(&take(dictionary.values(), dictionary.keys(), None)?, ty, policy)?
        }
        (A::RunEndEncoded(_, values), _) => convert(&strict_cast(array, values.data_type())?, ty, policy)?,
        (A::Struct(given), Type::Struct(fields)) => {
            let each = |array: &ArrayRef, field: &Field| convert(array, &field.ty, policy);
            let children = convert_fields(given, array.as_struct().columns(), array.len(), fields, each)?;
            let fields = fields.iter().map(Field::to_arrow).collect();
            Arc::new(StructArray::try_new(fields, children, array.nulls().cloned()).map_err(null_inside)?)
        }
        (
            A::List(given)
            | A::LargeList(given)
            | A::FixedSizeList(given, _)
            | A::ListView(given)
            | A::LargeListView(given),
            Type::List(element),
        ) => {
            let list = trimmed(&strict_cast(array, &A::LargeList(given.clone()))?)?;
            let list = list.as_list::<i64>();
            let offsets = OffsetBuffer::<i32>::from_lengths(list.offsets().lengths());
            let values = convert(list.values(), &element.ty, policy)?;
            let nulls = list.nulls().cloned();
            Arc::new(
                ListArray::try_new(element.to_arrow().into(), offsets, values, nulls).map_err(null_inside)?,
            )
        }
        (A::Map(..), Type::Map(key, value)) => {
            let map = trimmed(array)?;
            let map = map.as_map();
            let keys = convert(map.keys(), &key.ty, policy)?;
            rebuild_map(map, keys, convert(map.values(), &value.ty, policy)?, ty)?
        }
        _ => convert_singles(array, ty, policy)?,
    })
}

/// One array for each of `fields`: what `convert` makes of the given one of that name, or else its default or null.
pub fn convert_fields(
    given: &Fields,
    arrays: &[ArrayRef],
    rows: usize,
    fields: &[Field],
    convert: impl Fn(&ArrayRef, &Field) -> Result<ArrayRef, Refusal>,
) -> Result<Vec<ArrayRef>, Refusal> {
    let mut columns: Vec<Option<ArrayRef>> = vec![None; fields.len()];
    for (position, (own, array)) in given.iter().zip(arrays).enumerate() {
        let name = own.name();
        let in_place = fields.get(position).is_some_and(|field| field.name == *name).then_some(position);
        let found =
            in_place.or_else(|| resolve(fields.iter().map(|field| field.name.as_str()).zip(0..), name));
        let at = found.ok_or_else(|| Reason::UnknownField(name.clone()))?;
        let converted = convert(array, &fields[at]).map_err(|refusal| refusal.within(name))?;
        if columns[at].replace(converted).is_some() {
            return Err(Reason::RepeatedField(fields[at].name.clone()).into());
        }
    }
    let complete = |(field, column): (&Field, Option<ArrayRef>)| match column {
        Some(column) => Ok(column),
        None if field.required && field.default.is_none() && rows > 0 => {
            Err(Reason::MissingField(field.name.clone()).into())
        }
        None => constant(field.default.as_ref(), &field.ty, rows),
    };
    fields.iter().zip(columns).map(complete).collect()
}

/// The entries of `map` with other keys and values, as a map of the type `ty`.
pub fn rebuild_map(
    map: &MapArray,
    keys: ArrayRef,
    values: ArrayRef,
    ty: &Type,
) -> Result<ArrayRef, ArrowError> {
    let fields = ty.children().into_iter().map(Field::to_arrow).collect();
    let entries = StructArray::try_new(fields, vec![keys, values], None)?;
    let field = arrow_schema::Field::new(MAP_ENTRIES, entries.data_type().clone(), false);
    Ok(Arc::new(MapArray::try_new(
        field.into(),
        map.offsets().clone(),
        entries,
        map.nulls().cloned(),
        false,
    )?))
}

/// A copy that holds only what its own rows refer to.
pub(super) fn trimmed(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let rows = (0..array.len()).map(|row| array.is_valid(row).then_some(row as u32));
    take(array, &rows.collect::<UInt32Array>(), None)
}
