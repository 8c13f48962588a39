//! Merges: what the model and the comparison with DuckDB do not reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bergy::arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use bergy::{Assumption, ErrorKind, Input, Store, Table, TableDef, Type, lit};

use crate::rows::{pair_schema, pairs, sorted_pairs};
use crate::site::{Layout, Site, manual, small_files, vacuum_to_head};

fn keyed(store: &Store) -> Table {
    store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap()
}

fn upsert<'a>(table: &Table, rows: impl Into<Input<'a>>) -> bergy::Result<bergy::Commit> {
    table.merge(rows).when_matched_update(lit(true)).when_not_matched_insert(lit(true)).execute()
}

#[test]
fn a_source_larger_than_memory_gives_the_same_rows_and_leaves_no_file() {
    const ROWS: i64 = 12_000;
    let site = Site::new(small_files());
    let store = site.open_with(&manual().memory_limit(4 << 20));
    let definition = TableDef::new("t", pair_schema()).column("note", Type::String).primary_key(["id"]);
    let table = store.create_table(definition).unwrap();
    table.append(pairs((0..ROWS).map(|id| (id, id % 3)))).unwrap();
    let ids: Vec<i64> = (0..ROWS).map(|n| ROWS / 2 + n * 7919 % ROWS).collect();
    let batches = |ids: &[i64]| -> Vec<RecordBatch> {
        let batch = |ids: &[i64]| {
            let rows = pairs(ids.iter().map(|id| (*id, 1)));
            let padding: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(200); ids.len()]));
            let columns = [("id", rows.column(0).clone()), ("v", rows.column(1).clone()), ("pad", padding)];
            RecordBatch::try_from_iter(columns).unwrap()
        };
        ids.chunks(500).map(batch).collect()
    };
    let merge = |ids: &[i64]| {
        let merge = table.merge(batches(ids)).when_matched_update("source.pad <> ''");
        merge.when_not_matched_insert(lit(true)).when_not_matched_by_source_delete("v = 2").execute()
    };
    let error = merge(&[&ids[..], &ids[..1]].concat()).unwrap_err();
    assert!(error.to_string().contains("id = 6000 would be written twice"), "{error}");

    let commit = merge(&ids).unwrap();
    let mut expected: BTreeMap<_, _> =
        (0..ROWS / 2).map(|id| (id, id % 3)).filter(|(_, v)| *v != 2).collect();
    expected.extend(ids.iter().map(|id| (*id, 1)));
    assert_eq!(sorted_pairs(table.scan()), Vec::from_iter(expected));
    assert_eq!((commit.rows_added, commit.rows_deleted), (4000 + 6000, 4000 + 2000));
    vacuum_to_head(&store);
    assert_eq!(site.files("data").len() as u64, table.describe().unwrap().files);
}

#[test]
fn only_rows_that_differ_are_written() {
    for layout in Layout::ALL {
        let store = Site::new(layout.tuning()).open();
        let types = [("x", "double"), ("s", "string"), ("l", "list<long>"), ("m", "map<string, long>")];
        let definition = TableDef::new("t", pair_schema()).primary_key(["id"]);
        let definition =
            types.iter().fold(definition, |it, (name, ty)| it.column(*name, ty.parse().unwrap()));
        let table = store.create_table(definition).unwrap();
        let rows = |x: [f64; 4], s: [Option<&str>; 4]| {
            let columns: [(_, ArrayRef); 3] = [
                ("id", Arc::new(Int64Array::from_iter_values(0..4))),
                ("x", Arc::new(Float64Array::from(x.to_vec()))),
                ("s", Arc::new(StringArray::from(s.to_vec()))),
            ];
            RecordBatch::try_from_iter(columns).unwrap()
        };
        table.append(rows([1.0, f64::NAN, 0.0, 1.0], [Some("a"), None, None, Some("a")])).unwrap();
        layout.settle(&table);
        let version = store.version().unwrap();
        assert_eq!(upsert(&table, table.scan().run().unwrap()).unwrap().version, version);
        let commit = upsert(&table, rows([1.0, f64::NAN, -0.0, 1.0], [None, None, None, Some("a")])).unwrap();
        assert_eq!((commit.rows_added, commit.rows_deleted), (2, 2), "{layout:?}");
    }
}

#[test]
fn it_runs_again_on_what_a_rival_wrote_and_reads_its_source_once() {
    let store = Site::new(small_files()).open();
    let table = keyed(&store);
    table.append(pairs([(1, 1), (2, 1)])).unwrap();
    let has_run = AtomicBool::new(false);
    let source = std::iter::once_with(|| {
        assert!(!has_run.swap(true, Ordering::Relaxed));
        table.upsert(pairs([(1, 9), (3, 2)]))?;
        table.add_column("late", Type::String)?;
        Ok::<_, bergy::Error>(pairs([(1, 5), (2, 5), (3, 5)]))
    });
    let merge = table.merge(Input::stream(source)).when_matched_update("source.v > target.v");
    merge.when_not_matched_insert(lit(true)).execute().unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 9), (2, 5), (3, 5)]);
}

#[test]
fn merges_and_upserts_of_one_transaction_guard_just_their_keys() {
    for layout in [Layout::Log, Layout::Parquet] {
        let store = Site::new(layout.tuning()).open();
        let definition = TableDef::new("t", pair_schema()).primary_key(["id"]).partition_by("v");
        let table = store.create_table(definition).unwrap();
        for (rival, broken) in [(100, None), (7, Some(Assumption::KeysUnchanged))] {
            let tx = store.begin().unwrap();
            let own = tx.table("t").unwrap();
            for id in 10..30 {
                own.upsert(pairs([(id, rival)])).unwrap();
                own.merge(pairs([(id - 10, 0)])).when_matched_delete(lit(true)).execute().unwrap();
            }
            table.append(pairs([(rival, 0)])).unwrap();
            assert_eq!(tx.commit().err().map(|error| error.conflict().unwrap().assumption), broken);
        }
    }
}

#[test]
fn an_update_may_leave_out_a_required_column_and_an_insert_may_not() {
    let store = Site::new(small_files()).open();
    let schema = pair_schema()
        .fields()
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(false))
        .collect::<Vec<_>>();
    let table = store.create_table(TableDef::new("t", bergy::arrow_schema::Schema::new(schema))).unwrap();
    table.append(pairs([(1, 1)])).unwrap();
    let merge = |id| {
        let merge = table.merge(pairs([(id, 0)]).project(&[0]).unwrap()).on(["id"]);
        merge
            .when_matched_update_values([("v", "v + 1")], lit(true))
            .when_not_matched_insert(lit(true))
            .execute()
    };
    merge(1).unwrap();
    let error = merge(2).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Constraint);
    assert!(error.to_string().contains("id = 2: column \"v\" is required"), "{error}");
    assert_eq!(sorted_pairs(table.scan()), [(1, 2)]);
}
