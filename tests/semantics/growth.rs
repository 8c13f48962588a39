//! Many statements, reads, versions and partitions give the same answers as few, in few pieces and files.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use bergy::unstable::Task;
use bergy::{Assumption, ErrorKind, Operation, Store, Table, TableDef, Type};
use fastrand::Rng;

use crate::rows::{collect, pair_schema, pairs, pairs_in, sorted, sorted_pairs};
use crate::site::{Site, manual, pair_table, run_task, small_files};

fn keyed_table(store: &Store) -> Table {
    store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap()
}

fn pieces(table: &Table) -> u64 {
    let about = table.describe().unwrap();
    about.files + about.log_extents
}

#[test]
fn a_long_transaction_of_keyed_statements_keeps_few_pieces() {
    let store = Site::new(small_files()).open();
    keyed_table(&store).append(pairs((0..50).map(|id| (id, -1)))).unwrap();
    let mut expected: BTreeMap<i64, i64> = (0..50).map(|id| (id, -1)).collect();
    let mut rng = Rng::with_seed(1);
    let tx = store.begin().unwrap();
    let table = tx.table("t").unwrap();
    for step in 0..600 {
        let id = rng.i64(0..1000);
        match rng.u8(..8) {
            0 => {
                let deleted = table.delete(format!("id = {id}")).unwrap().rows_deleted;
                assert_eq!(deleted == 1, expected.remove(&id).is_some());
            }
            1..4 => {
                table.upsert(pairs([(id, step)])).unwrap();
                expected.insert(id, step);
            }
            _ => {
                assert_eq!(table.append(pairs([(id, step)])).is_err(), expected.contains_key(&id));
                expected.entry(id).or_insert(step);
            }
        }
        assert!(pieces(&table) <= 24, "{} pieces after {step} statements", pieces(&table));
    }
    tx.commit().unwrap();
    assert_eq!(sorted_pairs(store.table("t").unwrap().scan()), Vec::from_iter(expected));
}

#[test]
fn every_key_that_a_long_transaction_upserted_stays_guarded() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    for rival in [3, 1000] {
        let tx = store.begin().unwrap();
        for id in 0..100 {
            tx.table("t").unwrap().upsert_on(["id"], pairs([(id, 0)])).unwrap();
        }
        table.append(pairs([(rival, 1)])).unwrap();
        let broken = tx.commit().err().map(|error| error.conflict().unwrap().assumption);
        assert_eq!(broken, (rival == 3).then_some(Assumption::KeysUnchanged));
    }
}

#[test]
fn small_appends_past_their_share_of_memory_gather_in_few_files_and_keep_their_ids() {
    let site = Site::new(small_files());
    // Its small pieces may take 64 KiB, and the appends come to five times that.
    let store = site.open_with(&manual().memory_limit(1 << 20));
    pair_table(&store);
    let tx = store.begin().unwrap();
    let table = tx.table("t").unwrap();
    let append =
        |number: i64| table.append(pairs((50 * number..50 * (number + 1)).map(|id| (id, 0)))).unwrap();
    append(0);
    let seventh = collect(table.scan().filter("id = 7").select([""; 0]).with_row_ids().run().unwrap());
    for number in 1..400 {
        append(number);
    }
    assert_eq!(table.edit(Operation::Delete, seventh).unwrap().rows_deleted, 1);
    tx.commit().unwrap();

    assert!((1..=10).contains(&site.files("data").len()), "{} files", site.files("data").len());
    let in_order = (0..20_000).filter(|id| *id != 7).map(|id| (id, 0));
    assert!(pairs_in(store.table("t").unwrap().scan().run().unwrap()).into_iter().eq(in_order));
}

#[test]
fn one_broken_read_among_many_is_found() {
    let store = Site::new(small_files()).open();
    let table = keyed_table(&store);
    table.append(pairs((0..100).map(|id| (id, 1000 + id)))).unwrap();
    let cases = [
        ((50, 1050), None),
        ((7, 7), Some("id = 7")),
        ((60, 1025), Some("v = 1025")),
        ((22, 0), Some("v = 1022")),
        ((35, -1), None),
        ((36, 5000), Some("id = 36 AND v > 4000")),
        ((70, -5), Some("v < -1")),
        ((71, 2035), None),
        ((72, 2034), Some("v BETWEEN 2030 AND 2034")),
        ((73, 2040), Some("v BETWEEN 2040 AND 2044")),
    ];
    for (rival, broken) in cases {
        let tx = store.begin().unwrap();
        let own = tx.table("t").unwrap();
        let by_key = (0..20).map(|id| format!("id = {id}"));
        let by_value = (1020..1030).map(|v| format!("v = {v}"));
        let by_both = (30..40).map(|id| format!("id = {id} AND v > 4000"));
        let by_range = (200..210).map(|n| format!("id > 60 AND v BETWEEN {} AND {}", 10 * n, 10 * n + 4));
        for filter in by_key.chain(by_value).chain(by_both).chain(by_range).chain(["v < -1".to_owned()]) {
            own.scan().filter(filter).count().unwrap();
        }
        own.upsert(pairs([(99, 0)])).unwrap();
        table.upsert(pairs([(80, 80)])).unwrap();
        table.compact().unwrap();
        table.upsert(pairs([rival])).unwrap();
        match (tx.commit(), broken) {
            (Ok(_), None) => {}
            (Err(error), Some(filter)) => assert!(error.to_string().contains(filter), "{error}"),
            (outcome, _) => panic!("{rival:?}: {outcome:?}"),
        }
    }
}

