//! The model's statements as calls to the engine.

use std::sync::Arc;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use bergy::arrow_schema::{DataType, Schema};
use bergy::{
    Batches, Commit, Expr, Index, Merge, Result, Store, Table, TableDef, Transaction, Type, Version, col, lit,
};

use super::plan::{Action, Filter, ID, P, Partitioning, Rule, V};
use super::world::{Answer, Shape, Statement, Values};
use crate::rows::sorted;
use crate::script::merge;

/// A change feed's `_change_type` reads as 1 for an insert and 0 for a delete.
pub fn values(batches: Batches) -> Result<Vec<Values>> {
    let mut rows = Vec::new();
    for batch in batches {
        let batch = batch?;
        let cell = |column: &ArrayRef, row| match column.data_type() {
            DataType::Utf8 => Some(i64::from(column.as_string::<i32>().value(row) == "insert")),
            _ => column.is_valid(row).then(|| column.as_primitive::<Int64Type>().value(row)),
        };
        rows.extend(
            (0..batch.num_rows()).map(|row| batch.columns().iter().map(|it| cell(it, row)).collect()),
        );
    }
    Ok(sorted(rows))
}

fn filter(shape: &Shape, filter: Filter) -> Expr {
    let column = col(&shape.filtered_column(filter).name);
    match filter {
        Filter::All => lit(true),
        Filter::Ids(low, high) => column.between(low, high),
        Filter::Equal(_, value) => column.eq(value),
        Filter::Null(_) => column.is_null(),
    }
}

fn partition_fields(shape: &Shape, partitioning: Partitioning) -> Vec<String> {
    match partitioning {
        Partitioning::None => vec![],
        Partitioning::ByP => vec![shape.column(P).name.clone()],
        Partitioning::ByIds => vec![format!("truncate(4, {})", shape.column(ID).name)],
    }
}

fn input(statement: &Statement) -> RecordBatch {
    let shape = &statement.subject.shape;
    let rows: Vec<_> = statement.new_rows().iter().map(|row| shape.row(*row)).collect();
    let columns = shape.columns.iter().map(|column| {
        let cells: ArrayRef = Arc::new(rows.iter().map(|row| row.get(column)).collect::<Int64Array>());
        (&column.name, cells, true)
    });
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Runs a statement in `tx`, or else by itself. A restore goes to `target`.
pub fn call(
    store: &Store,
    tx: Option<&Transaction>,
    statement: &Statement,
    target: Version,
) -> Result<Answer> {
    macro_rules! either {
        ($($call:tt)*) => { match tx { Some(tx) => tx.$($call)*, None => store.$($call)* } };
    }
    let shape = &statement.subject.shape;
    match statement.action {
        Action::Create { keyed, partitioning } => {
            let fields: Vec<_> =
                shape.columns.iter().map(|column| Type::Long.to_arrow(&column.name)).collect();
            let definition =
                TableDef::new(shape.name, Schema::new(fields)).primary_key(keyed.then_some("id"));
            let definition =
                partition_fields(shape, partitioning).iter().fold(definition, |it, by| it.partition_by(by));
            drop(either!(create_table(definition))?)
        }
        Action::Drop => drop(either!(drop_table(shape.name))?),
        Action::Rename(name) => drop(either!(rename_table(shape.name, name))?),
        Action::Restore(_) => drop(match either!(table(shape.name)) {
            Ok(table) => table.restore(target)?,
            Err(_) => either!(restore_table(shape.name, target))?,
        }),
        _ => return on_table(&either!(table(shape.name))?, statement, tx.is_some()),
    }
    Ok(Answer::default())
}

fn on_table(table: &Table, statement: &Statement, in_transaction: bool) -> Result<Answer> {
    let shape = &statement.subject.shape;
    let (key, rows) = (&shape.column(ID).name, || input(statement));
    let new_name = statement.new_column_name();
    let commit = match statement.action {
        Action::Read(which) => {
            let scan = table
                .scan()
                .filter(filter(shape, which))
                .select(shape.columns[..3].iter().map(|it| &it.name));
            return Ok(Answer { rows: values(scan.run()?)?, ..Answer::default() });
        }
        Action::Merge(_) if in_transaction && !statement.is_malformed() => {
            let (added, removed) = merge(table, key, rows())?;
            return Ok(Answer { rows: Vec::new(), added: added as usize, removed: removed as usize });
        }
        Action::Append(_) => table.append(rows()),
        Action::Overwrite(Filter::All, _) => table.overwrite(rows()),
        Action::Overwrite(range, _) => table.overwrite_where(filter(shape, range), rows()),
        Action::OverwritePartitions(_) => table.overwrite_partitions(rows()),
        Action::Delete(which) => table.delete(filter(shape, which)),
        Action::Update(which, position) => {
            let name = shape.column(position).name.as_str();
            table.update([(name, col(name) + 1)], filter(shape, which))
        }
        Action::Upsert(_) | Action::Merge(_) => table.upsert_on([key], rows()),
        Action::MergeByClauses(_, synced) => {
            let v = &shape.column(V).name;
            let merge = table
                .merge(rows().project(&[ID, V]).unwrap())
                .on([key])
                .when_matched_delete(format!("source.{v} = 0"))
                .when_matched_update(format!("source.{v} >= target.{v}"))
                .when_not_matched_insert(lit(true));
            let sync =
                |merge: Merge<'static>, range| merge.when_not_matched_by_source_delete(filter(shape, range));
            synced.into_iter().fold(merge, sync).execute()
        }
        Action::AddColumn(Some(default)) => table.add_column_with_default(&new_name, Type::Long, default),
        Action::AddColumn(None) => table.add_column(&new_name, Type::Long),
        Action::DropLastColumn => table.drop_column(&shape.columns[shape.columns.len() - 1].name),
        Action::RenameColumn(position) => table.rename_column(&shape.column(position).name, &new_name),
        Action::Repartition(partitioning) => table.set_partitioning(partition_fields(shape, partitioning)),
        Action::Toggle(rule) => toggle(table, shape, rule),
        Action::Create { .. } | Action::Drop | Action::Rename(_) | Action::Restore(_) => unreachable!(),
    }?;
    Ok(Answer { rows: Vec::new(), added: commit.rows_added as usize, removed: commit.rows_deleted as usize })
}

fn toggle(table: &Table, shape: &Shape, rule: Rule) -> Result<Commit> {
    let [id, p, v] = [ID, P, V].map(|at| shape.column(at).name.as_str());
    match (rule, shape.rules.contains(&rule)) {
        (Rule::IndexOnP, false) => table.add_index(Index::on([p])),
        (Rule::IndexOnP, true) => table.drop_index([p]),
        (Rule::UniqueIdAndP, false) => table.add_index(Index::unique([id, p])),
        (Rule::UniqueIdAndP, true) => table.drop_index([id, p]),
        (Rule::SmallSum, false) => table.add_check("small", &format!("{id} + {v} < 12")),
        (Rule::SmallSum, true) => table.drop_check("small"),
        (Rule::RequiredP, false) => table.make_required(p),
        (Rule::RequiredP, true) => table.make_optional(p),
        (Rule::Key, _) => table.set_primary_key([id]),
    }
}
