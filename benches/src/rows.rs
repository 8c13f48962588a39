//! The rows that the benchmarks write.

use std::ops::Range;
use std::sync::Arc;

use bergy::arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use bergy::arrow_schema::ArrowError;
use bergy::{Index, Input, Store, Table, TableDef};
use tpchgen::generators::OrderGenerator;
use tpchgen_arrow::OrderArrow;

use crate::Result;

/// The bytes of the values in one row of [`readings`].
pub const READING_BYTES: u64 = 8 + 8 + 9 + 8;

const BATCH_ROWS: u64 = 65_536;

/// Sensor readings with these ids. The values are random, so that they compress no better than real ones.
pub fn readings(ids: Range<u64>) -> std::result::Result<RecordBatch, ArrowError> {
    let ids = ids.start as i64..ids.end as i64;
    let times = ids.clone().map(|id| 1_767_225_600_000_000 + id * 1_000_000);
    let sensors = ids.clone().map(|id| format!("sensor-{:02}", id % 50));
    let values = ids.clone().map(|id| fastrand::Rng::with_seed(id as u64).f64());
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef),
        ("ts", Arc::new(TimestampMicrosecondArray::from_iter_values(times))),
        ("sensor", Arc::new(StringArray::from_iter_values(sensors))),
        ("value", Arc::new(Float64Array::from_iter_values(values))),
    ])
}

/// The ten readings of the small commit with this number.
pub fn ten_readings(commit: u64) -> std::result::Result<RecordBatch, ArrowError> {
    readings(commit * 10..commit * 10 + 10)
}

/// An empty table for [`readings`].
pub fn readings_table(store: &Store) -> Result<Table> {
    Ok(store.create_table(TableDef::new("readings", readings(0..0)?.schema()))?)
}

/// Rows whose `key` is random text, the same for the same number.
pub fn keyed(numbers: Range<u64>, value: i64) -> std::result::Result<RecordBatch, ArrowError> {
    let keys = numbers.clone().map(|number| format!("{:032x}", fastrand::Rng::with_seed(number).u128(..)));
    RecordBatch::try_from_iter([
        ("key", Arc::new(StringArray::from_iter_values(keys)) as ArrayRef),
        ("value", Arc::new(Int64Array::from_iter_values(numbers.map(|_| value)))),
    ])
}

/// Users with these ids. `joined` rises with the id, and `email` and `city` are in no order.
pub fn users(ids: Range<u64>) -> std::result::Result<RecordBatch, ArrowError> {
    let random = |id| fastrand::Rng::with_seed(id).u64(..);
    let emails = ids.clone().map(|id| format!("{:016x}@example.org", random(id)));
    let cities = ids.clone().map(|id| format!("city-{}", random(id) % 5000));
    let times = ids.clone().map(|id| 1_767_225_600_000_000 + id as i64 * 1_000_000);
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(ids.map(|id| id as i64))) as ArrayRef),
        ("email", Arc::new(StringArray::from_iter_values(emails))),
        ("city", Arc::new(StringArray::from_iter_values(cities))),
        ("joined", Arc::new(TimestampMicrosecondArray::from_iter_values(times))),
    ])
}

/// A table of so many [`users`], keyed by id. Its indexes are a unique one on `email`, and one on `city`.
pub fn users_table(store: &Store, rows: u64, is_indexed: bool) -> Result<Table> {
    let mut definition = TableDef::new("users", users(0..0)?.schema()).primary_key(["id"]);
    if is_indexed {
        definition = definition.index(Index::unique(["email"])).index(Index::on(["city"]));
    }
    let table = store.create_table(definition)?;
    table.append(stream(rows, users))?;
    Ok(table)
}

/// The rows from 0 to `rows`, made a batch at a time as the write asks for them.
pub fn stream<'a>(
    rows: u64,
    make: impl Fn(Range<u64>) -> std::result::Result<RecordBatch, ArrowError> + Send + 'a,
) -> Input<'a> {
    let starts = (0..rows).step_by(BATCH_ROWS as usize);
    Input::stream(starts.map(move |start| make(start..rows.min(start + BATCH_ROWS))))
}

/// TPC-H `orders` at this scale factor.
pub fn orders(scale: f64) -> Result<Vec<RecordBatch>> {
    let batches = OrderArrow::new(OrderGenerator::new(scale, 1, 1)).with_batch_size(BATCH_ROWS as usize);
    Ok(batches.collect::<std::result::Result<_, _>>()?)
}