#[test]
fn reads_by_an_expression_conflict_with_the_first_commit_that_touches_them() {
    let is_read = |(id, v): (i64, i64)| id % 200 < 5 || v % 200 >= 195;
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let store = Site::new(small_files()).open();
        let table = pair_table(&store);
        let mut rows: Vec<_> = (0..20).map(|id| (id, id)).collect();
        table.append(pairs(rows.clone())).unwrap();
        let tx = store.begin().unwrap();
        let own = tx.table("t").unwrap();
        for rest in 0..5 {
            own.scan().filter(format!("id % 200 = {rest}")).count().unwrap();
            own.scan().filter(format!("v % 200 = {}", 195 + rest)).count().unwrap();
        }
        own.append(pairs([(100, 100)])).unwrap();
        let mut first_touch = None;
        for step in 0..12 {
            let (commit, touched) = match rng.u8(..12) {
                0 => (table.add_column(&format!("c{step}"), Type::Int), Vec::new()),
                1 => (table.append(pairs(vec![(50, 50); 4000])), Vec::new()),
                2 => {
                    table.compact().unwrap();
                    continue;
                }
                3..5 => {
                    let id = rng.i64(0..20);
                    (table.delete(format!("id = {id}")), rows.extract_if(.., |row| row.0 == id).collect())
                }
                _ => {
                    let row = (rng.i64(20..1000), rng.i64(0..1000));
                    (table.append(pairs([row])), vec![row])
                }
            };
            first_touch = first_touch.or(touched.into_iter().any(is_read).then_some(commit.unwrap().version));
        }
        assert_eq!(
            tx.commit().err().map(|error| error.conflict().unwrap().version),
            first_touch,
            "seed {seed}"
        );
    }
}

#[test]
fn every_older_version_reads_the_same_from_a_newer_state() {
    let store = Site::new(small_files()).open();
    let table = keyed_table(&store);
    let mut rng = Rng::with_seed(2);
    let mut history = vec![(store.version().unwrap(), Vec::new())];
    for step in 0..60 {
        match rng.u8(..10) {
            0 => drop(run_task(&table, [Task::Flush, Task::Compact, Task::Fold][rng.usize(..3)])),
            1 => drop(table.restore(history[rng.usize(..history.len())].0).unwrap()),
            2..5 => drop(table.delete(format!("id % 7 = {}", rng.u8(..7))).unwrap()),
            _ => {
                let first = rng.i64(0..40);
                table.upsert(pairs((first..first + 9).map(|id| (id, step)))).unwrap();
            }
        }
        history.push((store.version().unwrap(), sorted_pairs(table.scan())));
        let (version, rows) = &history[rng.usize(..history.len())];
        assert_eq!(&sorted_pairs(table.scan().at(*version)), rows, "version {version}");
    }
}

/// Three commits, each with a row in each of 40 partitions of `v`.
fn scattered(store: &Store) -> Table {
    let table =
        store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"]).partition_by("v")).unwrap();
    for commit in 0..3 {
        table.append(pairs((0..40).map(|v| (100 * commit + v, v)))).unwrap();
    }
    table
}

