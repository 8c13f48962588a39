//! Checks on arrays from other libraries.
//!
//! The C interface takes their contents on trust. Text that is not UTF-8 would be committed, and
//! then fail every read of the table.

use arrow_data::ArrayData;
use bergy::arrow_array::{Array, GenericStringArray, OffsetSizeTrait, RecordBatch};
use bergy::arrow_schema::{ArrowError, DataType};
use bergy::{Error, ErrorKind};

pub fn validate(batch: &RecordBatch) -> bergy::Result<()> {
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        check(&column.to_data()).map_err(|problem| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("column {:?} is not valid Arrow data: {problem}", field.name()),
            )
        })?;
    }
    Ok(())
}

fn check(data: &ArrayData) -> Result<(), ArrowError> {
    match data.data_type() {
        DataType::Utf8 => check_text::<i32>(&data.clone().into()),
        DataType::LargeUtf8 => check_text::<i64>(&data.clone().into()),
        _ => {
            data.validate_values()?;
            data.child_data().iter().try_for_each(check)
        }
    }
}

/// Arrow's own check reads the whole buffer, however small a slice of it the array is.
fn check_text<O: OffsetSizeTrait>(array: &GenericStringArray<O>) -> Result<(), ArrowError> {
    let offsets = array.value_offsets();
    let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let whole_characters = |bytes: &[u8]| {
        let ends_fit =
            |text: &str| offsets.iter().all(|offset| text.is_char_boundary(offset.as_usize() - start));
        bytes.is_ascii() || str::from_utf8(bytes).is_ok_and(ends_fit)
    };
    if offsets.is_sorted() && array.value_data().get(start..end).is_some_and(whole_characters) {
        return Ok(());
    }
    Err(ArrowError::InvalidArgumentError("its text is not UTF-8. Store it as binary".into()))
}
