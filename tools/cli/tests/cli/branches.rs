//! Branches, merges, diffs, reverts and clones.

use crate::desk::Desk;

/// On the branch `fix`, row 1 is changed, row 2 is gone and row 4 is new.
fn with_branch() -> Desk {
    let desk = Desk::new();
    desk.write("old.csv", "id,note\n1,a\n2,b\n3,c\n");
    desk.write("new.csv", "id,note\n1,\u{1b}x\n3,c\n4,d\n");
    desk.ok("import shop t old.csv --primary-key id");
    desk.ok("branch shop fix");
    desk.ok("import shop t new.csv --mode overwrite --branch fix");
    desk
}

#[test]
fn a_diff_is_rows_in_a_pipe_and_marks_cells_in_a_table() {
    let desk = with_branch();
    assert_eq!(desk.rows("diff shop t --from fix --to main").len(), 4);
    assert_eq!(desk.ok("diff shop t --to fix --stat"), "inserted,updated,deleted\n1,1,1\n");
    let marked = desk.ok("diff shop t --branch fix --format table");
    assert_eq!(marked, "   id  note\n~  1   [a → \\u001bx]\n-  2   b\n+  4   d\n");
    desk.run("diff shop t --from nowhere").exits(1).says("no tag or branch");
}

#[test]
fn a_merge_lists_its_conflicts_and_can_be_reverted() {
    let desk = with_branch();
    desk.ok("update shop t --set \"note = 'z'\" --where 'id = 2'");
    desk.run("merge shop fix").exits(3).says("id = 2");
    desk.run("merge shop fix --dry-run").exits(3).says("would fail");
    let listed = desk.ok("merge shop fix --dry-run --on-conflict main");
    assert_eq!(listed, "id,note,_side\n2,b,base\n2,z,main\n");
    desk.run("merge shop fix --on-conflict branch").exits(0).says("2 rows added, 2 rows deleted");
    assert_eq!(desk.rows("branch shop"), [""; 0]);
    desk.run("count shop t --branch fix").exits(1).says("no branch \"fix\"");

    desk.ok("clone shop t merged");
    let merge = desk.json("history shop t")[0]["version"].clone();
    desk.ok(&format!("revert shop {merge}"));
    assert_eq!(desk.rows("scan shop t"), ["1,a", "2,z", "3,c"]);
    assert_eq!(desk.rows("scan shop merged --columns id"), ["1", "3", "4"]);
}

#[test]
fn the_line_that_moves_a_table_in_stays_on_the_branch() {
    let desk = with_branch();
    std::fs::create_dir_all(desk.path("old/_delta_log")).unwrap();
    desk.run("import shop u old --branch fix")
        .exits(1)
        .says(r#"bergy.open("shop").branch("fix").create_table"#);
}

#[test]
fn a_repeat_with_the_commit_key_writes_nothing() {
    let desk = with_branch();
    for line in [
        "branch shop spare",
        "branch shop spare --delete",
        "clone shop t copy",
        "merge shop fix",
        "revert shop 7",
    ] {
        let keyed = format!("{line} --commit-key '{line}'");
        assert!(!desk.run(&keyed).exits(0).err.contains("nothing written"), "{line}");
        desk.run(&keyed).exits(0).says("nothing written");
    }
    assert_eq!(desk.rows("scan shop t"), desk.rows("scan shop copy"));
}

#[test]
fn usage_and_vacuum_say_what_a_branch_holds() {
    let desk = Desk::with_readings("");
    desk.ok("compact plant");
    desk.ok("branch plant old");
    desk.ok("delete plant readings --all --branch old");
    desk.ok("delete plant readings --all");
    desk.run("vacuum plant --older-than 0s --keep 0").exits(0).says("held by branches");
    let usage = desk.json("usage plant");
    assert!(usage.iter().any(|row| row["part"] == "held_by_branches" && row["bytes"].as_u64() > Some(0)));
    desk.ok("branch plant old --delete");
    desk.ok("vacuum plant --older-than 0s --keep 0");
    assert_eq!(desk.files("plant/data").len(), 0);
}

#[test]
fn a_branch_never_creates_a_store() {
    let desk = Desk::new();
    desk.run("import shop t readings.csv --branch fix").exits(1);
    assert!(!desk.path("shop").exists());
}

#[test]
#[cfg(feature = "sql")]
fn sql_reads_and_writes_a_branch_and_its_updates_are_known_as_such() {
    let desk = Desk::new();
    desk.ok("sql shop 'CREATE TABLE t (id BIGINT, v BIGINT); INSERT INTO t VALUES (1, 10), (2, 20)'");
    desk.ok("branch shop fix");
    for _ in 0..2 {
        desk.ok("sql shop --branch fix 'UPDATE t SET v = v + (SELECT count(*) FROM t) WHERE id = 1'");
    }
    assert_eq!(desk.rows("sql shop --branch fix 'FROM t'"), ["1,14", "2,20"]);
    desk.ok("sql shop 'DELETE FROM t WHERE id = 1'");
    desk.run("merge shop fix").exits(3).says("id = 1, v = 10");
}
