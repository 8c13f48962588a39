//! Writes: the import modes, delete, update and alter.

use serde_json::json;

use crate::desk::Desk;

const VALUES: &str = "scan plant readings --columns id,value";

#[test]
fn import_modes() {
    let new = "id,ts,sensor,value\n2,2026-01-05T10:00:00Z,s2,7.5\n";
    for (flags, rows) in [
        ("", &["1,20.5", "2,-1.5", "2,7.5", "3,", "4,22.25"][..]),
        ("--mode overwrite", &["2,7.5"]),
        ("--mode overwrite --where \"sensor = 's2'\"", &["1,20.5", "2,7.5", "3,"]),
        ("--mode overwrite-partitions", &["2,7.5", "3,", "4,22.25"]),
        ("--mode upsert --on sensor,id", &["1,20.5", "2,7.5", "3,", "4,22.25"]),
    ] {
        let desk = Desk::with_readings("--partition-by 'day(ts)'");
        let ran = desk.feed(&format!("import plant readings - {flags}"), new).exits(0).says("version 2");
        assert_eq!(ran.out, "");
        assert_eq!(desk.rows(VALUES), rows, "{flags}");
    }
}

#[test]
fn import_hints_reach_the_reader() {
    let desk = Desk::new();
    desk.write("odd", b"title\n7|1,5|-|03/04/2026|caf\xe9\n");
    desk.ok("import plant t odd --format csv --delimiter '|' --decimal , --encoding windows-1252 \
             --skip-rows 1 --no-header --null - --date-format %d/%m/%Y");
    assert_eq!(desk.rows("scan plant t"), ["7,1.5,,2026-04-03,café"]);

    desk.ok("import plant typed readings.csv --type id=string");
    assert_eq!(desk.json("scan plant typed --columns id --limit 1"), [json!({"id": "1"})]);
}

#[test]
fn a_dry_run_shows_the_schema_and_first_rows() {
    let desk = Desk::with_readings("");
    let ran = desk.run("import plant readings readings.csv --dry-run").exits(0).says("4 rows");
    for shown in ["readings.csv", "timestamptz", "22.25"] {
        assert!(ran.out.contains(shown), "{ran:#?}");
    }
    assert_eq!(desk.ok("count plant readings"), "4\n");
}

#[test]
fn merge_schema_adds_columns() {
    let desk = Desk::with_readings("");
    desk.feed("import plant readings - --merge-schema", "id,unit\n5,C\n").exits(0);
    assert_eq!(desk.rows("scan plant readings --columns id,unit --where 'id > 3'"), ["4,", "5,C"]);
}

#[test]
fn delete_and_update() {
    let desk = Desk::with_readings("");
    desk.run("delete plant readings --where '-1 > value'").exits(0).says("deleted 1 row;");
    desk.run("update plant readings --set 'value = coalesce(value, 0.25) * 2' --set 'id = id + 10' --where 'id > 1'")
        .exits(0)
        .says("updated 2 rows");
    assert_eq!(desk.rows(VALUES), ["1,20.5", "13,0.5", "14,44.5"]);
    desk.ok("delete plant readings --all");
    assert_eq!(desk.ok(VALUES), "id,value\n");
}

#[test]
fn every_write_takes_a_message_and_happens_once_for_its_key() {
    let desk = Desk::new();
    for (step, line) in [
        "import plant readings readings.csv",
        "import plant readings readings.csv",
        "update plant readings --set 'id = id + 1' --all",
        "delete plant readings --where 'id = 2'",
        "alter plant readings add-column unit string",
        "restore plant readings --to 1",
        "alter plant readings rename gauges",
        "drop plant gauges",
        "restore plant --all --to 2",
    ]
    .into_iter()
    .enumerate()
    {
        let line = format!("{line} -m 'step {step}' --commit-key key-{step}");
        desk.ok(&line);
        desk.run(&line).exits(0).says("already has this commit key");
        let history = desk.json("history plant");
        assert_eq!(history.len(), step + 1, "{line}");
        assert_eq!(history[0]["message"], format!("step {step}"));
        assert_eq!(history[0]["commit_key"], format!("key-{step}"));
    }
}

#[test]
fn alter_makes_every_schema_change() {
    let desk = Desk::with_readings("--primary-key id");
    for change in [
        "add-column tier int --default -3",
        "widen-column tier long",
        "rename-column value celsius",
        "make-optional celsius",
        "drop-column sensor",
        "add-column sensor 'list<string>'",
        "partition-by 'bucket(4, id), day(ts)'",
        "sort-by 'ts DESC' id",
        "rename gauges",
    ] {
        desk.ok(&format!("alter plant readings {change}"));
    }
    assert_eq!(desk.rows("scan plant gauges --columns celsius,tier,sensor --where 'id = 1'"), ["20.5,-3,"]);
    let table = &desk.json("describe plant gauges")[0];
    assert_eq!(
        table["columns"][3],
        json!({"id": 5, "name": "tier", "type": "long", "required": false, "default": "-3"})
    );
    assert_eq!(table["primary_key"], json!(["id"]));
    assert_eq!(table["partition_by"], json!(["bucket(4, id)", "day(ts)"]));
    assert_eq!(table["sort_by"], json!(["ts DESC", "id"]));

    desk.ok("alter plant gauges partition-by --none");
    desk.ok("alter plant gauges sort-by --none");
    let table = &desk.json("describe plant gauges")[0];
    assert_eq!([&table["partition_by"], &table["sort_by"]], [&json!([]); 2]);
}

#[test]
fn a_commit_key_from_another_table_warns() {
    let desk = Desk::with_readings("--commit-key load");
    desk.feed("import plant other -", "id\n1\n").exits(0);
    desk.run("delete plant other --all --commit-key load").exits(0).says("first used on another table");
    assert_eq!(desk.rows("scan plant other"), ["1"]);
}

#[test]
fn a_dry_run_of_a_change_counts_its_rows_and_writes_nothing() {
    let desk = Desk::with_readings("--primary-key id");
    desk.ok("delete plant readings --where 'id = 4' --commit-key once");
    let before = (desk.rows(VALUES), desk.rows("history plant"), desk.files("plant/data"));
    desk.run("delete plant readings --where 'id < 3' --dry-run").exits(0).says("would delete 2 rows");
    desk.run("update plant readings --set 'value = 0' --all --dry-run").exits(0).says("would update 3 rows");
    desk.run("update plant readings --set 'id = 1' --all --dry-run").exits(1).says("id");
    desk.run("restore plant readings --to 1 --dry-run").exits(0).says("to 1: 1 row added");
    desk.run("restore plant --all --to 0 --dry-run").exits(0).says("3 rows deleted");
    desk.run("delete plant readings --all --commit-key once --dry-run").exits(0).says("already has");
    assert_eq!((desk.rows(VALUES), desk.rows("history plant"), desk.files("plant/data")), before);
}

#[test]
fn import_keeps_one_row_of_a_key_and_says_how_many_it_left_out() {
    let desk = Desk::new();
    let ran = desk.feed("import plant t - --primary-key id --keep last --pad-rows", "id,v\n1,a\n2\n1,c\n");
    ran.exits(0).says("2 rows added, 1 row with a repeated key left out");
    assert_eq!(desk.rows("scan plant t"), ["1,c", "2,"]);
}
