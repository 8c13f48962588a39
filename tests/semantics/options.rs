//! Each open option does what it says.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bergy::unstable::{self, Tuning};
use bergy::{ErrorKind, Options, Store};
use bergy_tests::{Call, SimDisk, Tap, Verdict};
use parking_lot::Mutex;
use tempfile::tempdir;

use crate::housekeeping::contents;
use crate::rows::{pairs, pairs_in, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table, small_files};

#[test]
fn read_only_follows_the_head_and_writes_nothing() {
    let dir = tempdir().unwrap();
    pair_table(&Store::open(dir.path()).unwrap()).append(pairs([(1, 1)])).unwrap();
    let before = contents(dir.path());
    let store = Options::new().read_only(true).open(dir.path()).unwrap();
    let table = store.table("t").unwrap();
    let refusals = [
        table.append(pairs([(2, 2)])).err(),
        table.delete("true").err(),
        store.drop_table("t").err(),
        store.tag("name", None).err(),
        store.set_config("retention.age", "1d").err(),
        store.compact().err(),
        store.vacuum().err(),
    ];
    for refusal in refusals.map(Option::unwrap) {
        assert!(
            refusal.kind() == ErrorKind::InvalidInput && refusal.to_string().contains("read-only"),
            "{refusal}"
        );
    }
    assert!(store.verify().unwrap().damage.is_empty());
    assert!(contents(dir.path()) == before);
    Store::open(dir.path()).unwrap().table("t").unwrap().append(pairs([(3, 3)])).unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 1), (3, 3)]);
}

#[test]
fn must_exist_and_read_only_create_nothing() {
    let dir = tempdir().unwrap();
    for options in [Options::new().must_exist(true), Options::new().read_only(true)] {
        for path in [dir.path().join("missing"), dir.path().to_owned()] {
            let error = options.open(&path).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
            assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
        }
    }
    Store::open(dir.path().join("a/b")).unwrap();
    assert_eq!(Options::new().must_exist(true).open(dir.path().join("a/b")).unwrap().version().unwrap().0, 0);
}

#[test]
fn exclusive_keeps_others_out_until_it_closes() {
    let dir = tempdir().unwrap();
    let open =
        |exclusive| manual().exclusive(exclusive).lock_timeout(Duration::from_millis(30)).open(dir.path());
    let owner = manual().exclusive(true).open(dir.path()).unwrap();
    let table = pair_table(&owner);
    table.append(pairs([(1, 1)])).unwrap();
    for exclusive in [false, true] {
        assert_eq!(open(exclusive).err().unwrap().kind(), ErrorKind::Busy);
    }
    owner.close().unwrap();
    assert_eq!(table.count().unwrap_err().kind(), ErrorKind::InvalidInput);
    let shared = manual().open(dir.path()).unwrap();
    assert_eq!(shared.table("t").unwrap().count().unwrap(), 1);
    assert_eq!(open(true).err().unwrap().kind(), ErrorKind::Busy);
}

/// Opens a store whose every I/O is shown to `watch`.
fn watched(
    disk: &SimDisk,
    options: Options,
    tuning: Tuning,
    watch: impl Fn(Call, &str) + Send + Sync + 'static,
) -> Store {
    let tap = Tap::new(disk.clone(), move |io| {
        watch(io.call, &io.path.to_string_lossy());
        Verdict::Proceed
    });
    unstable::open(&options, "/store", Arc::new(tap), tuning).unwrap()
}