#[test]
fn small_commits_over_many_partitions_share_extents() {
    let site = Site::new(small_files());
    scattered(&site.open());
    let store = site.open();
    let table = store.table("t").unwrap();
    let about = table.describe().unwrap();
    assert_eq!((about.log_extents, about.partitions), (3, 40));
    assert_eq!(sorted_pairs(table.scan().filter("v = 5")), [(5, 5), (105, 5), (205, 5)]);
    assert_eq!(table.append(pairs([(105, 9)])).unwrap_err().kind(), ErrorKind::Constraint);
    assert_eq!(table.delete("v >= 38").unwrap().rows_deleted, 6);
    assert_eq!(table.describe().unwrap().partitions, 38);

    // Both the rows that it replaces and its own are in shared extents.
    let overwrite = table.overwrite_partitions(pairs((10..30).map(|v| (1000 + v, v)))).unwrap();
    assert_eq!((overwrite.rows_added, overwrite.rows_deleted), (20, 60));
    let rows = sorted_pairs(table.scan());
    for piece in table.layout().unwrap().pieces {
        assert!(piece.spec.fields.is_empty() && piece.partition.is_empty());
    }

    let before = table.compact().map(|_| store.version().unwrap()).unwrap();
    let about = table.describe().unwrap();
    assert_eq!((about.files, about.log_extents, about.partitions), (38, 0, 38));
    assert_eq!(sorted_pairs(table.scan()), rows);
    assert_eq!(collect(table.changes(overwrite.version, Some(before.into())).unwrap()), []);
    assert!(store.verify().unwrap().damage.is_empty());
}

#[test]
fn a_partition_overwrite_conflicts_only_with_its_own_rows_of_a_shared_extent() {
    let store = Site::new(small_files()).open();
    let table = scattered(&store);
    for (partition, conflicts) in [(5, false), (25, true)] {
        let tx = store.begin().unwrap();
        tx.table("t").unwrap().overwrite_partitions(pairs([(9000, partition)])).unwrap();
        table.append(pairs((20..40).map(|v| (1000 * partition + v, v)))).unwrap();
        assert_eq!(tx.commit().is_err(), conflicts);
        table.delete("id = 9000").unwrap();
    }
}

#[test]
fn a_long_transaction_over_many_partitions_spills_each_row_to_its_own() {
    let store = Site::new(small_files()).open_with(&manual().memory_limit(1 << 20));
    store.create_table(TableDef::new("t", pair_schema()).partition_by("v")).unwrap();
    let rows = |number: i64| (0..200).map(move |row| (200 * number + row, row % 20));
    store
        .transact(|tx| (0..40).try_for_each(|number| tx.table("t")?.append(pairs(rows(number))).map(drop)))
        .unwrap();

    let table = store.table("t").unwrap();
    assert_eq!(sorted_pairs(table.scan()), sorted((0..40).flat_map(rows).collect()));
    let files: Vec<_> =
        table.layout().unwrap().pieces.into_iter().filter(|piece| piece.path.is_some()).collect();
    assert!((20..=80).contains(&files.len()), "{} files", files.len());
    for piece in files {
        let [Some(bergy::layout::Datum::Int(partition))] = piece.partition[..] else { panic!("{piece:?}") };
        let holds_only_it = |batch: &RecordBatch| {
            batch.column(1).as_primitive::<Int64Type>().values().iter().all(|v| *v == partition)
        };
        assert!(collect(piece.read().unwrap()).iter().all(holds_only_it));
    }
}

#[test]
fn statements_that_each_write_another_partition_share_pieces_and_keep_their_ids() {
    let store = Site::new(small_files()).open();
    let tx = store.begin().unwrap();
    let table =
        tx.create_table(TableDef::new("t", pair_schema()).primary_key(["id"]).partition_by("v")).unwrap();
    let mut doomed = Vec::new();
    for id in 0..300 {
        // Partitions come in no order, so the order of ids is not that of a scan.
        table.append(pairs([(id, id * 7 % 300)])).unwrap();
        if id % 10 == 3 {
            let row = table.scan().filter(format!("id = {id}")).select([""; 0]).with_row_ids();
            doomed.extend(collect(row.run().unwrap()));
        }
    }
    assert!(pieces(&table) <= 30, "{} pieces", pieces(&table));
    table.edit(Operation::Delete, doomed).unwrap();
    tx.commit().unwrap();
    let kept = (0..300).filter(|id| id % 10 != 3).map(|id| (id, id * 7 % 300));
    assert_eq!(sorted_pairs(store.table("t").unwrap().scan()), Vec::from_iter(kept));
}

#[test]
fn a_wide_table_in_little_memory_has_bounded_footers_and_compaction_comes_to_rest() {
    let store = Site::new(bergy::unstable::Tuning::default()).open_with(&manual().memory_limit(1 << 20));
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(0..4));
    let batch = RecordBatch::try_from_iter((0..2000).map(|at| (format!("c{at}"), column.clone()))).unwrap();
    let table = store.create_table(TableDef::new("t", batch.schema())).unwrap();
    table.append(vec![batch; 5]).unwrap();
    assert_eq!(table.describe().unwrap().files, 2);
    assert!(!run_task(&table, Task::Compact));
}
