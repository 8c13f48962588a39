//! Ten times as many of a thing cost about ten times the work, and long values stay within the memory limit.
//!
//! Work is counted in bytes allocated, which is the same on every machine.

use std::sync::Arc;

use bergy::arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use bergy::unstable::{self, Task, Tuning};
use bergy::{Input, Options, Store, Table, TableDef, Type, col, lit};
use bergy_tests::SimDisk;

use crate::allocations::measure;
use crate::sample::{self, STORE};

const MIB: usize = 1 << 20;

fn store_with(options: &Options) -> Store {
    let tuning = Tuning { reserve_bytes: 1 << 10, log_padding: 1 << 10, ..Tuning::default() };
    unstable::open(options, STORE, Arc::new(SimDisk::new(0)), tuning).unwrap()
}

fn store() -> Store {
    store_with(&sample::options())
}

fn ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([("id", ids)]).unwrap()
}

fn texts(texts: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("text", texts)]).unwrap()
}

fn keyed() -> TableDef {
    TableDef::new("t", ids([]).schema()).primary_key(["id"])
}

#[track_caller]
fn assert_linear(cost: impl Fn(i64) -> usize) {
    let usual = cost(1);
    let tenfold = cost(10);
    assert!(tenfold < 20 * usual, "{usual} bytes, and {tenfold} at ten times the size");
}

#[test]
fn keyed_statements_in_a_transaction() {
    assert_linear(|scale| {
        let store = store();
        let tx = store.begin().unwrap();
        let table = tx.create_table(keyed()).unwrap();
        // The range of each statement's keys overlaps every other's.
        let upsert = |number: i64| table.upsert(ids([number, 1_000_000 - number])).unwrap();
        measure(|| (0..60 * scale).map(upsert).collect::<Vec<_>>()).total
    });
}

#[test]
fn reads_times_rival_commits() {
    assert_linear(|scale| {
        let store = store();
        let table = store.create_table(keyed()).unwrap();
        let tx = store.begin().unwrap();
        let own = tx.table("t").unwrap();
        for id in 0..50 * scale {
            own.scan().filter(col("id").eq(id)).count().unwrap();
        }
        own.append(ids([0])).unwrap();
        for rival in 0..8 * scale {
            table.append(ids([-1 - rival, 10_000 + rival])).unwrap();
        }
        measure(|| tx.commit().unwrap()).total
    });
}

#[test]
fn reads_by_an_expression_times_rival_commits() {
    assert_linear(|scale| {
        let store = store();
        let table = store.create_table(keyed()).unwrap();
        let reader = || {
            let tx = store.begin().unwrap();
            let own = tx.table("t").unwrap();
            for rest in 0..50 * scale {
                own.scan().filter(format!("id % 10000 = {rest}")).count().unwrap();
            }
            own.append(ids([0])).unwrap();
            tx
        };
        let (clear, hit) = (reader(), reader());
        for rival in 0..8 * scale {
            table.append(ids([5000 + rival])).unwrap();
        }
        let cost = measure(|| clear.commit().unwrap());
        let first_match = store.version().unwrap();
        table.append(ids([10_001])).and(table.append(ids([9000]))).unwrap();
        assert_eq!(hit.commit().unwrap_err().conflict().unwrap().version, first_match);
        cost.total
    });
}

#[test]
fn tables_in_a_store() {
    assert_linear(|scale| {
        let store = store();
        let create =
            |number| drop(store.create_table(TableDef::new(format!("t{number}"), ids([]).schema())).unwrap());
        measure(|| (0..20 * scale).for_each(create)).total
    });
}

#[test]
fn an_older_version_is_as_cheap_as_the_newest() {
    let store = store();
    let table = store.create_table(keyed().partition_by("id")).unwrap();
    for commit in 0..40 {
        table.append(ids(10 * commit..10 * (commit + 1))).unwrap();
    }
    let cost =
        |table: &Table| measure(|| assert_eq!(table.scan().filter("id = 5").count().unwrap(), 1)).total;
    let older = store.snapshot().unwrap();
    let snapshot = older.table("t").unwrap();
    cost(&snapshot);
    let as_newest = cost(&snapshot);

    table.delete("id = 7").unwrap();
    cost(&table);
    let pinned_anew = cost(&store.table_at("t", older.version()).unwrap());
    assert!(pinned_anew < 4 * as_newest, "{pinned_anew} bytes against {as_newest}");

    table.delete("id > 100").unwrap();
    cost(&table);
    cost(&snapshot);
    assert!(cost(&snapshot) < 2 * as_newest);
}

/// Each write stands for 60 MB of values.
#[test]
fn long_values_are_written_in_little_memory() {
    let store = store_with(&sample::options().memory_limit(8 * MIB));
    let long = "x".repeat(60_000);
    let table = store.create_table(TableDef::new("t", ids([]).schema())).unwrap();
    table.add_column("text", Type::String).unwrap();
    table.append(ids(0..1000)).unwrap();
    let words = store
        .create_table(TableDef::new("words", texts(Arc::new(StringArray::new_null(1))).schema()))
        .unwrap();
    // The first row gives no hint of the others.
    let keys = Int32Array::from_iter_values((0..1000).map(|row| row.min(1)));
    let dictionary =
        texts(Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(vec!["", &long])))));

    let update = measure(|| table.update([("text", lit(long.as_str()))], "true").unwrap());
    let append = measure(|| words.append(dictionary).unwrap());
    table.add_column_with_default("note", Type::String, long.as_str()).unwrap();
    let defaults = measure(|| table.append(ids(0..1000)).unwrap());
    for peak in [update.peak, append.peak, defaults.peak] {
        assert!(peak < 24 * MIB, "{update:?}, {append:?}, {defaults:?}");
    }
}

#[test]
fn long_keys_are_checked_in_little_memory() {
    let store = store_with(&sample::options().memory_limit(8 * MIB));
    let key =
        |number: i32| texts(Arc::new(StringArray::from(vec![format!("{number}{}", "x".repeat(40_000))])));
    let table = store.create_table(TableDef::new("t", key(0).schema()).primary_key(["text"])).unwrap();
    let keys = |last: i32| Input::stream((0..500).chain([last]).map(key).map(Ok::<_, std::io::Error>));
    assert!(table.append(keys(7)).unwrap_err().to_string().contains("twice"));
    let append = measure(|| table.append(keys(500)).unwrap());
    assert!(append.peak < 10 * MIB, "{append:?}");
}

#[test]
fn the_largest_row_is_rewritten_with_its_id_and_a_new_column() {
    let store = store();
    let rows = |len| texts(Arc::new(StringArray::from(vec!["a".to_owned(), "x".repeat(len)])));
    let table = store.create_table(TableDef::new("t", rows(0).schema())).unwrap();
    table.append(rows(64 * MIB - 4)).unwrap();
    table.add_column("later", Type::Long).unwrap();
    table.delete("text = 'a'").unwrap();
    unstable::prepare(&table, Task::Compact).unwrap().unwrap().commit().unwrap();
    let about = table.describe().unwrap();
    assert_eq!((about.rows, about.deleted_rows), (1, 0));
}
