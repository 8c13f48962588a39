//! The size cap, and what `disk_usage` says.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use bergy::unstable::{self, Disk, Tuning};
use bergy::{AppenderOptions, Commit, ErrorKind, Index, Options, Result, Store, Table};
use bergy_tests::Loss;

use crate::card::{Card, bulky, bulky_table};
use crate::readings::{DAY, ids, readings, readings_table};
use crate::site::{manual, vacuum_to_head};

const CAP: u64 = 4_000_000;
const ROW: usize = 10_000;
/// Only a test that hangs takes so long.
const PATIENCE: Duration = Duration::from_secs(900);

fn capped(card: &Card, options: &Options, cap: u64) -> Store {
    let store = card.open(options);
    store.set_config("max-size", &cap.to_string()).unwrap();
    card.peak();
    store
}

fn expiring_table(store: &Store, name: &str) -> Table {
    let table = bulky_table(store, name);
    table.set_expiry("ts", 365 * DAY).unwrap();
    table
}

fn append(card: &Card, table: &Table, ids: Range<i64>) -> Result<Commit> {
    table.append(bulky(ids.map(|id| (id, Some(card.disk.now()))), ROW))
}

/// Lets automatic maintenance finish after the write, so that no outcome depends on which of the two is quicker.
fn log(card: &Card, store: &Store, table: &Table, ids: Range<i64>) -> Result<()> {
    append(card, table, ids).and_then(|_| unstable::await_maintenance(store))
}

fn data_files(card: &Card) -> usize {
    card.disk.list(Path::new("/store/data")).unwrap().len()
}

/// The table has the newest of `written` rows, and no gap.
fn assert_newest(table: &Table, written: i64) {
    let left = ids(table);
    assert!(left.iter().copied().eq(left[0]..written), "{left:?}");
}

#[test]
fn the_smallest_cap_keeps_half_its_size_in_the_newest_rows() {
    const CAP: u64 = 32_000_000;
    let card = Card::new(Tuning::default());
    let store = capped(&card, &Options::new(), CAP);
    let table = expiring_table(&store, "r");
    for start in (0..5000).step_by(20) {
        log(&card, &store, &table, start..start + 20).unwrap();
        let live = table.describe().unwrap().bytes;
        assert!(start < 1700 || live >= CAP / 2, "{live} bytes after {start} rows");
    }
    assert_newest(&table, 5000);
    assert!(card.peak() <= CAP);
}

#[test]
fn it_holds_for_any_size_of_write_and_without_automatic_maintenance() {
    for (rows, options) in [(2, manual()), (2, Options::new()), (8, manual()), (35, Options::new())] {
        let card = Card::small();
        let store = capped(&card, &options, CAP);
        let table = expiring_table(&store, "r");
        for start in (0..560).step_by(rows) {
            log(&card, &store, &table, start..start + rows as i64)
                .unwrap_or_else(|error| panic!("{rows}, {start}: {error}"));
        }
        assert_newest(&table, 560);
        assert!(card.peak() <= CAP, "{rows} rows at a time");
    }
}

#[test]
fn it_holds_where_the_catalog_is_what_grows() {
    let card = Card::small();
    let store = capped(&card, &Options::new(), CAP);
    let table = expiring_table(&store, "r").with_message("m".repeat(300));
    table.cursor("offline").unwrap();
    for id in 0..1000 {
        table.append(bulky([(id, Some(card.disk.now()))], 8)).unwrap();
        unstable::await_maintenance(&store).unwrap();
    }
    assert!(ids(&table).into_iter().eq(0..1000));
    assert!(card.peak() <= CAP);
}

#[test]
fn a_cursor_is_overridden_before_rows_go_and_one_that_keeps_up_misses_nothing() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = expiring_table(&store, "r");
    let prompt = table.cursor("prompt").unwrap();
    let churn = bulky_table(&store, "churn");
    let offline = churn.cursor("offline").unwrap();
    for start in (0..400).step_by(10) {
        append(&card, &table, start..start + 10).unwrap();
        assert_eq!(prompt.missed().unwrap(), None, "after {start} rows");
        prompt.advance(store.version().unwrap()).unwrap();
        if start < 100 {
            churn.overwrite(bulky([(start, None)], 10 * ROW)).unwrap();
        }
        assert!(ids(&table)[0] == 0 || offline.missed().unwrap().is_some());
    }
    assert!(ids(&table)[0] > 0 && card.peak() <= CAP);
}

