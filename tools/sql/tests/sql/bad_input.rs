//! Bad and unsupported SQL points at its place and changes nothing.

use crate::db::Db;

/// In each statement, ^ stands before the place that the error must name.
const CASES: &[&str] = &[
    "^SELEC 1",
    "SELECT * FROM t WHERE a = ^)",
    "SELECT ^'open",
    "SELECT ^nothing FROM t",
    "SELECT * FROM ^nothing",
    "SELECT ^nothing(a) FROM t",
    "SELECT * FROM ^public.t",
    "^SELECT a FROM t FOR UPDATE",
    "^SELECT a INTO u FROM t",
    "^SELECT a FROM t PREWHERE a = 1",
    "^SELECT a FROM t GROUP BY a WITH ROLLUP",
    "^SELECT a FROM t SETTINGS x = 1",
    "^SELECT * ILIKE 'a' FROM t",
    "SELECT * EXCEPT (^nothing) FROM t",
    "SELECT * FROM ^t TABLESAMPLE (10 PERCENT)",
    "SELECT * FROM ^t PARTITION (p)",
    "SELECT * FROM ^t WITH (NOLOCK)",
    "SELECT ^abs(a) FILTER (WHERE a > 0) FROM t",
    "SELECT ^abs(DISTINCT a) FROM t",
    "SELECT ^array_agg(a ORDER BY b) OVER () FROM t",
    "SELECT ^lag(DISTINCT a) OVER () FROM t",
    "SELECT ^nth_value(DISTINCT a, 2 ORDER BY a) FROM t",
    "SELECT ^rank() IGNORE NULLS OVER (ORDER BY a) FROM t",
    "SELECT ^unnest(DISTINCT [1, 1])",
    "SELECT ^make_map(1, 2) FILTER (WHERE false)",
    "SELECT * FROM LATERAL ^range(stop => 3, start => 1)",
    "SELECT * REPLACE (1 AS a, 2 AS ^A) FROM t",
    "SELECT CAST(^a AS FLOAT(53)) FROM t",
    "SELECT ^'a' COLLATE nocase",
    "^SELECT a FROM t INTERSECT ALL SELECT 1",
    "^SELECT 2 UNION SELECT a FROM t EXCEPT ALL SELECT 1 UNION SELECT 3",
    "^FROM t |> AGGREGATE count(*) GROUP BY a DESC",
    "WITH x AS (^DELETE FROM t) SELECT 1",
    "WITH x AS (SELECT ^nothing) DELETE FROM t",
    "WITH x AS (SELECT 1) DELETE FROM t ^LIMIT 1",
    "SELECT a FROM t ^ON CONFLICT DO NOTHING",
    "INSERT INTO t VALUES (1, 2) ON CONFLICT (a) ^WHERE b > 0 DO NOTHING",
    "INSERT OR ^ABORT INTO t VALUES (1, 2)",
    "MERGE INTO t USING (SELECT 1 AS a) s USING (a, ^b) WHEN MATCHED THEN DELETE",
    "MERGE INTO t USING (SELECT 1 AS a) s USING (a) ^WHEN MATCHED THEN UPDATE",
    "DELETE FROM t ^LIMIT 1",
    "DELETE FROM t WHERE a = 1 ^RETURNING a",
    "DELETE FROM t WHERE ^c = 1",
    "DELETE FROM t WHERE ^max(a) = 1",
    "DELETE FROM t ^WHER a = 1",
    "DELETE FROM t ^CASCADE",
    "UPDATE t SET a = 1 ^ORDER BY a LIMIT 1",
    "UPDATE t SET ^c = 1",
    "UPDATE t SET a = 1, ^A = 2",
    "UPDATE t SET ^u.a = 1",
    "UPDATE t SET ^_row_id = 1",
    "INSERT INTO t VALUES (1, 2) ^ON CONFLICT DO NOTHING",
    "INSERT ^OR REPLACE INTO t VALUES (1, 2)",
    "INSERT OVERWRITE t ^PARTITION (a = 1) VALUES (2)",
    "INSERT INTO t VALUES (1, 2), (^3)",
    "INSERT INTO t ^SELECT 1",
    "MERGE INTO t USING ^t ON true WHEN MATCHED THEN DELETE",
    "MERGE INTO t USING t s ON true WHEN MATCHED THEN DELETE ^WHEN MATCHED AND s.a = 1 THEN DELETE",
    "MERGE INTO t USING t s ON true WHEN MATCHED THEN ^INSERT *",
    "MERGE INTO t USING t s ON true WHEN NOT MATCHED BY SOURCE THEN UPDATE SET a = ^s.a",
    "MERGE INTO t USING (SELECT 1 AS a) s ON true ^WHEN NOT MATCHED THEN INSERT *",
    "CREATE ^TEMPORARY TABLE u (a INT)",
    "CREATE OR REPLACE TABLE ^IF NOT EXISTS t (a INT)",
    "CREATE TABLE u (a INT ^REFERENCES t)",
    "CREATE TABLE u (a INT, ^FOREIGN KEY (a) REFERENCES t)",
    "CREATE INDEX i ON t (^nope)",
    "CREATE INDEX i ON t (a) ^WHERE a > 0",
    "CREATE TABLE u (a INT PRIMARY KEY, ^b INT PRIMARY KEY)",
    "CREATE TABLE u (a ^MONEY)",
    "CREATE TABLE u (a TIMESTAMP DEFAULT ^now())",
    "CREATE TABLE u (a INT DEFAULT ^'x')",
    "CREATE TABLE u (a INT) ^LOCATION 'elsewhere'",
    "CREATE TABLE ^u (a INT) PARTITIONED BY (day(a))",
    "ALTER TABLE t ADD ^c INT NOT NULL",
    "ALTER TABLE t ADD c INT ^FIRST",
    "DROP TABLE t ^CASCADE",
    "BEGIN ISOLATION LEVEL ^READ COMMITTED",
    "ROLLBACK ^TO SAVEPOINT s",
    "EXPLAIN ^DELETE FROM t",
    "SHOW TABLES ^LIKE 'x'",
    "^COPY t TO 'file.csv'",
];

