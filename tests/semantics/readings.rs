//! A table of timed rows, for the tests of expiry and of the size cap.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use bergy::{Store, Table, TableDef};

use crate::rows::sorted;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Rows of `id` and `ts`.
pub fn readings(rows: impl IntoIterator<Item = (i64, Option<SystemTime>)>) -> RecordBatch {
    let micros = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_micros() as i64;
    let (ids, times): (Vec<_>, Vec<_>) = rows.into_iter().map(|(id, time)| (id, time.map(micros))).unzip();
    let columns: [(_, ArrayRef, _); 2] = [
        ("id", Arc::new(Int64Array::from(ids)), true),
        ("ts", Arc::new(TimestampMicrosecondArray::from(times).with_timezone("UTC")), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub fn reading(id: i64, time: SystemTime) -> RecordBatch {
    readings([(id, Some(time))])
}

pub fn readings_table(store: &Store, name: &str) -> Table {
    store.create_table(TableDef::new(name, readings([]).schema())).unwrap()
}

pub fn ids(table: &Table) -> Vec<i64> {
    let batches = table.scan().select(["id"]).run().unwrap();
    sorted(
        batches
            .flat_map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec())
            .collect(),
    )
}
