//! The forms in which a column can be read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal64Type, Decimal128Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, Int32Array};
use arrow_schema::{DECIMAL64_MAX_PRECISION, DataType, FieldRef, Schema, SchemaRef};

use crate::Result;

/// A form changes only top-level columns of the types that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// In the table's own Arrow types.
    Values,
    /// Nearer to how they are stored, which saves a query engine work: text as a dictionary, and short decimals in 64 bits.
    Compact,
    /// In place of text or bytes, their length. A data file has that apart from the values.
    Lengths,
}

impl Form {
    pub fn data_type(self, values: &DataType) -> DataType {
        match (self, values) {
            (Self::Compact, DataType::Utf8) => {
                DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
            }
            (Self::Compact, DataType::Decimal128(digits @ ..=DECIMAL64_MAX_PRECISION, scale)) => {
                DataType::Decimal64(*digits, *scale)
            }
            (Self::Lengths, DataType::Utf8 | DataType::Binary) => DataType::Int32,
            _ => values.clone(),
        }
    }

    pub fn schema(self, values: SchemaRef) -> SchemaRef {
        if self == Self::Values {
            return values;
        }
        let retype = |field: &FieldRef| (**field).clone().with_data_type(self.data_type(field.data_type()));
        Arc::new(Schema::new(values.fields().iter().map(retype).collect::<Vec<_>>()))
    }

    /// Puts plain values into this form. An array that has it already stays as it is.
    pub fn of(self, array: ArrayRef) -> Result<ArrayRef> {
        Ok(match self.data_type(array.data_type()) {
            same if same == *array.data_type() => array,
            DataType::Int32 => arrow_string::length::length(&array)?,
            narrow @ DataType::Decimal64(..) => {
                let digits =
                    array.as_primitive::<Decimal128Type>().unary::<_, Decimal64Type>(|digits| digits as i64);
                Arc::new(digits.with_data_type(narrow))
            }
            // Each row has an entry of its own, since finding the repeats would cost more than it saves.
            _ => {
                let codes = Int32Array::try_new((0..array.len() as i32).collect(), array.nulls().cloned())?;
                Arc::new(DictionaryArray::try_new(codes, array)?)
            }
        })
    }
}
