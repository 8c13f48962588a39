//! Rows that expire, and tables with a retention of their own.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bergy::arrow_array::{ArrayRef, Date32Array, RecordBatch, TimestampNanosecondArray};
use bergy::unstable::{self, Disk};
use bergy::{ErrorKind, Operation, Options, Store, Table, TableDef, Type};

use crate::readings::{DAY, HOUR, ids, reading, readings, readings_table};
use crate::rows::{pairs, sorted_pairs};
use crate::site::{Layout, Site, pair_table};

fn expiring(layout: Layout, age: Duration) -> (Site, Store, Table) {
    let site = Site::new(layout.tuning());
    let store = site.open();
    let table = readings_table(&store, "r");
    table.set_expiry("ts", age).unwrap();
    (site, store, table)
}

#[test]
fn old_rows_go_in_a_delete_and_nulls_stay() {
    for layout in [Layout::Log, Layout::Parquet, Layout::Compacted] {
        let (site, store, table) = expiring(layout, 10 * DAY);
        let ago = |days| Some(site.disk.now() - DAY * days);
        table.append(readings([(1, ago(30)), (2, None)])).unwrap();
        let before = table.append(readings([(3, ago(11)), (4, ago(10)), (5, ago(0))])).unwrap().version;
        layout.settle(&table);
        store.vacuum().unwrap();
        assert_eq!(ids(&table), [2, 4, 5]);
        let change = table.history().unwrap().next().unwrap().unwrap().changes.remove(0);
        assert_eq!((change.operation, change.rows_deleted), (Operation::Delete, 2));
        assert_eq!(
            table.changes(before, None).unwrap().map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
            2
        );

        table.remove_expiry().unwrap();
        table.append(readings([(6, ago(99))])).unwrap();
        store.vacuum().unwrap();
        assert_eq!(ids(&table), [2, 4, 5, 6]);
    }
}

#[test]
fn age_counts_from_the_earlier_of_the_clock_and_the_newest_row() {
    let (site, store, table) = expiring(Layout::Log, 10 * DAY);
    let now = site.disk.now();
    let rows = [(1, now - 111 * DAY), (2, now - 100 * DAY), (3, now + 999 * DAY)];
    table.append(readings(rows.map(|(id, time)| (id, Some(time))))).unwrap();
    // The bounds of the piece still cover the deleted row.
    table.delete("id = 3").unwrap();
    store.vacuum().unwrap();
    assert_eq!(ids(&table), [2]);

    table.append(readings([(4, Some(now - DAY)), (5, Some(now + 999 * DAY))])).unwrap();
    store.vacuum().unwrap();
    assert_eq!(ids(&table), [4, 5]);
}

#[test]
fn dates_and_nanoseconds_expire_too() {
    const DAYS: [i32; 3] = [100, 108, 110];
    let nanos = DAYS.map(|day| i64::from(day) * 86_400_000_000_000);
    let columns: [ArrayRef; 2] = [
        Arc::new(Date32Array::from(DAYS.to_vec())),
        Arc::new(TimestampNanosecondArray::from(nanos.to_vec())),
    ];
    for column in columns {
        let store = Site::new(Layout::Log.tuning()).open();
        let rows = RecordBatch::try_from_iter([("a \"day\"", column)]).unwrap();
        let table = store.create_table(TableDef::new("r", rows.schema())).unwrap();
        table.append(rows).unwrap();
        for (age, left) in [(Duration::MAX, 3), (2 * DAY, 2), (DAY, 1)] {
            table.set_expiry("a \"day\"", age).unwrap();
            store.vacuum().unwrap();
            assert_eq!(table.scan().count().unwrap(), left);
        }
    }
}

#[test]
fn after_a_leap_of_the_clock_expiry_waits_a_day_and_no_longer() {
    let (site, store, table) = expiring(Layout::Log, 2 * HOUR);
    let log = |id, step| {
        site.disk.advance(step);
        table.append(reading(id, site.disk.now())).unwrap();
        store.vacuum().unwrap();
        ids(&table)
    };
    let start = site.disk.now();
    log(1, HOUR);
    assert_eq!(log(2, 3650 * DAY), [1, 2]);
    site.disk.set_time(start + HOUR);
    assert_eq!(log(3, HOUR), [1, 2, 3], "the clock was put right in time");

    table.delete("id = 2").unwrap();
    assert_eq!(log(4, 11 * HOUR), [1, 3, 4]);
    assert_eq!(log(5, 11 * HOUR), [1, 3, 4, 5]);
    assert_eq!(log(6, 3 * HOUR), [6]);
    assert_eq!(log(7, 3 * HOUR), [6, 7], "a new leap begins a new wait");
}

