//! The appender: when it commits, and what becomes of rows when a commit cannot be made.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use bergy::{Appender, AppenderOptions, ErrorKind, Index, Table, TableDef, Type, Version, unstable};
use bergy_tests::{Loss, SimDisk, Tap, Verdict};
use serde_json::{Value, json};

use crate::rows::{pair_schema, pairs, pairs_in, sorted_pairs, to_text};
use crate::site::{Site, manual, pair_table, small_files};

fn row(id: i64) -> Value {
    json!({"id": id, "v": 0})
}

fn patient() -> AppenderOptions {
    AppenderOptions::new().max_delay(Duration::MAX)
}

fn on_request(table: &Table) -> Appender {
    table.appender_with(patient()).unwrap()
}

fn ids(table: &Table) -> Vec<i64> {
    pairs_in(table.scan().run().unwrap()).into_iter().map(|(id, _)| id).collect()
}

/// The rows of each append, oldest first.
fn commit_sizes(table: &Table) -> Vec<u64> {
    let sizes = table.history().unwrap().map(|entry| entry.unwrap().changes[0].rows_added);
    sizes.filter(|rows| *rows > 0).collect::<Vec<_>>().into_iter().rev().collect()
}

#[test]
fn it_commits_by_rows_and_by_delay_and_leaves_one_key() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let out = table.with_message("logged").appender_with(patient().max_rows(100)).unwrap();
    (0..250).for_each(|id| out.push(&row(id)).unwrap());
    assert_eq!((out.flush().unwrap(), out.pending_rows()), (Version(4), 0));
    assert_eq!((commit_sizes(&table), ids(&table)), (vec![100, 100, 50], Vec::from_iter(0..250)));
    let entries: Vec<_> = table.history().unwrap().take(3).map(Result::unwrap).collect();
    let is_kept = |at: usize| store.find_commit(entries[at].commit_key.as_ref().unwrap()).unwrap().is_some();
    assert_eq!(
        ([0, 1, 2].map(is_kept), entries[0].message.as_deref()),
        ([true, false, false], Some("logged"))
    );

    let out = table.appender_with(AppenderOptions::new().max_delay(Duration::from_millis(5))).unwrap();
    out.push(&row(250)).unwrap();
    assert_eq!(store.wait_for_commit(Version(4), Some(Duration::from_secs(900))).unwrap(), Some(Version(5)));
}

#[test]
fn threads_share_it_and_each_keeps_its_order() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let out = table.appender_with(patient().max_rows(150)).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let out = &out;
            scope.spawn(move || {
                for id in 0..200 {
                    match id % 2 {
                        0 => out.push(&json!({"id": id, "v": thread})).unwrap(),
                        _ => out.push_batch(pairs([(id, thread)])).unwrap(),
                    }
                }
            });
        }
    });
    drop(out);
    let rows = pairs_in(table.scan().run().unwrap());
    for thread in 0..4 {
        assert!(rows.iter().filter(|(_, v)| *v == thread).map(|(id, _)| *id).eq(0..200));
    }
}

