//! Tuples, lists, the parts of times, and casts in filters.

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_schema::Schema;
use bergy::{ErrorKind, Expr, Table, TableDef, Type, Value, col, lit};
use serde_json::json;

use crate::rows::{collect, sorted};
use crate::site::{Layout, Site};

fn table(layout: Layout, columns: &[(&str, &str)], rows: &[serde_json::Value]) -> Table {
    let fields =
        [("id", "long")].iter().chain(columns).map(|(name, ty)| ty.parse::<Type>().unwrap().to_arrow(name));
    let definition = TableDef::new("t", Schema::new(fields.collect::<Vec<_>>()));
    let table = Site::new(layout.tuning()).open().create_table(definition).unwrap();
    table.append_rows(rows).unwrap();
    layout.settle(&table);
    table
}

fn ids(table: &Table, filter: impl Into<Expr>) -> Vec<i64> {
    let batches = collect(table.scan().filter(filter).select(["id"]).run().unwrap());
    sorted(
        batches
            .iter()
            .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec())
            .collect(),
    )
}

fn refuses(table: &Table, filter: impl Into<Expr>, words: &str) {
    let error = table.scan().filter(filter).count().unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
}

#[test]
fn tuples_follow_three_valued_logic() {
    const VALUES: [Option<i64>; 4] = [None, Some(0), Some(1), Some(2)];
    let pairs: Vec<_> = VALUES.iter().flat_map(|a| VALUES.map(|b| [*a, b])).collect();
    let rows: Vec<_> = pairs.iter().zip(0..).map(|([a, b], id)| json!({"id": id, "a": a, "b": b})).collect();
    let mut rng = fastrand::Rng::with_seed(3);
    for layout in [Layout::Log, Layout::Parquet] {
        let table = table(layout, &[("a", "int"), ("b", "long")], &rows);
        for _ in 0..30 {
            let list: Vec<_> = (0..rng.usize(1..5)).map(|_| pairs[rng.usize(..pairs.len())]).collect();
            // 0 is false, 1 is null and 2 is true, so AND is the least and OR the greatest.
            let equal = |a: Option<i64>, b: Option<i64>| a.zip(b).map_or(1, |(a, b)| 2 * u8::from(a == b));
            let answer = |row: &[Option<i64>; 2]| {
                list.iter().map(|it| equal(row[0], it[0]).min(equal(row[1], it[1]))).max()
            };
            let expected = |wanted| {
                (0..)
                    .zip(&pairs)
                    .filter(|(_, row)| answer(row) == Some(wanted))
                    .map(|(id, _)| id)
                    .collect::<Vec<i64>>()
            };

            let text = |value: Option<i64>| value.map_or("NULL".to_owned(), |value| value.to_string());
            let tuples: Vec<_> = list.iter().map(|[a, b]| format!("({}, {})", text(*a), text(*b))).collect();
            let branches = list.iter().map(|[a, b]| col("a").eq(*a).and(col("b").eq(*b)));
            for filter in [
                format!("(a, b) IN ({})", tuples.join(", ")).into(),
                Expr::sql("(a, b) IN ?", [Value::list(list.iter().copied().map(Value::list))]),
                branches.reduce(Expr::or).unwrap(),
            ] {
                assert_eq!(ids(&table, filter.clone()), expected(2), "{filter:?}");
                assert_eq!(ids(&table, !filter.clone()), expected(0), "NOT {filter:?}");
            }
        }
    }
}

