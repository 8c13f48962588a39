//! A store that nobody tends stays small. Segments are tiny here, so that a few hundred commits stand for many.

use std::path::Path;
use std::time::Duration;

use bergy::unstable::{self, Disk, Mode, Tuning};
use bergy::{ErrorKind, Options, Store, TableDef};

use crate::rows::{pair_schema, pairs, pairs_in, sorted_pairs};
use crate::site::{Layout, Site, manual, pair_table, small_files, vacuum_to_head};

const SEGMENT_BYTES: u64 = 8 << 10;

fn site() -> Site {
    Site::new(Tuning { segment_bytes: SEGMENT_BYTES, ..small_files() })
}

fn pieces(store: &Store) -> u64 {
    store.table("t").unwrap().scan().estimate().unwrap().pieces
}

#[test]
fn a_long_lived_process_merges_in_the_background() {
    let store = site().open_with(&Options::new());
    let table = pair_table(&store);
    (0..400).for_each(|n| _ = table.append(pairs([(n, n)])).unwrap());
    unstable::await_maintenance(&store).unwrap();
    assert!(pieces(&store) < 150, "{} pieces", pieces(&store));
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
    let sizes: Vec<u64> = (1..=36)
        .map(|round| {
            let store = site.open_with(&Options::new());
            let table = store.table("t").unwrap();
            for id in 0..20 {
                table.upsert(pairs([(id, round)])).unwrap();
                // Beside a writer, what a vacuum can free and which pages the catalog can reuse depend on timing.
                unstable::await_maintenance(&store).unwrap();
            }
            store.close().unwrap();
            site.disk.advance(Duration::from_secs(3600));
            site.disk.used()
        })
        .collect();
    // The size swings by a third with each vacuum, so peaks are compared. With no vacuum it would triple.
    let peak = |rounds: &[u64]| *rounds.iter().max().unwrap();
    assert!(peak(&sizes[24..]) <= peak(&sizes[..12]) * 5 / 4, "{sizes:?}");
    let store = site.open();
    assert!(store.history().unwrap().count() < 200);
    assert_eq!(
        sorted_pairs(store.table("t").unwrap().scan()),
        (0..20).map(|id| (id, 36)).collect::<Vec<_>>()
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

#[test]
fn it_comes_to_rest_where_bitmaps_fill_many_segments() {
    let site = Site::new(Tuning { small_bytes: 0, segment_bytes: 1 << 10, ..small_files() });
    let store = site.open();
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    for name in names {
        let table = store.create_table(TableDef::new(name, pair_schema())).unwrap();
        table.append(pairs((0..6000).map(|id| (id, id % 10)))).unwrap();
        table.delete("v = 0").unwrap();
    }
    unstable::maintain(&store).unwrap();
    let settled = store.version().unwrap();
    unstable::maintain(&store).unwrap();
    assert_eq!(store.version().unwrap(), settled);

    // Nor does each small write move them all again.
    let store = site.open_with(&Options::new());
    for id in 0..4 {
        store.table("a").unwrap().delete(format!("id = {}", 10 * id + 1).as_str()).unwrap();
        unstable::await_maintenance(&store).unwrap();
    }
    store.close().unwrap();
    assert_eq!(site.open().version().unwrap().0, settled.0 + 4);
}

#[test]
fn a_compaction_beside_a_hot_row_drops_the_deleted_rows() {
    let store = site().open();
    let table = store.create_table(TableDef::new("t", pair_schema()).primary_key(["id"])).unwrap();
    table.append(pairs((0..100).map(|id| (id, 0)))).unwrap();
    table.delete("id >= 10").unwrap();
    table.upsert(pairs([(1, 1)])).unwrap();
    let hot = table.clone();
    let write_meanwhile = move |_| hot.update([("v", "v + 1")], "id = 1").is_ok();
    table.with_monitor(write_meanwhile).compact().unwrap();
    assert_eq!(table.describe().unwrap().deleted_rows, 1, "only the hot row's last value but one");
    let rows = sorted_pairs(table.scan());
    assert!(rows.iter().map(|(id, _)| *id).eq(0..10) && rows[1].1 > 1, "{rows:?}");
}

#[test]
fn one_damaged_frame_stops_only_what_touches_it() {
    const MARK: i64 = 0x6461_6d61_6765_6421;
    let site = site();
    let setup = site.open();
    let table = pair_table(&setup);
    (0..80).for_each(|n| _ = table.append(pairs([(n, if n == 40 { MARK } else { n })])).unwrap());
    setup.create_table(TableDef::new("u", pair_schema())).unwrap().append(pairs([(1, 1)])).unwrap();
    setup.close().unwrap();
    for name in site.files("log") {
        let path = Path::new("/store/log").join(name);
        if let Some(at) =
            site.disk.map(&path).unwrap().windows(8).position(|bytes| bytes == MARK.to_le_bytes())
        {
            site.disk.open(&path, Mode::Write).unwrap().write(at as u64, &[0]).unwrap();
        }
    }

    let store = site.open();
    let table = store.table("t").unwrap();
    assert_eq!(unstable::maintain(&store).unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(pieces(&store) < 10, "{} pieces", pieces(&store));
    assert!(table.describe().unwrap().maintenance_failure.is_some());
    assert_eq!(store.compact().unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!((pieces(&store), store.table("u").unwrap().describe().unwrap().log_extents), (3, 0));

    table.delete("id = 40").unwrap();
    unstable::maintain(&store).unwrap();
    vacuum_to_head(&store);
    assert_eq!(table.describe().unwrap().maintenance_failure, None);
    assert!(sorted_pairs(table.scan()).into_iter().eq((0..80).filter(|n| *n != 40).map(|n| (n, n))));
}
