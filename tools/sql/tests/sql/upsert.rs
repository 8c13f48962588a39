//! INSERT's rules for conflicts, BY NAME, WITH before a write, and MERGE by named columns.

use bergy::unstable::Tuning;
use bergy::{ErrorKind, Options};

use crate::db::Db;

const SETUP: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 7, Note TEXT);
    INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b')";

#[track_caller]
fn leaves(cases: &[(&str, &str)]) {
    let mut db = Db::new(SETUP);
    for (change, rows) in cases {
        db.gives(&format!("BEGIN; {change}; FROM t ORDER BY ALL"), rows);
        db.run("ROLLBACK");
    }
}

#[test]
fn a_row_that_conflicts_is_ignored_or_updates() {
    leaves(&[
        (
            "INSERT INTO t VALUES (2, 0, 'x'), (3, 1, 'c'), (3, 2, 'd') ON CONFLICT DO NOTHING",
            "1,10,a 2,20,b 3,1,c",
        ),
        ("INSERT OR IGNORE INTO t (id) SELECT value FROM range(2, 4)", "1,10,a 2,20,b 3,7,NULL"),
        ("INSERT OR REPLACE INTO t VALUES (2, 0, 'x'), (3, 1, 'c')", "1,10,a 2,0,x 3,1,c"),
        ("INSERT OR REPLACE INTO t (note, id) VALUES ('x', 2)", "1,10,a 2,20,x"),
        ("INSERT OR REPLACE INTO t (id) VALUES (2), (3)", "1,10,a 2,20,b 3,7,NULL"),
        ("INSERT INTO t SELECT 1, 5, 'x' ON CONFLICT (ID) DO UPDATE SET n = n + EXCLUDED.n", "1,15,a 2,20,b"),
        (
            "INSERT INTO t (id) VALUES (1) ON CONFLICT DO UPDATE SET n = excluded.n, note = DEFAULT",
            "1,7,NULL 2,20,b",
        ),
        (
            "INSERT INTO t AS old VALUES (1, 15, 'x'), (2, 15, 'y')
             ON CONFLICT (id) DO UPDATE SET note = excluded.note WHERE excluded.n > old.n",
            "1,10,x 2,20,b",
        ),
        (
            "INSERT INTO t (id) VALUES (1) ON CONFLICT DO UPDATE SET n = (SELECT max(n) FROM t) + n",
            "1,30,a 2,20,b",
        ),
        ("INSERT INTO t (id) VALUES ('1') ON CONFLICT DO UPDATE SET id = 9", "2,20,b 9,10,a"),
        ("INSERT OR REPLACE INTO t BY NAME SELECT 'x' AS note, 1 AS ID", "1,10,x 2,20,b"),
    ]);
}

#[test]
fn a_conflict_with_no_one_result_is_refused() {
    let mut db = Db::new(&format!("{SETUP}; CREATE TABLE u (id INT)"));
    for (change, cause) in [
        ("INSERT OR REPLACE INTO t (id, n) VALUES (5, 1), (5, 2)", "id = 5"),
        ("INSERT INTO t (id) VALUES (1), (1) ON CONFLICT DO UPDATE SET n = 0", "id = 1"),
        ("INSERT INTO t (id) VALUES (1) ON CONFLICT DO UPDATE SET id = 2", "id = 2"),
        ("INSERT OR IGNORE INTO t (id) VALUES (NULL), (NULL)", "null"),
    ] {
        assert_eq!(db.refuses(change, cause), ErrorKind::Constraint, "{change}");
    }
    db.refuses("INSERT INTO t (id) VALUES (1) ON CONFLICT (n) DO NOTHING", "which is (id)");
    db.refuses("INSERT OR IGNORE INTO u VALUES (1)", "no primary key");
    db.refuses("INSERT OR IGNORE INTO t (id) VALUES (1) ON CONFLICT DO NOTHING", "not two");
    db.refuses("INSERT OR REPLACE OVERWRITE t (id) VALUES (1)", "OVERWRITE");
    db.refuses("INSERT INTO t BY NAME SELECT 3 AS id, 4 AS m", "no column \"m\"");
}

