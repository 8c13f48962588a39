//! Indexes, constraints, automatic ids and order.

use crate::desk::Desk;

#[test]
fn a_broken_constraint_names_itself_and_the_row() {
    let desk = Desk::with_readings("");
    desk.run("alter plant readings add-index sensor --unique").exits(1).says("sensor = 's");
    desk.run("alter plant readings add-check warm 'value > 0'").exits(1).says("warm").says("-1.5");
    desk.run("alter plant readings make-required value").exits(1).says("id = 3");
    desk.run("alter plant readings set-primary-key sensor").exits(1).says("sensor = 's");
    assert_eq!(desk.rows("history plant").len(), 1);

    for change in [
        "set-primary-key id",
        "add-index sensor,ts --unique",
        "add-check sane 'value > -50'",
        "set-default value -1",
    ] {
        desk.ok(&format!("alter plant readings {change}"));
    }
    let import = |rows: &str| desk.feed("import plant readings -", rows);
    import("id,value\n5,1\n6,-99\n").exits(1).says("sane").says("id = 6");
    import("id,ts,sensor\n5,2026-01-05T08:00:00Z,s1\n").exits(1).says("unique");
    import("id\n5\n").exits(0);
    assert_eq!(desk.rows("scan plant readings --where 'id > 4' --columns value"), ["-1.0"]);
    desk.ok("alter plant readings drop-check sane");
    desk.ok("alter plant readings drop-index sensor,ts");
    import("id,ts,sensor,value\n6,2026-01-05T08:00:00Z,s1,-99\n").exits(0);
}

#[test]
fn a_scan_gives_a_page_of_an_order() {
    let desk = Desk::with_readings("");
    assert_eq!(desk.ok("scan plant readings --columns id --order-by 'value DESC'"), "id\n4\n1\n2\n3\n");
    assert_eq!(
        desk.ok("scan plant readings --columns id --order-by 'sensor DESC, id' --offset 1 --limit 2"),
        "id\n4\n1\n"
    );
    desk.run("scan plant readings --order-by nothing").exits(1).says("nothing");
}

#[test]
#[cfg(feature = "sql")]
fn imports_on_two_branches_take_different_automatic_ids() {
    let desk = Desk::new();
    desk.ok("sql shop 'CREATE TABLE users (id BIGINT PRIMARY KEY AUTOINCREMENT, email TEXT)'");
    desk.run("sql shop 'CREATE UNIQUE INDEX ON users (email)'").exits(0).says("CREATE INDEX done");
    desk.ok("branch shop new");
    desk.feed("import shop users -", "email\nada\n").exits(0);
    desk.feed("import shop users - --branch new", "email\nbo\ncy\n").exits(0);
    desk.ok("merge shop new");
    assert_eq!(desk.rows("sql shop 'SELECT count(DISTINCT id), count(*) FROM users'"), ["3,3"]);
}
