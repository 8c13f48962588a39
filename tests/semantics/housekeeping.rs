//! What vacuum, verify and backup do to the directory, and how retention follows the clock.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bergy::unstable::{self, Disk, OsDisk};
use bergy::{ErrorKind, Options, Store, TableDef, Version};
use tempfile::tempdir;

use crate::rows::{pair_schema, pairs, sorted_pairs};
use crate::site::{Layout, Site, head_only, manual, pair_table, vacuum_to_head};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn open(path: &Path, layout: Layout) -> Store {
    unstable::open(&manual(), path, Arc::new(OsDisk), layout.tuning()).unwrap()
}

/// Every file under `root`, by relative path.
pub fn contents(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(contents(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[test]
fn a_deleted_row_leaves_the_disk_after_compact_and_vacuum() {
    const SECRET: i64 = 0x7365_6372_6574_2121;
    for layout in Layout::ALL {
        let dir = tempdir().unwrap();
        let store = open(dir.path(), layout);
        let table = pair_table(&store);
        let bystander = store.create_table(TableDef::new("bystander", pair_schema())).unwrap();
        bystander.append(pairs([(1, 1), (2, 2)])).unwrap();
        bystander.delete("id = 1").unwrap();
        table.append(pairs([(1, 1), (2, SECRET), (3, 3)])).unwrap();
        layout.settle(&table);
        // As the column's greatest value it stands uncompressed in a Parquet file's statistics.
        let holders = || {
            let files = ["data", "log"].iter().flat_map(|folder| contents(&dir.path().join(folder)));
            files.filter(|(_, bytes)| bytes.windows(8).any(|it| it == SECRET.to_le_bytes())).count()
        };
        assert!(holders() > 0, "{layout:?}");
        table.delete("id = 2").unwrap();
        store.compact().unwrap();
        vacuum_to_head(&store);
        assert_eq!(holders(), 0, "{layout:?}");
        assert_eq!(sorted_pairs(table.scan()), [(1, 1), (3, 3)]);
    }
}

#[cfg(unix)]
#[test]
fn vacuum_spares_live_and_foreign_files_however_the_path_is_spelled() {
    let dir = tempdir().unwrap();
    let root = dir.path().join("store");
    pair_table(&open(&root, Layout::Parquet)).append(pairs([(0, 0)])).unwrap();
    let foreign = ["notes.txt", "data/notes.txt", "data/mine.parquet", "log/today.log"];
    foreign.iter().for_each(|name| fs::write(root.join(name), "keep me").unwrap());
    std::os::unix::fs::symlink(&root, dir.path().join("link")).unwrap();
    let up: PathBuf = std::env::current_dir().unwrap().components().skip(1).map(|_| "..").collect();
    let relative = Path::new(".").join(up).join(root.strip_prefix("/").unwrap());
    for (n, path) in [dir.path().join("store/"), relative, dir.path().join("link")].iter().enumerate() {
        let store = open(path, if n == 1 { Layout::Log } else { Layout::Parquet });
        store.table("t").unwrap().append(pairs([(n as i64 + 1, 0)])).unwrap();
        vacuum_to_head(&store);
        assert_eq!(sorted_pairs(store.table("t").unwrap().scan()).len(), n + 2);
        assert!(store.verify().unwrap().damage.is_empty());
        assert!(foreign.iter().all(|name| root.join(name).exists()));
    }
}

#[test]
fn a_copy_shares_nothing_with_its_original() {
    for layout in [Layout::Log, Layout::Parquet] {
        let dir = tempdir().unwrap();
        let (original, copy) = (dir.path().join("one"), dir.path().join("two é #1"));
        pair_table(&open(&original, layout)).append(pairs([(1, 1), (2, 2)])).unwrap();
        let before = contents(&original);
        for folder in ["data", "log"] {
            fs::create_dir_all(copy.join(folder)).unwrap();
        }
        before.iter().for_each(|(name, bytes)| fs::write(copy.join(name), bytes).unwrap());
        let store = open(&copy, layout);
        store.table("t").unwrap().update([("v", "v + 1")], "id = 2").unwrap();
        store.compact().unwrap();
        assert!(vacuum_to_head(&store).files_removed > 0);
        assert_eq!(sorted_pairs(store.table("t").unwrap().scan()), [(1, 1), (2, 3)]);
        assert!(contents(&original) == before);
    }
}

#[test]
fn vacuum_says_what_it_freed_and_what_holds_the_rest() {
    let dir = tempdir().unwrap();
    let store = open(dir.path(), Layout::Parquet);
    let table = pair_table(&store);
    let write = |rows: i64| {
        table.overwrite(pairs((0..rows).map(|id| (id, id)))).unwrap();
        table.layout().unwrap().pieces[0].bytes
    };
    let free = write(1);
    let tagged = write(10);
    store.tag("kept", None).unwrap();
    let read = write(20);
    let reader = store.snapshot().unwrap();
    let retained = write(30);
    write(40);

    let before = contents(&dir.path().join("data"));
    let forecast = store.vacuum_with(head_only().keep(2).dry_run(true)).unwrap();
    assert!(contents(&dir.path().join("data")) == before);
    assert_eq!(table.scan().at(Version(2)).count().unwrap(), 1);
    let report = store.vacuum_with(head_only().keep(2)).unwrap();
    for it in [forecast, report] {
        assert_eq!((it.versions_expired, it.files_removed), (3, 1));
        assert_eq!((it.held_by_tags, it.held_by_readers, it.held_by_retention), (tagged, read, retained));
    }
    assert_eq!(forecast.bytes_freed, free);
    assert!(report.bytes_freed >= free, "what the catalog shrank by comes on top");

    drop(reader);
    store.delete_tag("kept").unwrap();
    let report = vacuum_to_head(&store);
    assert!(report.files_removed == 3 && report.bytes_freed >= tagged + read + retained, "{report:?}");
    assert_eq!((report.held_by_tags, report.held_by_readers, report.held_by_retention), (0, 0, 0));
}

#[test]
fn verify_names_the_file_the_table_and_the_versions() {
    let dir = tempdir().unwrap();
    let store = open(dir.path(), Layout::Parquet);
    let table = pair_table(&store);
    let first = table.append(pairs([(1, 1)])).unwrap().version;
    let file = table.layout().unwrap().pieces[0].path.clone().unwrap();
    let last = table.append(pairs([(2, 2)])).unwrap().version;
    table.overwrite(pairs([(3, 3)])).unwrap();
    let report = store.verify().unwrap();
    assert!(report.damage.is_empty() && report.files >= 3 && report.bytes > 0, "{report:?}");
    store.close().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[10] ^= 1;
    fs::write(&file, bytes).unwrap();

    let store = open(dir.path(), Layout::Parquet);
    let damage = store.verify().unwrap().damage;
    let ([found], [touched]) = (&damage[..], &damage[0].tables[..]) else { panic!("{damage:?}") };
    assert_eq!(found.file.file_name(), file.file_name());
    assert_eq!((touched.name.as_str(), touched.first, touched.last), ("t", first, last));
    assert_eq!(sorted_pairs(store.table("t").unwrap().scan()), [(3, 3)]);
}

#[test]
fn a_backup_keeps_history_tags_settings_and_commit_keys() {
    for layout in Layout::ALL {
        let dir = tempdir().unwrap();
        let store = open(&dir.path().join("store"), layout);
        let table = pair_table(&store);
        let first = table.with_commit_key("load").append(pairs([(1, 1), (2, 2)])).unwrap();
        store.tag("first", None).unwrap();
        table.delete("id = 1").unwrap();
        layout.settle(&table);
        store.set_config("retention.age", "forever").unwrap();
        let reader = Options::new().read_only(true).open(store.path()).unwrap();
        reader.backup(dir.path().join("copy")).unwrap();
        table.delete("true").unwrap();

        let copy = open(&dir.path().join("copy"), layout);
        assert_eq!(sorted_pairs(copy.table("t").unwrap().scan()), [(2, 2)]);
        assert_eq!(sorted_pairs(copy.table("t").unwrap().scan().at("first")), [(1, 1), (2, 2)]);
        assert_eq!(copy.config().unwrap(), store.config().unwrap());
        assert_eq!(copy.find_commit("load").unwrap().unwrap().version, first.version);
    }
}

/// A step of the clock counts for at most a day, so the store must see each day go by.
fn pass_days(site: &Site, store: &Store, days: u32) {
    for _ in 0..days {
        site.disk.advance(DAY);
        store.vacuum().unwrap();
    }
}

#[test]
fn a_version_expires_once_it_is_a_week_old_and_not_among_the_newest_hundred() {
    let site = Site::new(Layout::Log.tuning());
    let store = site.open();
    let table = pair_table(&store);
    let versions: Vec<Version> = (0..102).map(|n| table.append(pairs([(n, n)])).unwrap().version).collect();
    let count = |n: usize| table.scan().at(versions[n]).count().map_err(|error| error.kind());
    pass_days(&site, &store, 6);
    site.disk.advance(DAY - Duration::from_secs(1));
    assert_eq!(store.vacuum().unwrap().versions_expired, 0);
    site.disk.advance(Duration::from_secs(2));
    store.vacuum().unwrap();
    assert_eq!((count(1), count(2)), (Err(ErrorKind::Expired), Ok(3)));
    assert_eq!(store.history().unwrap().count(), 100);
}

#[test]
fn commit_keys_have_their_own_retention() {
    let site = Site::new(Layout::Log.tuning());
    let store = site.open();
    let table = pair_table(&store).with_commit_key("load");
    table.append(pairs([(1, 1)])).unwrap();
    for (days, repeated) in [(29, true), (2, false)] {
        pass_days(&site, &store, days);
        vacuum_to_head(&store);
        assert_eq!(table.append(pairs([(1, 1)])).unwrap().repeated, repeated);
    }
}

#[test]
fn time_travel_finds_the_newest_version_not_after_a_time() {
    let site = Site::new(Layout::Log.tuning());
    let store = site.open();
    let table = pair_table(&store);
    let start = site.disk.now();
    for n in 1..=3 {
        site.disk.set_time(start + DAY * n);
        table.with_message(format!("day {n}")).append(pairs([(n.into(), 0)])).unwrap();
    }
    let newest = store.history().unwrap().next().unwrap().unwrap();
    assert_eq!((newest.time, newest.message.as_deref()), (start + DAY * 3, Some("day 3")));
    let count = |at: &str| table.scan().at(at).count().map_err(|error| error.kind());
    assert_eq!(table.scan().at(start + DAY * 2).count().unwrap(), 2);
    assert_eq!(count("2026-01-02T23:59:59"), Ok(1));
    assert_eq!(count("2026-01-02T23:59:59-01:00"), Ok(2));
    assert_eq!(count("2040-01-01"), Ok(3));
    assert_eq!(count("2025-12-31"), Err(ErrorKind::NotFound));

    // A time that falls in a hole must not quietly give the tagged version before it.
    store.tag("first", Some("2026-01-02".into())).unwrap();
    vacuum_to_head(&store);
    assert_eq!(count("first"), Ok(1));
    assert_eq!(count("2026-01-03T12:00:00"), Err(ErrorKind::Expired));
}

#[test]
fn time_travel_sees_through_expired_maintenance() {
    let site = Site::new(Layout::Log.tuning());
    let store = site.open();
    let table = pair_table(&store);
    let start = site.disk.now();
    table.append(pairs([(1, 0)])).unwrap();
    site.disk.set_time(start + DAY);
    table.compact().unwrap();
    site.disk.set_time(start + DAY * 3);
    table.append(pairs([(2, 0)])).unwrap();
    assert_eq!(store.vacuum_with(head_only().keep(100)).unwrap().versions_expired, 1);
    assert_eq!(table.scan().at(start + DAY * 2).count().unwrap(), 1);
}

#[test]
fn order_is_by_number_when_the_clock_jumps_back() {
    let site = Site::new(Layout::Log.tuning());
    let store = site.open();
    let table = pair_table(&store);
    table.append(pairs([(1, 1)])).unwrap();
    site.disk.set_time(std::time::UNIX_EPOCH);
    let last = table.overwrite(pairs([(2, 2)])).unwrap().version;
    assert_eq!(store.history().unwrap().next().unwrap().unwrap().version, last);
    store.vacuum().unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(2, 2)]);
    assert_eq!(store.history().unwrap().count(), 3);
}

#[test]
fn vacuum_shrinks_the_catalog() {
    let site = Site::new(Layout::Log.tuning());
    let store = site.open();
    let table = pair_table(&store).with_message("m".repeat(4000));
    (0..400).for_each(|n| _ = table.overwrite(pairs([(n, n)])).unwrap());
    let catalog_len = || site.disk.map(Path::new("/store/catalog.redb")).unwrap().len() as u64;
    let before = catalog_len();
    let report = vacuum_to_head(&store);
    assert!(catalog_len() < before / 2, "{before} bytes became {}", catalog_len());
    assert!(report.bytes_freed >= before - catalog_len());
}
