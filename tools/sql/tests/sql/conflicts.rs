//! Two connections: one begins and writes, the other commits, and the first tries to.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bergy::ErrorKind;
use bergy_sql::Connection;

use crate::db::Db;

const SETUP: &str = "CREATE TABLE t (id INT, part INT, v INT) PARTITIONED BY (part)";
const RESET: &str = "BEGIN; DELETE FROM t; INSERT INTO t VALUES (1, 1, 0), (2, 1, 0), (3, 2, 0); COMMIT";
const ROWS: &str = "SELECT * FROM t ORDER BY 1, 2, 3";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Append,
    Overwrite,
    Delete,
    Update,
    Merge,
    Compact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Near {
    SameRow,
    SamePartition,
    OtherPartition,
}

fn statement(op: Op, id: i32, part: i32, v: i32) -> String {
    match op {
        Op::Append => format!("INSERT INTO t VALUES ({id}, {part}, {v})"),
        Op::Overwrite => format!("INSERT OVERWRITE t VALUES ({id}, {part}, {v})"),
        Op::Delete => format!("DELETE FROM t WHERE id = {id}"),
        Op::Update => format!("UPDATE t SET v = {v} WHERE id = {id}"),
        Op::Merge => format!(
            "MERGE INTO t USING (VALUES ({id}, {part}, {v})) s (id, part, v) ON t.id = s.id
             WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        ),
        Op::Compact => String::new(),
    }
}

/// Whether `late`, on row 1, conflicts with `early`.
fn conflicts(late: Op, early: Op, near: Near, serializable: bool) -> bool {
    let touched = near == Near::SameRow || near == Near::SamePartition && early == Op::Overwrite;
    match (late, early) {
        (Op::Append, _) | (_, Op::Compact) => false,
        (Op::Overwrite, _) => near != Near::OtherPartition,
        (Op::Delete, Op::Append | Op::Delete) | (Op::Update, Op::Append) => touched && serializable,
        _ => touched,
    }
}

fn matrix(level: &str) {
    use Op::*;
    let mut first = Db::new(SETUP);
    let mut second = first.another();
    for late in [Append, Overwrite, Delete, Update, Merge] {
        for early in [Append, Overwrite, Delete, Update, Merge, Compact] {
            for (near, id, part) in
                [(Near::SameRow, 1, 1), (Near::SamePartition, 2, 1), (Near::OtherPartition, 3, 2)]
            {
                let case = format!("{late:?} after {early:?}, {near:?}, {level}");
                let (ours, theirs) = (statement(late, 1, 1, 10), statement(early, id, part, 20));
                first.run(&format!("{RESET}; BEGIN ISOLATION LEVEL {level}; {ours}"));
                second.run(&theirs);
                if early == Compact {
                    second.store.compact().unwrap();
                }
                let before = second.run(ROWS);
                if conflicts(late, early, near, level == "SERIALIZABLE") {
                    let error = first.attempt("COMMIT", &[]).expect_err(&case);
                    assert_eq!(error.conflict().map(|conflict| conflict.table.as_str()), Some("t"), "{case}");
                    assert_eq!(first.run(ROWS), before, "{case}");
                    continue;
                }
                assert!(first.attempt("COMMIT", &[]).is_ok(), "{case}");
                // What commits equals one after the other; a row that was appended unseen comes last.
                let (a, b) = if early == Append { (&ours, &theirs) } else { (&theirs, &ours) };
                let rows = first.run(ROWS);
                assert_eq!(rows, second.run(&format!("{RESET}; {a}; {b}; {ROWS}")), "{case}");
            }
        }
    }
}

#[test]
fn the_matrix_at_snapshot() {
    matrix("SNAPSHOT");
}

#[test]
fn the_matrix_at_serializable() {
    matrix("SERIALIZABLE");
}

