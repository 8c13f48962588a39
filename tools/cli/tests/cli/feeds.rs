//! Cursors, and a change feed with columns and a filter.

use crate::desk::Desk;

#[test]
fn a_cursor_advances_only_once_its_changes_are_written_out() {
    let desk = Desk::new();
    desk.write("a.csv", "id,v\n1,10\n2,20\n");
    desk.ok("import s t a.csv");
    desk.run("changes s t --cursor uplink").exits(1).says("has no cursor");
    assert_eq!(desk.ok("cursor s t uplink"), "1\n");
    desk.ok("update s t --set \"v = v + 1\" --where \"id = 2\"");
    desk.ok("import s t a.csv");
    desk.ok("vacuum s --older-than 0s --keep 0");

    desk.run("changes s t --cursor uplink --advance -o missing/out.csv").exits(1);
    desk.run("changes s t --cursor uplink --advance --read-only").exits(1);
    let ship = "changes s t --cursor uplink --advance --columns id,v --where \"_change_type = 'insert'\"";
    assert_eq!(desk.rows(&format!("{ship} --to 2")), ["2,21"]);
    assert_eq!(desk.rows("cursor s t"), ["uplink,2"]);
    assert_eq!(desk.rows(ship), ["1,10", "2,20"]);
    assert_eq!(desk.rows(ship), [""; 0]);

    desk.run("cursor s t uplink --to 1").exits(1).says("cannot go back");
    desk.run("cursor s t uplink --to 99").exits(1).says("the newest is");
    desk.run("changes s t --advance").exits(2);
    desk.ok("cursor s t uplink --delete");
    assert_eq!(desk.rows("cursor s t"), [""; 0]);
}