#[test]
fn it_holds_for_several_processes_at_once() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let began = Instant::now();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            expiring_table(&store, name);
            let card = &card;
            scope.spawn(move || {
                let table = card.open(&Options::new()).table(name).unwrap();
                for start in (0..300).step_by(4) {
                    // A writer that the system holds up keeps its files meanwhile, so the others may be refused.
                    while let Err(error) = append(card, &table, start..start + 4) {
                        assert!(error.kind() == ErrorKind::DiskFull && began.elapsed() < PATIENCE, "{error}");
                    }
                }
            });
        }
    });
    assert!(card.peak() <= CAP);
    assert!(store.verify().unwrap().damage.is_empty());
}

#[test]
fn a_power_cut_brings_back_no_file_whose_room_has_been_taken() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = bulky_table(&store, "r");
    (0..240).step_by(20).for_each(|start| _ = append(&card, &table, start..start + 20).unwrap());
    table.delete("true").unwrap();
    vacuum_to_head(&store);
    // These go to the log, so nothing syncs the folder of data files.
    (0..180).step_by(3).for_each(|start| _ = append(&card, &table, start..start + 3).unwrap());
    let after = card.disk.power_cut(Loss::All, 0);
    assert!(after.used() <= CAP, "{} bytes", after.used());
}

#[test]
fn history_goes_oldest_first_and_before_any_row() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let rows = expiring_table(&store, "rows");
    let first = append(&card, &rows, 0..50).unwrap().version;
    let churn = bulky_table(&store, "churn");
    let overwrite = |id| churn.overwrite(bulky([(id, None)], 20 * ROW)).unwrap().version;
    let tagged = overwrite(0);
    store.tag("kept", None).unwrap();
    let versions: Vec<_> = (1..40).map(overwrite).collect();
    let is_kept: Vec<_> = versions.iter().map(|version| churn.scan().at(*version).count().is_ok()).collect();
    assert!(is_kept.is_sorted() && !is_kept[0] && is_kept[35], "{is_kept:?}");
    assert_eq!(churn.scan().at(tagged).count().unwrap(), 1);
    assert_eq!(rows.scan().count().unwrap(), 50);
    assert_eq!(rows.scan().at(first).count().unwrap(), 50, "that version frees nothing");
    assert!(card.peak() <= CAP);
}

#[test]
fn rows_of_several_tables_go_in_the_order_written() {
    let card = Card::small();
    let store = capped(&card, &Options::new(), CAP);
    let late = expiring_table(&store, "late");
    let early = expiring_table(&store, "early");
    let lasting = bulky_table(&store, "lasting");
    log(&card, &store, &lasting, 0..10).unwrap();
    (0..100).step_by(10).for_each(|start| log(&card, &store, &early, start..start + 10).unwrap());
    // Its times are older, but it is written later.
    let past = card.disk.now() - 100 * DAY;
    for start in (0..400).step_by(10) {
        late.append(bulky((start..start + 10).map(|id| (id, Some(past))), ROW)).unwrap();
        unstable::await_maintenance(&store).unwrap();
        assert!(ids(&late)[0] == 0 || ids(&early).is_empty());
    }
    assert_newest(&late, 400);
    assert_eq!((ids(&early).len(), ids(&lasting).len()), (0, 10));
}

#[test]
fn a_full_store_says_what_holds_the_space_and_has_a_way_out() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = bulky_table(&store, "forever");
    let first = append(&card, &table, 0..10).unwrap().version;
    let error = (10..).step_by(10).find_map(|start| append(&card, &table, start..start + 10).err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::DiskFull);
    assert!(error.to_string().contains("max-size") && error.to_string().contains("\"forever\""), "{error}");
    assert!(store.disk_usage().unwrap().live >= CAP / 2);
    assert_eq!(table.scan().at(first).count().unwrap(), 10, "that version frees nothing");

    // A program that starts again and again, and is refused each time, does not use up the way out.
    let log_bytes = || {
        let segments = card.disk.files().into_iter().filter(|path| path.starts_with("/store/log"));
        segments.map(|path| card.disk.map(&path).unwrap().to_vec()).collect::<Vec<_>>()
    };
    let restart = || {
        store.set_config("max-size", &CAP.to_string()).unwrap();
        store.set_config("retention.age", "7d").and(table.set_config("retention.age", "default")).unwrap();
        assert_eq!(append(&card, &table, 900..910).unwrap_err().kind(), ErrorKind::DiskFull);
        log_bytes()
    };
    assert!(restart() == restart());

    table.delete("id < 95").unwrap();
    append(&card, &table, 1000..1030).unwrap();
    assert!(card.peak() <= CAP);
    store.set_config("max-size", "none").unwrap();
    append(&card, &table, 2000..2400).unwrap();
}

#[test]
fn a_write_that_cannot_fit_costs_no_rows() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = expiring_table(&store, "r");
    (0..150).step_by(10).for_each(|start| _ = append(&card, &table, start..start + 10).unwrap());
    assert_eq!(append(&card, &table, 150..650).unwrap_err().kind(), ErrorKind::DiskFull);
    assert!(ids(&table).into_iter().eq(0..150));
    assert!(card.peak() <= CAP);
}

