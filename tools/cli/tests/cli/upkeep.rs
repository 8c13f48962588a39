//! Settings, compaction, vacuum, checks, backups and rescue.

use crate::desk::{Desk, READINGS};

#[test]
fn settings_are_stored() {
    let desk = Desk::with_readings("");
    desk.ok("config plant retention.age forever");
    assert_eq!(desk.ok("config plant retention.age"), "forever\n");
    assert!(desk.rows("config plant").contains(&"retention.commits,100".to_owned()));
}

#[test]
fn a_table_has_its_own_expiry_and_retention() {
    let desk = Desk::with_readings("");
    desk.run("alter plant readings expire value 1d").exits(1).says("a date or a timestamp");
    desk.run("alter plant readings expire ts").exits(2);
    let rows = desk.rows("scan plant readings").len();
    desk.ok("alter plant readings expire ts 1s");
    assert!((1..rows).contains(&desk.rows("scan plant readings").len()));
    desk.ok("config plant retention.age 1h --table readings");
    assert_eq!(
        desk.rows("config plant --table readings"),
        ["expiry.age,1s", "expiry.column,ts", "retention.age,1h", "retention.commits,100"]
    );
    desk.ok("alter plant readings expire --none");
    assert_eq!(desk.rows("config plant --table readings").len(), 2);
}

#[test]
fn a_store_has_a_cap_and_says_what_it_takes() {
    let desk = Desk::with_readings("");
    desk.run("config plant max-size 1MB").exits(1).says("at least 32MB");
    assert_eq!(desk.ok("config plant max-size"), "none\n");
    desk.ok("config plant max-size 200MB");
    assert_eq!(desk.ok("config plant max-size"), "200MB\n");
    let usage = desk.json("usage plant");
    let table = usage.iter().find(|row| row["table"] == "readings").unwrap();
    assert_eq!(table["bytes"], desk.json("describe plant readings")[0]["bytes"]);
    assert!(usage[0]["part"] == "total" && usage[0]["bytes"].as_u64() > table["bytes"].as_u64());
}

#[test]
fn compact_flushes_the_log_into_one_file() {
    let desk = Desk::with_readings("");
    desk.ok("import plant readings readings.csv");
    let rows = desk.ok("scan plant readings");
    desk.run("compact plant readings").exits(0).says("2 pieces before, 1 now");
    let table = &desk.json("describe plant readings")[0];
    assert_eq!([&table["files"], &table["log_extents"]], [1, 0]);
    assert_eq!(desk.ok("scan plant readings"), rows);
}

#[test]
fn vacuum_says_what_it_freed_and_what_holds_the_rest() {
    let desk = Desk::with_readings("");
    desk.ok("compact plant");
    desk.ok("tag plant audit");
    desk.ok("delete plant readings --all");
    desk.run("vacuum plant --older-than 0s --keep 0").exits(0).says("held by tags");
    desk.ok("tag plant audit --delete");
    desk.run("vacuum plant --older-than 0s --keep 0 --dry-run").exits(0).says("would expire");
    assert_eq!(desk.files("plant/data").len(), 1);
    desk.run("vacuum plant --older-than 0s --keep 0").exits(0).says("freed");
    assert_eq!(desk.files("plant/data").len(), 0);
}

#[test]
fn a_backup_opens_as_a_store() {
    let desk = Desk::with_readings("");
    desk.run("backup plant copy").exits(0).says("version 1");
    desk.ok("drop plant readings");
    desk.run("verify copy").exits(0).says("no damage");
    assert_eq!(desk.ok("scan copy readings"), READINGS);
}

#[test]
fn damage_is_named_and_the_rest_is_rescued() {
    let desk = Desk::with_readings("--partition-by sensor");
    desk.ok("compact plant");
    desk.run("rescue plant whole").exits(0).says("4 rows saved, 0 rows lost");
    let file = desk.damage_a_data_file();
    desk.run("verify plant").exits(1).says(&file).says("table \"readings\", version 2").says("bergy rescue");
    desk.run("scan plant readings").exits(1).says(&file);
    desk.run("rescue plant saved").exits(1).says(&file).says("2 rows saved, 2 rows lost");
    assert_eq!(desk.ok("count saved readings"), "2\n");
    desk.ok("verify saved");
}

#[test]
fn open_options_go_before_or_after_the_command() {
    let flags = "--exclusive --memory-limit 32MiB --threads 1 --no-memory-maps --lock-timeout 5s --no-auto-maintenance";
    let desk = Desk::with_readings(flags);
    assert_eq!(desk.ok(&format!("{flags} count plant readings")), "4\n");
    let before = desk.files("plant");
    assert_eq!(desk.ok("--read-only --must-exist scan plant readings"), READINGS);
    assert_eq!(desk.files("plant"), before);
}

#[cfg(unix)]
#[test]
fn a_copy_of_a_store_cannot_lie_inside_it() {
    let desk = Desk::with_readings("");
    std::os::unix::fs::symlink(desk.path("plant/data"), desk.path("link")).unwrap();
    for command in ["backup", "rescue"] {
        for place in ["plant/copy", "new/../plant/log/a/b", "link/copy", "link/../copy"] {
            desk.run(&format!("{command} plant {place}")).exits(1).says("inside the store");
            assert!(!desk.path(place).exists() && !desk.path("new").exists());
        }
        desk.run(&format!("{command} plant plant/../plant-{command}")).exits(0);
    }
}
