//! Fitting a user's columns to a table's, by name. A conversion that would change a value is refused.

use arrow_array::{Array, ArrayRef, RecordBatch};
use bergy_format::values::{Policy, Refusal, convert, convert_fields};
use bergy_format::{Field, Type};

use super::TableSchema;
use super::views::spelt_as_given;
use crate::error::no_panic;
use crate::{Error, Result};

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
        let each = |array: &ArrayRef, field: &Field| match keeps(field, array) {
            true => Ok(array.clone()),
            false => convert(array, &field.ty, Policy::Exact),
        };
        let given = batch.schema_ref().fields();
        let columns = convert_fields(given, batch.columns(), batch.num_rows(), schema.columns(), each)?;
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
    no_panic(conform, |why| Error::internal(why))
}

/// The same values in the spelling of `ty`.
pub(crate) fn conform_array(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    Ok(convert(array, ty, Policy::Exact)?)
}

#[doc(hidden)]
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let error = if refusal.breaks_constraint() { Self::constraint } else { Self::invalid };
        error(refusal.to_string())
    }
}
