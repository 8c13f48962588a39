//! Sort keys in the format's one order, with nulls last.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, Rows};
use arrow_schema::{DataType, SortOptions};
use bergy_format::record::SortField;
use bergy_format::{Field, FieldId};

use crate::{Error, Result};

pub(super) fn options(descending: bool) -> SortOptions {
    SortOptions { descending, nulls_first: false }
}

/// Arrow orders floats by their bits. With one NaN and one zero, that is the format's order.
pub(super) fn comparable(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => {
            let canonical = |value: f32| if value.is_nan() { f32::NAN.abs() } else { value + 0.0 };
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(canonical))
        }
        DataType::Float64 => {
            let canonical = |value: f64| if value.is_nan() { f64::NAN.abs() } else { value + 0.0 };
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical))
        }
        _ => array.clone(),
    }
}

/// Turns rows into bytes that compare as the rows sort. Row ids break ties, so the order is the same on every run.
pub(super) struct SortKeys {
    positions: Vec<usize>,
    converter: RowConverter,
}

impl SortKeys {
    /// `fields` are the columns of the rows, which include those of the order and the row ids.
    pub fn new(fields: &[Field], order: &[SortField]) -> Result<Self> {
        let mut positions = Vec::new();
        let mut columns = Vec::new();
        for key in order.iter().chain([&SortField { source: FieldId::ROW_ID, descending: false }]) {
            let at = fields.iter().position(|field| field.id == key.source);
            let at = at.ok_or_else(|| Error::internal("a sort lacks one of its columns"))?;
            let data_type = fields[at].ty.data_type();
            columns.push(arrow_row::SortField::new_with_options(data_type, options(key.descending)));
            positions.push(at);
        }
        Ok(Self { positions, converter: RowConverter::new(columns)? })
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<Keyed> {
        let columns: Vec<_> = self.positions.iter().map(|at| comparable(batch.column(*at))).collect();
        Ok(Keyed { keys: self.converter.convert_columns(&columns)?, batch: batch.clone() })
    }
}

/// Rows, with the sort key of each.
pub(super) struct Keyed {
    pub batch: RecordBatch,
    pub keys: Rows,
}
