//! Batches that another library hands over through Arrow's C interface.

use std::sync::Arc;

use bergy::arrow_array::{NullArray, RecordBatch};
use bergy::arrow_schema::{ArrowError, DataType, Field, Schema};
use bergy::{Error, ErrorKind, Input, Result};

use crate::validate::validate;

/// Checks what a foreign stream gave, and readies it for a write.
pub fn accept(batch: std::result::Result<RecordBatch, ArrowError>) -> Result<RecordBatch> {
    let batch =
        batch.map_err(|error| Error::new(ErrorKind::InvalidInput, format!("the input failed: {error}")))?;
    validate(&batch)?;
    untype_nulls(batch)
}

/// The input of an overwrite. Its columns are checked even if it has no rows, so that a wrong frame
/// cannot empty a table.
pub fn replacement<'a>(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>> + 'a,
) -> Result<Input<'a>> {
    if schema.fields().is_empty() {
        let problem = "the data has no columns. To remove rows and add none, use delete";
        return Err(Error::new(ErrorKind::InvalidInput, problem));
    }
    let names = schema.fields().iter().map(|field| Field::new(field.name(), DataType::Null, true));
    let no_rows = RecordBatch::new_empty(Arc::new(Schema::new(names.collect::<Vec<_>>())));
    Ok(Input::stream(std::iter::once(Ok(no_rows)).chain(batches)))
}

/// Lets a column of nothing but nulls fit any type. pandas calls it float, and DuckDB int.
fn untype_nulls(batch: RecordBatch) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    if batch.columns().iter().all(|column| column.null_count() < rows) {
        return Ok(batch);
    }
    let (schema, mut columns, _) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for (field, column) in fields.iter_mut().zip(&mut columns).filter(|(_, c)| c.null_count() == rows) {
        *field = Arc::new(Field::new(field.name(), DataType::Null, true));
        *column = Arc::new(NullArray::new(rows));
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}
