//! Rows to and from Arrow, in the few shapes that the tests need.

use std::sync::Arc;

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::{CastOptions, cast_with_options};
use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};
use bergy::arrow_schema::{DataType, Field, Schema, SchemaRef};
use bergy::{Batches, Scan};

/// A row as Arrow prints it. `None` is null.
pub type TextRow = Vec<Option<String>>;

/// Parses each cell as its column's type. Bytes and UUIDs are written in hexadecimal.
pub fn from_text(fields: &[Field], rows: &[TextRow]) -> RecordBatch {
    assert!(
        rows.iter().all(|row| row.len() == fields.len()),
        "{rows:?} should have {} columns",
        fields.len()
    );
    let columns = fields.iter().enumerate().map(|(at, field)| {
        let cells = rows.iter().map(|row| row[at].as_deref());
        let source: ArrayRef = match field.data_type() {
            DataType::Binary | DataType::FixedSizeBinary(_) => {
                Arc::new(cells.map(|cell| cell.map(from_hex)).collect::<BinaryArray>())
            }
            _ => Arc::new(cells.collect::<StringArray>()),
        };
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&source, field.data_type(), &strict).unwrap()
    });
    let fields: Vec<Field> = fields.iter().map(|field| field.clone().with_nullable(true)).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.collect()).unwrap()
}

fn from_hex(text: &str) -> Vec<u8> {
    let digits = text.replace('-', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

pub fn to_text(batches: &[RecordBatch]) -> Vec<TextRow> {
    let options = FormatOptions::default().with_null("null");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> =
            batch.columns().iter().map(|c| (c, ArrayFormatter::try_new(c, &options).unwrap())).collect();
        rows.extend((0..batch.num_rows()).map(|row| {
            let cells = columns.iter().map(|(c, text)| c.is_valid(row).then(|| text.value(row).to_string()));
            cells.collect::<TextRow>()
        }));
    }
    rows
}

pub fn collect(batches: Batches) -> Vec<RecordBatch> {
    batches.map(Result::unwrap).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// The schema of [`pairs`]: the longs `id` and `v`.
pub fn pair_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("id", DataType::Int64, true),
        Field::new("v", DataType::Int64, true),
    ]))
}

pub fn pairs(rows: impl IntoIterator<Item = (i64, i64)>) -> RecordBatch {
    let (ids, values): (Vec<i64>, Vec<i64>) = rows.into_iter().unzip();
    let columns: Vec<ArrayRef> = vec![Arc::new(Int64Array::from(ids)), Arc::new(Int64Array::from(values))];
    RecordBatch::try_new(pair_schema(), columns).unwrap()
}

/// The first two columns, in the order scanned.
pub fn pairs_in(batches: Batches) -> Vec<(i64, i64)> {
    let mut rows = Vec::new();
    for batch in collect(batches) {
        let column = |at: usize| batch.column(at).as_primitive::<Int64Type>().values().to_vec();
        rows.extend(column(0).into_iter().zip(column(1)));
    }
    rows
}

pub fn sorted_pairs(scan: Scan) -> Vec<(i64, i64)> {
    sorted(pairs_in(scan.run().unwrap()))
}
