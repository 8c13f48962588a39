//! What happens around an open store: its files are moved, removed or replaced, and other users and mounts meet it.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bergy::unstable::{Disk, Mode, Sharing};
use bergy::{ErrorKind, Store};
use bergy_tests::{Call, SimDisk, Tap, Verdict};

use crate::sample::{self, MANY, STORE, everything, ids, rows, table};
use crate::state;

fn stocked(disk: &SimDisk, path: &str, exclusive: bool) -> Store {
    let store = sample::open(disk, path, &sample::options().exclusive(exclusive)).unwrap();
    let table = store.create_table(table("t")).unwrap();
    table.append(rows(0..MANY, "large")).and(table.append(rows(-1..0, "small"))).unwrap();
    store
}

fn contents(disk: &SimDisk, folder: &str) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let files = disk.files().into_iter().filter(|path| path.starts_with(folder));
    files.map(|path| (path.clone(), disk.map(&path).unwrap().to_vec())).collect()
}

fn assert_refused<T: std::fmt::Debug>(outcome: bergy::Result<T>) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Io && error.to_string().contains("moved, removed or replaced"),
        "{error}"
    );
}

#[test]
fn a_handle_on_a_moved_or_replaced_store_commits_nothing_and_touches_no_file() {
    for (exclusive, is_replaced) in [(false, false), (false, true), (true, true)] {
        let disk = SimDisk::new(0);
        let store = stocked(&disk, STORE, exclusive);
        let table = store.table("t").unwrap();
        stocked(&disk, "/plant/new", false).close().unwrap();
        disk.rename(Path::new(STORE), Path::new("/plant/old")).unwrap();
        if is_replaced {
            disk.rename(Path::new("/plant/new"), Path::new(STORE)).unwrap();
        }
        let before = contents(&disk, STORE);
        assert_refused(table.append(rows(100..101, "lost")));
        assert_refused(table.append(rows(100..100 + MANY, "lost")));
        assert_refused(store.tag("lost", None));
        assert_refused(store.vacuum_with(everything()));
        assert_refused(table.count());
        store.close().unwrap();
        assert!(contents(&disk, STORE) == before);
        let moved = sample::open(&disk, "/plant/old", &sample::options()).unwrap();
        assert_eq!(ids(&moved.table("t").unwrap()).unwrap(), Vec::from_iter(-1..MANY));
    }
}

#[test]
fn no_commit_is_acknowledged_into_a_file_that_was_removed_or_replaced() {
    for ending in ["lock", "catalog.redb", ".log", ".parquet"] {
        for is_replaced in [false, true] {
            let disk = SimDisk::new(0);
            let store = stocked(&disk, STORE, false);
            let known = disk.files();
            let transaction = store.begin().unwrap();
            transaction.table("t").unwrap().append(rows(100..100 + MANY, "staged")).unwrap();
            let is_target = |path: &&std::path::PathBuf| {
                path.to_str().unwrap().ends_with(ending) && (ending != ".parquet" || !known.contains(path))
            };
            let files = disk.files();
            let path = files.iter().rfind(is_target).unwrap();
            let bytes = disk.map(path).unwrap();
            disk.remove(path).unwrap();
            if is_replaced {
                sample::put(&disk, path, if ending == ".parquet" { &[] } else { &bytes });
            }
            assert_refused(transaction.commit());
        }
    }
}

#[test]
fn a_store_that_is_overwritten_in_place_by_its_backup_refuses_its_old_handle() {
    let disk = SimDisk::new(0);
    let store = stocked(&disk, STORE, false);
    store.backup("/backup").unwrap();
    let catalog = disk.map(Path::new("/backup/catalog.redb")).unwrap();
    sample::put(&disk, &Path::new(STORE).join("catalog.redb"), &catalog);
    assert!(store.create_table(table("lost")).is_err());
    drop(store);
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    assert_eq!(store.table_names().unwrap(), ["t"]);
    state::verify(&store).unwrap();
}

#[test]
fn the_unsynced_files_can_be_removed_at_any_time() {
    let disk = SimDisk::new(0);
    let (first, second) =
        (stocked(&disk, STORE, false), sample::open(&disk, STORE, &sample::options()).unwrap());
    for (id, store) in (MANY..).zip([&second, &first, &first, &second]) {
        for name in ["recent.redb", "published", "reserve"] {
            disk.remove(&Path::new(STORE).join(name)).unwrap();
        }
        store.table("t").unwrap().append(rows(id..id + 1, "more")).unwrap();
        for reader in [&first, &second] {
            assert_eq!(ids(&reader.table("t").unwrap()).unwrap(), Vec::from_iter(-1..=id));
        }
    }
}