#[test]
fn a_compaction_works_within_the_cap() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = bulky_table(&store, "r");
    (0..220).step_by(5).for_each(|start| _ = append(&card, &table, start..start + 5).unwrap());
    table.delete("id % 10 = 0").unwrap();
    store.compact().unwrap();
    assert_eq!((table.describe().unwrap().deleted_rows, ids(&table).len()), (0, 198));
    assert!(card.peak() <= CAP);
}

#[test]
fn a_disk_that_fills_first_is_treated_like_the_cap() {
    // A write that is making a data file pins the rows that could go, so it may be the one that finds the disk full.
    for (rows, most_refusals) in [(2, 0), (8, 1)] {
        let card = Card::small();
        card.disk.set_capacity(Some(CAP));
        let table = expiring_table(&capped(&card, &manual(), 100 * CAP), "r");
        let mut refusals = 0;
        for start in (0..480).step_by(rows) {
            let write = || append(&card, &table, start..start + rows as i64);
            write().inspect_err(|_| refusals += 1).or_else(|_| write()).unwrap();
        }
        assert!(refusals <= most_refusals, "{refusals} writes of {rows} rows were refused");
        assert_newest(&table, 480);
    }
}

#[test]
fn a_cap_is_met_when_it_is_set_or_else_refused() {
    let card = Card::small();
    let store = card.open(&manual());
    let table = bulky_table(&store, "r");
    (0..600).step_by(10).for_each(|start| _ = append(&card, &table, start..start + 10).unwrap());
    let before = store.config().unwrap();
    for (value, text) in
        [("1MB", "Give at least 4MB"), ("4MB", "rows that do not expire"), ("big", "not a size")]
    {
        let error = store.set_config("max-size", value).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(text), "{error}");
    }
    assert_eq!((store.config().unwrap(), ids(&table).len()), (before, 600));

    table.set_expiry("ts", DAY).unwrap();
    store.create_branch("fix", None).unwrap();
    assert!(store.set_config("max-size", "4MB").unwrap_err().to_string().contains("branches"));
    store.drop_branch("fix").unwrap();
    store.set_config("max-size", "4MB").unwrap();
    assert!(store.config().unwrap().contains(&("max-size".into(), "4MB".into())));
    assert!(store.disk_usage().unwrap().total <= CAP);
    assert_newest(&table, 600);
}

#[test]
fn disk_usage_accounts_for_every_byte() {
    let card = Card::small();
    let store = card.open(&manual());
    let table = bulky_table(&store, "r");
    bulky_table(&store, "empty");
    let overwrite = |rows| {
        table.overwrite(bulky((0..rows).map(|id| (id, None)), ROW)).unwrap();
        table.describe().unwrap().bytes
    };
    let tagged = overwrite(10);
    store.tag("kept", None).unwrap();
    let read = overwrite(20);
    let _reader = store.snapshot().unwrap();
    let retained = overwrite(30);
    let live = overwrite(40);
    card.peak();
    let usage = card.open(&manual().read_only(true)).disk_usage().unwrap();
    assert_eq!(usage.total, card.peak());
    assert_eq!(usage.tables, [("empty".to_owned(), 0), ("r".to_owned(), live)]);
    assert_eq!((usage.live, usage.held_by_tags, usage.held_by_readers), (live, tagged, read));
    assert!(usage.history >= tagged + read + retained);
    assert!(usage.total - usage.live - usage.history - usage.catalog < 140_000, "{usage:?}");
}

#[test]
fn a_branch_holds_its_fork_and_its_own_rows_until_it_is_dropped() {
    let card = Card::small();
    let store = card.open(&manual());
    let table = bulky_table(&store, "r");
    let overwrite = |rows| {
        table.overwrite(bulky((0..rows).map(|id| (id, None)), ROW)).unwrap();
        table.describe().unwrap().bytes
    };
    overwrite(10);
    let on_branch = store.create_branch("fix", None).unwrap().table("r").unwrap();
    overwrite(20);
    append(&card, &on_branch, 10..15).unwrap();
    let held = on_branch.describe().unwrap().bytes;
    on_branch.delete("id < 10").unwrap();
    let live = overwrite(30);
    table.clone_as("copy", None).unwrap();

    let report = vacuum_to_head(&store);
    assert_eq!((report.held_by_branches, report.held_by_tags, data_files(&card)), (held, 0, 3));
    let usage = store.disk_usage().unwrap();
    assert_eq!((usage.live, usage.held_by_branches, usage.held_by_tags), (live, held, 0));
    assert_eq!(usage.tables, [("copy".to_owned(), live), ("r".to_owned(), live)]);
    assert!(ids(&on_branch).into_iter().eq(10..15));
    let branch = store.branch("fix").unwrap();
    assert_eq!(branch.tag("checked", None).unwrap(), branch.version().unwrap());
    assert_eq!(store.tag("fix", None).unwrap_err().kind(), ErrorKind::InvalidInput);

    // The branch's own file goes at once, and main's old one when the retention lets go of it.
    store.drop_branch("fix").unwrap();
    assert_eq!(store.vacuum().unwrap().held_by_branches, 0);
    assert_eq!((store.disk_usage().unwrap().held_by_branches, data_files(&card)), (0, 2));
    vacuum_to_head(&store);
    assert_eq!(data_files(&card), 1);
    store.drop_table("r").unwrap();
    vacuum_to_head(&store);
    assert_eq!(ids(&store.table("copy").unwrap()).len(), 30);
}