#[test]
fn the_lock_timeout_ends_a_wait_for_a_stuck_writer() {
    let site = Site::new(small_files());
    pair_table(&site.open());
    let table = site.open_with(&manual().lock_timeout(Duration::from_millis(50))).table("t").unwrap();
    let ((stuck, is_stuck), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let (once, released) = (AtomicBool::new(true), Mutex::new(released));
    let other = watched(&site.disk, manual(), small_files(), move |io, path| {
        if io == Call::Sync && path.ends_with(".log") && once.swap(false, Ordering::Relaxed) {
            stuck.send(()).unwrap();
            released.lock().recv().unwrap_err();
        }
    });
    let writer = std::thread::spawn(move || other.table("t").unwrap().append(pairs([(1, 1)])).unwrap());
    is_stuck.recv().unwrap();
    assert_eq!(table.append(pairs([(2, 2)])).unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(table.count().unwrap(), 0);
    drop(release);
    writer.join().unwrap();
    site.open().table("t").unwrap().append(pairs([(3, 3)])).unwrap();
    assert_eq!(sorted_pairs(table.scan()), [(1, 1), (3, 3)]);
}

#[test]
fn memory_maps_can_be_switched_off() {
    let site = Site::new(Tuning { small_bytes: 0, ..small_files() });
    let rows =
        || (0..50_000).map(|id: i64| (id, id.wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(id as u32)));
    pair_table(&site.open()).append(pairs(rows())).unwrap();
    for allowed in [false, true] {
        let maps = Arc::new(AtomicUsize::new(0));
        let counter = maps.clone();
        let store = watched(&site.disk, manual().memory_maps(allowed), small_files(), move |io, _| {
            counter.fetch_add(usize::from(io == Call::Map), Ordering::Relaxed);
        });
        assert!(pairs_in(store.table("t").unwrap().scan().run().unwrap()).into_iter().eq(rows()));
        assert_eq!(maps.load(Ordering::Relaxed) > 0, allowed);
    }
}

#[test]
fn threads_bound_who_reads_and_never_change_the_order() {
    let site = Site::new(Tuning { small_bytes: 0, group_rows: 5_000, file_rows: 20_000, ..small_files() });
    let rows = || (0..200_000).map(|id| (id, id));
    pair_table(&site.open_with(&manual().threads(3))).append(pairs(rows())).unwrap();
    for threads in [1, 3] {
        let readers = Arc::new(Mutex::new(HashSet::new()));
        let seen = readers.clone();
        let store = watched(
            &site.disk,
            manual().threads(threads).memory_maps(false),
            small_files(),
            move |_, path| {
                if path.ends_with(".parquet") {
                    seen.lock().insert(std::thread::current().id());
                }
            },
        );
        assert!(pairs_in(store.table("t").unwrap().scan().run().unwrap()).into_iter().eq(rows()));
        let helpers = readers.lock().iter().filter(|id| **id != std::thread::current().id()).count();
        assert!(helpers <= threads && (helpers == 0) == (threads == 1), "{helpers} threads of {threads}");
    }
}

#[test]
fn a_sort_larger_than_the_memory_limit_still_sorts() {
    const ROWS: i64 = 150_000;
    let store = Site::new(small_files()).open_with(&manual().memory_limit(1 << 20));
    let table = pair_table(&store);
    table.append(pairs((0..ROWS).map(|n| (n * 7919 % ROWS, 0)))).unwrap();
    table.set_sort_order(["id"]).unwrap();
    table.compact().unwrap();
    assert!(pairs_in(table.scan().run().unwrap()).into_iter().eq((0..ROWS).map(|id| (id, 0))));
}

#[test]
fn an_unfiltered_count_and_a_pruned_scan_touch_no_data() {
    for layout in [Layout::Log, Layout::Parquet] {
        let site = Site::new(layout.tuning());
        let table = pair_table(&site.open());
        table.append(pairs([(1, 1), (2, 2), (3, 3)])).unwrap();
        table.delete("id = 1").unwrap();
        let store = watched(&site.disk, manual(), layout.tuning(), |io, path| {
            assert!(!path.ends_with(".parquet") && !path.ends_with(".log"), "{io:?} of {path}");
        });
        let table = store.table("t").unwrap();
        assert_eq!(table.count().unwrap(), 2);
        assert_eq!(sorted_pairs(table.scan().filter("id > 3")), []);
    }
}