#[test]
fn the_first_row_of_each_key_is_kept_also_past_the_memory_limit() {
    let setup =
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, pad TEXT); INSERT INTO t VALUES (0, -1, '')";
    let mut db = Db::with(Options::new().memory_limit(32 << 20), Tuning::default(), setup);
    db.run("INSERT OR IGNORE INTO t SELECT value % 30000, value, repeat('x', 400) FROM range(0, 60000) ORDER BY 2 DESC");
    db.gives("SELECT count(*), count(*) FILTER (WHERE n = id + 30000), min(n) FROM t", "30000,29999,-1");
}

#[test]
fn both_zeros_are_one_key() {
    let mut db = Db::new("CREATE TABLE t (x DOUBLE, f FLOAT, n INT, PRIMARY KEY (x, f))");
    db.run("INSERT OR IGNORE INTO t VALUES (0.0, -0.0, 1), (-0.0, 0.0, 2), ('NaN', 1, 3), ('NaN', 1, 4)");
    db.run("INSERT OR REPLACE INTO t VALUES (-0.0, 0.0, 5), ('NaN', 1, 6)");
    db.gives("SELECT n FROM t ORDER BY n", "5 6");
}

#[test]
fn an_upsert_conflicts_only_over_its_keys() {
    let mut db = Db::new(SETUP);
    let mut other = db.another();
    let count = "BEGIN; INSERT INTO t (id) VALUES (3) ON CONFLICT DO UPDATE SET n = n + 1";
    db.run(count);
    other.run("INSERT INTO t (id) VALUES (4)");
    db.run(&format!("COMMIT; {count}"));
    other.run("UPDATE t SET n = 0 WHERE id = 3");
    assert_eq!(db.refuses("COMMIT", ""), ErrorKind::Conflict);
}

#[test]
fn a_with_may_stand_before_any_change() {
    leaves(&[
        ("WITH s (id) AS (VALUES (3)) INSERT INTO t BY NAME FROM S", "1,10,a 2,20,b 3,7,NULL"),
        (
            "WITH a AS (SELECT 1 AS k), b AS (SELECT K + 1 AS k FROM a) DELETE FROM t WHERE id IN (FROM b)",
            "1,10,a",
        ),
        (
            "WITH s AS (SELECT id, n * 2 AS n FROM t) UPDATE t SET n = s.n FROM s WHERE s.id = t.id",
            "1,20,a 2,40,b",
        ),
        ("WITH s AS (SELECT max(n) AS most FROM t) UPDATE t SET n = (SELECT most FROM s)", "1,20,a 2,20,b"),
        (
            "WITH s AS (SELECT id FROM t VERSION AS OF 2 WHERE id = 1) MERGE INTO t USING s USING (id) WHEN MATCHED THEN DELETE",
            "2,20,b",
        ),
        ("WITH t AS (SELECT 5 AS id) INSERT INTO t (id) FROM t", "1,10,a 2,20,b 5,7,NULL"),
        (
            "WITH RECURSIVE r (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM r WHERE id < 3)
             INSERT OR IGNORE INTO t (id) FROM r",
            "1,10,a 2,20,b 3,7,NULL",
        ),
    ]);
}

#[test]
fn a_merge_pairs_rows_and_columns_by_name() {
    leaves(&[
        (
            "MERGE INTO t USING (VALUES (2, 0, 'x'), (3, 1, 'y')) s (ID, a, b) USING (id)
             WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
            "1,10,a 2,0,x 3,1,y",
        ),
        (
            "MERGE INTO t USING (VALUES ('x', 2), ('y', 3)) s (note, id) USING (id)
             WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME",
            "1,10,a 2,20,x 3,7,y",
        ),
        (
            "MERGE INTO t USING (VALUES (1, 10), (2, 0)) s (id, n) USING (n, id) WHEN MATCHED THEN DELETE",
            "2,20,b",
        ),
    ]);
}

#[test]
fn a_select_list_may_repeat_a_value() {
    leaves(&[
        ("INSERT INTO t SELECT 0, 0, 0", "0,0,0 1,10,a 2,20,b"),
        ("INSERT INTO t SELECT 3, NULL, NULL", "1,10,a 2,20,b 3,NULL,NULL"),
        ("INSERT INTO t SELECT n, t.N, n::TEXT FROM t ORDER BY n LIMIT 1", "1,10,a 2,20,b 10,10,10"),
        ("INSERT INTO t SELECT k, *, 1 AS k FROM (SELECT 4 AS k)", "1,10,a 2,20,b 4,4,1"),
        ("INSERT INTO t SELECT sum(n), SUM(n), 'c' FROM t", "1,10,a 2,20,b 30,30,c"),
    ]);
}