#[test]
fn what_a_transaction_read_counts_at_serializable() {
    let mut first = Db::new(&format!("{SETUP}; CREATE TABLE log (n BIGINT); {RESET}"));
    let mut second = first.another();
    let sync =
        "MERGE INTO t USING (SELECT 1 AS k) ON id = k WHEN NOT MATCHED BY SOURCE AND part = 1 THEN DELETE";
    first.run("CREATE TABLE picked (id INT, wanted BOOLEAN); INSERT INTO picked VALUES (1, true), (8, true), (2, false)");
    let listed = "DELETE FROM t WHERE id IN (SELECT id FROM picked WHERE wanted)";
    let joined = "UPDATE t SET v = 5 FROM picked p WHERE t.id = p.id AND wanted";
    let by_keys = [listed, joined].into_iter().flat_map(|ours| {
        [
            (ours, "UPDATE t SET v = 1 WHERE id = 2", false),
            (ours, "INSERT INTO t VALUES (9, 1, 0)", false),
            (ours, "INSERT INTO t VALUES (8, 1, 0)", true),
            (ours, "INSERT INTO picked VALUES (3, false)", false),
            (ours, "INSERT INTO picked VALUES (50, true)", true),
        ]
    });
    for (ours, theirs, conflict) in by_keys.chain([
        (
            "DELETE FROM t WHERE id NOT IN (SELECT id FROM picked WHERE wanted)",
            "INSERT INTO t VALUES (9, 1, 0)",
            true,
        ),
        ("SELECT count(*) FROM t; INSERT INTO log VALUES (1)", "DELETE FROM t WHERE id = 3", true),
        ("SELECT * FROM t WHERE id = 8; INSERT INTO log VALUES (1)", "INSERT INTO t VALUES (8, 5, 0)", true),
        ("SELECT * FROM t WHERE id = 8; INSERT INTO log VALUES (1)", "INSERT INTO t VALUES (9, 5, 0)", false),
        ("INSERT INTO log SELECT max(v) FROM t WHERE part = 1", "UPDATE t SET v = 1 WHERE id = 2", true),
        ("INSERT INTO log SELECT max(v) FROM t WHERE part = 1", "UPDATE t SET v = 1 WHERE id = 3", false),
        ("INSERT INTO log SELECT id FROM t VERSION AS OF 3", "DELETE FROM t", false),
        (
            "DELETE FROM t WHERE id = 1 AND v NOT IN (SELECT n FROM log WHERE n < 0)",
            "INSERT INTO log VALUES (-1)",
            true,
        ),
        ("DELETE FROM t WHERE id BETWEEN 1 AND 2 AND abs(v) = 0", "INSERT INTO t VALUES (7, 1, 0)", false),
        (sync, "INSERT INTO t VALUES (7, 1, 0)", true),
        (sync, "INSERT INTO t VALUES (7, 2, 0)", false),
    ]) {
        first.run(&format!("{RESET}; BEGIN; {ours}"));
        second.run(theirs);
        let outcome = first.attempt("COMMIT", &[]).map_err(|error| error.kind());
        assert_eq!(outcome.err(), conflict.then_some(ErrorKind::Conflict), "{ours} | {theirs}");
    }
}

#[test]
fn two_merges_of_one_new_key_conflict_at_snapshot() {
    let mut first = Db::new(SETUP);
    first.run(&format!("BEGIN ISOLATION LEVEL SNAPSHOT; {}", statement(Op::Merge, 8, 1, 1)));
    first.another().run(&statement(Op::Merge, 8, 2, 2));
    assert_eq!(first.refuses("COMMIT", "\"t\""), ErrorKind::Conflict);
}

#[test]
fn a_transaction_reads_its_own_snapshot() {
    for begin in ["BEGIN", "BEGIN READ ONLY"] {
        let mut first = Db::new(&format!("{SETUP}; {RESET}; {begin}"));
        first.another().run("DELETE FROM t");
        first.gives("SELECT count(*) FROM t", "3");
        first.gives("COMMIT; SELECT count(*) FROM t", "0");
    }
}

#[test]
fn a_single_statement_runs_again_but_an_overwrite_does_not() {
    for (ours, outcome) in [
        ("UPDATE t SET v = v + 1 WHERE id = 1", Ok("101")),
        ("MERGE INTO t USING (SELECT 1 AS k) ON id = k WHEN MATCHED THEN UPDATE SET v = v + 1", Ok("101")),
        ("DELETE FROM t WHERE id = 1", Ok("")),
        ("INSERT OVERWRITE t VALUES (1, 1, 5)", Err(ErrorKind::Conflict)),
    ] {
        let mut db = Db::new(&format!("{SETUP}; {RESET}"));
        // The monitor is first asked after the statement has taken its snapshot.
        let (table, calls) = (db.store.table("t").unwrap(), Arc::new(AtomicUsize::new(0)));
        db.sql = Connection::new(db.store.clone()).unwrap().with_monitor(move || {
            calls.fetch_add(1, Ordering::SeqCst) > 0 || table.update([("v", "100")], "id = 1").is_ok()
        });
        let result = db.attempt(&format!("{ours}; SELECT v FROM t WHERE id = 1"), &[]);
        assert_eq!(result.as_deref().map_err(|error| error.kind()), outcome, "{ours}");
    }
}

#[test]
fn contending_updates_all_apply() {
    let mut db = Db::new(&format!("{SETUP}; {RESET}"));
    std::thread::scope(|scope| {
        for mut own in [db.another(), db.another(), db.another()] {
            scope.spawn(move || (0..10).for_each(|_| drop(own.run("UPDATE t SET v = v + 1 WHERE id = 1"))));
        }
    });
    db.gives("SELECT v FROM t WHERE id = 1", "30");
}