#[test]
fn a_bad_row_is_refused_at_its_push_or_left_out_of_its_commit() {
    let store = Site::new(small_files()).open();
    let table = store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap();
    table.append(pairs([(3, 3)])).unwrap();
    let out = on_request(&table);
    for bad in [json!({"id": "x"}), json!({"v": 1}), json!({"id": 1, "other": 1})] {
        out.push(&bad).unwrap_err();
    }
    [1, 2, 3, 4, 2, 2, 5].into_iter().for_each(|id| out.push(&row(id)).unwrap());
    let error = out.flush().unwrap_err();
    assert!(error.kind() == ErrorKind::Constraint && error.to_string().contains("left out 3"), "{error}");
    let refused: Vec<_> = to_text(&out.refused()).into_iter().map(|row| row[0].clone().unwrap()).collect();
    assert_eq!(refused, ["3", "2", "2"]);
    out.push(&row(6)).unwrap();
    out.close().unwrap();
    assert_eq!((ids(&table), commit_sizes(&table)), (vec![3, 1, 2, 4, 5, 6], vec![1, 4, 1]));
    assert_eq!(out.push(&row(7)).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn rows_that_wait_follow_a_change_of_the_columns() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let out = on_request(&table);
    out.push(&json!({"id": 1, "v": 10})).unwrap();
    table.rename_column("v", "w").unwrap();
    table.add_column_with_default("v", Type::Long, 7).unwrap();
    out.push(&json!({"id": 2, "w": 20, "v": 8})).unwrap();
    table.change_type("id", Type::String, None).unwrap();
    out.close().unwrap();
    assert_eq!(sorted_pairs(table.scan().select(["w", "v"]).filter("id IN ('1', '2')")), [(10, 7), (20, 8)]);
}

#[test]
fn a_full_disk_keeps_the_rows_in_bounded_memory() {
    let site = Site::new(small_files());
    let store = site.open_with(&manual().memory_limit(16 << 20));
    let table = pair_table(&store);
    let out = table.appender_with(patient().max_rows(1)).unwrap();
    site.disk.set_capacity(Some(site.disk.used()));
    let batch = || pairs((0..10_000).map(|id| (id, id * id)));
    out.push_batch(batch()).unwrap();
    assert_eq!(out.flush().unwrap_err().kind(), ErrorKind::DiskFull);
    let taken = 1 + (0..30).filter(|_| out.push_batch(batch()).is_ok()).count() as u64;
    assert!((5..10).contains(&taken), "{taken}");
    assert_eq!((out.close().unwrap_err().kind(), out.pending_rows()), (ErrorKind::DiskFull, taken * 10_000));
    site.disk.set_capacity(None);
    out.close().unwrap();
    assert_eq!(table.count().unwrap(), taken * 10_000);

    let error = on_request(&table).push_batch(pairs((0..300_000).map(|id| (id, 0)))).unwrap_err();
    assert!(error.to_string().contains("a quarter of the memory limit"), "{error}");
}

#[test]
fn whichever_write_fails_the_rows_arrive_once() {
    let mut kinds = Vec::new();
    for failing in 0.. {
        let disk = SimDisk::new(0);
        let left = Arc::new(AtomicI64::new(-1));
        let countdown = left.clone();
        let tap = Tap::new(disk.clone(), move |io| {
            match io.call.changes_disk() && countdown.fetch_sub(1, SeqCst) == 0 {
                true => Verdict::Fail(io::ErrorKind::Other),
                false => Verdict::Proceed,
            }
        });
        let store = unstable::open(&manual(), "/store", Arc::new(tap), small_files()).unwrap();
        let out = on_request(&pair_table(&store));
        out.push(&row(1)).unwrap();
        left.store(failing, SeqCst);
        kinds.extend(out.flush().err().map(|error| error.kind()));
        let has_failed = left.swap(-1, SeqCst) < 0;
        out.push(&row(2)).unwrap();
        out.flush().unwrap();

        let after = Arc::new(disk.power_cut(Loss::All, 0));
        let store = unstable::open(&manual(), "/store", after, small_files()).unwrap();
        assert_eq!(ids(&store.table("t").unwrap()), [1, 2], "write {failing}");
        if !has_failed {
            break;
        }
    }
    assert!(kinds.contains(&ErrorKind::OutcomeUnknown), "{kinds:?}");
}

#[test]
fn closing_the_store_commits_what_its_appenders_hold() {
    let site = Site::new(small_files());
    let store = site.open();
    let table = pair_table(&store);
    let out = on_request(&table);
    out.push(&row(1)).unwrap();
    assert_eq!((out.pending_rows(), table.count().unwrap()), (1, 0));
    store.begin().unwrap().table("t").unwrap().appender().unwrap_err();
    table.with_commit_key("once").appender().unwrap_err();
    store.close().unwrap();
    out.push(&row(2)).unwrap_err();
    out.close().unwrap();
    assert_eq!(ids(&site.open().table("t").unwrap()), [1]);
}

#[test]
fn rows_get_automatic_ids_and_meet_checks_and_unique_indexes() {
    let store = Site::new(small_files()).open();
    let definition = TableDef::new("t", pair_schema()).primary_key(["id"]).auto_id("id");
    let table = store.create_table(definition.index(Index::unique(["v"])).check("small", "v < 100")).unwrap();
    let out = on_request(&table);
    [10, 100, 20, 10].into_iter().for_each(|v| out.push(&json!({"v": v})).unwrap());
    out.push_batch(pairs([(0, 30)]).project(&[1]).unwrap()).unwrap();
    assert_eq!(out.flush().unwrap_err().kind(), ErrorKind::Constraint);
    assert_eq!(out.refused().iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
    assert_eq!(Vec::from_iter(sorted_pairs(table.scan()).into_iter().map(|(_, v)| v)), [10, 20, 30]);
}
