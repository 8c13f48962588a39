//! A filter gives the rows that a naive evaluator gives, whatever partitions, statistics and pages skip.
//!
//! Each type has a list of awkward values in ascending order, and a cell is a position in that list. So the
//! evaluator compares positions and knows nothing of the types.

use std::sync::atomic::{AtomicU64, Ordering};

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_schema::Schema;
use bergy::unstable::{Task, Tuning};
use bergy::{Table, TableDef, Type};
use fastrand::Rng;

use crate::rows::{TextRow, collect, from_text, sorted};
use crate::seeds;
use crate::site::{Site, run_task, small_files};

struct Domain {
    ty: &'static str,
    transforms: &'static [&'static str],
    values: Vec<String>,
}

fn domains() -> Vec<Domain> {
    const HASHED: &[&str] = &["_", "bucket(3, _)"];
    const CUT: &[&str] = &["_", "bucket(3, _)", "truncate(1, _)", "truncate(2, _)", "truncate(10, _)"];
    const DAYS: &[&str] = &["_", "bucket(3, _)", "year(_)", "month(_)", "day(_)"];
    const HOURS: &[&str] = &["_", "bucket(3, _)", "year(_)", "month(_)", "day(_)", "hour(_)"];
    const MOMENTS: &str = "1968-12-31T23:00:00 1969-12-31T00:00:00 1969-12-31T23:59:59.999999 1970-01-01T00:00:00 \
        1970-01-01T00:00:00.000001 1970-01-01T01:00:00 2024-02-29T23:59:59 2024-03-01T00:00:00";
    let (long, euros, top) = ("p".repeat(200), "€".repeat(70), "\u{10ffff}".repeat(70));
    let ones = "ff".repeat(80);
    let domain = |ty, transforms, values: &str| Domain {
        ty,
        transforms,
        values: values.split(' ').map(String::from).collect(),
    };
    vec![
        domain("boolean", &["_"], "false true"),
        domain("int", CUT, "-2147483640 -11 -10 -1 0 1 9 10 34 2147483647"),
        domain(
            "long",
            CUT,
            "-9223372036854775800 -10 -1 0 9 9007199254740992 9007199254740993 9223372036854775807",
        ),
        domain("float", &["_"], "-inf -3e38 -1.5 0 1e-40 0.1 3e38 inf NaN"),
        domain("double", &["_"], "-inf -1e300 -0.5 0 5e-324 7.5 1e300 inf NaN"),
        domain("decimal(9,2)", CUT, "-9999999.99 -1.28 -0.10 -0.01 0 0.01 0.10 1.28 9999999.99"),
        domain("decimal(38,0)", CUT, &format!("-{0} -129 -1 0 127 128 {0}", "9".repeat(38))),
        domain("date", DAYS, "0001-01-01 1969-11-30 1969-12-31 1970-01-01 1970-01-31 1970-02-01 9999-12-31"),
        domain("time", HASHED, "00:00:00 00:00:00.000001 12:00:00 23:59:59.999999"),
        domain("timestamp", HOURS, &format!("0001-01-01T00:00:00 {MOMENTS} 9999-12-31T23:59:59.999999")),
        domain("timestamptz", HOURS, MOMENTS),
        domain(
            "timestamp_ns",
            HOURS,
            &format!("1700-01-01T00:00:00 {MOMENTS} 2024-03-01T00:00:00.000000001"),
        ),
        domain("timestamptz_ns", HOURS, &format!("1968-12-31T22:59:59.999999999 {MOMENTS}")),
        domain(
            "string",
            CUT,
            &format!(" A a ab abc b {long} {long}a {long}z é {euros} {euros}x {top} {top}a"),
        ),
        domain("binary", CUT, &format!(" 00 0000 00{ones} 7f 80 {ones} {ones}00")),
        domain("fixed(2)", HASHED, "0000 00ff 7fff 8000 ffff"),
        domain("uuid", HASHED, &["00", "01", "7f", "80", "ff"].map(|byte| byte.repeat(16)).join(" ")),
    ]
}

