//! Reading rows and history.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use bergy::{HistoryEntry, Result, Scan, Table};
use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::db::Db;
use crate::error::{Failure, call, invalid};
use crate::json;
use crate::options::{Labels, Options};
use crate::pointers::{hand_over, optional_text, output, required, text};
use crate::stream::{Reader, arrow_stream};

unsafe fn find(db: Option<&Db>, table: *const c_char) -> Result<Table> {
    required(db, "db")?.table(unsafe { text(table, "table") }?, &Labels::default())
}

unsafe fn scan(db: Option<&Db>, table: *const c_char, options: *const c_char) -> Result<Scan> {
    let mut options = unsafe { Options::parse(options) }?;
    let mut scan = unsafe { find(db, table) }?.scan();
    if let Some(columns) = options.take::<Vec<String>>("columns")? {
        scan = scan.select(columns);
    }
    if let Some(filter) = options.filter()? {
        scan = scan.filter(filter);
    }
    if let Some(at) = options.moment("at")? {
        scan = scan.at(at);
    }
    scan = scan.order_by(options.take_or_default::<Vec<String>>("order_by")?);
    scan = scan.offset(options.take_or_default("offset")?);
    if let Some(limit) = options.take("limit")? {
        scan = scan.limit(limit);
    }
    options.finish().map(|()| scan)
}

/// Starts a scan whose rows come as JSON, from `bergy_reader_next`.
///
/// Options: columns, where, params, at, order_by, limit, offset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_scan(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    reader: Option<&mut MaybeUninit<Option<Box<Reader>>>>,
) -> Option<Box<Failure>> {
    call(|| {
        let reader = output(reader, "reader")?;
        *reader = Some(Box::new(Reader::new(unsafe { scan(db, table, options) }?.run()?)));
        Ok(())
    })
}

/// Starts a scan as an Arrow stream, which the caller releases. Its options are those of `bergy_scan`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_scan_arrow(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    stream: Option<&mut MaybeUninit<FFI_ArrowArrayStream>>,
) -> Option<Box<Failure>> {
    call(|| {
        let stream = required(stream, "stream")?.write(FFI_ArrowArrayStream::empty());
        *stream = arrow_stream(unsafe { scan(db, table, options) }?.run()?);
        Ok(())
    })
}

/// Counts the rows that `bergy_scan` would give with the same options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_count(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    count: Option<&mut MaybeUninit<u64>>,
) -> Option<Box<Failure>> {
    call(|| {
        let count = output(count, "count")?;
        *count = unsafe { scan(db, table, options) }?.count()?;
        Ok(())
    })
}

/// Gives the row with a primary key as a JSON object, for `bergy_free`, or NULL if there is none.
/// `key` is JSON: a value, or an array with one for each column of the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_get(
    db: Option<&Db>,
    table: *const c_char,
    key: *const c_char,
    row: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<Failure>> {
    call(|| {
        let row = output(row, "row")?;
        let key: &RawValue = serde_json::from_str(unsafe { text(key, "key") }?)
            .map_err(|error| invalid(format!("the key is not JSON: {error}. Put text in double quotes")))?;
        let parts = json::parse(key).unwrap_or_else(|_| vec![key]);
        let values = parts.iter().map(|part| json::value(part)).collect::<Result<Vec<_>>>()?;
        let table = unsafe { find(db, table) }?;
        let found = Reader::new(bergy::unstable::lookup_now(&table, values)?.run()?).next_line()?;
        *row = found.map(hand_over).transpose()?.unwrap_or_default();
        Ok(())
    })
}

/// Gives a table's commits, newest first, as a JSON array for `bergy_free`. If `table` is NULL, the store's.
///
/// Options: limit, maintenance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_history(
    db: Option<&Db>,
    table: *const c_char,
    options: *const c_char,
    json: Option<&mut MaybeUninit<*mut c_char>>,
) -> Option<Box<Failure>> {
    call(|| {
        let out = output(json, "json")?;
        let mut options = unsafe { Options::parse(options) }?;
        let limit = options.take("limit")?.unwrap_or(usize::MAX);
        let maintenance: bool = options.take_or_default("maintenance")?;
        options.finish()?;
        let store = required(db, "db")?.store()?;
        let history = match unsafe { optional_text(table, "table") }? {
            Some(name) => store.table(name)?.history()?,
            None => store.history()?,
        };
        let wanted =
            history.filter(|entry| maintenance || !entry.as_ref().is_ok_and(HistoryEntry::is_maintenance));
        let entries = wanted.take(limit).map(|entry| Ok(entry_json(&entry?).to_string()));
        *out = hand_over(format!("[{}]", entries.collect::<Result<Vec<_>>>()?.join(",")))?;
        Ok(())
    })
}

fn entry_json(entry: &HistoryEntry) -> Value {
    let changes = entry.changes.iter().map(|change| {
        json!({
            "table": change.table,
            "operation": change.operation.to_string(),
            "rows_added": change.rows_added,
            "rows_deleted": change.rows_deleted,
        })
    });
    json!({
        "version": entry.version.0,
        "time": DateTime::<Utc>::from(entry.time).to_rfc3339_opts(SecondsFormat::Micros, true),
        "message": entry.message,
        "commit_key": entry.commit_key,
        "changes": Vec::from_iter(changes),
    })
}
