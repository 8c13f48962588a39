//! JSON arrays and JSON Lines.

use bergy_import::{Mode, Options};

use crate::desk::{Desk, SMALL_MEMORY, mentions, options};

#[test]
fn arrays_and_lines_give_the_same_table_though_keys_come_and_go() {
    let desk = Desk::new();
    let rows = [
        r#"{"id": 1, "tags": ["a", null], "at": {"x": 1}, "day": "2026-01-31"}"#,
        r#"{"at": {"y": [{"z": true}], "x": 2.5}, "id": 2, "note": "\u00e9 \"}{\\"}"#,
        r#"{"tags": [], "at": null}"#,
    ];
    for text in [
        rows.join("\n"),
        rows.join("\r\n\r\n"),
        rows.join(""),
        format!("\u{feff}[{}]", rows.join(",")),
        format!(" [\n{}\n]\n", rows.join(",\n").replace(", ", ",\n  ")),
    ] {
        let loaded = desk.load(text);
        let at = "struct<x: double, y: list<struct<z: boolean>>>";
        assert_eq!(loaded.columns, format!("id long, tags list<string>, at {at}, day date, note string"));
        let expected = [
            r#"1|["a",null]|{"x":1.0,"y":null}|2026-01-31|∅"#,
            r#"2|∅|{"x":2.5,"y":[{"z":true}]}|∅|é "}{\"#,
            "∅|[]|∅|∅|∅",
        ];
        assert_eq!(loaded.rows, expected);
    }
}

#[test]
fn no_value_is_lost_to_its_type() {
    let desk = Desk::new();
    for (one, other, ty, expected) in [
        ("12345678901234567890", "1", "decimal(38,0)", ["12345678901234567890", "1"]),
        ("NaN", "-Infinity", "string", ["NaN", "-Infinity"]),
        ("1.234", "NaN", "double", ["1.234", "NaN"]),
        ("1", "\"2\"", "long", ["1", "2"]),
        ("\"1\"", "\"2\"", "string", ["1", "2"]),
        ("\" a \"", "\"\"", "string", [" a ", ""]),
        ("1.50", "{\"a\": 1}", "string", ["1.50", "{\"a\": 1}"]),
        ("{}", "null", "string", ["{}", "∅"]),
        ("{\"a\":1,\"a\":2}", "{}", "string", ["{\"a\":1,\"a\":2}", "{}"]),
        ("[1, \"x\"]", "[]", "list<string>", ["[\"1\",\"x\"]", "[]"]),
    ] {
        let loaded = desk.load(format!("{{\"v\": {one}}}\n{{\"v\": {other}}}\n"));
        assert_eq!((&loaded.columns[2..], loaded.rows), (ty, expected.map(String::from).into()), "{one}");
    }
    mentions(&desk.load(r#"{"v": "12"}"#).warnings, &["JSON strings", "--type"]);
    for wrapped in [r#"{"data": [{"a": 1}, {"a": 2}]}"#, r#"{"a": {"0": 1, "1": 2}}"#] {
        mentions(&desk.load(wrapped).warnings, &["one row", "JSON Lines"]);
    }
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    assert_eq!(desk.load(format!("{{\"v\": {deep}}}")).rows[0].replace('"', ""), deep);
}

#[test]
fn a_key_that_first_appears_late_is_a_column() {
    let rows = "{\"id\": 1},\n".repeat(10_000);
    let loaded = Desk::new()
        .load_with(format!("[{rows}{{\"id\": 2.5, \"late\": 1}}]"), &options![memory_limit: SMALL_MEMORY]);
    assert_eq!((&*loaded.rows[0], &*loaded.rows[10_000]), ("1.0|∅", "2.5|1"));
}

#[test]
fn bad_json_is_refused_with_its_line() {
    let desk = Desk::new();
    desk.refuses("{\"a\": 1}\n{\"a\": 1,\n \"b\": tru}\n", &["line 3", "invalid JSON", "tru"]);
    desk.refuses("{\"a\": 1}\n{\"a\": \"x\n{\"a\": 3}\n", &["line 2", "never closed"]);
    desk.refuses("[{\"a\": 1},\n{\"a\": 2}", &["truncated", "line 2"]);
    desk.refuses("[{\"a\": 1},\n7]", &["line 2", "not a JSON object"]);
    desk.refuses("{\"a\": 1}\n{\"a\": 1, \"a\": 2}", &["line 2", "\"a\"", "twice"]);
    desk.refuses("{\"a\": \"\\ud800\"}", &["line 1", "invalid JSON"]);
    let table = desk.table(&[("at", "struct<xs: list<int>>")]);
    let file = desk.file("in.json", "{\"at\": {\"xs\": [1, 2]}}\n{\"at\": {\"xs\": [2.75]}}");
    desk.refuses_into(&table, &[file], &Options::default(), &["line 2", "\"at.xs[]\"", "2.75"]);
}

#[test]
fn an_empty_file_adds_nothing_and_never_wipes_a_table() {
    let desk = Desk::new();
    let empty = [desk.file("empty.jsonl", "")];
    desk.refuses_into("t", &empty, &Options::default(), &["empty.jsonl is empty"]);
    desk.load_into("t", &[desk.file("in.json", "{\"a\": 1}")], &Options::default());
    assert_eq!(desk.load_into("t", &empty, &Options::default()).rows, ["1"]);
    desk.refuses_into("t", &empty, &options![mode: Mode::Overwrite], &["empty.jsonl is empty"]);
}

#[test]
fn arrays_of_other_things_and_blank_keys_are_refused() {
    let desk = Desk::new();
    desk.refuses("[[1,2],[3,4]]", &["line 1", "not a JSON object"]);
    desk.refuses(r#"["a", "b"]"#, &["line 1", "not a JSON object"]);
    desk.refuses(r#"{"": 1, "b": 2}"#, &["input", "cannot name a column"]);
    assert_eq!(desk.load("[id],[name]\n1,x\n").columns, "[id] long, [name] string");
}

#[test]
fn comments_and_code_fences_outside_the_rows_are_passed_over() {
    let desk = Desk::new();
    assert_eq!(desk.load("```json\n[{\"a\": \"//\"}, // one\n{\"a\": \"x\"}]\n```").rows, ["//", "x"]);
    let long =
        desk.load_with("// a note\n{\"a\": 1}\n".repeat(10_000), &options![memory_limit: SMALL_MEMORY]);
    assert_eq!(long.rows.len(), 10_000);
    desk.refuses("{\"a\": 1}\n```{\"a\": 2}\n", &["line 2", "not a JSON object"]);
}
