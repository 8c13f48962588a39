//! Keys that repeat in the input, and what an upsert or a column of numbers would lose.

use std::collections::BTreeMap;

use bergy_import::{Keep, Mode, Options, dry_run};

use crate::desk::{Desk, mentions, options, strings};

#[test]
fn a_repeated_key_is_judged_by_value_across_files() {
    let desk = Desk::new();
    let files =
        [desk.file("a.csv", "k,v\n0.0,a\n1,b\n1.0,c\n"), desk.file("b.json", r#"{"K": -0.0, "v": "d"}"#)];
    for (keep, rows) in [(Keep::First, ["0.0|a", "1.0|b"]), (Keep::Last, ["1.0|c", "-0.0|d"])] {
        let options = options![on: strings(&["k"]), keep: Some(keep)];
        assert_eq!(dry_run(None, "t", &files, &options).unwrap().rows, 2);
        assert_eq!(desk.load_into(&desk.fresh_name(), &files, &options).rows, rows);
    }
    desk.refuses_into("t", &files, &options![keep: Some(Keep::Last)], &["--keep", "--on"]);
    desk.refuses_into("t", &files, &options![keep: Some(Keep::Last), on: strings(&["x"])], &["\"x\""]);
}

#[test]
fn keys_that_outgrow_the_memory_give_the_same_rows() {
    let desk = Desk::new();
    let mut random = fastrand::Rng::with_seed(1);
    let keys: Vec<(u8, u16)> = (0..40_000).map(|_| (random.u8(..20), random.u16(..1500))).collect();
    let lines: String = keys.iter().enumerate().map(|(row, (a, b))| format!("{a},{b},{row}\n")).collect();
    let file = [desk.file("in.csv", format!("a,b,row\n{lines}"))];
    let last: BTreeMap<_, _> = keys.iter().zip(0..).collect();
    let mut expected: Vec<_> = last.iter().map(|((a, b), row)| format!("{a}|{b}|{row}")).collect();
    expected.sort();

    let options = options![primary_key: strings(&["a", "b"]), keep: Some(Keep::Last), mode: Mode::Upsert, memory_limit: Some(1)];
    for _ in 0..2 {
        assert_eq!(desk.import("t", &file, &options).unwrap().repeats as usize, keys.len() - expected.len());
        let mut rows = desk.rows("t");
        rows.sort();
        assert!(rows == expected);
    }
}

#[test]
fn an_error_names_its_line_after_rows_were_left_out() {
    let desk = Desk::new();
    desk.load_into("t", &[desk.file("a.csv", "id\n7\n")], &options![primary_key: strings(&["id"])]);
    let file = [desk.file("b.csv", "id\n1\n1\n7\n7\n")];
    desk.refuses_into("t", &file, &options![keep: Some(Keep::Last)], &["b.csv, line 5"]);
}

#[test]
fn an_upsert_that_empties_columns_warns() {
    let desk = Desk::new();
    let upsert = options![primary_key: strings(&["id"]), mode: Mode::Upsert];
    let load = |text: &str| desk.load_into("t", &[desk.file("in.csv", text)], &upsert).warnings;
    assert_eq!(load("id,name,town\n1,Ann,Ely\n"), "");
    assert_eq!(load("id,name,town\n1,Ann,Rye\n"), "");
    assert_eq!(load("id,name\n2,Bo\n"), "");
    let partial = [desk.file("part.csv", "id,name\n1,Al\n")];
    let preview = dry_run(Some(&desk.store), "t", &partial, &upsert).unwrap();
    mentions(&preview.warnings.concat(), &["\"town\"", "--mode merge"]);
    mentions(&load("id,name\n1,Al\n"), &["\"town\"", "--mode merge"]);
}

#[test]
fn a_code_that_goes_into_a_column_of_numbers_warns() {
    let desk = Desk::new();
    let table = desk.table(&[("zip", "long"), ("home", "struct<zip: int>")]);
    let load =
        |content: &[u8]| desk.load_into(&table, &[desk.file("in", content)], &Options::default()).warnings;
    mentions(&load(b"zip\n90210\n02134\n"), &["line 3", "\"zip\"", "\"02134\"", "string"]);
    mentions(&load(br#"{"home": {"zip": "02134"}}"#), &["\"home\"", "\"02134\""]);
    desk.load_into("text", &[desk.file("text", "zip\n90210\n02134\n")], &Options::default());
    mentions(&load(&desk.export("text", bergy_import::Output::Parquet)), &["row 2", "\"02134\""]);
    assert_eq!(load(b"zip\n0\n07\n100\n"), "");
}
