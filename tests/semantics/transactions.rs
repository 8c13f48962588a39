//! Reruns, and the parts of a transaction that a script cannot reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bergy::arrow_array::RecordBatch;
use bergy::{
    Assumption, Error, ErrorKind, Input, Operation, Store, Table, TableDef, TransactionOptions, col,
};

use crate::rows::{collect, pair_schema, pairs, pairs_in, sorted, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table, small_files};

/// A source that can be read once, and lets `rival` commit while it is being read.
fn raced<'a>(rows: RecordBatch, rival: impl FnOnce() + Send + 'a) -> Input<'a> {
    Input::stream(std::iter::once_with(move || {
        rival();
        Ok::<_, Error>(rows)
    }))
}

fn in_every_layout(test: impl Fn(&Site, &Store, &Table)) {
    for layout in Layout::ALL {
        let site = Site::new(layout.tuning());
        let store = site.open();
        let table = store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap();
        table.append(pairs([(1, 0), (2, 0)])).unwrap();
        layout.settle(&table);
        let store = if layout == Layout::Reopened { site.open() } else { store };
        test(&site, &store, &store.table("t").unwrap());
    }
}

#[test]
fn an_upsert_from_a_stream_is_rerun_from_its_staged_copy() {
    in_every_layout(|_, _, table| {
        let rival = || _ = table.upsert(pairs([(1, 7), (3, 7)])).unwrap();
        let commit = table.upsert(raced(pairs([(1, 9), (3, 9)]), rival)).unwrap();
        assert_eq!((commit.rows_added, commit.rows_deleted), (2, 2));
        assert_eq!(sorted_pairs(table.scan()), [(1, 9), (2, 0), (3, 9)]);
    });
}

#[test]
fn an_upsert_is_not_rerun_after_a_restore() {
    in_every_layout(|_, store, table| {
        let narrow = store.version().unwrap();
        table.add_column("extra", bergy::Type::Long).unwrap();
        let outcome = table.upsert(raced(pairs([(1, 9)]), || _ = table.restore(narrow).unwrap()));
        assert_eq!(outcome.unwrap_err().conflict().unwrap().assumption, Assumption::SameTable);
        assert_eq!(sorted_pairs(table.scan()), [(1, 0), (2, 0)]);
    });
}

#[test]
fn an_overwrite_is_never_replayed() {
    in_every_layout(|_, _, table| {
        let error = table.overwrite(raced(pairs([(9, 9)]), || _ = table.append(pairs([(3, 0)])).unwrap()));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(sorted_pairs(table.scan()), [(1, 0), (2, 0), (3, 0)]);
    });
}

#[test]
fn a_writer_that_lost_a_race_publishes_the_files_it_staged() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    let table = pair_table(&store);
    let tx = store.begin().unwrap();
    tx.table("t").unwrap().append(pairs([(1, 1)])).unwrap();
    table.append(pairs([(2, 2)])).unwrap();
    let files = site.files("data");
    tx.commit().unwrap();
    assert_eq!((site.files("data"), table.count().unwrap()), (files, 2));
}

#[test]
fn a_single_update_is_rerun_and_loses_no_increment() {
    in_every_layout(|site, _, table| {
        let (rival, calls) = (site.open().table("t").unwrap(), Arc::new(AtomicU32::new(0)));
        let raced = table.with_monitor(move |_| {
            calls.fetch_add(1, Ordering::Relaxed) > 0 || rival.update([("v", "v + 1")], "id = 1").is_ok()
        });
        raced.update([("v", col("v") + 10)], col("id").eq(1)).unwrap();
        assert_eq!(sorted_pairs(table.scan()), [(1, 11), (2, 0)]);
    });
}

#[test]
fn transact_reruns_after_a_conflict_as_often_as_it_is_told() {
    in_every_layout(|_, store, table| {
        let run = |retries: u32, rivals: u32| {
            let runs = AtomicU32::new(0);
            let outcome = store.transact_with(TransactionOptions::new().retries(retries), |tx| {
                tx.table("t")?.update([("v", "v + 100")], "id = 1")?;
                if runs.fetch_add(1, Ordering::Relaxed) < rivals {
                    table.update([("v", "v + 1")], "id = 1")?;
                }
                Ok("the closure's value")
            });
            (outcome.map(|(value, _)| value).map_err(|error| error.kind()), runs.into_inner())
        };
        assert_eq!(run(2, 2), (Ok("the closure's value"), 3));
        assert_eq!(run(1, 2), (Err(ErrorKind::Conflict), 2));
        assert_eq!(sorted_pairs(table.scan()), [(1, 104), (2, 0)]);
    });
}

