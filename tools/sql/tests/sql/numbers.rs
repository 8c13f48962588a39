//! No number changes in silence.

use crate::db::Db;

/// `n` has 2^53 + 1, which no double holds, and `x` has the double below it.
const SETUP: &str = "CREATE TABLE t (k INT, n BIGINT, x DOUBLE, f FLOAT);
    INSERT INTO t VALUES (16777217, 9007199254740993, 9007199254740992, 16777216), (2, 2, 2, 2), (3, NULL, 'NaN', 0.5)";

#[test]
fn a_fraction_beside_a_large_literal_is_a_decimal() {
    let mut db = Db::new("");
    for (query, rows) in [
        ("SELECT 9007199254740993 AS n UNION ALL SELECT 2.5 ORDER BY n", "2.5 9007199254740993.0"),
        ("VALUES (-2.5), (-9007199254740993)", "-2.5 -9007199254740993.0"),
        (
            "SELECT coalesce(9007199254740993, 0.5), greatest(0.5, 9007199254740993)",
            "9007199254740993.0,9007199254740993.0",
        ),
        ("SELECT CASE WHEN true THEN 9007199254740993 ELSE 0.5 END", "9007199254740993.0"),
        ("SELECT [9007199254740993, 0.5]", "[9007199254740993.0, 0.5]"),
        ("SELECT 9007199254740993 + 0.5", "9007199254740993.5"),
        ("SELECT 100000000000000000000 + 1", "100000000000000000001"),
        ("SELECT arrow_typeof(coalesce(1, 0.5))", "Float64"),
    ] {
        db.gives(query, rows);
        assert!(db.sql.warnings().is_empty(), "{query}");
    }
    assert_eq!(db.attempt("SELECT coalesce(?, 0.5)", &[i64::MAX.into()]).unwrap(), "9223372036854775807.0");
}

#[test]
fn an_integer_that_would_be_rounded_is_refused() {
    let mut db = Db::new(SETUP);
    for query in [
        "SELECT n FROM t UNION ALL SELECT 0.5",
        "SELECT x FROM t UNION SELECT n FROM t",
        "SELECT x AS a FROM t UNION ALL BY NAME SELECT k, n AS a FROM t",
        "SELECT [n] FROM t UNION ALL SELECT [x] FROM t",
        "SELECT {a: n} FROM t UNION ALL SELECT {a: x} FROM t",
        "SELECT coalesce(n, 0.5) FROM t",
        "SELECT nullif(n, x) FROM t",
        "SELECT least(n, x) FROM t",
        "SELECT CASE WHEN k > 2 THEN n ELSE x END FROM t",
        "SELECT [n, x] FROM t",
        "SELECT array_append([x], n) FROM t",
        "SELECT floor(n) FROM t",
        "SELECT [n] = [x] FROM t",
        "VALUES (9007199254740992 + 1), (0.5)",
        "VALUES (9007199254740993), (0.5::DOUBLE)",
        "UPDATE t SET n = coalesce(n, 0.0)",
    ] {
        db.refuses(query, "the integer 9007199254740993 would be rounded");
    }
    db.refuses("SELECT coalesce(k, f) FROM t", "the integer 16777217 would be rounded");
    for (query, rows) in [
        ("SELECT coalesce(n, 0.5) FROM t WHERE k < 9", "2.0 0.5"),
        ("SELECT CASE WHEN k = 2 THEN n ELSE 0.5 END FROM t", "0.5 2.0 0.5"),
        ("SELECT coalesce(n - 1, 0.5) = x FROM t WHERE k > 9", "true"),
        ("SELECT coalesce(n::DOUBLE, 0.5) = x FROM t WHERE k > 9", "true"),
        ("SELECT count(*) FROM (VALUES (9007199254740993::DOUBLE), (0.5))", "2"),
    ] {
        db.gives(query, rows);
    }
}

#[test]
fn an_integer_compares_exactly_with_a_floating_value() {
    let mut db = Db::new(SETUP);
    for (filter, keys) in [
        ("n = x", "2"),
        ("x < n", "16777217"),
        ("k > f", "3 16777217"),
        ("k < x", "3 16777217"),
        ("n IS DISTINCT FROM x", "3 16777217"),
        ("n > 9007199254740992e0", "16777217"),
        ("n > 2.5 OR n < -1e300", "16777217"),
        ("n IN (9007199254740992, 0.5)", ""),
        ("n IN (9007199254740992.0, 2e0)", "2"),
        ("n BETWEEN 1.5 AND 9007199254740992", "2"),
        ("x BETWEEN n AND n", "2"),
        ("CASE n WHEN x THEN true END", "2"),
        ("n IN (SELECT x FROM t)", "2"),
        ("x IN (SELECT n FROM t)", "2"),
        ("(k, n) IN (SELECT k, x FROM t)", "2"),
        ("n > ALL (SELECT x FROM t WHERE k <> 3)", "16777217"),
        ("EXISTS (SELECT 1 FROM t u WHERE u.x = t.n)", "2"),
        ("x = 9007199254740993", "16777217"),
    ] {
        db.gives(&format!("SELECT k FROM t WHERE {filter} ORDER BY k"), keys);
    }
    db.gives("SELECT a.k FROM t a JOIN t b ON a.n = b.x", "2");
    db.gives("SELECT n FROM t INTERSECT SELECT x FROM t", "2");
    db.gives("SELECT 9007199254740993 = 9007199254740992e0", "false");
    db.gives("DELETE FROM t USING t u WHERE t.n = u.x; SELECT count(*) FROM t", "2");
}

