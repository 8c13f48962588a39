//! `tables` and `describe`.

use bergy::arrow_schema::DataType;
use bergy::{Description, Field, Index};
use clap::Args;
use serde_json::json;

use super::read::TableAt;
use crate::arguments::StorePath;
use crate::failure::Result;
use crate::open::OpenFlags;
use crate::output::report::{NUMBER, TEXT, fields};
use crate::output::{Output, OutputFlags};
use crate::wording;

/// List the tables, with their rows and sizes
#[derive(Args)]
#[command(after_help = "Example:\n  bergy tables plant")]
pub struct Tables {
    #[command(flatten)]
    store: StorePath,
    /// List the tables that there were then
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    at: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Tables {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        let snapshot = self.at.map_or_else(|| store.snapshot(), |at| store.snapshot_at(at))?;
        let rows = snapshot.table_names()?.into_iter().map(|name| {
            let table = snapshot.table(&name)?.describe()?;
            Ok(json!({"name": name, "rows": table.rows, "columns": table.columns.len(), "bytes": table.bytes}))
        });
        output.report(&[("name", TEXT), ("rows", NUMBER), ("columns", NUMBER), ("bytes", NUMBER)], rows)
    }
}

/// Show a table's schema, partitions, pieces and size
#[derive(Args)]
#[command(after_help = "Example:\n  bergy describe plant readings")]
pub struct Describe {
    #[command(flatten)]
    table: TableAt,
    #[command(flatten)]
    output: OutputFlags,
}

impl Describe {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let table = self.table.open(open)?.describe()?;
        if output.format.has_nested_values() {
            as_record(&table, &output)
        } else {
            as_properties(&table, &output)
        }
    }
}

fn counts(table: &Description) -> [(&'static str, u64); 7] {
    [
        ("rows", table.rows),
        ("deleted_rows", table.deleted_rows),
        ("partitions", table.partitions),
        ("files", table.files),
        ("log_extents", table.log_extents),
        ("bitmaps", table.bitmaps),
        ("bytes", table.bytes),
    ]
}

fn lists(table: &Description) -> [(&'static str, &[String]); 3] {
    [("primary_key", &table.primary_key), ("partition_by", &table.partition_by), ("sort_by", &table.sort_by)]
}

/// A line for each fact, for formats that cannot nest.
fn as_properties(table: &Description, output: &Output) -> Result {
    let mut lines = vec![("name".into(), table.name.clone()), ("version".into(), table.version.to_string())];
    lines.extend(table.columns.iter().map(|column| (format!("column {}", column.name), definition(column))));
    let lists = lists(table).into_iter().filter(|(_, items)| !items.is_empty());
    lines.extend(lists.map(|(name, items)| (name.into(), items.join(", "))));
    lines.extend(table.auto_id.clone().map(|column| ("auto_id".into(), column)));
    lines.extend(table.indexes.iter().map(|index| {
        let words = [index.unique.then_some("unique"), Some("index"), index.name.as_deref()];
        (words.into_iter().flatten().collect::<Vec<_>>().join(" "), index.columns.join(", "))
    }));
    lines.extend(table.checks.iter().map(|(name, sql)| (format!("check {name}"), sql.clone())));
    lines.extend(counts(table).map(|(name, count)| (name.into(), count.to_string())));
    lines.push(("size".into(), wording::size(table.bytes)));
    lines.extend(table.maintenance_failure.clone().map(|failure| ("maintenance_failure".into(), failure)));
    let rows = lines.into_iter().map(|(name, value)| Ok(json!({"property": name, "value": value})));
    output.report(&[("property", TEXT), ("value", TEXT)], rows)
}

fn definition(column: &Field) -> String {
    let required = if column.required { " not null" } else { "" };
    let default = column.default_text().map(|value| format!(" default {value}")).unwrap_or_default();
    format!("{}{required}{default}", column.ty)
}

/// One nested record, for programs.
fn as_record(table: &Description, output: &Output) -> Result {
    let column =
        [("id", NUMBER), ("name", TEXT), ("type", TEXT), ("required", DataType::Boolean), ("default", TEXT)];
    let mut schema = vec![
        ("name", TEXT),
        ("version", NUMBER),
        ("columns", DataType::new_list(DataType::Struct(fields(&column)), true)),
    ];
    let columns = table.columns.iter().map(|column| {
        json!({
            "id": column.id.0,
            "name": column.name,
            "type": column.ty.to_string(),
            "required": column.required,
            "default": column.default_text(),
        })
    });
    let mut record =
        json!({"name": table.name, "version": table.version.0, "columns": Vec::from_iter(columns)});
    for (name, items) in lists(table) {
        schema.push((name, DataType::new_list(TEXT, true)));
        record[name] = json!(items);
    }
    for (name, count) in counts(table) {
        schema.push((name, NUMBER));
        record[name] = json!(count);
    }
    schema.push(("maintenance_failure", TEXT));
    record["maintenance_failure"] = json!(table.maintenance_failure);

    let list_of = |parts: &[_]| DataType::new_list(DataType::Struct(fields(parts)), true);
    let index = [("name", TEXT), ("columns", DataType::new_list(TEXT, true)), ("unique", DataType::Boolean)];
    schema.extend([("auto_id", TEXT), ("indexes", list_of(&index))]);
    schema.push(("checks", list_of(&[("name", TEXT), ("condition", TEXT)])));
    record["auto_id"] = json!(table.auto_id);
    let index = |index: &Index| json!({"name": index.name, "columns": index.columns, "unique": index.unique});
    record["indexes"] = table.indexes.iter().map(index).collect();
    record["checks"] =
        table.checks.iter().map(|(name, sql)| json!({"name": name, "condition": sql})).collect();
    output.report(&schema, [Ok(record)])
}