#[test]
fn a_clock_that_goes_back_expires_nothing() {
    let (site, store, table) = expiring(Layout::Log, DAY);
    table.append(reading(1, site.disk.now())).unwrap();
    site.disk.set_time(UNIX_EPOCH);
    table.append(reading(2, site.disk.now())).unwrap();
    store.vacuum().unwrap();
    assert_eq!(ids(&table), [1, 2]);
}

#[test]
fn after_a_close_expiry_lags_by_at_most_a_tenth_and_pieces_are_narrow() {
    let (site, setup, _) = expiring(Layout::Parquet, 100 * HOUR);
    drop(setup);
    for round in 0..5 {
        let store = site.open_with(&Options::new().threads(1));
        for id in 37 * round..37 * (round + 1) {
            site.disk.advance(HOUR);
            store.table("r").unwrap().append(reading(id, site.disk.now())).unwrap();
            unstable::await_maintenance(&store).unwrap();
        }
        store.close().unwrap();
        let left = ids(&site.open().table("r").unwrap());
        let newest = 37 * round + 36;
        assert!((newest - 110).max(0) <= left[0] && left[0] <= (newest - 100).max(0), "{left:?}");
        assert!(left.iter().copied().eq(left[0]..=newest));
    }
    let table = site.open().table("r").unwrap();
    table.compact().unwrap();
    let files = table.describe().unwrap().files;
    assert!((10..=12).contains(&files), "{files} files");
}

#[test]
fn whole_pieces_go_unread() {
    let (site, store, table) = expiring(Layout::Parquet, DAY);
    table.append(reading(1, site.disk.now() - 2 * DAY)).unwrap();
    site.disk.remove(&table.layout().unwrap().pieces[0].path.clone().unwrap()).unwrap();
    table.append(reading(2, site.disk.now())).unwrap();
    store.vacuum().unwrap();
    assert_eq!(ids(&table), [2]);
}

#[test]
fn expiry_conflicts_with_a_transaction_that_changed_those_rows() {
    let (site, store, table) = expiring(Layout::Log, DAY);
    table.append(readings([(1, Some(site.disk.now() - 2 * DAY)), (2, Some(site.disk.now()))])).unwrap();
    let begin = |filter| {
        let transaction = store.begin().unwrap();
        transaction.table("r").unwrap().update([("id", "id + 10")], filter).unwrap();
        transaction
    };
    let on_old = begin("id = 1");
    let on_new = begin("id = 2");
    unstable::maintain(&store).unwrap();
    assert_eq!(on_old.commit().unwrap_err().kind(), ErrorKind::Conflict);
    on_new.commit().unwrap();
    assert_eq!(ids(&table), [12]);
}

#[test]
fn setting_an_expiry_is_a_write_like_any_other() {
    let store = Site::new(Layout::Log.tuning()).open();
    let age = |table: &Table| {
        table.config().unwrap().into_iter().find(|(key, _)| key == "expiry.age").map(|it| it.1)
    };
    let transaction = store.begin().unwrap();
    let definition = TableDef::new("r", readings([]).schema());
    transaction.create_table(definition).unwrap().set_expiry("ts", DAY).unwrap();
    let created = transaction.commit().unwrap().version;
    let table = store.table("r").unwrap();
    assert_eq!(age(&table).as_deref(), Some("1d"));
    assert_eq!(table.set_expiry("ts", DAY).unwrap().version, created);

    let late = store.begin().unwrap();
    late.table("r").unwrap().remove_expiry().unwrap();
    let keyed = table.with_commit_key("once");
    assert!(!keyed.set_expiry("ts", HOUR).unwrap().repeated && keyed.set_expiry("ts", DAY).unwrap().repeated);
    assert_eq!(late.commit().unwrap_err().kind(), ErrorKind::Conflict);
    table.rename_column("ts", "time").unwrap();
    assert!(table.config().unwrap().contains(&("expiry.column".into(), "time".into())));
    table.change_type("time", Type::Date, Some("CAST(time AS date)".into())).unwrap();
    assert_eq!(age(&table).as_deref(), Some("1h"));
}

