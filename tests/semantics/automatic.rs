//! A store that nobody tends stays small. Segments are tiny here, so that a few hundred commits stand for many.

use std::path::Path;
use std::time::{Duration, Instant};

use bergy::unstable::{Disk, Tuning};
use bergy::{Options, Store, TableDef};

use crate::rows::{pair_schema, pairs, pairs_in, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table, small_files};

fn site() -> Site {
    Site::new(Tuning { segment_bytes: 8 << 10, ..small_files() })
}

fn pieces(store: &Store) -> u64 {
    store.table("t").unwrap().scan().estimate().unwrap().pieces
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(900), "{what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_long_lived_process_merges_in_the_background() {
    let store = site().open_with(&Options::new());
    let table = pair_table(&store);
    (0..400).for_each(|n| _ = table.append(pairs([(n, n)])).unwrap());
    eventually("the pieces were never merged", || pieces(&store) < 150);
    assert!(pairs_in(table.scan().run().unwrap()).into_iter().eq((0..400).map(|n| (n, n))));
    assert_eq!(table.describe().unwrap().maintenance_failure, None);
}

#[test]
fn short_lived_processes_take_turns_at_it() {
    let site = Site::new(Layout::Parquet.tuning());
    let setup = site.open();
    pair_table(&setup);
    setup.set_config("retention.commits", "5").unwrap();
    drop(setup);
    for n in 0..150 {
        let store = site.open_with(&Options::new());
        store.table("t").unwrap().append(pairs([(n, n)])).unwrap();
        store.close().unwrap();
        site.disk.advance(Duration::from_secs(24 * 3600));
    }
    assert!(site.disk.files().len() < 75, "{} files", site.disk.files().len());
    let rows = pairs_in(site.open().table("t").unwrap().scan().run().unwrap());
    assert!(rows.into_iter().eq((0..150).map(|n| (n, n))));
}

#[test]
fn a_table_that_is_updated_for_ever_stops_growing() {
    let site = site();
    let setup = site.open();
    let definition = TableDef::new("t", pair_schema()).primary_key(["id"]);
    setup.create_table(definition).unwrap().append(pairs((0..20).map(|id| (id, 0)))).unwrap();
    setup.set_config("retention.age", "0s").unwrap();
    setup.set_config("retention.commits", "3").unwrap();
    drop(setup);
    let sizes: Vec<u64> = (1..=24)
        .map(|round| {
            let store = site.open_with(&Options::new());
            let table = store.table("t").unwrap();
            (0..20).for_each(|id| _ = table.upsert(pairs([(id, round)])).unwrap());
            store.close().unwrap();
            site.disk.advance(Duration::from_secs(3600));
            site.disk.used()
        })
        .collect();
    let (early, late) = (sizes[..12].iter().max().unwrap(), sizes[16..].iter().min().unwrap());
    assert!(late <= early, "{sizes:?}");
    let store = site.open();
    assert!(store.history().unwrap().count() < 200);
    assert_eq!(
        sorted_pairs(store.table("t").unwrap().scan()),
        (0..20).map(|id| (id, 24)).collect::<Vec<_>>()
    );
}

#[test]
fn it_can_be_switched_off() {
    let site = site();
    let store = site.open_with(&manual());
    let table = pair_table(&store);
    (0..200).for_each(|n| _ = table.append(pairs([(n, n)])).unwrap());
    store.close().unwrap();
    assert_eq!(pieces(&site.open()), 200);
}

#[test]
fn its_failure_shows_in_describe_and_fails_no_write() {
    let site = Site::new(Layout::Parquet.tuning());
    let setup = site.open();
    pair_table(&setup).append(pairs([(0, 0)])).unwrap();
    drop(setup);
    let lost = site.files("data").pop_first().unwrap();
    site.disk.remove(&Path::new("/store/data").join(&lost)).unwrap();
    for round in 0..4 {
        let store = site.open_with(&Options::new());
        (0..20).for_each(|n| _ = store.table("t").unwrap().append(pairs([(round, n)])).unwrap());
        store.close().unwrap();
    }
    let failure = site.open().table("t").unwrap().describe().unwrap().maintenance_failure;
    assert!(failure.as_ref().is_some_and(|text| text.contains(lost.to_str().unwrap())), "{failure:?}");
}
