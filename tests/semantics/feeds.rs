//! Cursors, and what a change feed can be asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bergy::{Assumption, ChangeKind, ErrorKind, Feed, TableDef, Type, Version, unstable};
use bergy_tests::{Call, SimDisk, Tap, Verdict};
use serde::Deserialize;

use crate::rows::{collect, pair_schema, pairs, pairs_in, sorted_pairs, to_text};
use crate::site::{Layout, Site, manual, pair_table, small_files, vacuum_to_head};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair {
    id: i64,
    v: Option<i64>,
}

/// Each change as its id, negated for a delete, and its version.
fn signed(feed: Feed) -> Vec<(i64, u64)> {
    let sign = |kind| if kind == ChangeKind::Insert { 1 } else { -1 };
    feed.rows::<Pair>()
        .unwrap()
        .iter()
        .map(|change| (sign(change.kind) * change.row.id, change.version.0))
        .collect()
}

#[test]
fn a_cursor_keeps_every_later_change_and_then_lets_go() {
    for layout in [Layout::Log, Layout::Parquet, Layout::Compacted] {
        let site = Site::new(layout.tuning());
        let store = site.open();
        let table = pair_table(&store);
        table.append(pairs([(1, 0), (2, 0)])).unwrap();
        let start = table.cursor("uplink").unwrap().version().unwrap();
        let mut expected = Vec::new();
        for id in 3..7 {
            expected.push((id, table.append(pairs([(id, 0)])).unwrap().version.0));
            expected.push((2 - id, table.delete(format!("id = {}", id - 2)).unwrap().version.0));
            layout.settle(&table);
            vacuum_to_head(&store);
        }
        store.close().unwrap();

        let store = site.open();
        let table = store.table("t").unwrap();
        let uplink = table.cursor("uplink").unwrap();
        assert_eq!(table.cursors().unwrap(), [("uplink".to_owned(), start)]);
        assert_eq!((signed(uplink.changes()), uplink.missed().unwrap()), (expected.clone(), None));
        uplink.advance(Version(expected[3].1)).unwrap();
        assert!(vacuum_to_head(&store).versions_expired > 0);
        assert_eq!(signed(uplink.changes()), expected[4..]);
        uplink.delete().unwrap();
        vacuum_to_head(&store);
        assert_eq!(store.history().unwrap().count(), 1);
        assert_eq!(store.verify().unwrap().damage, []);
    }
}

#[test]
fn a_cursor_advances_to_a_version_of_another_table_that_has_expired_meanwhile() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let other = store.create_table(TableDef::new("other", pair_schema())).unwrap();
    let uplink = table.cursor("uplink").unwrap();
    table.append(pairs([(1, 0)])).unwrap();
    let end = other.append(pairs([(9, 0)])).unwrap().version;
    let later = table.delete("id = 1").unwrap().version;
    other.append(pairs([(9, 0)])).unwrap();
    vacuum_to_head(&store);
    assert_eq!(store.snapshot_at(end).unwrap_err().kind(), ErrorKind::Expired);
    uplink.advance(end).unwrap();
    vacuum_to_head(&store);
    assert_eq!((uplink.version().unwrap(), signed(uplink.changes())), (end, vec![(-1, later.0)]));
}