#[test]
fn an_error_names_its_place() {
    let mut db = Db::new("CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 2)");
    let wrong = |case: &&str| {
        let place = format!("line 2, column {},", case.find('^').unwrap() + 1);
        let outcome = db.attempt(&format!("-- é\n{}", case.replace('^', "")), &[]);
        let named = outcome.as_ref().is_err_and(|error| error.to_string().starts_with(&place));
        (!named).then(|| format!("{case}: {outcome:?}"))
    };
    assert_eq!(CASES.iter().filter_map(wrong).collect::<Vec<_>>().join("\n"), "");
    assert_eq!(db.store.version().unwrap().0, 2);
    db.refuses("DELETE FROM t WHERE", "column 20, at the end");
    db.refuses("SELECT 1;\nSELECT a / 0 FROM t", "line 2, in `SELECT a / 0");
    assert!(db.sql.execute("DELETE FROM t; SELECT 1", &[]).is_err());
}

#[test]
fn messages_speak_of_the_tables_types() {
    let mut db =
        Db::new("CREATE TABLE t (a INT, s TEXT, z TIMESTAMPTZ); INSERT INTO t VALUES (1, 'Int32', NULL)");
    db.refuses("SELECT a + s FROM t", "int + string");
    db.refuses("SELECT * FROM t WHERE z > 5", "timestamptz > long");
    db.refuses("SELECT s::INT FROM t", "'Int32' to value of int");
    db.refuses(
        "SELECT a FROM t WHERE EXISTS (SELECT 1 FROM t u WHERE u.a = t.a LIMIT 1 OFFSET 1)",
        "as a join",
    );
    db.gives("SELECT s::VARCHAR(2) FROM t", "Int32");
    assert_eq!(db.sql.warnings(), ["a cast to VARCHAR(2) gives text of any length"]);
}

#[test]
fn a_statement_of_any_depth_runs_or_is_refused() {
    let mut db = Db::new("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)");
    let chain = |link: &str, count| format!("SELECT a FROM t WHERE a = 1{}", link.repeat(count));
    for link in [" + a - a", " OR a > 9", " UNION SELECT 1"] {
        db.refuses(&chain(link, 50_000), "in a row");
        db.gives(&chain(link, 240), "1");
    }
    db.refuses(&format!("SELECT {}1{}", "(".repeat(50_000), ")".repeat(50_000)), "too deeply");
    db.refuses(&format!("CREATE TABLE u (a {}int)", "list(".repeat(50_000)), "too deeply");
    db.refuses(&format!("CREATE TABLE u (a int{})", "[]".repeat(50_000)), "in a row");
    db.gives(&format!("SELECT a FROM t WHERE a IN (1{})", ", -5".repeat(3000)), "1");
}