impl Domain {
    fn literal(&self, cell: Cell) -> String {
        match (cell.map(|at| &self.values[at]), self.ty) {
            (None, _) => "NULL".into(),
            (Some(text), "binary" | "fixed(2)") => format!("X'{text}'"),
            (Some(text), "boolean" | "int" | "long" | "decimal(9,2)") => text.clone(),
            (Some(text), _) => format!("'{text}'"),
        }
    }

    /// As it is stored: a zero or a NaN may have either sign.
    fn stored(&self, at: usize, rng: &mut Rng) -> String {
        let text = &self.values[at];
        let signed = ["float", "double"].contains(&self.ty) && ["0", "NaN"].contains(&text.as_str());
        format!("{}{text}", if signed && rng.bool() { "-" } else { "" })
    }

    fn any(&self, rng: &mut Rng) -> Cell {
        (rng.u8(..10) > 0).then(|| rng.usize(..self.values.len()))
    }
}

type Cell = Option<usize>;

/// A filter as SQL text, and its verdict on each row.
struct Filter(String, Vec<Option<bool>>);

fn and(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(false) || b == Some(false) { Some(false) } else { a.and(b) }
}

fn not(a: Option<bool>) -> Option<bool> {
    a.map(|a| !a)
}

fn or(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    not(and(not(a), not(b)))
}

fn compare(a: Cell, operator: &str, b: Cell) -> Option<bool> {
    let (a, b) = a.zip(b)?;
    Some(
        (a < b && operator.contains('<'))
            || (a == b && operator.contains('='))
            || (a > b && operator.contains('>')),
    )
}

struct Case<'a> {
    rng: Rng,
    columns: Vec<&'a Domain>,
    /// A row's id is its position here.
    rows: Vec<Vec<Cell>>,
    live: Vec<bool>,
}

impl Case<'_> {
    fn filter(&mut self, depth: u8) -> Filter {
        match self.rng.u8(..if depth == 0 { 1 } else { 5 }) {
            0 | 1 => self.leaf(),
            2 => {
                let Filter(text, verdicts) = self.filter(depth - 1);
                Filter(format!("NOT ({text})"), verdicts.into_iter().map(not).collect())
            }
            choice => {
                let (a, b) = (self.filter(depth - 1), self.filter(depth - 1));
                let verdicts =
                    a.1.into_iter().zip(b.1).map(|(a, b)| if choice == 3 { and(a, b) } else { or(a, b) });
                Filter(
                    format!("({}) {} ({})", a.0, if choice == 3 { "AND" } else { "OR" }, b.0),
                    verdicts.collect(),
                )
            }
        }
    }

    fn leaf(&mut self) -> Filter {
        let column = self.rng.usize(..self.columns.len());
        let domain = self.columns[column];
        let (a, b) = (domain.any(&mut self.rng), domain.any(&mut self.rng));
        let (a_text, b_text) = (domain.literal(a), domain.literal(b));
        let operator = ["=", "<>", "<", "<=", ">", ">="][self.rng.usize(..6)];
        let filter = |text: String, verdict: &dyn Fn(Cell) -> Option<bool>| {
            Filter(
                text.replacen('_', &format!("c{column}"), 1),
                self.rows.iter().map(|r| verdict(r[column])).collect(),
            )
        };
        match (self.rng.u8(..10), a) {
            (0, _) => filter("_ IS NULL".into(), &|x| Some(x.is_none())),
            (1, _) => {
                filter(format!("_ IN ({a_text}, {b_text})"), &|x| or(compare(x, "=", a), compare(x, "=", b)))
            }
            (2, _) => filter(format!("_ BETWEEN {a_text} AND {b_text}"), &|x| {
                and(compare(x, ">=", a), compare(x, "<=", b))
            }),
            (3, _) => filter(format!("{a_text} {operator} _"), &|x| compare(a, operator, x)),
            (4..=6, Some(at)) if domain.ty == "string" => {
                let prefix: String =
                    domain.values[at].chars().take([1, 2, 20, 300][self.rng.usize(..4)]).collect();
                filter(format!("_ LIKE '{prefix}%'"), &|x| x.map(|x| domain.values[x].starts_with(&prefix)))
            }
            _ => filter(format!("_ {operator} {a_text}"), &|x| compare(x, operator, a)),
        }
    }

    fn partitioning(&mut self) -> Vec<String> {
        let mut fields = Vec::new();
        for (at, domain) in self.columns.iter().enumerate() {
            if self.rng.u8(..3) == 0 {
                fields.push(self.rng.choice(domain.transforms).unwrap().replace('_', &format!("c{at}")));
            }
        }
        fields
    }

    /// Appends runs of near values, so that the bounds of pieces and pages are tight.
    fn append(&mut self, table: &Table, schema: &Schema) {
        let mut text: Vec<TextRow> = Vec::new();
        let mut row: Vec<Cell> = self.columns.iter().map(|domain| domain.any(&mut self.rng)).collect();
        for _ in 0..self.rng.usize(1..14) {
            let column = self.rng.usize(..row.len());
            row[column] = self.columns[column].any(&mut self.rng);
            let cells =
                row.iter().zip(&self.columns).map(|(cell, it)| cell.map(|at| it.stored(at, &mut self.rng)));
            text.push(std::iter::once(Some(self.rows.len().to_string())).chain(cells).collect());
            self.rows.push(row.clone());
            self.live.push(true);
        }
        let fields: Vec<_> = schema.fields().iter().map(|field| (**field).clone()).collect();
        table.append(from_text(&fields, &text)).unwrap();
    }

    fn matches(&self, filter: &Filter) -> Vec<i64> {
        (0..self.rows.len())
            .filter(|id| self.live[*id] && filter.1[*id] == Some(true))
            .map(|id| id as i64)
            .collect()
    }
}