#[test]
fn a_cursor_moves_only_forward_and_not_past_the_head() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let head = table.append(pairs([(1, 0)])).unwrap().version;
    let uplink = table.cursor("uplink").unwrap();
    for (version, words) in [(head.0 - 1, "cannot go back"), (head.0 + 1, "the newest is 2")] {
        let error = uplink.advance(Version(version)).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
    }
    assert_eq!(table.cursor("").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!((uplink.version().unwrap(), store.version().unwrap()), (head, head));
    uplink.delete().unwrap();
    assert_eq!(uplink.advance(head).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn of_two_transactions_that_ship_the_same_changes_one_commits() {
    let store = Site::new(small_files()).open();
    let create = |tx: &bergy::Transaction| {
        tx.create_table(TableDef::new("copy", pair_schema()))?;
        let table = tx.create_table(TableDef::new("t", pair_schema()))?;
        table.cursor("ship")?;
        table.append(pairs([(1, 1), (2, 2)]))
    };
    store.transact(create).unwrap();
    let [first, second, aborted] = [(); 3].map(|()| {
        let tx = store.begin().unwrap();
        let cursor = tx.table("t").unwrap().cursor("ship").unwrap();
        tx.table("copy").unwrap().append(cursor.changes().select(["id", "v"]).run().unwrap()).unwrap();
        cursor.advance(tx.base()).unwrap();
        assert_eq!(signed(cursor.changes()), []);
        tx
    });
    aborted.abort();
    assert_eq!(store.table("t").unwrap().cursors().unwrap()[0].1, Version(0));
    first.commit().unwrap();
    assert_eq!(second.commit().unwrap_err().conflict().unwrap().assumption, Assumption::CursorUnmoved);
    assert_eq!(sorted_pairs(store.table("copy").unwrap().scan()), [(1, 1), (2, 2)]);

    let head = store.version().unwrap();
    let (_, commit) = store.transact(|tx| tx.table("t")?.cursor("ship")?.advance(head)).unwrap();
    assert_eq!((commit.version, store.table("t").unwrap().cursors().unwrap()[0].1), (head, head));
}

#[test]
fn a_dropped_tables_cursor_holds_nothing_and_names_what_it_missed() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let uplink = table.cursor("uplink").unwrap();
    table.append(pairs([(1, 0)])).unwrap();
    table.append(pairs([(2, 0)])).unwrap();
    store.tag("kept", None).unwrap();
    store.drop_table("t").unwrap();
    assert_eq!(vacuum_to_head(&store).versions_expired, 2);
    store.restore_table("t", "kept").unwrap();

    let error = uplink.changes().run().unwrap_err();
    assert!(error.kind() == ErrorKind::Expired && error.to_string().contains("versions 2 to 3"), "{error}");
    uplink.advance(*uplink.missed().unwrap().unwrap().end()).unwrap();
    assert_eq!(signed(uplink.changes()), [(-1, 4), (-2, 4), (1, 5), (2, 5)]);
}

#[test]
fn a_feed_from_a_tag_gives_the_net_change_of_expired_commits() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    table.append(pairs([(1, 0), (2, 0)])).unwrap();
    store.tag("start", None).unwrap();
    table.append(pairs([(3, 0), (4, 0)])).unwrap();
    table.delete("id IN (1, 3)").unwrap();
    store.tag("middle", None).unwrap();
    table.append(pairs([(5, 0)])).unwrap();
    table.append(pairs([(6, 0)])).unwrap();
    table.compact().unwrap();
    vacuum_to_head(&store);
    assert_eq!(signed(table.feed("start")), [(-1, 4), (4, 4), (5, 6), (6, 6)]);
    assert_eq!(table.feed(0).run().unwrap_err().kind(), ErrorKind::Expired);
}

