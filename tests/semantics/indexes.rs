//! Index files and automatic ids on the disk. What indexes and constraints mean is in `constraints.txt`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bergy::arrow_array::{Int64Array, RecordBatch};
use bergy::unstable::{self, Task};
use bergy::{ErrorKind, Index, Input, Operation, Store, Table, TableDef, Type, lit};
use bergy_tests::Loss;

use crate::rows::{collect, pair_schema, pairs, pairs_in, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table, run_task, small_files, vacuum_to_head};

/// The files in `data/` that are not pieces of `table`.
fn index_files(dir: &Path, table: &Table) -> Vec<PathBuf> {
    let pieces = table.layout().unwrap().pieces;
    let files = dir.join("data").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| !pieces.iter().any(|piece| piece.path.as_ref() == Some(file))).collect()
}

fn values(values: std::ops::Range<i64>) -> RecordBatch {
    pairs(values.map(|v| (0, v))).project(&[1]).unwrap()
}

fn numbered(store: &Store) -> Table {
    store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"]).auto_id("id")).unwrap()
}

#[test]
fn an_index_is_a_file_that_filters_read_and_upkeep_knows() {
    let dir = tempfile::tempdir().unwrap();
    let [path, backup, rescued] = ["store", "backup", "rescued"].map(|name| dir.path().join(name));
    let store = manual().open(&path).unwrap();
    let table = pair_table(&store);
    table.append(pairs((0..1000).map(|id| (id, -id)))).unwrap();
    run_task(&table, Task::Flush);
    let before = table.describe().unwrap();
    table.add_index(Index::unique(["v"])).unwrap();
    vacuum_to_head(&store);
    let [index] = &index_files(&path, &table)[..] else { panic!("one index file is expected") };
    let after = table.describe().unwrap();
    assert_eq!(after.indexes, [Index::unique(["v"])]);
    assert_eq!(after.bytes - before.bytes, index.metadata().unwrap().len());
    store.backup(&backup).unwrap();
    store.close().unwrap();

    let mut bytes = std::fs::read(index).unwrap();
    bytes[100] ^= 1;
    std::fs::write(index, bytes).unwrap();
    let store = manual().open(&path).unwrap();
    let table = store.table("t").unwrap();
    assert_eq!(table.scan().filter("v = -7").count().unwrap_err().file(), Some(&**index));
    assert_eq!(sorted_pairs(table.scan().filter("v > -2")), [(0, 0), (1, -1)]);
    assert_eq!(&store.verify().unwrap().damage[0].file, index);

    assert_eq!(manual().rescue(&path, &rescued).unwrap().tables.len(), 1);
    for copy in [backup, rescued] {
        let store = manual().open(copy).unwrap();
        let table = store.table("t").unwrap();
        assert_eq!(sorted_pairs(table.scan().filter("v = -7")), [(7, -7)]);
        assert_eq!(table.append(pairs([(1000, -7)])).unwrap_err().kind(), ErrorKind::Constraint);
    }

    table.drop_index(["v"]).unwrap();
    vacuum_to_head(&store);
    assert_eq!(index_files(&path, &table), [""; 0].map(PathBuf::from));
    assert_eq!(table.describe().unwrap().bytes, before.bytes);
    assert_eq!(store.verify().unwrap().damage, []);
}

#[test]
fn maintenance_indexes_a_file_that_was_written_beside_the_new_index() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    let table = pair_table(&store);
    let writer = store.begin().unwrap();
    writer.table("t").unwrap().append(pairs([(1, 1), (2, 2)])).unwrap();
    table.add_index(Index::on(["v"])).unwrap();
    writer.commit().unwrap();
    assert_eq!(site.files("data").len(), 1);

    unstable::maintain(&store).unwrap();
    let settled = store.version().unwrap();
    unstable::maintain(&store).unwrap();
    assert_eq!(store.version().unwrap(), settled);
    vacuum_to_head(&store);
    assert_eq!(site.files("data").len(), 2);
}

#[test]
fn index_files_are_durable_when_their_commit_returns() {
    let tuning = Layout::Parquet.tuning();
    let site = Site::new(tuning);
    let store = site.open();
    let table = pair_table(&store);
    let files_after_a_cut = || {
        let disk = Arc::new(site.disk.power_cut(Loss::All, 0));
        let store = unstable::open(&manual(), store.path(), disk, tuning).unwrap();
        assert_eq!(store.verify().unwrap().damage, []);
        assert_eq!(sorted_pairs(store.table("t").unwrap().scan().filter("v = 2")), [(2, 2)]);
        site.files("data").len()
    };
    table.append(pairs([(1, 1), (2, 2)])).unwrap();
    table.add_index(Index::on(["v"])).unwrap();
    assert_eq!(files_after_a_cut(), 2);
    table.append(pairs([(3, 3)])).unwrap();
    assert_eq!(files_after_a_cut(), 4);
}

