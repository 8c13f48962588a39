//! Calls that could seem to succeed and do nothing: across a swap of tables, in a transaction, or under a spent
//! commit key. Each gives the right rows, refuses or warns.

use bergy::{At, ErrorKind, Result, Store, TableDef, Version};

use crate::rows::{pair_schema, pairs, pairs_in, sorted_pairs};
use crate::site::{Site, small_files};

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("it was accepted");
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
}

/// `sales` with the ids 1 and 2, and `stage` with 3.
fn two_tables() -> (Store, Version) {
    let store = Site::new(small_files()).open();
    let create = |name| store.create_table(TableDef::new(name, pair_schema())).unwrap();
    create("sales").append(pairs([(1, 0), (2, 0)])).unwrap();
    let version = create("stage").append(pairs([(3, 0)])).unwrap().version;
    (store, version)
}

#[test]
fn a_swapped_table_is_restored_by_name_and_has_no_feed_across_the_swap() {
    let (store, before) = two_tables();
    let follower = store.table("stage").unwrap();
    let swap = store.transact(|tx| tx.drop_table("sales").and_then(|_| tx.rename_table("stage", "sales")));
    let swapped = swap.unwrap().1.version;
    let sales = store.table("sales").unwrap();
    sales.append(pairs([(4, 0)])).unwrap();

    assert_refused(sales.changes(before, None), "was another table");
    assert_refused(sales.restore(before), "restore it by name");
    assert_eq!(pairs_in(sales.changes(swapped, None).unwrap()), [(4, 0)]);
    assert_eq!(pairs_in(sales.changes(0, None).unwrap()), [(3, 0), (4, 0)]);
    assert_eq!(pairs_in(follower.changes(before, None).unwrap()), [(4, 0)]);

    let restore = store.restore_table("sales", before).unwrap();
    assert_eq!((restore.rows_added, restore.rows_deleted), (2, 2));
    assert_eq!(sorted_pairs(store.table("sales").unwrap().scan()), [(1, 0), (2, 0)]);
}

#[test]
fn a_restore_by_name_is_refused_while_the_old_table_lives_under_another() {
    let (store, before) = two_tables();
    store.rename_table("sales", "old").unwrap();
    store.rename_table("stage", "sales").unwrap();
    assert_refused(store.restore_table("sales", before), "now called \"old\"");
}

#[test]
fn a_feed_that_would_miss_its_transaction_s_writes_is_refused() {
    let (store, base) = two_tables();
    let tx = store.begin().unwrap();
    let sales = tx.table("sales").unwrap();
    tx.table("stage").unwrap().delete("id = 3").unwrap();
    assert_eq!(pairs_in(sales.changes(0, None).unwrap()), [(1, 0), (2, 0)]);
    assert_refused(tx.table("stage").unwrap().changes(0, None), "Commit first");
    sales.append(pairs([(5, 0)])).unwrap();
    assert_refused(sales.changes(base, None), "Commit first");
    assert_eq!(pairs_in(sales.changes(0, Some(At::from(base))).unwrap()), [(1, 0), (2, 0)]);
}

#[test]
fn describe_gives_the_name_that_its_transaction_gave() {
    let (store, _) = two_tables();
    let tx = store.begin().unwrap();
    let table = tx.table("sales").unwrap();
    tx.rename_table("sales", "sold").unwrap();
    assert_eq!(table.describe().unwrap().name, "sold");
}

#[test]
fn describe_is_a_read_and_outline_is_not() {
    let (store, _) = two_tables();
    for counts_rows in [false, true] {
        let tx = store.begin().unwrap();
        let table = tx.table("sales").unwrap();
        let name = if counts_rows { table.describe().unwrap().name } else { table.outline().unwrap().name };
        table.append(pairs([(5, 0)])).unwrap();
        store.table(&name).unwrap().append(pairs([(6, 0)])).unwrap();
        assert_eq!(tx.commit().err().map(|error| error.kind()), counts_rows.then_some(ErrorKind::Conflict));
    }
}

#[test]
fn the_handle_of_a_created_table_has_no_commit_key() {
    let (store, _) = two_tables();
    let keyed = store.with_commit_key("setup");
    for run in 1..=2 {
        let table = keyed.create_table(TableDef::new("new", pair_schema())).unwrap();
        assert!(!table.append(pairs([(1, 0)])).unwrap().repeated);
        assert_eq!(table.count().unwrap(), run);
    }
    let error = keyed.create_table(TableDef::new("another", pair_schema())).unwrap_err();
    assert!(error.to_string().contains("has this commit key"), "{error}");
}

#[test]
fn a_commit_key_from_another_table_is_flagged() {
    let store = two_tables().0.with_commit_key("load");
    let first = store.table("sales").unwrap().append(pairs([(5, 0)])).unwrap();
    for (name, elsewhere) in [("sales", false), ("stage", true)] {
        let append = |tx: &bergy::Transaction| tx.table(name)?.append(pairs([(6, 0)]));
        let tx = store.begin().unwrap();
        append(&tx).unwrap();
        let repeats = [
            tx.commit(),
            store.transact(append).map(|(_, commit)| commit),
            store.table(name).unwrap().delete("true"),
            store.drop_table(name),
        ];
        for repeat in repeats.map(Result::unwrap) {
            assert_eq!(
                (repeat.version, repeat.repeated, repeat.key_used_elsewhere),
                (first.version, true, elsewhere)
            );
        }
    }
    let create = store.transact(|tx| tx.create_table(TableDef::new("new", pair_schema())));
    assert!(create.unwrap().1.key_used_elsewhere);
}
