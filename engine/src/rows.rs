//! Rows as serde structs.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StructArray};
use arrow_schema::{DataType, Field, FieldRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};

use crate::schema::{TableSchema, find_column, strict_cast};
use crate::{Error, Result, Type};

fn tracing_options() -> TracingOptions {
    TracingOptions::new().enums_without_data_as_strings(true).map_as_struct(false)
}

pub(crate) fn fields_of<T: DeserializeOwned>() -> Result<Vec<FieldRef>> {
    const ADVICE: &str = "cannot tell the columns from the struct. Use TableDef::new with a schema";
    Vec::from_type::<T>(tracing_options()).map_err(|error| Error::external(error).context(ADVICE))
}

pub(crate) fn to_batches<T: Serialize>(schema: &TableSchema, rows: &[T]) -> Result<Vec<RecordBatch>> {
    let batch = |rows: &[T]| {
        // The rows say which fields there are, so that none is dropped unseen. The table says their types.
        let options = tracing_options().map_as_struct(true).allow_null_fields(true).coerce_numbers(true);
        // A map whose keys are not text cannot pass for a struct.
        let found = Vec::<FieldRef>::from_samples(rows, options.clone())
            .or_else(|_| Vec::from_samples(rows, options.map_as_struct(false)))
            .map_err(Error::external)?;
        let typed = |field: &FieldRef| retype(field, &schema.column(field.name())?.ty);
        serde_arrow::to_record_batch(&found.iter().map(typed).collect::<Result<Vec<_>>>()?, &rows)
            .map_err(Error::external)
    };
    rows.chunks(8192).map(batch).collect()
}

/// `found` with the types of the table, which is how text reaches a date column, for one.
fn retype(found: &FieldRef, ty: &Type) -> Result<FieldRef> {
    let data_type = match (found.data_type(), ty) {
        (DataType::Struct(found), Type::Struct(fields)) => {
            let part = |part: &FieldRef| retype(part, &fields[find_column(fields, part.name(), false)?].ty);
            DataType::Struct(found.iter().map(part).collect::<Result<_>>()?)
        }
        (DataType::LargeList(found), Type::List(element)) => DataType::LargeList(retype(found, &element.ty)?),
        // The write checks these more strictly than serde would: it rounds no number, and reads a UUID from text.
        (number, Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. })
            if number.is_numeric() =>
        {
            number.clone()
        }
        (DataType::LargeUtf8, Type::Uuid) => DataType::LargeUtf8,
        (_, Type::Map(..)) => unsigned(&ty.data_type()),
        _ => ty.data_type(),
    };
    Ok(Field::new(found.name(), data_type, true).into())
}

pub(crate) fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    // A `u64` is stored as a decimal, and serde_arrow gives decimals only as text.
    let with_integers = || {
        let rows = StructArray::from(batch.clone());
        let rows = strict_cast(&rows, &unsigned(rows.data_type())).ok()?;
        serde_arrow::from_record_batch(&RecordBatch::from(rows.as_struct())).ok()
    };
    serde_arrow::from_record_batch(batch).or_else(|error| {
        with_integers().ok_or_else(|| Error::external(error).context("the rows do not fit the struct"))
    })
}

/// `ty` with `UInt64` wherever it has the decimal that stands for one.
fn unsigned(ty: &DataType) -> DataType {
    let part =
        |field: &FieldRef| FieldRef::from((**field).clone().with_data_type(unsigned(field.data_type())));
    match ty {
        DataType::Decimal128(20, 0) => DataType::UInt64,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(part).collect()),
        DataType::List(element) => DataType::List(part(element)),
        DataType::Map(entries, sorted) => DataType::Map(part(entries), *sorted),
        other => other.clone(),
    }
}
