//! Keeping a backup up to date.

use std::io::{BufRead, BufReader};

use crate::desk::Desk;

#[test]
fn a_backup_is_updated_once_or_after_each_commit() {
    let desk = Desk::with_readings("");
    desk.ok("backup plant copy --update");
    desk.ok("delete plant readings --where \"sensor = 's1'\"");
    desk.run("backup plant copy").exits(1).says("in use");

    let mut follower = desk.command("backup plant copy --follow").spawn().unwrap();
    let mut said = BufReader::new(follower.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.next().unwrap().contains("version 2"));
    desk.ok("import plant readings readings.csv");
    assert!(said.next().unwrap().contains("version 3"));
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(desk.rows("scan copy readings"), desk.rows("scan plant readings"));
    desk.ok("verify copy");

    desk.ok("tag copy mine");
    desk.run("backup plant copy --update").exits(1).says("written to");
}