#[test]
fn a_vacuum_frees_the_space_that_an_idle_reader_has_mapped() {
    let disk = SimDisk::new(0);
    let store = stocked(&disk, STORE, false);
    let reader = sample::open(&disk, STORE, &sample::options()).unwrap();
    ids(&reader.table("t").unwrap()).unwrap();
    let data =
        disk.files().into_iter().find(|path| path.extension().is_some_and(|it| it == "parquet")).unwrap();
    let file = disk.open(&data, Mode::Read).unwrap();
    store.drop_table("t").unwrap();
    assert!(store.vacuum_with(everything()).unwrap().files_removed > 0);
    assert_eq!(file.len().unwrap(), 0);
}

#[test]
fn on_windows_a_vacuum_passes_over_a_mapped_file_and_takes_it_later() {
    let disk = SimDisk::new(0);
    disk.act_as_windows();
    let store = stocked(&disk, STORE, false);
    let reader = sample::open(&disk, STORE, &sample::options()).unwrap();
    ids(&reader.table("t").unwrap()).unwrap();
    store.table("t").unwrap().overwrite(rows(0..MANY, "second")).and(store.drop_table("t")).unwrap();
    let data_files_after_vacuum = || {
        store.vacuum_with(everything()).unwrap();
        disk.list(&Path::new(STORE).join("data")).unwrap().len()
    };
    assert_eq!(data_files_after_vacuum(), 1);
    reader.close().unwrap();
    assert_eq!(data_files_after_vacuum(), 0);
}

#[test]
fn a_wait_for_a_writer_that_was_stopped_inside_redb_can_be_cancelled() {
    let disk = SimDisk::new(0);
    let writer = sample::open(&disk, STORE, &sample::options()).unwrap();
    writer.create_table(sample::table("t")).unwrap();
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    let asked = AtomicU32::new(0);
    let is_tenth = move || asked.fetch_add(1, Relaxed) % 10 == 9;
    let table = store.with_monitor(move |_| !is_tenth()).table("t").unwrap();
    // A writer holds redb's header like this, for a moment.
    let stopped = disk.open(&Path::new(STORE).join("recent.redb"), Mode::Write).unwrap();
    assert!(stopped.try_lock(0..320, Sharing::Exclusive).unwrap());
    assert_eq!(table.append(rows(0..1, "")).unwrap_err().kind(), ErrorKind::Interrupted);
}

/// No other process sees its pins, so a vacuum would take the files that it is reading.
#[test]
fn an_exclusive_reader_and_a_writer_keep_each_other_out() {
    let impatient = sample::options().lock_timeout(Duration::from_millis(10));
    let read_alone = |disk| sample::open(disk, STORE, &impatient.clone().exclusive(true).read_only(true));
    let write = |disk| sample::open(disk, STORE, &impatient)?.tag("written", None);

    let disk = SimDisk::new(0);
    let writer = stocked(&disk, STORE, false);
    assert_eq!(read_alone(&disk).err().unwrap().kind(), ErrorKind::Busy);
    let killed = disk.fork();
    writer.close().unwrap();
    let other = SimDisk::new(0);
    let _exclusive_writer = stocked(&other, STORE, true);
    let needs_repair = other.fork();

    for disk in [&disk, &killed, &needs_repair] {
        let reader = read_alone(disk).unwrap();
        assert_eq!(write(disk).unwrap_err().kind(), ErrorKind::Busy);
        reader.close().unwrap();
        write(disk).unwrap();
    }
}

#[test]
fn a_denied_read_is_not_damage() {
    let disk = SimDisk::new(0);
    stocked(&disk, STORE, false).close().unwrap();
    let denied = Tap::new(disk, |io| match io.call {
        Call::Map | Call::OpenRead if io.path.starts_with(Path::new(STORE).join("data")) => {
            Verdict::Fail(std::io::ErrorKind::PermissionDenied)
        }
        _ => Verdict::Proceed,
    });
    assert_eq!(
        sample::open(&denied, STORE, &sample::options()).unwrap().verify().unwrap_err().kind(),
        ErrorKind::Io
    );
}

