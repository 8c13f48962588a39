//! The size of rows in memory, counting only what a slice itself covers.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;

use crate::schema::text_bytes;

fn array_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let offsets = 4 * rows.len();
    match array.data_type() {
        DataType::Utf8 => offsets + span(array.as_string::<i32>().value_offsets()).len(),
        DataType::Utf8View => offsets + text_bytes(&array.as_string_view().slice(rows.start, rows.len())),
        DataType::Binary => offsets + span(array.as_binary::<i32>().value_offsets()).len(),
        DataType::BinaryView => {
            let views = array.as_binary_view().slice(rows.start, rows.len());
            offsets + views.iter().flatten().map(<[u8]>::len).sum::<usize>()
        }
        DataType::Dictionary(..) => dictionary_bytes(array.slice(rows.start, rows.len()).as_any_dictionary()),
        DataType::FixedSizeBinary(size) => *size as usize * rows.len(),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|child| array_bytes(child, rows.clone())).sum()
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            offsets + array_bytes(list.values(), span(list.value_offsets()))
        }
        DataType::Map(..) => {
            offsets + array_bytes(array.as_map().entries(), span(array.as_map().value_offsets()))
        }
        other => other.primitive_width().unwrap_or(1) * rows.len(),
    }
}

/// A value counts once for each row that has it.
fn dictionary_bytes(dictionary: &dyn AnyDictionaryArray) -> usize {
    let values = dictionary.values();
    if values.is_empty() {
        return 0;
    }
    let keys = dictionary.normalized_keys().into_iter().enumerate();
    keys.filter(|(row, _)| dictionary.is_valid(*row)).map(|(_, key)| array_bytes(values, key..key + 1)).sum()
}

/// What a batch takes in the table's own spelling. Of a caller's other spellings, it measures dictionaries and views.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| array_bytes(array, 0..batch.num_rows())).sum()
}

/// What a batch that was read keeps in memory. That is all of a dictionary, however few of its entries the rows use.
pub(crate) fn held_bytes(batch: &RecordBatch) -> usize {
    let whole = |array: &dyn Array| array_bytes(array, 0..array.len());
    let held = |array: &ArrayRef| match array.as_any_dictionary_opt() {
        Some(dictionary) => whole(dictionary.keys()) + whole(dictionary.values()),
        None => whole(array),
    };
    batch.columns().iter().map(held).sum()
}

/// Cuts a batch into slices within both limits, each with its size. One row may be over the limit.
pub(crate) fn slices(batch: RecordBatch, most_rows: usize, most_bytes: usize) -> Vec<(RecordBatch, usize)> {
    let mut done = Vec::new();
    let mut pending = vec![batch];
    while let Some(batch) = pending.pop() {
        let rows = batch.num_rows();
        let bytes = batch_bytes(&batch);
        if rows > 1 && (rows > most_rows || bytes > most_bytes) {
            let cut = if rows > most_rows { most_rows.max(1) } else { rows / 2 };
            pending.extend([batch.slice(cut, rows - cut), batch.slice(0, cut)]);
        } else if rows > 0 {
            done.push((batch, bytes));
        }
    }
    done
}