#[test]
fn a_large_write_is_checked_against_a_unique_index() {
    const ROWS: i64 = 70_000;
    let site = Site::new(small_files());
    let store = site.open();
    let table = pair_table(&store);
    table.append(pairs((0..ROWS).map(|id| (id, 2 * id)))).unwrap();
    table.append(pairs([(-1, -2)])).unwrap();
    table.add_index(Index::unique(["v"])).unwrap();
    let odd = |last: i64| pairs((0..ROWS).map(|id| (id, 2 * id + 1)).chain([(0, last)]));
    for (last, problem) in
        [(8, "already has a row with v = 8"), (-2, "v = -2"), (9, "v = 9 would be written twice")]
    {
        let error = table.append(odd(last)).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
    assert_eq!(table.append(odd(-1)).unwrap().rows_added, ROWS as u64 + 1);
}

#[test]
fn a_stream_that_outgrows_memory_gets_consecutive_ids_in_its_order() {
    const BATCH: i64 = 3000;
    let site = Site::new(small_files());
    let store = site.open_with(&manual().memory_limit(1 << 20));
    let table = numbered(&store);
    let batches = (0..16).map(|number| {
        // Another writer takes an id while the stream is being read.
        table.append(values(-1..0)).map(|_| values(number * BATCH..(number + 1) * BATCH))
    });
    assert_eq!(table.append(Input::stream(batches)).unwrap().first_id, Some(17));
    let rows = pairs_in(table.scan().filter("v >= 0").run().unwrap());
    assert!(rows.into_iter().eq((0..16 * BATCH).map(|v| (v + 17, v))));
}

#[test]
fn handles_that_share_no_memory_take_different_ids() {
    let dir = tempfile::tempdir().unwrap();
    numbered(&Store::open(dir.path()).unwrap());
    let write = || {
        let store = Store::open(dir.path()).unwrap();
        let table = store.table("t").unwrap();
        let ids: Vec<_> = (0..20).map(|_| table.append(values(0..2)).unwrap().first_id.unwrap()).collect();
        assert!(ids.is_sorted());
        ids
    };
    let writers =
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(write)).map(|one| one.join().unwrap()));
    assert_eq!(BTreeSet::from_iter(writers.concat()), (1..120).step_by(2).collect());
}

#[test]
fn no_committed_id_comes_again_after_a_power_cut() {
    let site = Site::new(small_files());
    let store = site.open();
    let table = numbered(&store);
    let keyed = table.with_commit_key("first");
    assert_eq!(keyed.append(values(0..3)).unwrap().first_id, Some(1));
    assert_eq!(keyed.append(values(0..3)).unwrap().first_id, Some(1));
    table.append(values(0..2)).unwrap();
    table.delete("id > 1").unwrap();
    for (loss, seed) in [(Loss::All, 0), (Loss::Some, 1), (Loss::Some, 2), (Loss::Some, 3)] {
        let disk = Arc::new(site.disk.power_cut(loss, seed));
        let store = unstable::open(&manual(), store.path(), disk, small_files()).unwrap();
        assert_eq!(store.table("t").unwrap().append(values(0..1)).unwrap().first_id, Some(6));
    }
}

#[test]
fn a_merge_a_replace_and_a_change_of_type_keep_the_rules() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    let table = numbered(&store);
    table.add_index(Index::unique(["v"])).unwrap();
    table.add_check("small", "v < 9").unwrap();
    let insert = |rows| table.merge(rows).on(["v"]).when_not_matched_insert(lit(true)).execute();
    assert_eq!(insert(values(1..3)).unwrap().first_id, Some(1));
    assert_eq!(insert(values(2..4)).unwrap().first_id, Some(3));
    for refused in [
        insert(values(9..10)),
        table.replace(pairs([(1, 1), (2, 1)])),
        table.change_type("v", Type::Double, Some(lit(1))),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Constraint);
    }
    table.change_type("v", Type::Double, None).unwrap();
    assert_eq!(table.scan().filter("v = 2").count().unwrap(), 1);
    assert_eq!(table.append(values(2..3)).unwrap_err().kind(), ErrorKind::Constraint);
}

#[test]
fn evolving_adds_the_rules_that_a_table_lacks() {
    let site = Site::new(small_files());
    let store = site.open();
    numbered(&store).append(values(1..3)).unwrap();
    let newer = |check| {
        let definition = TableDef::new("t", pair_schema()).auto_id("id").index(Index::unique(["v"]));
        store.create_table(definition.check("range", check).evolve())
    };
    assert_eq!(newer("v > 1").unwrap_err().kind(), ErrorKind::Constraint);
    newer("v > 0").unwrap();
    let table = newer("v < 9").unwrap();
    let version = store.version().unwrap();
    newer("v < 9").unwrap();
    assert_eq!(store.version().unwrap(), version);
    let described = table.describe().unwrap();
    assert_eq!(described.checks, [("range".to_owned(), "v < 9".to_owned())]);
    assert_eq!(described.indexes, [Index::unique(["v"])]);
}

#[test]
fn an_edit_numbers_no_row_that_it_replaces() {
    let store = Site::new(small_files()).open();
    numbered(&store).append(values(0..1)).unwrap();
    let tx = store.begin().unwrap();
    let table = tx.table("t").unwrap();
    let without_id = collect(table.scan().select(["v"]).with_row_ids().run().unwrap());
    assert_eq!(table.edit(Operation::Update, without_id).unwrap_err().kind(), ErrorKind::Constraint);
    assert_eq!(table.edit(Operation::Merge, values(1..2)).unwrap().first_id, Some(2));
}

#[test]
fn clones_that_share_rows_index_each_its_own_default() {
    let store = Site::new(small_files()).open_with(&manual().memory_limit(1 << 20));
    let table = pair_table(&store);
    table.append(pairs([(1, 1)])).unwrap();
    // So many keys are compared by their indexes first.
    let codes =
        RecordBatch::try_from_iter([("code", Arc::new(Int64Array::from_iter_values(0..6000)) as _)]).unwrap();
    for (name, default, refusal) in [("free", -1, None), ("taken", 7, Some(ErrorKind::Constraint))] {
        let clone = table.clone_as(name, None).unwrap();
        clone.add_column_with_default("code", Type::Long, default).unwrap();
        clone.add_index(Index::unique(["code"])).unwrap();
        assert_eq!(clone.append(&codes).err().map(|error| error.kind()), refusal);
    }
}
