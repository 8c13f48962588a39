//! The engine has its own parser, types and evaluator for filters. They must agree with DataFusion's.

use std::sync::Arc;

use bergy::Value;
use datafusion::arrow::array::{AsArray, Float64Array, Int32Array, RecordBatch};
use datafusion::arrow::datatypes::Int32Type;

use crate::db::Db;

/// The ids of the matching rows, with the filter's text going to the engine alone.
fn by_the_engine(db: &Db, filter: &str) -> String {
    let mut ids: Vec<i32> = Vec::new();
    for batch in db.store.table("t").unwrap().scan().filter(filter).select(["id"]).run().expect(filter) {
        ids.extend(batch.expect(filter).column(0).as_primitive::<Int32Type>().values());
    }
    ids.sort_unstable();
    ids.iter().map(i32::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_filter_means_the_same_in_the_engine_and_in_datafusion() {
    let setup = "CREATE TABLE t (id INT, x DOUBLE, f FLOAT, d DECIMAL(6,2), s TEXT, ts TIMESTAMP, z TIMESTAMPTZ, u UUID, b BOOLEAN);
        INSERT INTO t VALUES
          (1, 7.5, 0.1, 0.07, 'a_b', '2026-01-05 08:00:00.250700', '2026-01-05 08:00:00+01:00', '0191f0aa-7b1c-7def-8000-0123456789ab', true),
          (2, 'NaN', 'NaN', 19.99, 'a\\b', '9999-12-31', NULL, NULL, false);
        INSERT INTO t (id, x, s, ts) VALUES (3, -0.0, 'axb', '1969-12-31 23:40:00'), (4, 'inf', NULL, NULL)";
    Db::everywhere(setup, |db| {
        // The sign bit makes this NaN the least of all numbers to DataFusion.
        let (id, x) = (Arc::new(Int32Array::from(vec![5])), Arc::new(Float64Array::from(vec![-f64::NAN])));
        db.store
            .table("t")
            .unwrap()
            .append(RecordBatch::try_from_iter([("id", id as _), ("x", x as _)]).unwrap())
            .unwrap();
        for (filter, ids) in [
            ("x <> 7.5", "2 3 4 5"),
            ("x > 1e300", "2 4 5"),
            ("x = 0", "3"),
            ("x < 0.0", ""),
            ("x = 'NaN'::DOUBLE", "2 5"),
            ("x IN (0.0, 7.5, 8, 9)", "1 3"),
            ("x > d", "1 2"),
            ("f = 0.1", "1"),
            ("d BETWEEN 0.06 - 0.01 AND 0.06 + 0.01", "1"),
            ("d IN (19.99, 0.071)", "2"),
            ("d < 1e300", "1 2"),
            ("id = 2.5 OR id > 4294967296", ""),
            ("id NOT IN (1, 2, 3, NULL)", ""),
            ("s LIKE 'a_b'", "1 2 3"),
            ("s LIKE 'a\\_b'", "1"),
            ("s NOT LIKE '%x%'", "1 2"),
            ("ts > '2026-01-05 08:00:00.250100'", "1 2"),
            ("ts = '9999-12-31'", "2"),
            ("ts < DATE '1970-01-01'", "3"),
            ("ts > '2026-01-05 08:00:00.250699999' AND id = 1", "1"),
            ("z = '2026-01-05 07:00:00'", "1"),
            ("u = '0191F0AA-7b1c-7def-8000-0123456789ab'", "1"),
            ("NOT b", "2"),
            ("(id, s) IN ((1, 'a_b'), (3, 'x'))", "1"),
            ("extract(year FROM ts) = 1969 OR extract(hour FROM z) = 7", "1 3"),
            ("date_part('dow', ts) = 1 AND date_part('second', ts) = 0 AND date_part('week', ts) = 2", "1"),
            (
                "year(ts) = 1969 AND quarter(ts) = 4 AND MONTH(ts) = 12 AND day(ts) = 31 AND doy(ts) = 365",
                "3",
            ),
            ("isoyear(ts) = 1970 AND week(ts) = 1 AND dow(ts) = 3 AND isodow(ts) = 3", "3"),
            ("hour(z) = 7 AND minute(z) = 0 AND second(ts) = 0 AND epoch(z) = 1767596400", "1"),
            ("id <> 2 AND date_trunc('month', ts) = '1969-12-01'", "3"),
            ("CAST(id AS VARCHAR(20)) = '4' OR CAST(z AS TIMESTAMP(9)) = '2026-01-05 07:00:00'", "1 4"),
            ("id % 2 = 0 AND id % 3 IN (1, 7)", "4"),
            ("0.5 * x > 3.7 AND id + 1 - id * 2 <= 0", "1 2 4 5"),
            ("(id = 1 AND length(s) = 9) OR id = 3", "3"),
            ("NOT (id < 3 AND length(s) = 9)", "1 2 3 4 5"),
        ] {
            assert_eq!(by_the_engine(db, filter), ids, "{filter}");
            db.gives(&format!("SELECT id FROM t WHERE {filter} ORDER BY id"), ids);
            // A limit keeps the filter from being pushed down.
            db.gives(&format!("SELECT id FROM (SELECT * FROM t LIMIT 9) WHERE {filter} ORDER BY id"), ids);
        }
    });
}

#[test]
fn a_parameter_may_be_a_list() {
    let mut db = Db::new(
        "CREATE TABLE t (id INT, s TEXT, tags TEXT[]); INSERT INTO t VALUES (1, 'a', ['x', 'y']), (2, 'b', ['z']), (3, NULL, NULL)",
    );
    let pair = |id: i64, s: &str| Value::List(vec![id.into(), s.into()]);
    for (filter, parameter, ids) in [
        ("id IN ?", Value::list([1, 3, 9]), "1 3"),
        ("s NOT IN $1", Value::list(["a"]), "2"),
        ("s IN ?", Value::List(Vec::new()), ""),
        ("s NOT IN ?", Value::List(Vec::new()), "1 2 3"),
        ("(id, s) IN ?", Value::List(vec![pair(1, "b"), pair(2, "b")]), "2"),
        ("tags = ?", Value::list(["z"]), "2"),
        ("list_contains(tags, ?)", "y".into(), "1"),
        ("? = ANY(tags)", "z".into(), "2"),
        ("position('b' IN ?) = id", "ab".into(), "2"),
    ] {
        let query = format!("SELECT id FROM t WHERE {filter} ORDER BY id");
        assert_eq!(db.attempt(&query, &[parameter]).expect(filter), ids, "{filter}");
    }
}
