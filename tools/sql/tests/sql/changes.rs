//! INSERT, UPDATE and DELETE.

use bergy::ErrorKind;

use crate::db::Db;

const SETUP: &str =
    "CREATE TABLE t (id INT, v INT); INSERT INTO t VALUES (1, 40), (2, NULL); INSERT INTO t VALUES (3, 6);
                     CREATE TABLE u (\"ID\" BIGINT, w INT); INSERT INTO u VALUES (2, 20), (9, 90)";

#[test]
fn only_the_named_rows_change() {
    Db::everywhere(SETUP, |db| {
        let version = db.store.version().unwrap();
        db.run("DELETE FROM t WHERE 1 = 0; UPDATE t SET v = 0 WHERE NULL; DELETE FROM t WHERE id NOT IN (SELECT v FROM t)");
        assert_eq!(db.store.version().unwrap(), version);
        for (change, rows) in [
            ("DELETE FROM t WHERE id IN (SELECT id FROM u)", "1,40 3,6"),
            ("DELETE FROM t WHERE v = 40", "2,NULL 3,6"),
            ("DELETE FROM t WHERE v <> 40", "1,40 2,NULL"),
            ("DELETE FROM t data USING u, u AS again WHERE data.id = u.id", "1,40 3,6"),
            ("DELETE FROM t WHERE v = (SELECT min(v) FROM t)", "1,40 2,NULL"),
            ("DELETE FROM t WHERE NOT EXISTS (SELECT * FROM u WHERE u.id = t.id) AND v < 9", "1,40 2,NULL"),
            ("TRUNCATE t", ""),
            ("UPDATE t SET v = 7 WHERE EXISTS (SELECT 1 FROM u WHERE u.id = t.id)", "1,40 2,7 3,6"),
            ("UPDATE t SET v = w FROM u WHERE u.id = t.id", "1,40 2,20 3,6"),
            ("UPDATE t SET v = (SELECT max(w) FROM u WHERE u.id = t.id) WHERE id > 1", "1,40 2,20 3,NULL"),
            ("UPDATE t AS x SET x.id = v, v = id WHERE v > 0", "2,NULL 6,3 40,1"),
            ("UPDATE t SET v = 12 / (id - 1) WHERE id > 1", "1,40 2,12 3,6"),
            ("INSERT INTO t SELECT id + 3, v FROM t WHERE v > 0", "1,40 2,NULL 3,6 4,40 6,6"),
            ("INSERT OVERWRITE t SELECT id, 0 FROM t WHERE id = 3", "3,0"),
            ("INSERT OVERWRITE t SELECT * FROM t WHERE false", ""),
        ] {
            db.gives(&format!("BEGIN; {change}; SELECT * FROM t ORDER BY id"), rows);
            db.run("ROLLBACK");
        }
        db.gives("DELETE FROM t WHERE id IN (SELECT id FROM u); SELECT id FROM t", "1 3");
        db.gives("UPDATE t SET v = 0 WHERE EXISTS (SELECT 1 FROM u WHERE w = t.id * 30); FROM t", "1,40 3,0");
    });
}

#[test]
fn an_update_that_joins_a_row_twice_is_refused() {
    let kind = Db::new(SETUP).refuses("UPDATE t SET v = w FROM u WHERE t.id = 3", "id = 3");
    assert_eq!(kind, ErrorKind::Constraint);
}

#[test]
fn an_overwrite_replaces_the_partitions_that_it_writes() {
    let setup = "CREATE TABLE t (ts TIMESTAMP, v INT) PARTITIONED BY (day(ts));
                 INSERT INTO t VALUES ('2026-01-05 08:00:00', 1), ('2026-01-06 08:00:00', 2), (NULL, 3)";
    Db::everywhere(setup, |db| {
        db.gives("INSERT OVERWRITE t VALUES ('2026-01-06 23:00:00', 4); SELECT v FROM t ORDER BY v", "1 3 4");
        db.gives("INSERT OVERWRITE TABLE t (v) VALUES (5); SELECT v FROM t ORDER BY v", "1 4 5");
        db.gives("INSERT OVERWRITE t SELECT * FROM t WHERE false; SELECT count(*) FROM t", "3");
    });
}

#[test]
fn columns_are_matched_by_name_and_filled_with_defaults() {
    let mut db =
        Db::new("CREATE TABLE Sales (orderId INT, \"Net.Price\" DOUBLE DEFAULT -1.5 NOT NULL, note TEXT)");
    db.run("INSERT INTO sales (\"Net.Price\", ORDERID) VALUES (2.5, 1), (DEFAULT, 2); INSERT INTO SALES DEFAULT VALUES");
    db.gives("SELECT * FROM sales", "1,2.5,NULL 2,-1.5,NULL NULL,-1.5,NULL");
    db.gives("UPDATE sales SET \"Net.Price\" = DEFAULT; SELECT DISTINCT \"Net.Price\" FROM sales", "-1.5");
    assert_eq!(db.refuses("UPDATE sales SET \"Net.Price\" = NULL", "Net.Price"), ErrorKind::Constraint);
}

#[test]
fn a_stored_value_keeps_its_digits_or_is_refused() {
    let mut db = Db::new(
        "CREATE TABLE t (i INT, l BIGINT, d DECIMAL(30,10), m DECIMAL(5,2), x DOUBLE, f FLOAT, day DATE)",
    );
    let mut stores = |column: &str, values: &str, rows: &str| {
        db.gives(
            &format!("DELETE FROM t; INSERT INTO t ({column}) VALUES {values}; SELECT {column} FROM t"),
            rows,
        );
    };
    stores(
        "l",
        "(9007199254740993), (2.0), ('3'), (-9223372036854775808)",
        "9007199254740993 2 3 -9223372036854775808",
    );
    stores(
        "d",
        "(12345678901234567890.0123456789), (-1234567.1)",
        "12345678901234567890.0123456789 -1234567.1000000000",
    );
    stores("m", "(1.005), (19.99 * 1.1)", "1.01 21.99");
    stores(
        "x",
        "(0.30000000000000004), (1e300), ('NaN'), (-0.0), (0.10000000000000000555)",
        "0.30000000000000004 1e300 NaN -0.0 0.1",
    );
    stores("day", "('2026-01-05'), (TIMESTAMP '2026-01-06 00:00:00')", "2026-01-05 2026-01-06");
    for (column, value, shown) in [
        ("i", "2.75", "2.75"),
        ("i", "2147483648", "2147483648"),
        ("i", "'seven'", "seven"),
        ("i", "true", "boolean"),
        ("l", "9223372036854775807 + 1", "verflow"),
        ("m", "1000", "1000"),
        ("f", "1e300", "1e300"),
        ("day", "20260105", "long"),
        ("day", "TIMESTAMP '2026-01-06 12:00:00'", "12:00"),
    ] {
        db.refuses(&format!("INSERT INTO t ({column}) VALUES (NULL), ({value})"), shown);
    }
    db.run("INSERT INTO t (i, l) VALUES (2147483647, 9223372036854775807)");
    db.refuses("UPDATE t SET l = l + 1", "verflow");
    db.refuses("UPDATE t SET i = i * i", "verflow");
    db.gives("SELECT sum(l - l + 1), sum(l - l - 1), min(l - 7 - l) FROM t WHERE l > 0", "1,-1,-7");
}

#[test]
fn a_failed_statement_leaves_its_transaction_as_it_was() {
    let mut db = Db::new("CREATE TABLE t (id INT PRIMARY KEY); BEGIN; INSERT INTO t VALUES (1)");
    assert_eq!(db.refuses("INSERT INTO t VALUES (2), (1)", "1"), ErrorKind::Constraint);
    db.refuses("CREATE TABLE u AS SELECT 1 / (id - 1) AS x FROM t", "zero");
    db.refuses("BEGIN", "is open");
    db.gives("COMMIT; SHOW TABLES", "t");
    db.gives("SELECT * FROM t", "1");
    db.refuses("COMMIT", "no transaction");
    db.refuses("BEGIN READ ONLY; DELETE FROM t", "READ ONLY");
}
