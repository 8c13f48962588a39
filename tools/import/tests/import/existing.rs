//! Imports into a table that exists.

use bergy_import::Options;

use crate::desk::{Desk, SMALL_MEMORY, mentions, options, strings};

#[test]
fn columns_match_by_name_and_missing_ones_take_their_default() {
    let desk = Desk::new();
    let columns = [
        ("orderId", "int"),
        ("Net.Price", "decimal(9,2)"),
        ("zip", "string"),
        ("tier", "int"),
        ("note", "string"),
    ];
    desk.store.create_table(desk.definition("t", &columns).default_value("tier", 3)).unwrap();
    let files = [
        desk.file("a.csv", "ZIP,net.price,ORDERID\n12345,2.5,7\n"),
        desk.file("b.csv", "orderid,tier\n8,\n"),
    ];
    assert_eq!(desk.load_into("t", &files, &Options::default()).rows, ["7|2.50|12345|3|∅", "8|∅|∅|∅|∅"]);
}

#[test]
fn rows_without_a_header_go_by_position() {
    let desk = Desk::new();
    let table = desk.table(&[("id", "int"), ("name", "string")]);
    desk.load_into(&table, &[desk.file("a.csv", "1,Ann\n")], &options![no_header: true]);
    let loaded = desk.load_into(&table, &[desk.file("a.csv", "2,Bo\n")], &Options::default());
    assert_eq!(loaded.rows, ["1|Ann", "2|Bo"]);
    mentions(&loaded.warnings, &["table's order"]);
}

#[test]
fn values_are_read_as_the_tables_types() {
    let desk = Desk::new();
    for (ty, value, expected) in [
        ("int", "12.0", "12"),
        ("int", "007", "7"),
        ("long", "1e3", "1000"),
        ("long", "NA", "∅"),
        ("string", "NA", "NA"),
        ("string", "1.50", "1.50"),
        ("float", "0.1", "0.1"),
        ("decimal(5,2)", "-123.450", "-123.45"),
        ("boolean", "Yes", "true"),
        ("boolean", "0", "false"),
        ("date", "20260131", "2026-01-31"),
        ("date", "2026-01-31 00:00:00", "2026-01-31"),
        ("timestamptz", "2026-01-31 08:00", "2026-01-31T08:00:00Z"),
        ("binary", "0x00FF", "00ff"),
        ("uuid", "F79C3E09677C4BBDA4793F349CB785E7", "f79c3e09-677c-4bbd-a479-3f349cb785e7"),
        ("list<int>", "[1]", "[1]"),
    ] {
        let table = desk.table(&[("v", ty)]);
        let loaded =
            desk.load_into(&table, &[desk.file("in.csv", format!("v\n{value}\n"))], &Options::default());
        assert_eq!(loaded.rows, [expected], "{value} as {ty}");
    }
}

#[test]
fn a_value_that_would_change_is_refused_by_file_line_column_and_value() {
    let desk = Desk::new();
    for (ty, value, word) in [
        ("int", "2.75", "whole number"),
        ("int", "2147483648", "32 bits"),
        ("long", "NaN", "whole number"),
        ("long", "1,234", "--decimal"),
        ("double", "9007199254740993", "double"),
        ("double", "1e999", "double"),
        ("float", "16777217", "float"),
        ("decimal(5,2)", "1.005", "decimal(5,2)"),
        ("decimal(5,2)", "1000", "decimal(5,2)"),
        ("boolean", "maybe", "true or false"),
        ("date", "03/04/2026", "--date-format"),
        ("date", "2026-02-30", "not a date"),
        ("date", "2026-01-31 08:00", "time of day"),
        ("time", "25:00", "time of day"),
        ("timestamp", "2026-01-31 08:00+02:00", "zone"),
        ("timestamp", "2026-01-31 08:00:00.000000001", "finer"),
        ("timestamp_ns", "9999-01-01 00:00", "holds"),
        ("uuid", "f79c", "UUID"),
        ("binary", "abc", "hexadecimal"),
        ("list<int>", "1", "JSON array"),
    ] {
        let table = desk.table(&[("id", "int"), ("v", ty)]);
        let file = desk.file("in.csv", format!("id,v\n1,\n2,\"{value}\"\n"));
        desk.refuses_into(
            &table,
            &[file],
            &Options::default(),
            &["in.csv, line 3, column \"v\"", value, word],
        );
    }
}

#[test]
fn a_late_misfit_commits_none_of_the_rows_before_it() {
    let desk = Desk::new();
    let table = desk.table(&[("v", "int")]);
    let file = desk.file("in.csv", format!("v\n{}2.75\n", "1234\n".repeat(30_000)));
    desk.refuses_into(&table, &[file], &options![memory_limit: SMALL_MEMORY], &["line 30002", "2.75"]);
    assert!(desk.rows(&table).is_empty());
}

#[test]
fn a_required_column_must_be_there_and_filled() {
    let desk = Desk::new();
    desk.load_into("t", &[desk.file("in.csv", "id,n\n1,2\n")], &options![primary_key: strings(&["id"])]);
    desk.refuses_into(
        "t",
        &[desk.file("in.csv", "n\n3\n")],
        &Options::default(),
        &["in.csv", "\"id\"", "requires"],
    );
    desk.refuses_into(
        "t",
        &[desk.file("in.csv", "id,n\n2,3\n,4\n")],
        &Options::default(),
        &["line 3", "\"id\"", "required"],
    );
    let other_key = options![primary_key: strings(&["n"])];
    desk.refuses_into("t", &[desk.file("in.csv", "id,n\n2,3\n")], &other_key, &["--primary-key", "\"id\""]);
}

#[test]
fn an_unknown_column_needs_a_schema_merge_which_shares_the_commit() {
    let desk = Desk::new();
    let table = desk.table(&[("id", "int"), ("price", "decimal(3,1)"), ("at", "struct<x: int>")]);
    let file =
        [desk.file(
            "in.json",
            r#"{"id": 3000000000, "price": 1234.5, "at": {"x": 1, "y": "a"}, "new": true}"#,
        )];
    desk.refuses_into(&table, &file, &Options::default(), &["in.json", "\"new\"", "--merge-schema"]);
    let nested = [desk.file("nested.json", "{\"at\": {\"x\": 1}}\n{\"at\": {\"y\": 2}}")];
    desk.refuses_into(&table, &nested, &Options::default(), &["line 2", "\"y\"", "--merge-schema"]);
    let bad = [desk.file("bad.csv", "id,new\nx,1\n")];
    desk.refuses_into(&table, &bad, &options![merge_schema: true], &["line 2"]);

    let before = desk.store.version().unwrap().0;
    let loaded = desk.load_into(&table, &file, &options![merge_schema: true]);
    assert_eq!(loaded.columns, "id long, price decimal(5,1), at struct<x: int, y: string>, new boolean");
    assert_eq!(loaded.rows, [r#"3000000000|1234.5|{"x":1,"y":"a"}|true"#]);
    assert_eq!(desk.store.version().unwrap().0, before + 1);
}
