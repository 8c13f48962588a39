//! SELECT: names, versions, parameters, memory, and a DataFusion session of the caller's.

use std::sync::Arc;

use bergy::unstable::Tuning;
use bergy::{ErrorKind, Options, Value};
use bergy_sql::{Catalog, Connection, Outcome};
use datafusion::prelude::SessionContext;

use crate::db::Db;

#[test]
fn a_sum_of_integers_is_exact_or_fails() {
    let mut db = Db::new(
        "CREATE TABLE t (k INT, n BIGINT);
         INSERT INTO t VALUES (1, 9223372036854775807), (1, 1), (2, -9223372036854775808), (3, NULL)",
    );
    for query in [
        "SELECT sum(n) FROM t WHERE k = 1",
        "SELECT sum(DISTINCT n) FROM t GROUP BY k",
        "SELECT k FROM t GROUP BY ROLLUP (k) HAVING sum(n) < 0",
        "SELECT sum(n) OVER (PARTITION BY k) FROM t",
        "SELECT sum(n) OVER (ORDER BY n ROWS 1 PRECEDING) FROM t",
        "UPDATE t SET n = (SELECT sum(n) FROM t u WHERE u.k = t.k)",
    ] {
        db.refuses(query, "out of range");
    }
    db.refuses("UPDATE t SET n = -n", "overflow");
    for (query, rows) in [
        ("SELECT sum(n), arrow_typeof(sum(k)), sum(k) / 2, count(DISTINCT k) FROM t", "0,Int64,3,3"),
        ("SELECT sum(n) FILTER (WHERE k = 3), sum(DISTINCT k) FROM t", "NULL,6"),
        ("SELECT grouping(k), sum(k) FROM t GROUP BY ROLLUP (k) ORDER BY 1, 2", "0,2 0,2 0,3 1,7"),
        (
            "SELECT sum(k) OVER w, sum(DISTINCT k) OVER w FROM t WINDOW w AS (ORDER BY k ROWS 1 PRECEDING)",
            "1,1 2,1 3,3 5,5",
        ),
        (
            "SELECT (SELECT count(*) + coalesce(sum(k), 9) FROM t u WHERE u.k = t.k + 2) FROM t ORDER BY k",
            "4 4 9 9",
        ),
        (
            "SELECT (SELECT sum(k) FROM t u WHERE u.k = t.k HAVING sum(k) > 2) FROM t ORDER BY k",
            "NULL NULL NULL 3",
        ),
    ] {
        db.gives(query, rows);
    }
}

#[test]
fn columns_filters_and_limits_reach_the_scan() {
    let mut db =
        Db::new("CREATE TABLE t AS SELECT value AS a, value % 7 AS b, 'x' AS c FROM range(0, 40000)");
    let plan = db.run("EXPLAIN SELECT a FROM t WHERE b = 3 AND c LIKE 'x%'");
    assert!(plan.contains("columns=[a], parts=2") && !plan.contains("FilterExec"), "{plan}");
    assert!(db.run("EXPLAIN SELECT a FROM t LIMIT 3").contains("fetch=3"));
    db.gives("SELECT count(*), sum(a), count(DISTINCT a) FROM t", "40000,799980000,40000");
    db.gives("SELECT count(*) FROM (SELECT a FROM t WHERE b = 3 LIMIT 5000 OFFSET 10)", "5000");
}

