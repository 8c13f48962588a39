//! Branches beside the rest of the store: its files, its maintenance, its copies and its other writers.

use std::collections::BTreeMap;

use bergy::arrow_array::cast::AsArray;
use bergy::{ErrorKind, MergeOptions, Operation, Store, TableDef, unstable};

use crate::rows::{collect, pair_schema, pairs, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table, small_files, vacuum_to_head};

#[test]
fn a_branch_and_a_clone_copy_no_file_and_a_drop_frees_what_only_the_branch_held() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    let table = pair_table(&store);
    table.append(pairs([(1, 10)])).unwrap();
    let shared = site.files("data");
    let branch = store.create_branch("fix", None).unwrap();
    table.clone_as("copy", None).unwrap();
    assert_eq!(site.files("data"), shared);

    branch.table("t").unwrap().overwrite(pairs([(2, 20)])).unwrap();
    let own = &site.files("data") - &shared;
    // A tag from the branch's lifetime holds main's files, and none of the branch's.
    store.drop_table("copy").unwrap();
    store.tag("meanwhile", None).unwrap();
    vacuum_to_head(&store);
    assert!(!own.is_empty() && site.files("data").is_superset(&own));

    store.drop_branch("fix").unwrap();
    store.vacuum().unwrap();
    assert_eq!(site.files("data"), shared);
    assert_eq!(store.verify().unwrap().damage, []);
    assert_eq!(sorted_pairs(table.scan().at("meanwhile")), [(1, 10)]);
    assert_eq!(branch.table_names().unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn an_idle_main_outlives_a_busy_branch() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let branch = store.create_branch("fix", None).unwrap();
    let newest = table.append(pairs([(1, 10)])).unwrap().version;
    for id in 0..40 {
        branch.table("t").unwrap().append(pairs([(id, 0)])).unwrap();
    }
    unstable::maintain(&store).unwrap();
    assert!(branch.table("t").unwrap().describe().unwrap().log_extents < 40);
    store.drop_branch("fix").unwrap();
    vacuum_to_head(&store);
    assert_eq!(store.version().unwrap(), newest);
    assert_eq!(store.tag("now", None).unwrap(), newest);
    assert_eq!(sorted_pairs(table.scan().at(newest)), [(1, 10)]);
    table.append(pairs([(2, 20)])).unwrap();
}

#[test]
fn a_backup_and_a_rescue_keep_a_branch() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let store = manual().open(path("store")).unwrap();
    pair_table(&store).append(pairs([(1, 10)])).unwrap();
    store.create_table(TableDef::new("idle", pair_schema())).unwrap();
    store.create_branch("fix", None).unwrap().table("t").unwrap().append(pairs([(2, 20)])).unwrap();

    store.backup(path("backup")).unwrap();
    let backup = Store::open(path("backup")).unwrap();
    backup.merge_branch("fix").unwrap();
    assert_eq!(sorted_pairs(backup.table("t").unwrap().scan()), [(1, 10), (2, 20)]);

    store.close().unwrap();
    let rescued = manual().rescue(path("store"), path("rescued")).unwrap();
    let saved: Vec<_> = rescued.tables.iter().map(|table| (table.name.as_str(), table.rows_saved)).collect();
    assert_eq!(saved, [("idle", 0), ("t", 1), ("t@fix", 2)]);
}

#[test]
fn every_write_that_a_branch_acknowledged_is_merged() {
    let site = Site::new(small_files());
    let store = site.open();
    let table = store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap();
    let clone = store.create_branch("fix", None).unwrap().table("t").unwrap();
    let write = |table: &bergy::Table, first: i64| {
        let is_written = |row: &(i64, i64)| match table.append(pairs([*row])) {
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            written => written.map(|_| true).unwrap(),
        };
        (first..first + 30).map(|id| (id, 0)).take_while(is_written).collect::<Vec<_>>()
    };
    let written = std::thread::scope(|scope| {
        let writers = [(&clone, 0), (&clone, 100), (&table, 200)]
            .map(|(table, first)| scope.spawn(move || write(table, first)));
        store.wait_for_commit(store.branches().unwrap()[0].fork, None).unwrap();
        while let Err(error) = store.merge_branch("fix") {
            assert_eq!(error.kind(), ErrorKind::Conflict);
        }
        writers.map(|writer| writer.join().unwrap()).concat()
    });
    assert_eq!(sorted_pairs(table.scan()), written);
}

