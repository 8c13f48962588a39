//! History, time travel, tags, the change feed and restore.

use serde_json::{Value, json};

use crate::desk::Desk;

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// Version 1 has four readings, 2 deletes one, and 3 makes another table.
fn three_versions() -> Desk {
    let desk = Desk::with_readings("--no-auto-maintenance");
    desk.ok("delete plant readings --where 'id = 2' --no-auto-maintenance");
    desk.ok("import plant other readings.csv --no-auto-maintenance");
    desk
}

#[test]
fn history_is_newest_first_and_hides_maintenance() {
    let desk = three_versions();
    desk.ok("compact plant");
    let history = desk.json("history plant");
    assert_eq!(column(&history, "version"), json!([3, 2, 1]));
    assert_eq!(column(&history, "table"), json!(["other", "readings", "readings"]));
    assert_eq!(column(&history, "rows_deleted"), json!([0, 1, 0]));
    assert_eq!(column(&desk.json("history plant readings --limit 1"), "operation"), json!(["delete"]));
    assert!(desk.json("history plant --all")[0]["version"].as_u64() > Some(3));
}

#[test]
fn at_takes_a_version_a_tag_or_a_time() {
    let desk = three_versions();
    desk.ok("tag plant first --at 1");
    let time = desk.json("history plant")[2]["time"].as_str().unwrap().to_owned();
    for at in ["1", "first", &time] {
        assert_eq!(desk.ok(&format!("count plant readings --at {at}")), "4\n");
        assert_eq!(
            desk.rows(&format!("scan plant readings --columns sensor --where 'id = 2' --at {at}")),
            ["s2"]
        );
        assert_eq!(column(&desk.json(&format!("tables plant --at {at}")), "name"), json!(["readings"]));
        assert_eq!(desk.json(&format!("describe plant readings --at {at}"))[0]["rows"], 4);
    }
    assert_eq!(column(&desk.json("tables plant"), "rows"), json!([4, 3]));
}

#[test]
fn a_renamed_table_is_found_in_the_past_by_either_name() {
    let desk = three_versions();
    desk.ok("alter plant readings rename gauges");
    for name in ["readings", "gauges"] {
        assert_eq!(desk.ok(&format!("count plant {name} --at 1")), "4\n");
        assert_eq!(desk.json(&format!("changes plant {name} --from 1 --to 2")).len(), 1);
    }
    assert_eq!(desk.json("describe plant readings --at 2")[0]["rows"], 3);
    desk.run("export-iceberg plant readings out --at 1").exits(0).says("4 rows");
    assert_eq!(desk.json("describe plant gauges --at 2")[0]["name"], "readings");
    desk.run("export-iceberg plant gauges out2 --at 1").exits(0).says("4 rows");
    desk.run("describe plant dials --at 2").exits(1).says("readings");
}

#[test]
fn a_dropped_table_can_be_read_and_restored() {
    let desk = three_versions();
    desk.ok("drop plant readings");
    desk.run("count plant readings").exits(1);
    assert_eq!(desk.json("history plant readings")[0]["operation"], "drop");
    assert_eq!(desk.rows("scan plant readings --columns id --at 2"), ["1", "3", "4"]);
    assert_eq!(desk.json("changes plant readings --to 2").len(), 5);
    desk.ok("restore plant readings --to 1");
    assert_eq!(desk.ok("count plant readings"), "4\n");
}

#[test]
fn restore_all_takes_back_the_whole_store() {
    let desk = three_versions();
    desk.ok("restore plant --all --to 1");
    let tables = desk.json("tables plant");
    assert_eq!([column(&tables, "name"), column(&tables, "rows")], [json!(["readings"]), json!([4])]);
}

#[test]
fn the_change_feed_shows_an_update_as_both() {
    let desk = Desk::with_readings("--no-auto-maintenance");
    desk.ok("update plant readings --set 'value = 0.5' --where 'id = 1'");
    let feed = desk.json("changes plant readings --from 1");
    assert_eq!(column(&feed, "_change_type"), json!(["delete", "insert"]));
    assert_eq!(column(&feed, "_commit_version"), json!([2, 2]));
    assert_eq!(column(&feed, "value"), json!([20.5, 0.5]));
}

#[test]
fn tags_are_listed_moved_and_deleted() {
    let desk = three_versions();
    desk.ok("tag plant head");
    desk.ok("tag plant audit --at 1");
    assert_eq!(desk.rows("tag plant"), ["audit,1", "head,3"]);
    desk.ok("tag plant audit --at 2 --replace");
    desk.ok("tag plant head --delete");
    assert_eq!(desk.ok("tag plant"), "name,version\naudit,2\n");
}
