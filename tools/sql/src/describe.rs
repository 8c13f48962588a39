//! The rows of SHOW TABLES, DESCRIBE and DESCRIBE HISTORY.

use std::sync::Arc;
use std::time::SystemTime;

use bergy::{HistoryEntry, Table};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};

pub fn tables(names: Vec<String>) -> bergy::Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("table_name", texts(names.into_iter().map(Some)))])?)
}

pub fn columns(table: &Table) -> bergy::Result<RecordBatch> {
    let described = table.describe()?;
    let columns = || described.columns.iter();
    let flags =
        |flag: &dyn Fn(&bergy::Field) -> bool| Arc::new(columns().map(flag).collect::<BooleanArray>());
    Ok(RecordBatch::try_from_iter([
        ("column_name", texts(columns().map(|column| Some(column.name.clone())))),
        ("data_type", texts(columns().map(|column| Some(column.ty.to_string())))),
        ("is_nullable", flags(&|column| !column.required)),
        ("column_default", texts(columns().map(bergy::Field::default_text))),
        ("is_primary_key", flags(&|column| described.primary_key.contains(&column.name))),
    ])?)
}

/// The table's commits, newest first, without maintenance.
pub fn history(table: &Table) -> bergy::Result<RecordBatch> {
    let entries = table.history()?.filter(|entry| !entry.as_ref().is_ok_and(HistoryEntry::is_maintenance));
    let entries: Vec<_> = entries.collect::<bergy::Result<_>>()?;
    let rows = || entries.iter().flat_map(|entry| entry.changes.iter().map(move |change| (entry, change)));
    let times = TimestampMicrosecondArray::from_iter_values(rows().map(|(entry, _)| micros(entry.time)));
    Ok(RecordBatch::try_from_iter([
        ("version", numbers(rows().map(|(entry, _)| entry.version.0))),
        ("time", Arc::new(times.with_timezone("UTC"))),
        ("operation", texts(rows().map(|(_, change)| Some(change.operation.to_string())))),
        ("rows_added", numbers(rows().map(|(_, change)| change.rows_added))),
        ("rows_deleted", numbers(rows().map(|(_, change)| change.rows_deleted))),
        ("message", texts(rows().map(|(entry, _)| entry.message.clone()))),
        ("commit_key", texts(rows().map(|(entry, _)| entry.commit_key.clone()))),
    ])?)
}

fn texts(values: impl Iterator<Item = Option<String>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn numbers(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn micros(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_micros() as i64,
        Err(before) => -(before.duration().as_micros() as i64),
    }
}