#[test]
fn rows_are_given_up_on_main_and_on_a_branch_but_for_those_of_the_fork() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = expiring_table(&store, "r");
    append(&card, &table, -10..0).unwrap();
    let on_branch = store.create_branch("fix", None).unwrap().table("r").unwrap();
    on_branch.set_expiry("ts", 365 * DAY).unwrap();
    on_branch.set_config("retention.age", "1h").unwrap();
    for start in (0..300).step_by(10) {
        append(&card, &table, start..start + 10).unwrap();
        append(&card, &on_branch, 1000 + start..1010 + start).unwrap();
    }
    for (table, end) in [(&table, 300), (&on_branch, 1300)] {
        let left = ids(table);
        assert!((100..200).contains(&left.len()), "{left:?}");
        assert!(left.iter().copied().eq((-10..0).chain(left[10]..end)), "{left:?}");
    }
    assert!(card.peak() <= CAP);
    let rows = ids(&table).len() + ids(&on_branch).len() - 10;
    assert_eq!(store.merge_branch("fix").unwrap().commit.rows_deleted, 0);
    assert_eq!(ids(&table).len(), rows);
}

#[test]
fn rows_that_clones_share_go_from_all_of_them_or_from_none() {
    let card = Card::small();
    let store = capped(&card, &manual(), CAP);
    let table = expiring_table(&store, "r");
    append(&card, &table, 0..10).unwrap();
    let lasting = table.clone_as("lasting", None).unwrap();
    append(&card, &table, 10..20).unwrap();
    let expiring = table.clone_as("expiring", None).unwrap();
    expiring.set_expiry("ts", 365 * DAY).unwrap();
    (20..400).step_by(10).for_each(|start| _ = append(&card, &table, start..start + 10).unwrap());
    let left = ids(&table);
    assert!(left[10] > 20 && left.iter().copied().eq((0..10).chain(left[10]..400)), "{left:?}");
    assert!(ids(&lasting).into_iter().eq(0..10) && ids(&expiring).into_iter().eq(0..10));
    assert!(card.peak() <= CAP);
}

#[test]
fn it_holds_where_indexes_are_larger_than_their_rows() {
    const CAP: u64 = 8_000_000;
    const ROWS: i64 = 8000;
    let card = Card::small();
    let store = capped(&card, &Options::new(), CAP);
    let table = readings_table(&store, "r");
    table.set_expiry("ts", 365 * DAY).unwrap();
    for columns in [&["id"][..], &["ts"], &["id", "ts"]] {
        table.add_index(Index::on(columns)).unwrap();
    }
    let mut most_live = 0;
    for start in (0..40 * ROWS).step_by(ROWS as usize) {
        table.append(readings((start..start + ROWS).map(|id| (id, Some(card.disk.now()))))).unwrap();
        unstable::await_maintenance(&store).unwrap();
        let live = store.disk_usage().unwrap().live;
        assert!(live >= most_live.min(CAP / 2), "{live} bytes after {start} rows");
        most_live = most_live.max(live);
    }
    assert!(table.count().unwrap() < 40 * ROWS as u64 && card.peak() <= CAP);
    assert_newest(&table, 40 * ROWS);
}

#[test]
fn an_appender_makes_no_commit_that_is_too_large_for_the_cap() {
    let card = Card::small();
    let store = card.open(&manual());
    let table = expiring_table(&store, "r");
    let out = table.appender_with(AppenderOptions::new().max_delay(Duration::MAX)).unwrap();
    store.set_config("max-size", &CAP.to_string()).unwrap();
    (0..500).for_each(|id| out.push_batch(bulky([(id, Some(card.disk.now()))], ROW)).unwrap());
    out.close().unwrap();
    assert_newest(&table, 500);
    assert!(card.peak() <= CAP);
}