#[test]
fn lists_are_parameters_and_columns() {
    let rows = [
        json!({"id": 1, "tags": ["a", null], "marks": [0.5, 2]}),
        json!({"id": 2, "tags": [], "marks": [2]}),
        json!({"id": 3}),
    ];
    let table = table(Layout::Parquet, &[("tags", "list<string>"), ("marks", "list<float>")], &rows);
    let with = |text, list: &[i64]| ids(&table, Expr::sql(text, [Value::list(list.iter().copied())]));
    for text in ["id IN ?", "id IN (?)", "id = ANY(?)"] {
        assert_eq!(with(text, &[1, 3, 9]), [1, 3]);
        assert_eq!(with(text, &[]), [0; 0]);
    }
    assert_eq!(with("id NOT IN ?", &[1]), [2, 3]);
    assert_eq!(with("(id, id) IN ?", &[]), [0; 0]);
    let many: Vec<_> = (3..20_000).map(|id| format!("(-{id}, -1), ({id}, {id})")).collect();
    assert_eq!(ids(&table, format!("(id, id) IN ({})", many.join(","))), [3]);

    assert_eq!(ids(&table, col("tags").contains("a")), [1]);
    for (filter, expected) in [
        ("'a' = ANY(tags)", &[1][..]),
        ("NOT list_contains(tags, 'a')", &[2]),
        ("array_has(marks, id)", &[2]),
        ("array_contains(marks, 0.5)", &[1]),
        ("list_contains(tags, NULL) IS NULL", &[1, 2, 3]),
        ("(id, id + 1) <> (2, 3)", &[1, 3]),
    ] {
        assert_eq!(ids(&table, filter), expected, "{filter}");
    }
    table.update([("tags", lit(Value::list(["a", "b"])))], "id = 3").unwrap();
    assert_eq!(ids(&table, col("tags").contains("b")), [3]);

    refuses(&table, "(id, id) IN ((1, 2, 3))", "tuple of 2");
    refuses(&table, "(id, id) IN (1, 2)", "tuple of 2");
    refuses(&table, Expr::sql("id = ?", [Value::list([1])]), "a list of 1");
    refuses(&table, "list_contains(id, 1)", "a list");
    refuses(&table, "list_contains(marks, 'x')", "cannot be read");
}

#[test]
fn times_have_parts_and_periods() {
    let row = |id, day, time| json!({"id": id, "d": day, "t": time, "ts": format!("{day}T{time}"), "z": format!("{day}T{time}+01:00")});
    let rows = [row(1, "2027-01-01", "00:30:15.5"), row(2, "1969-11-30", "23:59:59"), json!({"id": 3})];
    let table = table(
        Layout::Log,
        &[("d", "date"), ("t", "time"), ("ts", "timestamp"), ("z", "timestamptz_ns")],
        &rows,
    );
    for (filter, id) in [
        ("year(ts) = 2027 AND year(z) = 2026 AND month(z) = 12 AND day(d) = 1", 1),
        ("hour(t) = 0 AND minute(ts) = 30 AND second(z) = 15 AND hour(d) = 0", 1),
        ("week(d) = 53 AND EXTRACT(ISOYEAR FROM d) = 2026 AND dayofweek(d) = 5", 1),
        ("extract(quarter FROM ts) = 4 AND date_part('DOY', d) = 334 AND extract('isodow' FROM d) = 7", 2),
        ("extract(epoch FROM ts) = 1798763415.5 AND epoch(d) = 1798761600", 1),
        ("date_trunc('month', ts) = '1969-11-01' AND date_trunc('quarter', d) = '1969-10-01'", 2),
        ("date_trunc('week', ts) = '1969-11-24' AND date_trunc('hour', z) = '1969-11-30 22:00'", 2),
        ("date_trunc('year', z) = '2026-01-01' AND date_trunc('second', d) = d", 1),
        ("CAST(ts AS TIMESTAMP(9)) < '1970-01-01' AND CAST(id AS VARCHAR(20)) = '2'", 2),
        ("year(d) IS NULL AND date_trunc('day', z) IS NULL", 3),
    ] {
        assert_eq!(ids(&table, filter), [id], "{filter}");
    }
    refuses(&table, "year(t) = 1", "a time has no year");
    refuses(&table, "date_trunc('fortnight', ts) IS NULL", "no unit");
    refuses(&table, "date_trunc(ts, 'day') IS NULL", "the unit comes first");
    refuses(&table, "date_part('era', ts) = 1", "no part");
}
