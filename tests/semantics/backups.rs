//! Bringing a backup up to date.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bergy::unstable::{self, Disk};
use bergy::{ErrorKind, Index, Store, TableDef};
use bergy_tests::{Call, SimDisk, Tap, Verdict};

use crate::rows::{pair_schema, pairs, sorted_pairs};
use crate::site::{Layout, manual, pair_table, small_files, vacuum_to_head};

fn open(disk: &SimDisk, path: &str) -> Store {
    unstable::open(
        &manual().lock_timeout(Duration::from_millis(200)),
        path,
        Arc::new(disk.clone()),
        small_files(),
    )
    .unwrap()
}

fn assert_same(store: &Store, backup: &Store) {
    let history = |store: &Store| store.history().unwrap().map(Result::unwrap).collect::<Vec<_>>();
    let rows = |store: &Store| sorted_pairs(store.table("t").unwrap().scan());
    let cursors = |store: &Store| store.table("t").unwrap().cursors().unwrap();
    assert_eq!((history(backup), rows(backup)), (history(store), rows(store)));
    assert_eq!((backup.tags().unwrap(), cursors(backup)), (store.tags().unwrap(), cursors(store)));
    assert_eq!(backup.verify().unwrap().damage, []);
}

fn assert_refused(store: &Store, folder: &str, words: &str) {
    let error = store.update_backup(folder).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
}

#[test]
fn a_backup_follows_its_store_while_it_is_open() {
    let disk = SimDisk::new(0);
    let store = open(&disk, "/store");
    let table = pair_table(&store);
    store.update_backup("/backup").unwrap();
    let backup = open(&disk, "/backup");
    for round in 0..8 {
        table.append(pairs((0..400).map(|id| (id, round)))).unwrap();
        table.delete(format!("id % 8 = {round}")).unwrap();
        match round {
            1 => drop(table.cursor("uplink").unwrap()),
            2 => _ = store.tag("early", None).unwrap(),
            3 | 6 => drop((store.compact().unwrap(), vacuum_to_head(&store))),
            4 => drop(table.restore("early").unwrap()),
            5 => {
                store.delete_tag("early").unwrap();
                table.cursor("uplink").unwrap().delete().unwrap();
            }
            _ => {}
        }
        assert_eq!(store.update_backup("/backup").unwrap(), store.version().unwrap());
        assert_same(&store, &backup);
    }
    let data_files = |root: &str| disk.list(&Path::new(root).join("data")).unwrap();
    assert_eq!(data_files("/backup"), data_files("/store"));
    backup.table("t").unwrap().append(pairs([(1, 1)])).unwrap();
    backup.close().unwrap();
    assert_eq!(open(&disk, "/backup").verify().unwrap().damage, []);
}

#[test]
fn an_update_copies_only_what_is_new() {
    for tuning in [Default::default(), Layout::Parquet.tuning()] {
        let copied = Arc::new(AtomicUsize::new(0));
        let counted = copied.clone();
        let disk = Tap::new(SimDisk::new(0), move |io| {
            let is_payload = io.path.starts_with("/backup/data") || io.path.starts_with("/backup/log");
            counted.fetch_add(if is_payload && io.call == Call::Write { io.bytes } else { 0 }, SeqCst);
            Verdict::Proceed
        });
        let store = unstable::open(&manual(), "/store", Arc::new(disk), tuning).unwrap();
        let table = pair_table(&store);
        let update = || store.update_backup("/backup").map(|_| copied.swap(0, SeqCst)).unwrap();
        table.append(pairs((0..2000).map(|id| (id, id)))).unwrap();
        let first = update();
        table.append(pairs([(1, 1)])).unwrap();
        let second = update();
        assert!(0 < second && second < first / 10, "{second} bytes after {first}");
        assert_eq!(update(), 0);
    }
}

#[test]
fn an_update_starts_again_where_a_first_backup_was_cut_short() {
    let disk = SimDisk::new(0);
    let store = open(&disk, "/store");
    pair_table(&store).append(pairs([(1, 1)])).unwrap();
    store.backup("/backup").unwrap();
    // Payloads with no catalog at all may be what is left of somebody's store.
    disk.remove(Path::new("/backup/catalog.redb")).unwrap();
    assert_refused(&store, "/backup", "in use");
    disk.open(Path::new("/backup/catalog.new"), unstable::Mode::Create).unwrap();
    store.update_backup("/backup").unwrap();
    assert_same(&store, &open(&disk, "/backup"));
}

