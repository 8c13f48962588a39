//! The origin of a row: the id of the row that it replaced, or of the first one if it has been updated many times.
//!
//! It tells a merge an update from a delete and an insert. Only a table with no primary key records it.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bergy_format::Field;
use bergy_format::record::origin_field;

use crate::schema::row_id_field;

/// The hidden columns that [`origins`] takes.
pub(crate) fn origin_fields() -> Vec<Field> {
    vec![origin_field(), row_id_field()]
}

/// A row that replaced none is its own origin.
pub(crate) fn origins(arrays: &[ArrayRef]) -> impl Iterator<Item = u64> + '_ {
    let recorded = arrays[0].as_primitive::<Int64Type>();
    let ids = arrays[1].as_primitive::<Int64Type>();
    recorded.iter().zip(ids.values()).map(|(origin, id)| origin.unwrap_or(*id) as u64)
}
