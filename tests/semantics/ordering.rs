//! A page of an ordered scan is that page of a plain sort, however the rows lie and whatever statistics skip.

use std::cmp::Ordering;

use bergy::arrow_schema::Schema;
use bergy::unstable::{Task, Tuning};
use bergy::{ErrorKind, Store, TableDef, Type};
use fastrand::Rng;

use crate::rows::{TextRow, collect, from_text, pairs, pairs_in, to_text};
use crate::seeds;
use crate::site::{Site, manual, pair_table, run_task, small_files};

/// For each column, its type and its values in ascending order. Those joined by `=` are equal.
const COLUMNS: [(&str, &str); 4] = [
    ("long", "-9 -1 0 1 2 3 5 8 13 9223372036854775807"),
    ("double", "-inf -1.5 -0.0=0.0 2.5 inf NaN=-NaN"),
    ("string", "A a aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa1 aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa2 é"),
    ("boolean", "false true"),
];

/// A row's number, and the rank of each of its values.
type Ranked = (usize, [Option<usize>; 4]);

fn check_pages(seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let small_bytes = if dice.bool() { 0 } else { 1 << 20 };
    let site = Site::new(Tuning { small_bytes, page_rows: 3, group_rows: 9, ..small_files() });
    let mut fields = vec![Type::Long.to_arrow("n")];
    fields.extend((0..4).map(|at| COLUMNS[at].0.parse::<Type>().unwrap().to_arrow(&format!("c{at}"))));
    let definition = TableDef::new("t", Schema::new(fields.clone()));
    let store = site.open();
    let table = store.create_table(definition).unwrap();

    let mut rows: Vec<Ranked> = Vec::new();
    for _ in 0..dice.usize(1..5) {
        let mut texts: Vec<TextRow> = Vec::new();
        let mut ranks = [Some(0); 4];
        for _ in 0..dice.usize(1..30) {
            let mut text = vec![Some(rows.len().to_string())];
            for (rank, (_, values)) in ranks.iter_mut().zip(COLUMNS) {
                let values: Vec<_> = values.split(' ').collect();
                // Runs of one value give pages narrow bounds.
                if dice.u8(..3) == 0 {
                    *rank = Some(dice.usize(..=values.len())).filter(|rank| *rank < values.len());
                }
                let spell = |rank: usize| dice.choice(values[rank].split('=').collect::<Vec<_>>());
                text.push(rank.and_then(spell).map(String::from));
            }
            rows.push((rows.len(), ranks));
            texts.push(text);
        }
        table.append(from_text(&fields, &texts)).unwrap();
    }
    table.delete("n % 7 = 3").unwrap();
    rows.retain(|(number, _)| number % 7 != 3);
    if dice.bool() {
        run_task(&table, Task::Compact);
    }

    for _ in 0..12 {
        let order: Vec<(usize, bool)> =
            (0..dice.usize(0..3)).map(|_| (dice.usize(..4), dice.bool())).collect();
        let step = dice.usize(1..4);
        let offset = [0, 0, 1, 7, 40][dice.usize(..5)];
        let limit = [0, 1, 2, 5, 20, 1000][dice.usize(..6)];
        let compare = |a: &Ranked, b: &Ranked| {
            let by_column = |&(at, descending): &(usize, bool)| match (a.1[at], b.1[at]) {
                (Some(a), Some(b)) if descending => b.cmp(&a),
                (a, b) => (a.is_none(), a).cmp(&(b.is_none(), b)),
            };
            order.iter().map(by_column).fold(Ordering::Equal, Ordering::then)
        };
        let mut expected: Vec<_> = rows.iter().copied().filter(|(number, _)| number % step == 0).collect();
        expected.sort_by(compare);
        let page = expected.iter().skip(offset).take(limit);
        let expected: Vec<TextRow> = page.map(|(number, _)| vec![Some(number.to_string())]).collect();

        let terms =
            order.iter().map(|(at, descending)| format!("c{at}{}", if *descending { " DESC" } else { "" }));
        let scan = table.scan().select(["n"]).order_by(terms).offset(offset as u64).limit(limit as u64);
        let scan = if step > 1 { scan.filter(format!("n % {step} = 0")) } else { scan };
        assert_eq!(to_text(&collect(scan.run().unwrap())), expected, "{order:?}, {offset}, {limit}");
        assert_eq!(scan.count().unwrap(), expected.len() as u64);
    }
}

#[test]
fn a_page_is_that_of_a_plain_sort() {
    seeds::for_each("BERGY_ORDERS", 40, check_pages);
}

#[test]
fn a_page_reads_only_the_files_that_can_reach_it() {
    let dir = tempfile::tempdir().unwrap();
    let store = manual().open(dir.path()).unwrap();
    let table = pair_table(&store);
    for start in [0, 100] {
        table.append(pairs((start..start + 100).map(|id| (id, id)))).unwrap();
        run_task(&table, Task::Flush);
    }
    let oldest = table.layout().unwrap().pieces[0].path.clone().unwrap();
    store.close().unwrap();
    std::fs::remove_file(oldest).unwrap();

    let store = Store::open(dir.path()).unwrap();
    let scan = store.table("t").unwrap().scan();
    let newest = scan.clone().order_by(["id DESC"]);
    assert_eq!(pairs_in(newest.clone().offset(98).limit(2).run().unwrap()), [(101, 101), (100, 100)]);
    assert_eq!(pairs_in(scan.offset(100).limit(1).run().unwrap()), [(100, 100)]);
    assert_eq!(newest.limit(101).run().unwrap().next().unwrap().unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_sort_that_outgrows_memory_spills_and_leaves_nothing() {
    const ROWS: i64 = 80_000;
    let dir = tempfile::tempdir().unwrap();
    let small = || manual().memory_limit(1 << 20);
    let store = small().open(dir.path()).unwrap();
    let table = pair_table(&store);
    table.append(pairs((0..ROWS).map(|id| (id, id * 7919 % ROWS)))).unwrap();
    let files = || dir.path().join("data").read_dir().unwrap().count();
    let stored = files();

    let mut sorting = table.scan().order_by(["v DESC"]).run().unwrap();
    sorting.next().unwrap().unwrap();
    assert!(files() > stored);
    drop(sorting);
    assert_eq!(files(), stored);
    for options in [small(), small().read_only(true)] {
        let store = options.open(dir.path()).unwrap();
        let sorted = pairs_in(store.table("t").unwrap().scan().order_by(["v DESC"]).run().unwrap());
        assert!(sorted.iter().map(|(_, v)| *v).eq((0..ROWS).rev()));
        assert!(sorted.iter().all(|(id, v)| id * 7919 % ROWS == *v));
    }
}

#[test]
fn compaction_puts_every_nan_last() {
    let site = Site::new(small_files());
    let store = site.open();
    let fields = [Type::Double.to_arrow("v")];
    let table = store.create_table(TableDef::new("t", Schema::new(fields.to_vec())).sort_by(["v"])).unwrap();
    let rows = |texts: &[&str]| texts.iter().map(|text| vec![Some(text.to_string())]).collect::<Vec<_>>();
    table.append(from_text(&fields, &rows(&["1.0", "-NaN", "-inf"]))).unwrap();
    table.compact().unwrap();
    assert_eq!(to_text(&collect(table.scan().run().unwrap())), rows(&["-inf", "1.0", "NaN"]));
}