#[test]
fn an_update_refuses_a_folder_that_has_what_the_store_lacks() {
    let disk = SimDisk::new(0);
    let [store, other] = ["/store", "/other"].map(|path| open(&disk, path));
    let [table, _] = [&store, &other].map(pair_table);
    assert_refused(&store, "/other", "another store");
    assert_refused(&store, "/store", "written to");
    store.backup("/old").unwrap();
    table.append(pairs([(1, 1)])).unwrap();
    store.backup("/new").unwrap();

    let old = open(&disk, "/old");
    assert_refused(&old, "/new", "commits that this store lacks");
    old.table("t").unwrap().append(pairs([(2, 2), (3, 3)])).unwrap();
    assert_refused(&old, "/new", "commits that this store lacks");
    assert_refused(&store, "/old", "written to");
    assert_same(&store, &open(&disk, "/new"));

    // A store that was recovered from a backup goes on updating it.
    open(&disk, "/new").backup("/recovered").unwrap();
    let recovered = open(&disk, "/recovered");
    recovered.table("t").unwrap().append(pairs([(4, 4)])).unwrap();
    recovered.update_backup("/new").unwrap();
    assert_same(&recovered, &open(&disk, "/new"));
}

#[test]
fn an_update_takes_nothing_from_a_reader_of_the_backup() {
    let disk = SimDisk::new(0);
    let store = open(&disk, "/store");
    let table = pair_table(&store);
    table.append(pairs([(1, 1)])).unwrap();
    store.backup("/backup").unwrap();
    let snapshot = open(&disk, "/backup").snapshot().unwrap();
    table.overwrite(pairs([(2, 2)])).unwrap();
    store.update_backup("/backup").unwrap();
    vacuum_to_head(&store);
    assert_eq!(store.update_backup("/backup").unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(sorted_pairs(snapshot.table("t").unwrap().scan()), [(1, 1)]);
    drop(snapshot);
    store.update_backup("/backup").unwrap();
    assert_same(&store, &open(&disk, "/backup"));
}

#[test]
fn an_update_minds_a_reader_whose_version_has_expired_for_one_table_and_then_for_another() {
    let disk = SimDisk::new(0);
    let store = open(&disk, "/store");
    let table = pair_table(&store);
    let brief = store.create_table(TableDef::new("brief", pair_schema())).unwrap();
    let shorten = |table: &bergy::Table| {
        table.set_config("retention.age", "0").and(table.set_config("retention.commits", "0")).unwrap();
        table.overwrite(pairs([(2, 2)])).and(store.vacuum()).unwrap();
    };
    let version = table.append(pairs([(1, 1)])).unwrap().version;
    shorten(&brief);
    store.update_backup("/backup").unwrap();
    let snapshot = open(&disk, "/backup").snapshot_at(version).unwrap();
    shorten(&table);
    assert_eq!(store.update_backup("/backup").unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(sorted_pairs(snapshot.table("t").unwrap().scan()), [(1, 1)]);
}

#[test]
fn a_backup_has_branches_and_shares_files_as_its_store_does() {
    let disk = SimDisk::new(0);
    let store =
        unstable::open(&manual(), "/store", Arc::new(disk.clone()), Layout::Parquet.tuning()).unwrap();
    let table = pair_table(&store);
    table.add_index(Index::on(["v"])).and(table.append(pairs([(1, 1), (2, 2)]))).unwrap();
    let alone = store.verify().unwrap();
    table.clone_as("copy", None).unwrap();
    let on_branch = store.create_branch("fix", None).unwrap().table("t").unwrap();
    assert_eq!(store.verify().unwrap(), alone, "a shared file is checked once");
    assert_eq!(store.backup("/backup").unwrap(), store.version().unwrap());
    on_branch.append(pairs([(3, 3)])).unwrap();
    for _ in 0..2 {
        assert_eq!(store.update_backup("/backup").unwrap(), store.version().unwrap());
    }

    let data_files = |root: &str| disk.list(&Path::new(root).join("data")).unwrap();
    assert_eq!((data_files("/backup"), data_files("/backup").len()), (data_files("/store"), 4));
    open(&disk, "/backup").backup("/recovered").unwrap();
    let recovered = open(&disk, "/recovered");
    recovered.merge_branch("fix").unwrap();
    assert_eq!(sorted_pairs(recovered.table("t").unwrap().scan().filter("v = 3")), [(3, 3)]);

    store.drop_branch("fix").and(store.vacuum()).and(store.update_backup("/backup")).unwrap();
    assert_eq!((data_files("/backup").len(), open(&disk, "/backup").branches().unwrap()), (2, vec![]));

    store.create_branch("late", None).unwrap();
    disk.remove(&table.layout().unwrap().pieces[0].path.clone().unwrap()).unwrap();
    let touched = store.verify().unwrap().damage.remove(0).tables;
    assert_eq!(Vec::from_iter(touched.iter().map(|table| &table.name)), ["t", "copy", "copy@late", "t@late"]);
}