#[test]
fn files_that_cannot_be_mapped_are_read() {
    let disk = SimDisk::new(0);
    stocked(&disk, STORE, false).close().unwrap();
    let no_addresses = Tap::new(disk, |io| match io.call {
        Call::Map => Verdict::Fail(std::io::ErrorKind::OutOfMemory),
        _ => Verdict::Proceed,
    });
    let store = sample::open(&no_addresses, STORE, &sample::options()).unwrap();
    assert_eq!(ids(&store.table("t").unwrap()).unwrap(), Vec::from_iter(-1..MANY));
}

#[test]
fn a_network_file_system_draws_a_warning_that_names_it() {
    let disk = SimDisk::new(0);
    assert_eq!(stocked(&disk, STORE, false).warnings(), [""; 0]);
    disk.act_as_shared("NFS");
    assert!(sample::open(&disk, STORE, &sample::options()).unwrap().warnings()[0].contains("NFS"));
}

#[test]
fn a_folder_with_only_the_systems_own_files_counts_as_empty() {
    let disk = SimDisk::new(0);
    for folder in ["/store", "/backup", "/saved"].map(Path::new) {
        disk.create_dir(folder).and(disk.create_dir(&folder.join("System Volume Information"))).unwrap();
        disk.create_dir(&folder.join(".fseventsd")).unwrap();
        sample::put(&disk, &folder.join("._photo.jpg"), b"x");
    }
    stocked(&disk, "/store", false).backup("/backup").unwrap();
    let rescued = bergy::unstable::rescue(&sample::options(), "/store", "/saved", std::sync::Arc::new(disk));
    assert_eq!(rescued.unwrap().tables[0].rows_saved, MANY as u64 + 1);
}

#[cfg(unix)]
#[test]
fn new_files_take_the_mode_and_the_owner_of_the_catalog() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    let dir = tempfile::tempdir().unwrap();
    Store::open(dir.path()).unwrap().close().unwrap();
    let catalog = dir.path().join("catalog.redb");
    std::fs::set_permissions(&catalog, std::fs::Permissions::from_mode(0o660)).unwrap();
    // Only root can give a file away.
    let _ = chown(&catalog, Some(12345), Some(12345));
    std::fs::remove_dir(dir.path().join("data")).unwrap();
    let store = sample::open(&bergy::unstable::OsDisk, &dir, &sample::options()).unwrap();
    store.create_table(table("t")).unwrap().append(rows(0..MANY, "large")).unwrap();

    let access = |path: &Path| path.metadata().map(|it| (it.mode() & 0o777, it.uid(), it.gid())).unwrap();
    let (_, owner, group) = access(&catalog);
    assert_eq!(access(&dir.path().join("data")), (0o770, owner, group));
    let payloads = ["data", "log"].into_iter().flat_map(|folder| dir.path().join(folder).read_dir().unwrap());
    let others = ["recent.redb", "published", "reserve"].map(|name| dir.path().join(name));
    for path in payloads.map(|entry| entry.unwrap().path()).chain(others) {
        assert_eq!(access(&path), (0o660, owner, group), "{}", path.display());
    }
}

#[test]
fn a_reader_gets_past_damaged_recent_records_while_their_writer_is_idle() {
    let disk = SimDisk::new(0);
    let writer = stocked(&disk, STORE, false);
    sample::put(&disk, &Path::new(STORE).join("recent.redb"), b"damaged");
    let reader = sample::open(&disk, STORE, &sample::options()).unwrap();
    assert_eq!(ids(&reader.table("t").unwrap()).unwrap(), Vec::from_iter(-1..MANY));
    writer.table("t").unwrap().append(rows(-2..-1, "later")).unwrap();
    assert_eq!(ids(&reader.table("t").unwrap()).unwrap(), Vec::from_iter(-2..MANY));
}

/// The vacuum empties the file, and reading the map of an empty file would end the process.
#[cfg(unix)]
#[test]
fn a_scan_whose_pin_was_lost_with_the_lock_file_ends_in_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let open = || {
        use bergy::unstable;
        let tuning = unstable::Tuning { group_rows: 10_000, ..unstable::Tuning::default() };
        unstable::open(&sample::options(), dir.path(), std::sync::Arc::new(unstable::OsDisk), tuning).unwrap()
    };
    open().create_table(table("t")).unwrap().append(rows(0..50_000, "row")).unwrap();
    let reader = open();
    let mut scan = reader.table("t").unwrap().scan().run().unwrap();
    scan.next().unwrap().unwrap();

    std::fs::remove_file(dir.path().join("lock")).unwrap();
    let writer = open();
    writer.drop_table("t").unwrap();
    writer.vacuum_with(sample::everything()).unwrap();
    assert_refused(scan.collect::<bergy::Result<Vec<_>>>().map(drop));
}
