//! Giving a column another type.
//!
//! Such a column gets a new id, since what pieces say of the old one, their statistics and key indexes, is in the old
//! type. The definition lists its former ids, by which the change feed and a table's settings still find it.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{DataType, TimeUnit};
use bergy_format::values::{Policy, Reason, convert};
use bergy_format::{Column, Field, FieldId, Type, datum_text};

use super::{TableSchema, strict_cast};
use crate::Result;

impl TableSchema {
    /// The columns, each with the default that a write gives it.
    pub fn columns_as_written(&self) -> Vec<Field> {
        let mut columns = self.columns().to_vec();
        for (id, default) in &self.definition.write_defaults {
            if let Some(at) = self.position(*id) {
                columns[at].default.clone_from(default);
            }
        }
        columns
    }

    /// A column's id, and those that it had with other types.
    pub fn ids_of(&self, column: FieldId) -> impl Iterator<Item = FieldId> {
        let former = self.definition.former_ids.iter().filter(move |(own, _)| *own == column);
        std::iter::once(column).chain(former.map(|(_, former)| *former))
    }

    /// The column that is `other`'s `column` with another type, if there is one.
    pub fn retyped(&self, other: &Self, column: FieldId) -> Option<&Field> {
        other.ids_of(column).find_map(|id| self.definition.column_once(id)).filter(|field| field.id != column)
    }
}

/// The values as `ty`, under the strictest policy from `least` on that takes their type at all.
///
/// So text is parsed and values are printed, and yet with [`Policy::Exact`] no number is rounded.
pub(crate) fn retype(array: &ArrayRef, ty: &Type, least: Policy) -> Result<ArrayRef> {
    let by_way_of = match (array.data_type(), ty) {
        (DataType::FixedSizeBinary(16), Type::String) => {
            let texts = Column::of(array)?.iter().map(|cell| cell.map(|cell| datum_text(cell, &Type::Uuid)));
            return Ok(Arc::new(texts.collect::<StringArray>()));
        }
        (DataType::Binary, Type::String) | (DataType::Utf8, Type::Binary) => {
            return strict_cast(array, &ty.data_type());
        }
        // Arrow's parser would cut text short to fit these types, so it is parsed into a finer one first.
        (DataType::Utf8, Type::Decimal { .. }) => Some(DataType::Decimal256(76, 38)),
        (DataType::Utf8, Type::Date) => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
        _ => None,
    };
    let parsed = by_way_of.and_then(|finer| strict_cast(array, &finer).ok());
    let array = parsed.as_ref().unwrap_or(array);
    let mut result = convert(array, ty, least);
    for policy in [Policy::Assign, Policy::Parse].into_iter().filter(|policy| *policy > least) {
        if result.as_ref().is_err_and(|refusal| matches!(refusal.reason, Reason::WrongType(..))) {
            result = convert(array, ty, policy);
        }
    }
    Ok(result?)
}