#[test]
fn what_may_surprise_draws_one_warning() {
    let mut db = Db::new(SETUP);
    for (query, rows, warning) in [
        ("SELECT 2^3, 2^4", "1,6", "power(2, 3)"),
        ("SELECT TO_CHAR(DATE '2026-01-05', 'YYYY-MM')", "YYYY-MM", "%Y-%m"),
        ("SELECT 10k", "10", "the name k"),
        ("SELECT n * 1.0 = x FROM t WHERE k > 9", "true", "rounded a large integer"),
        ("SELECT power(n, 1.0) = x FROM t WHERE k > 9", "true", "rounded a large integer"),
        ("UPDATE t SET k = k ^ 0", "", "exclusive or"),
    ] {
        db.gives(query, rows);
        assert!(matches!(db.sql.warnings(), [only] if only.contains(warning)), "{query}");
    }
    db.attempt("SELECT to_char(now(), ?)", &["DD".into()]).unwrap();
    assert_eq!(db.sql.warnings().len(), 1);
    db.gives("SELECT to_char(DATE '2026-01-05', '%Y-%m'), n * 1.5 FROM t WHERE k = 2", "2026-01,3.0");
    assert!(db.sql.warnings().is_empty());
}

#[test]
fn underscores_group_digits() {
    let mut db = Db::new("");
    db.gives("SELECT 1_000_000, -1_0.2_5, 1e0_1 LIMIT 1_0", "1000000,-10.25,10.0");
    db.gives("SELECT 100_000_000_000_000_000_001", "100000000000000000001");
    db.refuses("SELECT 1__0", "column 9");
    db.refuses("SELECT 1_", "column 9");
}

#[test]
fn a_long_decimal_compares_exactly_with_a_floating_value() {
    let mut db = Db::new(
        "CREATE TABLE t (k INT, d DECIMAL(38,20), x DOUBLE);
        INSERT INTO t VALUES (1, 9007199254740993, 9007199254740992), (2, 0.1, 0.1), (3, -0.10000000000000000001, -0.1),
          (4, 0, 1e-30), (5, 7, 'NaN'), (6, 7, '-inf'), (7, 0, -0.0), (8, NULL, 3)",
    );
    for (filter, keys) in [
        ("d = x", "2 7"),
        ("d > x", "1 6"),
        ("x > d", "3 4 5"),
        ("d IS DISTINCT FROM x", "1 3 4 5 6 8"),
        ("d BETWEEN x AND 0.1", "2 7"),
        ("d IN (x, 7)", "2 5 6 7"),
        ("d IN (SELECT x FROM t)", "2 4 7"),
        ("CASE x WHEN d THEN true END", "2 7"),
        ("d = -0.1", ""),
        ("x = -0.10000000000000000001", "3"),
    ] {
        db.gives(&format!("SELECT k FROM t WHERE {filter} ORDER BY k"), keys);
    }
    db.gives("SELECT a.k, b.k FROM t a JOIN t b ON a.d = b.x ORDER BY 1", "2,2 4,7 7,7");
}

#[test]
fn the_default_of_a_shift_is_never_cut() {
    let mut db = Db::new(SETUP);
    for call in [
        "lag(k, 1, 0.5)",
        "lead(n, 1, -1 / 4.0)",
        "lag(k::DECIMAL(9,1), 1, 0.25)",
        "lag(DATE '2026-01-05', 1, TIMESTAMP '2026-01-01 08:00:00')",
    ] {
        db.refuses(&format!("SELECT {call} OVER (ORDER BY k) FROM t"), "would be cut");
    }
    db.gives(
        "SELECT lag(k, 1, 7.0) OVER w, lag(k::DOUBLE, 1, 0.5) OVER w, lag(f, 1, 0.1) OVER w, lag(k::DECIMAL(9,2), 1, 0.07) OVER w
         FROM t WHERE k = 2 WINDOW w AS (ORDER BY k)",
        "7,0.5,0.1,0.07",
    );
}