#[test]
fn transact_gives_up_at_once_on_any_other_error() {
    in_every_layout(|_, store, table| {
        let runs = AtomicU32::new(0);
        let outcome = store.transact(|tx| {
            runs.fetch_add(1, Ordering::Relaxed);
            tx.table("t")?.delete("id = 1")?;
            tx.table("t")?.append(pairs([(2, 5)]))
        });
        assert_eq!((outcome.unwrap_err().kind(), runs.into_inner()), (ErrorKind::Constraint, 1));
        assert_eq!(table.count().unwrap(), 2);
    });
}

#[test]
fn a_transaction_can_feed_a_table_from_its_own_scan() {
    in_every_layout(|_, store, table| {
        let copy = store.transact(|tx| {
            let (source, copy) = (tx.table("t")?, tx.create_table(TableDef::new("copy", pair_schema()))?);
            source.append(pairs([(3, 0)]))?;
            copy.append(source.scan().run()?)?;
            copy.append(copy.scan().run()?)?;
            source.overwrite(source.scan().filter("id > 1").run()?)
        });
        copy.unwrap();
        assert_eq!(store.table("copy").unwrap().count().unwrap(), 6);
        assert_eq!(sorted_pairs(table.scan()), [(2, 0), (3, 0)]);
    });
}

#[test]
fn an_edit_by_row_id_refuses_to_replace_a_row_twice() {
    in_every_layout(|_, store, _| {
        let tx = store.begin().unwrap();
        let table = tx.table("t").unwrap();
        table.append(pairs([(3, 0)])).unwrap();
        let rows = collect(table.scan().filter("id >= 2").with_row_ids().run().unwrap());
        let twice = [rows.clone(), rows.clone()].concat();
        assert_eq!(table.edit(Operation::Merge, twice.clone()).unwrap_err().kind(), ErrorKind::Constraint);
        let ids: Vec<RecordBatch> = twice.iter().map(|batch| batch.project(&[2]).unwrap()).collect();
        assert_eq!(table.edit(Operation::Delete, ids).unwrap().rows_deleted, 2);
        assert_eq!(sorted_pairs(table.scan()), [(1, 0)]);
    });
}

#[test]
fn the_parts_of_a_scan_are_the_scan() {
    in_every_layout(|_, _, table| {
        table.append(pairs((3..40).map(|id| (id, id % 3)))).unwrap();
        table.delete("id % 5 = 0").unwrap();
        let scan = table.scan().filter("v < 2");
        for parts in [1, 3, 50] {
            let rows = (0..parts).flat_map(|part| pairs_in(scan.clone().part(part, parts).run().unwrap()));
            assert_eq!(sorted(rows.collect()), sorted_pairs(scan.clone()));
        }
    });
}

#[test]
fn a_handle_follows_its_table_and_not_its_name() {
    in_every_layout(|_, store, table| {
        store.rename_table("t", "u").unwrap();
        pair_table(store);
        table.append(pairs([(3, 0)])).unwrap();
        assert_eq!((store.table("t").unwrap().count().unwrap(), table.count().unwrap()), (0, 3));
        store.drop_table("u").unwrap();
        assert_eq!(table.append(pairs([(4, 0)])).unwrap_err().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn the_change_feed_is_in_commit_order_with_deletes_first() {
    in_every_layout(|_, store, table| {
        let start = store.version().unwrap();
        (0..3).for_each(|_| _ = table.update([("v", "v + 1")], "id = 1").unwrap());
        table.compact().unwrap();
        assert_eq!(pairs_in(table.changes(start, None).unwrap()), [0, 1, 1, 2, 2, 3].map(|v| (1, v)));
    });
}

/// From 65,536 rows on, keys are matched through their indexes, and under this memory limit in several passes.
#[test]
fn a_large_write_keeps_its_keys_unique() {
    const ROWS: i64 = 66_000;
    let store = Site::new(small_files()).open_with(&manual().memory_limit(2 << 20));
    let table = store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap();
    table.append(pairs([(1001, 0), (1003, 0), (1005, 0)])).unwrap();
    table.delete("id = 1005").unwrap();
    let evens_and = |id: i64| pairs((0..ROWS).map(|n| (2 * n, 1)).chain([(id, 1)]));
    for doubled in [1001, 7776] {
        let error = table.append(evens_and(doubled)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Constraint && error.to_string().contains(&doubled.to_string()),
            "{error}"
        );
    }
    let loser = store.begin().unwrap();
    loser.table("t").unwrap().append(evens_and(1005)).unwrap();
    assert_eq!(table.upsert(evens_and(1003)).unwrap().rows_deleted, 1);
    assert_eq!(loser.commit().unwrap_err().conflict().unwrap().assumption, Assumption::KeysFree);
    assert_eq!(
        sorted_pairs(table.scan().filter("id BETWEEN 1001 AND 1003")),
        [(1001, 0), (1002, 1), (1003, 1)]
    );
}