#[test]
fn names_match_exactly_or_else_ignoring_case() {
    let mut db = Db::new(
        "CREATE TABLE Orders (orderId INT, Amount INT, Ship STRUCT(City TEXT), Tags INT[]);
         INSERT INTO orders VALUES (1, 5, {city: 'Oslo'}, [7]), (2, 3, NULL, NULL);
         CREATE TABLE other (ORDERID INT); INSERT INTO other VALUES (2)",
    );
    for (query, rows) in [
        ("SELECT ORDERID, O.amount, o.ship.CITY, O.tags[1] FROM ORDERS o WHERE orderid = 1", "1,5,Oslo,7"),
        ("SELECT orderId FROM orders WHERE orderId IN (SELECT orderId FROM other)", "2"),
        ("SELECT sum(AMOUNT) AS AMOUNT FROM orders HAVING sum(AMOUNT) > 0 ORDER BY amount", "8"),
        ("SELECT -amount AS AMOUNT FROM orders ORDER BY Amount", "-5 -3"),
        ("SELECT orders.ORDERID FROM orders JOIN other ON ORDERS.orderid = OTHER.orderid", "2"),
        ("WITH Big (N) AS (SELECT amount FROM orders) SELECT BIG.* FROM big WHERE n > 4", "5"),
        (
            "WITH RECURSIVE R AS (SELECT 1 AS N UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT n FROM r",
            "1 2 3",
        ),
        ("SELECT X FROM (SELECT amount AS x FROM orders UNION SELECT 9 ORDER BY X LIMIT 1)", "3"),
        ("SELECT * EXCLUDE (SHIP, tags) REPLACE (0 AS amount) FROM orders", "1,0 2,0"),
        ("SELECT amount + 1, count(*) FROM orders GROUP BY ROLLUP (AMOUNT + 1) ORDER BY 1", "4,1 6,1 NULL,2"),
        ("FROM orders |> WHERE AMOUNT > 4 |> SELECT ORDERID", "1"),
    ] {
        db.gives(query, rows);
    }
    db.refuses("SELECT \"amount\" FROM orders", "column 8");
    db.refuses("SELECT * FROM \"orders\"", "column 15");
    db.refuses("SELECT orderid FROM orders, other", "Spell it exactly");
    let Outcome::Rows(rows) = db.sql.execute("SELECT ORDERID FROM orders", &[]).unwrap() else { panic!() };
    assert_eq!(rows.schema().field(0).name(), "orderId");
    let Outcome::Rows(rows) = db.sql.execute("SELECT * FROM other a, other b", &[]).unwrap() else {
        panic!()
    };
    assert_eq!(rows.schema().field(1).name(), "ORDERID_1");
}