#[test]
fn a_feed_takes_columns_and_a_filter_and_reads_no_rows_that_it_rules_out() {
    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    let disk = Tap::new(SimDisk::new(0), move |io| {
        let is_data = io.path.extension().is_some_and(|ending| ending == "parquet");
        counted.fetch_add(usize::from(is_data && matches!(io.call, Call::OpenRead | Call::Map)), SeqCst);
        Verdict::Proceed
    });
    let open =
        || unstable::open(&manual(), "/store", Arc::new(disk.clone()), Layout::Parquet.tuning()).unwrap();
    let store = open();
    let table = pair_table(&store);
    table.append(pairs([(1, 10), (2, 20)])).unwrap();
    table.delete("true").unwrap();
    table.append(pairs([(3, 30), (4, 40)])).unwrap();
    store.close().unwrap();

    let table = open().table("t").unwrap();
    reads.store(0, SeqCst);
    assert_eq!(signed(table.feed(2).until(3).filter("_change_type = 'insert'")), []);
    assert_eq!(reads.load(SeqCst), 0);
    let mixed = table.feed(0).filter("_change_type = 'delete' AND v = 10 OR id + _commit_version = 8");
    assert_eq!(signed(mixed.clone()), [(-1, 3), (4, 4)]);
    assert!(reads.load(SeqCst) > 0);
    assert_eq!(pairs_in(mixed.clone().select(["_commit_version", "v"]).run().unwrap()), [(3, 10), (4, 40)]);
    assert_eq!(mixed.clone().select(["id"]).rows::<Pair>().unwrap()[0].row.v, None);
    assert!(collect(mixed.run().unwrap())[0].schema().field(2).metadata().is_empty());
    assert_eq!(table.feed(0).select(["nope"]).run().unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_feed_goes_on_across_a_change_of_type() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    table.append(pairs([(1, 10), (2, 20)])).unwrap();
    table.change_type("v", Type::String, Some("CASE WHEN id = 1 THEN '11' ELSE 'none' END".into())).unwrap();
    let texts = to_text(&collect(table.feed(1).filter("v LIKE '1%'").select(["v"]).run().unwrap()));
    assert_eq!(texts.concat(), ["10", "10", "11"].map(|text| Some(text.to_owned())));

    table.change_type("v", Type::Long, Some("id".into())).unwrap();
    let values = |filter: &str| {
        let changes = table.feed(3).filter(filter).rows::<Pair>().unwrap();
        changes.iter().map(|change| change.row.v).collect::<Vec<_>>()
    };
    assert_eq!(values("true"), [Some(11), None, Some(1), Some(2)]);
    assert_eq!(values("_change_type = 'insert' AND v > 1"), [Some(2)]);
}

#[test]
fn a_branch_has_its_own_cursors_and_appenders() {
    let store = Site::new(small_files()).open();
    let table = pair_table(&store);
    let on_branch = store.create_branch("fix", None).unwrap().table("t").unwrap();
    table.append(pairs([(1, 0)])).unwrap();
    let cursors = [&table, &on_branch].map(|table| table.cursor("uplink").unwrap());
    let out = on_branch.appender().unwrap();
    let versions = [2, 3].map(|id| out.push_batch(pairs([(id, 0)])).and_then(|()| out.flush()).unwrap().0);
    vacuum_to_head(&store);
    assert_eq!(
        cursors.map(|cursor| signed(cursor.changes())),
        [vec![], vec![(2, versions[0]), (3, versions[1])]]
    );
}

#[test]
fn a_forgotten_commit_key_can_be_used_again() {
    let store = Site::new(small_files()).open();
    let keyed = pair_table(&store).with_commit_key("file-1");
    keyed.append(pairs([(1, 0)])).unwrap();
    assert!(keyed.append(pairs([(1, 0)])).unwrap().repeated);
    store.forget_commit_key("file-1").unwrap();
    assert_eq!(store.forget_commit_key("file-1").unwrap_err().kind(), ErrorKind::NotFound);
    assert!(!keyed.append(pairs([(1, 0)])).unwrap().repeated);
    assert_eq!(keyed.count().unwrap(), 2);
}

/// A slow machine only makes it look less often.
#[test]
fn a_wait_for_a_commit_looks_seldom_even_with_no_notice_of_writes() {
    let ios = Arc::new(AtomicUsize::new(0));
    let counted = ios.clone();
    let disk = Tap::new(SimDisk::new(0), move |_| {
        counted.fetch_add(1, SeqCst);
        Verdict::Proceed
    });
    let store = unstable::open(&manual(), "/store", Arc::new(disk), small_files()).unwrap();
    let newest = pair_table(&store).append(pairs([(1, 0)])).unwrap().version;
    let ios_of_wait = |millis| {
        ios.store(0, SeqCst);
        assert_eq!(store.wait_for_commit(newest, Some(Duration::from_millis(millis))).unwrap(), None);
        ios.load(SeqCst)
    };
    let one_look = ios_of_wait(0);
    assert!(ios_of_wait(1000) < 50 * one_look);
}
