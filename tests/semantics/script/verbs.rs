//! The statements that read or change one table.

use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::{Field, Schema};
use bergy::{At, Batches, Expr, Index, Input, Operation, Result, Scan, Table, TableDef, Type, Value};

use super::outcome::Outcome;
use super::session::{committed, list};
use super::syntax::{self, Statement, split};
use crate::rows::from_text;

pub fn execute(table: &Table, statement: &Statement) -> Result<Outcome> {
    let argument = |at: usize| statement.arguments[at];
    let filter = || statement.required("where");
    let input = || input(table, statement);
    committed(match statement.verb {
        "append" => table.append(input()?),
        "overwrite" if statement.clause("where").is_some() => table.overwrite_where(filter(), input()?),
        "overwrite" => table.overwrite(input()?),
        "overwrite-partitions" => table.overwrite_partitions(input()?),
        "upsert" if statement.clause("on").is_some() => table.upsert_on(statement.list("on"), input()?),
        "upsert" => table.upsert(input()?),
        "merge" => return merge(table, &statement.required("on"), input()?).map(|_| Outcome::Done),
        "delete" => table.delete(filter()),
        "update" => {
            let assignments = statement.list("set").into_iter().map(|text| bergy::parse_assignment(&text));
            table.update(assignments.collect::<Result<Vec<_>>>()?, filter())
        }
        "add-column" => match statement.clause("default") {
            Some(default) => {
                table.add_column_with_default(argument(1), argument(2).parse()?, value(&default))
            }
            None => table.add_column(argument(1), argument(2).parse()?),
        },
        "rename-column" => table.rename_column(argument(1), argument(2)),
        "drop-column" => table.drop_column(argument(1)),
        "widen" => table.widen_column(argument(1), argument(2).parse()?),
        "change-type" => table.change_type(argument(1), argument(2).parse()?, None),
        "make-optional" => table.make_optional(argument(1)),
        "make-required" => table.make_required(argument(1)),
        "set-default" => table.set_default(argument(1), value(&statement.required("to"))),
        "set-key" => table.set_primary_key(statement.list("on")),
        "add-index" => table.add_index(Index::on(statement.list("on"))),
        "add-unique" => table.add_index(Index::unique(statement.list("on"))),
        "drop-index" => table.drop_index(statement.list("on")),
        "add-check" => table.add_check(argument(1), &filter()),
        "drop-check" => table.drop_check(argument(1)),
        "merge-schema" => table.merge_schema(&schema(argument(1))),
        "repartition" => table.set_partitioning(statement.list("to")),
        "resort" => table.set_sort_order(statement.list("to")),
        _ => return read(table, statement),
    })
}

fn read(table: &Table, statement: &Statement) -> Result<Outcome> {
    match statement.verb {
        "scan" | "scan-in-order" => {
            let scan = scan(table, statement);
            let outcome = rows(scan.run()?, statement.verb == "scan-in-order")?;
            if let Outcome::Rows { batches, .. } = &outcome {
                let scanned: usize = batches.iter().map(RecordBatch::num_rows).sum();
                assert_eq!(scan.count()?, scanned as u64, "count disagrees with the scan");
            }
            Ok(outcome)
        }
        "count" => Ok(list([scan(table, statement).count()?])),
        "get" => {
            let key: Vec<Value> = syntax::items(statement.arguments[1]).into_iter().map(value).collect();
            rows(table.lookup(key)?.run()?, false)
        }
        "changes" => {
            rows(table.changes(statement.required("from"), statement.clause("to").map(At::from))?, false)
        }
        "diff" => rows(table.diff(statement.required("from"), statement.clause("to").map(At::from))?, false),
        "clone" => table
            .clone_as(statement.arguments[1], statement.clause("at").map(At::from))
            .map(|_| Outcome::Done),
        "history" => {
            let entries = table.history()?.collect::<Result<Vec<_>>>()?;
            let changes =
                entries.iter().filter(|entry| !entry.is_maintenance()).flat_map(|entry| &entry.changes);
            Ok(list(changes.map(|it| format!("{} +{} -{}", it.operation, it.rows_added, it.rows_deleted))))
        }
        "schema" => Ok(list(table.describe()?.columns.iter().map(|column| {
            format!("{} {}{}", column.name, column.ty, if column.required { " required" } else { "" })
        }))),
        "partitions" => Ok(list([table.describe()?.partitions])),
        verb => panic!("unknown verb {verb}"),
    }
}

fn scan(table: &Table, statement: &Statement) -> Scan {
    let mut scan = table.scan();
    if let Some(at) = statement.clause("at") {
        scan = scan.at(at);
    }
    if let Some(filter) = statement.clause("where") {
        scan = scan.filter(filter);
    }
    if statement.clause("select").is_some() {
        scan = scan.select(statement.list("select"));
    }
    if let Some(limit) = statement.clause("limit") {
        scan = scan.limit(limit.parse().unwrap());
    }
    scan
}

pub fn rows(batches: Batches, in_order: bool) -> Result<Outcome> {
    Ok(Outcome::Rows { schema: batches.schema(), batches: batches.collect::<Result<_>>()?, in_order })
}

/// A merge as a query engine runs one: guard the keys, find their rows, and replace those.
/// Returns how many rows it added and removed.
pub fn merge(table: &Table, key: &str, source: RecordBatch) -> Result<(u64, u64)> {
    let keys = Expr::key_in(source.project(&[source.schema().index_of(key)?])?);
    table.guard(keys.clone())?;
    let matched = table.scan().filter(keys).select(Vec::<String>::new()).with_row_ids().run()?;
    let commit = table.edit(Operation::Merge, Input::stream(matched.chain([Ok(source)])))?;
    Ok((commit.rows_added, commit.rows_deleted))
}

/// The rows of `values`, under the table's columns or those that `columns` lists.
fn input(table: &Table, statement: &Statement) -> Result<RecordBatch> {
    let known = table.schema()?;
    let fields: Vec<Field> = match statement.clause("columns") {
        None => known.fields().iter().map(|field| (**field).clone()).collect(),
        Some(columns) => {
            let named = |text: &str| known.field_with_name(text).cloned().unwrap_or_else(|_| field(text));
            split(&columns, ',').into_iter().map(named).collect()
        }
    };
    Ok(from_text(&fields, &syntax::rows(&statement.required("values"))))
}

/// `name type [required]`
fn field(text: &str) -> Field {
    let words = split(text, ' ');
    words[1].parse::<Type>().unwrap().to_arrow(words[0]).with_nullable(words.get(2) != Some(&"required"))
}

fn schema(columns: &str) -> Schema {
    Schema::new(syntax::items(columns).into_iter().map(field).collect::<Vec<_>>())
}

pub fn definition(statement: &Statement) -> TableDef {
    let mut definition = TableDef::new(statement.arguments[0], schema(statement.arguments[1]));
    for fields in statement.list("partition") {
        definition = definition.partition_by(&fields);
    }
    if let [column, default] = split(&statement.clause("default").unwrap_or_default(), '=')[..] {
        definition = definition.default_value(column, value(default));
    }
    if let Some(column) = statement.clause("auto") {
        definition = definition.auto_id(column);
    }
    if let Some(sql) = statement.clause("check") {
        definition = definition.check("rule", sql);
    }
    if statement.clause("unique").is_some() {
        definition = definition.index(Index::unique(statement.list("unique")));
    }
    definition.primary_key(statement.list("key")).sort_by(statement.list("sort"))
}

fn value(text: &str) -> Value {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(whole), _) => whole.into(),
        (_, Ok(fraction)) => fraction.into(),
        _ => syntax::cell(text).into(),
    }
}