/// Returns how many filters ruled a piece out.
fn check(seed: u64, domains: &[Domain]) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let columns = vec![&domains[seed as usize % domains.len()], &domains[rng.usize(..domains.len())]];
    let typed =
        columns.iter().enumerate().map(|(at, it)| it.ty.parse::<Type>().unwrap().to_arrow(&format!("c{at}")));
    let schema = Schema::new(std::iter::once(Type::Long.to_arrow("id")).chain(typed).collect::<Vec<_>>());
    let small_bytes = if rng.u8(..3) == 0 { 1 << 20 } else { 0 };
    let site = Site::new(Tuning { small_bytes, page_rows: rng.usize(1..4), group_rows: 6, ..small_files() });
    let mut case = Case { rng, columns, rows: Vec::new(), live: Vec::new() };
    let table = site.open().create_table(TableDef::new("t", schema.clone())).unwrap();
    let mut pruned = 0;
    for round in 0..3 {
        if round == 0 || case.rng.u8(..3) == 0 {
            table.set_partitioning(case.partitioning()).unwrap();
        }
        case.append(&table, &schema);
        match case.rng.u8(..5) {
            0 => drop(run_task(&table, Task::Flush)),
            1 => {
                table.set_sort_order([["c0", "c0 DESC", "c1"][case.rng.usize(..3)]]).unwrap();
                table.compact().unwrap();
            }
            2 => {
                let filter = case.filter(1);
                let matches = case.matches(&filter);
                assert_eq!(
                    table.delete(&*filter.0).unwrap().rows_deleted,
                    matches.len() as u64,
                    "{}",
                    filter.0
                );
                matches.into_iter().for_each(|id| case.live[id as usize] = false);
            }
            _ => {}
        }
        let pieces = table.scan().estimate().unwrap().pieces;
        for _ in 0..6 {
            let filter = case.filter(2);
            let scan = table.scan().filter(&*filter.0).select(["id"]);
            let context = || format!("{} on {:?}", filter.0, table.describe().unwrap());
            let batches = collect(scan.run().unwrap_or_else(|error| panic!("{error}: {}", context())));
            let ids = batches
                .iter()
                .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec());
            let expected = case.matches(&filter);
            assert_eq!(sorted(ids.collect()), expected, "{}", context());
            assert_eq!(scan.count().unwrap(), expected.len() as u64, "{}", context());
            pruned += u64::from(scan.estimate().unwrap().pieces < pieces);
        }
    }
    pruned
}

#[test]
fn pruning_never_changes_a_result() {
    let (domains, pruned) = (domains(), AtomicU64::new(0));
    let tables = seeds::for_each("BERGY_TABLES", 102, |seed| {
        pruned.fetch_add(check(seed, &domains), Ordering::Relaxed);
    });
    assert!(pruned.into_inner() >= tables, "hardly anything was pruned, so the test shows little");
}
