//! The rows of SHOW TABLES, DESCRIBE and DESCRIBE HISTORY, and a table's definition as SQL.

use std::sync::Arc;
use std::time::SystemTime;

use bergy::layout::Datum;
use bergy::{Field, HistoryEntry, Table, Type};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};

pub fn tables(names: Vec<String>) -> bergy::Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("table_name", texts(names.into_iter().map(Some)))])?)
}

pub fn columns(table: &Table) -> bergy::Result<RecordBatch> {
    let outline = table.outline()?;
    let columns = || outline.columns.iter();
    let flags = |flag: &dyn Fn(&Field) -> bool| Arc::new(columns().map(flag).collect::<BooleanArray>());
    Ok(RecordBatch::try_from_iter([
        ("column_name", texts(columns().map(|column| Some(column.name.clone())))),
        ("data_type", texts(columns().map(|column| Some(column.ty.to_string())))),
        ("is_nullable", flags(&|column| !column.required)),
        ("column_default", texts(columns().map(Field::default_text))),
        ("is_primary_key", flags(&|column| outline.primary_key.contains(&column.name))),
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

/// The statement that makes an empty table like this one, on one line.
pub fn definition(table: &Table) -> bergy::Result<String> {
    let outline = table.outline()?;
    let mut items: Vec<_> = outline.columns.iter().map(column_sql).collect();
    if !outline.primary_key.is_empty() {
        let key: Vec<_> = outline.primary_key.iter().map(|name| name_sql(name)).collect();
        items.push(format!("PRIMARY KEY ({})", key.join(", ")));
    }
    let mut sql = format!("CREATE TABLE {} ({})", name_sql(table.name()), items.join(", "));
    for (clause, terms) in [("PARTITIONED", &outline.partition_by), ("SORTED", &outline.sort_by)] {
        if !terms.is_empty() {
            sql += &format!(" {clause} BY ({})", terms.join(", "));
        }
    }
    Ok(sql + ";")
}

fn column_sql(column: &Field) -> String {
    let mut sql = format!("{} {}", name_sql(&column.name), type_sql(&column.ty));
    if column.required {
        sql += " NOT NULL";
    }
    if let (Some(Datum::Bytes(bytes)), Type::Binary | Type::Fixed(_)) = (&column.default, &column.ty) {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        sql += &format!(" DEFAULT X'{hex}'");
    } else if let Some(text) = column.default_text() {
        let is_bare = matches!(column.ty, Type::Boolean | Type::Int | Type::Long);
        sql +=
            &format!(" DEFAULT {}", if is_bare { text } else { format!("'{}'", text.replace('\'', "''")) });
    }
    sql
}

/// With quotes around the names that need them, which a printed type lacks.
fn type_sql(ty: &Type) -> String {
    match ty {
        Type::List(element) => format!("{}[]", type_sql(&element.ty)),
        Type::Map(key, value) => format!("map({}, {})", type_sql(&key.ty), type_sql(&value.ty)),
        Type::Struct(fields) => {
            let field = |field: &Field| format!("{} {}", name_sql(&field.name), type_sql(&field.ty));
            format!("struct({})", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        simple => simple.to_string(),
    }
}

fn name_sql(name: &str) -> String {
    /// The words that begin something else where a name may stand.
    const TAKEN: [&str; 7] = ["IF", "PRIMARY", "UNIQUE", "CHECK", "CONSTRAINT", "FOREIGN", "SELECT"];
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && !TAKEN.contains(&name.to_ascii_uppercase().as_str()) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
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