#[test]
fn a_column_that_a_join_shares_has_the_value_of_the_side_that_is_there() {
    let mut db = Db::new(
        "CREATE TABLE z (l TEXT, id INT); INSERT INTO z VALUES ('a', 1), ('b', 2);
         CREATE TABLE b (ID BIGINT, r TEXT); INSERT INTO b VALUES (2, 'c'), (3, 'd');
         CREATE TABLE c (id INT); INSERT INTO c VALUES (3), (4)",
    );
    for (query, rows) in [
        ("SELECT * FROM z JOIN b USING (id) WHERE id = 2", "b,2,c"),
        ("SELECT * FROM z LEFT JOIN b USING (id) ORDER BY id", "a,1,NULL b,2,c"),
        ("SELECT * FROM z RIGHT JOIN b USING (id) ORDER BY id", "b,2,c NULL,3,d"),
        ("SELECT * FROM z NATURAL FULL JOIN b ORDER BY id", "a,1,NULL b,2,c NULL,3,d"),
        (
            "SELECT id, z.id IS NULL FROM z FULL JOIN b USING (id) WHERE id > 1 ORDER BY id DESC",
            "3,true 2,false",
        ),
        (
            "SELECT id, count(*) FROM z FULL JOIN b USING (id) GROUP BY id HAVING id <> 2 ORDER BY id",
            "1,1 3,1",
        ),
        ("SELECT r FROM z FULL JOIN b USING (id) ORDER BY id DESC", "d c NULL"),
        ("SELECT * FROM z FULL JOIN b USING (id) JOIN c USING (id)", "NULL,3,d"),
        ("SELECT id FROM z FULL JOIN (b FULL JOIN c USING (id)) USING (id) ORDER BY 1", "1 2 3 4"),
        ("SELECT * EXCLUDE (id) FROM z RIGHT JOIN b USING (id) ORDER BY r", "b,c NULL,d"),
        ("SELECT * REPLACE (id * 2 AS id) FROM z RIGHT JOIN b USING (id) ORDER BY r", "b,4,c NULL,6,d"),
        ("SELECT z.* FROM z RIGHT JOIN b USING (id) WHERE id = 3", "NULL,NULL"),
        ("SELECT s.id FROM (SELECT * FROM z FULL JOIN b USING (id)) s JOIN c USING (id)", "3"),
        ("SELECT * FROM z LEFT ANTI JOIN b USING (id) WHERE id > 0", "a,1"),
        ("SELECT * FROM z RIGHT SEMI JOIN b USING (id) WHERE id > 0", "2,c"),
        ("SELECT count(*) FROM (SELECT * EXCLUDE (id) FROM z) s NATURAL JOIN b", "4"),
        ("SELECT r FROM (SELECT (id) FROM z) s NATURAL JOIN b", "c"),
        ("SELECT r FROM (SELECT 1 AS k UNION BY NAME SELECT 3 AS id) s NATURAL JOIN b", "d"),
        ("SELECT r FROM (FROM b |> AGGREGATE count(*) AS id) s NATURAL JOIN b", "c"),
        ("SELECT r FROM (FROM b |> SELECT id + 1 AS id) s NATURAL JOIN b", "d"),
    ] {
        db.gives(query, rows);
    }
    db.gives("SELECT r FROM (SELECT id, id + 1 FROM z) s NATURAL JOIN b", "c");
    db.gives("SELECT * FROM (SELECT id, id + 1 FROM z) s JOIN b USING (id)", "2,3,c");
    db.refuses("SELECT * FROM (SELECT count(*) FROM z) p NATURAL JOIN (SELECT count(*) FROM b) q", "alias");
    db.refuses("SELECT * FROM z JOIN b USING (l)", "right side");
    db.refuses("SELECT * FROM z CROSS JOIN c JOIN b USING (id)", "left side");
    db.refuses("SELECT * FROM z JOIN (SELECT 1 AS id) USING (id)", "alias");
    db.refuses("SELECT id FROM z FULL JOIN b USING (id), c", "mbiguous");
    db.refuses("SELECT j.id FROM (z FULL JOIN b USING (id)) j", "subquery");
    db.refuses("FROM z |> FULL JOIN c USING (id)", "without ON");
}

#[test]
fn each_table_can_be_read_at_its_own_version() {
    let mut db = Db::new("CREATE TABLE t (id INT, temp INT); INSERT INTO t VALUES (1, 10)");
    db.store.tag("raw", None).unwrap();
    db.run("UPDATE t SET temp = 11; ALTER TABLE t RENAME temp TO celsius");
    db.gives("SELECT old.temp, t.celsius FROM t VERSION AS OF 2 old JOIN t USING (id)", "10,11");
    db.gives("SELECT t.temp, b.temp FROM t VERSION AS OF 'raw', t FOR VERSION AS OF 3 AS b", "10,11");
    db.gives("SELECT celsius FROM t TIMESTAMP AS OF now() + INTERVAL '1 hour'", "11");
    db.gives("UPDATE t SET celsius = temp FROM t VERSION AS OF 'raw' o WHERE o.id = t.id; FROM t", "1,10");
    assert_eq!(db.attempt("SELECT temp FROM t VERSION AS OF ?", &[3.into()]).unwrap(), "11");
    db.refuses("SELECT * FROM t TIMESTAMP AS OF '2001-01-01'", "");
    db.refuses("SELECT * FROM t TIMESTAMP AS OF 'raw'", "not a time");
    db.refuses("SELECT * FROM t VERSION AS OF 'none'", "none");
    db.refuses("SELECT * FROM t x VERSION AS OF 2", "must follow the name");
    db.refuses("DELETE FROM t VERSION AS OF 2", "only read");
}