#[test]
fn an_edit_by_row_id_is_an_update_however_often_it_is_made() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    table.append(pairs([(1, 10), (2, 20)])).unwrap();
    let branch = store.create_branch("fix", None).unwrap();
    for _ in 0..2 {
        let edit = |tx: &bergy::Transaction| {
            let table = tx.table("t")?;
            let mut columns = collect(table.scan().filter("id = 1").with_row_ids().run()?);
            let old = columns.remove(0);
            let mut arrays = old.columns().to_vec();
            arrays[1] = pairs([(1, 11)]).column(1).clone();
            table.edit(Operation::Update, bergy::arrow_array::RecordBatch::try_new(old.schema(), arrays)?)
        };
        branch.transact(edit).unwrap();
        branch.compact().unwrap();
    }
    table.delete("id = 1").unwrap();
    let merged = store.merge_branch_with("fix", MergeOptions::new().dry_run(true)).unwrap();
    assert_eq!(merged.conflicts.iter().map(|conflict| conflict.count()).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_diff_that_does_not_fit_in_memory_has_only_the_changed_rows() {
    const ROWS: i64 = 60_000;
    let store = Site::new(small_files()).open_with(&manual().memory_limit(16 << 20));
    for key in [None, Some("id")] {
        let table =
            store.create_table(TableDef::new(format!("{key:?}"), pair_schema()).primary_key(key)).unwrap();
        let start = table.append(pairs((0..ROWS).map(|id| (id, 0)))).unwrap().version;
        table.overwrite(pairs((0..ROWS).map(|id| (id, i64::from(id % (ROWS / 5) == 0))))).unwrap();
        let batches = collect(table.diff(start, None).unwrap());
        let kinds: Vec<_> =
            batches.iter().flat_map(|batch| batch.column(2).as_string::<i32>()).flatten().collect();
        let (old, new) =
            if key.is_some() { ("update_preimage", "update_postimage") } else { ("delete", "insert") };
        assert_eq!([old, new].map(|kind| kinds.iter().filter(|own| **own == kind).count()), [5, 5]);
        assert_eq!(kinds.len(), 10);
    }
}

#[test]
fn nested_values_are_compared_in_a_diff_and_a_merge() {
    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Item {
        id: i64,
        counts: BTreeMap<String, Vec<(bool, f64)>>,
    }
    let item = |id, x| Item { id, counts: [("k".into(), vec![(true, x)])].into() };
    let store = Site::new(Layout::Parquet.tuning()).open();
    let table = store.create_table(TableDef::of::<Item>("t").unwrap().primary_key(["id"])).unwrap();
    table.append_rows(&[item(1, 0.5), item(2, 0.5), item(3, 0.5)]).unwrap();
    let clone = store.create_branch("fix", None).unwrap().table("t").unwrap();
    table.upsert_rows(&[item(1, 1.5), item(2, 1.5), item(3, 0.5)]).unwrap();
    clone.upsert_rows(&[item(1, 1.5), item(2, 2.5), item(3, 0.5)]).unwrap();

    let changed: Vec<Item> = clone.diff("main", None).unwrap().into_rows().map(Result::unwrap).collect();
    assert_eq!(changed, [item(2, 1.5), item(2, 2.5)]);
    assert!(store.merge_branch("fix").unwrap_err().to_string().contains("1 row (id = 2)"));
}

#[test]
fn updates_over_many_partitions_keep_their_origins() {
    let store = Site::new(small_files()).open();
    let table = store.create_table(TableDef::new("t", pair_schema()).partition_by("id")).unwrap();
    table.append(pairs((0..20).map(|id| (id, 0)))).unwrap();
    let branch = store.create_branch("fix", None).unwrap();
    branch.table("t").unwrap().update([("v", "v + 1")], "true").unwrap();
    table.delete("id < 3").unwrap();
    for _ in 0..2 {
        assert!(store.merge_branch("fix").unwrap_err().to_string().contains("3 rows"));
        branch.compact().unwrap();
    }
}

#[test]
fn a_revert_looks_past_versions_that_only_its_table_has_lost() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let other = store.create_table(TableDef::new("other", pair_schema())).unwrap();
    table.set_config("retention.age", "0s").unwrap();
    table.set_config("retention.commits", "0").unwrap();
    table.append(pairs([(1, 10)])).unwrap();
    store.tag("kept", None).unwrap();
    other.append(pairs([(2, 20)])).unwrap();
    let deleted = table.delete("id = 1").unwrap().version;
    store.vacuum().unwrap();
    store.revert(deleted).unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 10)]);
}

#[test]
fn a_retry_is_told_from_a_commit_key_of_other_work() {
    let store = Site::new(small_files()).open();
    let load = pair_table(&store).with_commit_key("load").append(pairs([(1, 10)])).unwrap().version;
    let other = store.create_table(TableDef::new("other", pair_schema())).unwrap();
    let later = other.append(pairs([(2, 20)])).unwrap().version;
    let keyed = |key| store.with_commit_key(key);
    let job = |key| {
        store.create_branch("fix", None).unwrap().table("t").unwrap().append(pairs([(3, 30)])).unwrap();
        let commit = keyed(key).merge_branch("fix").unwrap().commit;
        (commit.repeated, commit.key_used_elsewhere)
    };
    assert_eq!(job("load"), (true, true));
    assert_eq!(keyed("load").drop_branch("fix").unwrap_err().kind(), ErrorKind::InvalidInput);
    for _ in 0..2 {
        keyed("drop").drop_branch("fix").unwrap();
    }
    assert_eq!([job("merge"), job("merge")], [(false, false), (true, false)]);
    assert!(keyed("load").revert(later).unwrap().key_used_elsewhere);
    let undo = || keyed("undo").revert(load).map(|it| (it.repeated, it.key_used_elsewhere)).unwrap();
    assert_eq!([undo(), undo()], [(false, false), (true, false)]);
}
