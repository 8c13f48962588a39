//! MERGE.

use bergy::unstable::Tuning;
use bergy::{ErrorKind, Options};

use crate::db::Db;

const SETUP: &str = "CREATE TABLE t (id INT, v INT DEFAULT 9); INSERT INTO t VALUES (1, NULL), (2, 6), (3, 30), (NULL, 0);
                     CREATE TABLE s (ID BIGINT, V INT); INSERT INTO s VALUES (1, 4), (2, NULL), (5, 50), (NULL, 1)";

#[test]
fn each_row_takes_the_first_clause_that_fits() {
    Db::everywhere(SETUP, |db| {
        for (rest, rows) in [
            ("WHEN MATCHED THEN UPDATE SET v = s.v", "1,4 2,NULL 3,30 NULL,0"),
            ("WHEN MATCHED THEN DELETE", "3,30 NULL,0"),
            ("WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *", "1,4 2,NULL 3,30 5,50 NULL,0 NULL,1"),
            ("WHEN NOT MATCHED AND v > 1 THEN INSERT (id) VALUES (id)", "1,NULL 2,6 3,30 5,9 NULL,0"),
            ("WHEN NOT MATCHED BY SOURCE THEN DELETE", "1,NULL 2,6"),
            ("WHEN NOT MATCHED BY SOURCE AND v > 0 THEN UPDATE SET v = -v", "1,NULL 2,6 3,-30 NULL,0"),
            ("AND t.v = 6 WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND id = 1 THEN INSERT *", "1,4 1,NULL 3,30 NULL,0"),
            ("OR t.v = s.v - 20 WHEN MATCHED THEN DELETE", "NULL,0"),
            ("WHEN MATCHED AND s.v IN (SELECT id + 1 FROM t) THEN DELETE", "2,6 3,30 NULL,0"),
            (
                "WHEN MATCHED AND s.v IS NULL THEN DO NOTHING WHEN MATCHED THEN UPDATE SET v = 8 / (5 - s.id)
                 WHEN NOT MATCHED BY TARGET AND id IS NULL THEN INSERT VALUES (0, DEFAULT)
                 WHEN NOT MATCHED BY SOURCE AND id IS NULL THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET id = 4",
                "0,9 1,2 2,6 4,30",
            ),
        ] {
            db.gives(&format!("BEGIN; MERGE INTO t USING s ON t.id = s.id {rest}; SELECT * FROM t ORDER BY id, v"), rows);
            db.run("ROLLBACK");
        }
    });
}

#[test]
fn a_key_of_another_type_still_finds_its_row() {
    let mut db = Db::new(SETUP);
    for key in ["2.0", "'2'", "CAST(2 AS DECIMAL(20,3))", "CAST(2 AS TINYINT)"] {
        let merge = format!("MERGE INTO t USING (SELECT {key} AS k) ON id = k WHEN MATCHED THEN DELETE");
        db.gives(&format!("BEGIN; {merge}; SELECT count(*) FROM t"), "3");
        db.run("ROLLBACK");
    }
    for source in ["SELECT 2.5 AS k", "SELECT 4294967298 AS k", "SELECT id AS k FROM s WHERE false"] {
        db.gives(
            &format!(
                "MERGE INTO t USING ({source}) ON id = k WHEN MATCHED THEN DELETE; SELECT count(*) FROM t"
            ),
            "4",
        );
    }
}

#[test]
fn a_key_that_is_twice_in_the_source_is_named() {
    Db::everywhere(SETUP, |db| {
        let merge = |id, clauses| {
            format!("MERGE INTO t USING (VALUES ({id}, 1), ({id}, 2)) s (id, v) ON t.id = s.id {clauses}")
        };
        let upsert = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
        for (id, clauses) in [
            (2, upsert),
            (7, upsert),
            (2, "WHEN MATCHED THEN DELETE"),
            (2, "WHEN MATCHED AND s.v = 1 THEN DELETE"),
        ] {
            assert_eq!(db.refuses(&merge(id, clauses), &format!("id = {id}")), ErrorKind::Constraint);
        }
        db.run(&merge(7, "WHEN NOT MATCHED THEN INSERT *"));
        db.gives("SELECT v FROM t WHERE id = 7", "1 2");
    });
}

#[test]
fn a_source_too_large_to_hold_is_streamed() {
    let setup = "CREATE TABLE t AS SELECT value AS id, 'old' AS v FROM range(0, 10)";
    let mut db = Db::with(Options::new().memory_limit(16 << 20), Tuning::default(), setup);
    db.run(
        "MERGE INTO t USING (SELECT value AS id, repeat('x', 200) AS v FROM range(5, 40000)) s ON t.id = s.id
         WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    );
    db.gives("SELECT length(v), count(*) FROM t GROUP BY 1 ORDER BY 1", "3,5 200,39995");
}