#[test]
fn a_branch_expires_its_own_rows_once_it_has_an_expiry() {
    let (site, store, table) = expiring(Layout::Log, DAY);
    let ago = |days| Some(site.disk.now() - DAY * days);
    table.append(readings([(1, ago(9)), (2, ago(3)), (3, ago(0))])).unwrap();
    let on_branch = store.create_branch("fix", None).unwrap().table("r").unwrap();
    store.vacuum().unwrap();
    assert_eq!((ids(&table), ids(&on_branch)), (vec![3], vec![1, 2, 3]));
    on_branch.set_expiry("ts", 5 * DAY).unwrap();
    store.vacuum().unwrap();
    assert_eq!(ids(&on_branch), [2, 3]);
    store.merge_branch("fix").unwrap();
    assert_eq!(ids(&table), [3]);
}

#[test]
fn bad_settings_change_nothing() {
    let (_, store, table) = expiring(Layout::Log, DAY);
    table.add_column("alarm", Type::Time).unwrap();
    let before = (store.version().unwrap(), table.config().unwrap());
    let refusals = [
        (table.set_expiry("id", DAY).map(drop), "Name a date or a timestamp"),
        (table.set_expiry("alarm", DAY).map(drop), "Name a date or a timestamp"),
        (table.set_expiry("when", DAY).map(drop), "when"),
        (table.set_expiry("ts", Duration::ZERO).map(drop), "below a millisecond"),
        (table.drop_column("ts").map(drop), "Remove the expiry first"),
        (table.set_config("retention.age", "soon"), "not a span of time"),
        (table.set_config("retention.commit-keys", "1d"), "a table has no setting"),
    ];
    for (result, text) in refusals {
        let error = result.unwrap_err();
        assert!(error.to_string().contains(text), "{error}");
    }
    assert_eq!((store.version().unwrap(), table.config().unwrap()), before);
}

#[test]
fn a_rarely_written_table_does_not_hold_the_files_of_one_with_its_own_rule() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    let settings = pair_table(&store);
    let busy = readings_table(&store, "busy");
    busy.set_config("retention.age", "1h").unwrap();
    busy.set_config("retention.commits", "0").unwrap();
    let mut versions = Vec::new();
    for day in 0..5 {
        busy.overwrite(reading(day, site.disk.now())).unwrap();
        versions.push(settings.append(pairs([(day, day)])).unwrap().version);
        if day == 1 {
            store.tag("kept", None).unwrap();
        }
        site.disk.advance(DAY);
        store.vacuum().unwrap();
    }
    assert_eq!(site.files("data").len(), 5 + 2);
    assert_eq!(sorted_pairs(settings.scan().at(versions[0])), [(0, 0)]);
    assert_eq!(ids(&store.table_at("busy", "kept").unwrap()), [1]);
    let refusals = [
        busy.scan().at(versions[2]).count().map(drop),
        busy.changes(versions[2], None).map(drop),
        busy.restore(versions[0]).map(drop),
        store.restore(versions[0]).map(drop),
    ];
    assert!(
        refusals.iter().all(|result| result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Expired)),
        "{refusals:?}"
    );

    store.backup("/copy").unwrap();
    store.drop_table("busy").unwrap();
    store.delete_tag("kept").unwrap();
    site.disk.advance(DAY);
    store.vacuum().unwrap();
    assert_eq!(site.files("data").len(), 5);
    assert!(store.verify().unwrap().damage.is_empty());
}

#[test]
fn a_table_can_keep_more_history_than_the_store() {
    let site = Site::new(Layout::Parquet.tuning());
    let store = site.open();
    store.set_config("retention.age", "0s").unwrap();
    store.set_config("retention.commits", "0").unwrap();
    let audit = pair_table(&store);
    let other = readings_table(&store, "other");
    audit.set_config("retention.age", "forever").unwrap();
    let mut versions = Vec::new();
    for n in 0..3 {
        other.overwrite(reading(n, site.disk.now())).unwrap();
        versions.push(audit.overwrite(pairs([(n, n)])).unwrap().version);
    }
    store.vacuum().unwrap();
    assert_eq!(site.files("data").len(), 3 + 1);
    assert_eq!(sorted_pairs(audit.scan().at(versions[0])), [(0, 0)]);
    assert_eq!(other.scan().at(versions[0]).count().unwrap_err().kind(), ErrorKind::Expired);

    audit.set_config("retention.age", "default").unwrap();
    store.vacuum().unwrap();
    assert_eq!(site.files("data").len(), 2);
}