#[test]
fn parameters_are_values_and_never_text() {
    let mut db = Db::new(
        "CREATE TABLE t (s TEXT, n BIGINT, x DOUBLE, d DECIMAL(9,3), b BLOB, day DATE, at TIME, ts TIMESTAMPTZ)",
    );
    let values = [
        "'); DROP TABLE t; -- ?".into(),
        i64::MIN.into(),
        f64::NAN.into(),
        Value::Decimal(-1500, 3),
        Value::Bytes(vec![0, 255]),
        Value::Date(-1),
        Value::Time(1),
        Value::Timestamp(1_000),
    ];
    db.attempt("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)", &values).unwrap();
    let found = "SELECT * FROM t WHERE s = $1 AND n = $2 AND x = $3 AND d = $4 AND b = $5 AND day = $6 AND at = $7 AND ts = $8";
    let row = "'); DROP TABLE t; -- ?,-9223372036854775808,NaN,-1.500,00ff,1969-12-31,00:00:00.000001,1970-01-01T00:00:00.000001Z";
    assert_eq!(db.attempt(found, &values).unwrap(), row);
    assert_eq!(
        db.attempt("SELECT ? IS NULL, '?' FROM t LIMIT ?", &[Value::Null, 1.into()]).unwrap(),
        "true,?"
    );
    assert!(db.attempt("SELECT ?", &[1.into(), 2.into()]).is_err());
    db.refuses("DELETE FROM t WHERE n = ?", "parameters");
    db.refuses("SELECT ?, $1", "column 11");
}

#[test]
fn sorts_aggregates_and_joins_spill() {
    let setup = "CREATE TABLE t AS SELECT value AS id, lpad(CAST(value * 7 % 60000 AS TEXT), 400, '0') AS s FROM range(0, 60000)";
    let mut db = Db::with(Options::new().memory_limit(20 << 20), Tuning::default(), setup);
    db.gives("SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY s) AS n FROM t)", "60000");
    db.gives("SELECT count(*) FROM (SELECT s FROM t GROUP BY s)", "60000");
    db.gives("SELECT sum(a.id - b.id), count(*) FROM t a JOIN t b USING (s)", "0,60000");
    db.refuses("SELECT cardinality(array_agg(s)) FROM t", "memory limit");
}

#[test]
fn a_monitor_stops_a_query() {
    let mut db = Db::new("CREATE TABLE t (n BIGINT)");
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let go_on = move || calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) != 3;
    db.sql = Connection::new(db.store.clone()).unwrap().with_monitor(go_on);
    assert_eq!(
        db.refuses("INSERT INTO t SELECT max(value) FROM range(0, 1000000000000)", ""),
        ErrorKind::Interrupted
    );
    db.gives("SELECT count(*) FROM t", "0");
}

#[test]
fn a_panic_is_an_internal_error() {
    let mut db = Db::new("");
    db.sql = Connection::new(db.store.clone()).unwrap().with_monitor(|| panic!("a bug"));
    assert_eq!(db.refuses("SELECT 1", "report this"), ErrorKind::Internal);
}

#[tokio::test]
async fn a_catalog_lends_one_snapshot_to_another_session() {
    // A connection also works, and can be dropped, inside a runtime.
    let mut db = Db::new("CREATE TABLE T (a INT); INSERT INTO t VALUES (1), (2), (3)");
    let (session, catalog) = (SessionContext::new(), Catalog::new(db.store.snapshot().unwrap()).unwrap());
    session.register_table("alone", catalog.provider("t").unwrap()).unwrap();
    session.register_catalog("db", Arc::new(catalog));
    db.run("DELETE FROM t");
    let joined =
        session.sql("SELECT * FROM db.public.t JOIN alone USING (a) WHERE alone.a > 1").await.unwrap();
    assert_eq!(joined.count().await.unwrap(), 2);
    assert!(session.sql("SELECT * FROM db.public.missing").await.is_err());
}

#[test]
fn no_comment_is_run() {
    let mut db = Db::new("CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2)");
    db.run("/*!40101 DROP TABLE t */; DELETE FROM t WHERE a = 1 /*! OR true */");
    db.gives("SELECT a /*! it's /* nested */ + 1 */, '/*! text */' FROM t", "2,/*! text */");
}
