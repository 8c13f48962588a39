//! Folders of files, their `key=value` columns, and other formats' tables.

use bergy_import::{Options, Source};

use crate::desk::{Desk, mentions, options, zip};

/// Writes the files under `root`, and gives that folder.
fn folder(desk: &Desk, root: &str, files: &[(&str, &str)]) -> [Source; 1] {
    for (name, content) in files {
        let path = desk.path(root).join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    [Source::Path(desk.path(root))]
}

#[test]
fn a_folder_comes_whole_with_its_columns_and_without_its_markers() {
    let desk = Desk::new();
    let set = folder(
        &desk,
        "set",
        &[
            ("_SUCCESS", ""),
            ("._SUCCESS.crc", "crc"),
            ("day=2026-01-31/site=a%2Fb%20%C3%A9+/part-0.csv", "id\n1\n2\n"),
            ("day=2026-01-31/site=a%2Fb%20%C3%A9+/.part-0.csv.crc", "crc"),
            ("day=2026-02-01/site=__HIVE_DEFAULT_PARTITION__/part-0.json", "{\"id\": 3}"),
            ("day=__HIVE_DEFAULT_PARTITION__/site=007/part-0.csv", "id\n4\n"),
        ],
    );
    let loaded = desk.load_into("t", &set, &Options::default());
    assert_eq!((&*loaded.columns, &*loaded.warnings), ("id long, day date, site string", ""));
    assert_eq!(loaded.rows, ["1|2026-01-31|a/b é+", "2|2026-01-31|a/b é+", "3|2026-02-01|∅", "4|∅|007"]);
}

#[test]
fn what_a_folder_may_hold_rows_in_is_never_left_out_in_silence() {
    let desk = Desk::new();
    let files =
        [("a.csv", "n\n1\n"), ("_b.csv", "n\n2\n"), ("_temporary/c.csv", "n\n3\n"), ("notes.md", "Hi")];
    let loaded = desk.load_into("t", &folder(&desk, "set", &files), &Options::default());
    assert_eq!(loaded.rows, ["1"]);
    mentions(&loaded.warnings, &["_b.csv", "_temporary", "notes.md"]);
    let empty = folder(&desk, "none", &[("_SUCCESS", "")]);
    desk.refuses_into(
        "t",
        &empty,
        &options![mode: bergy_import::Mode::Overwrite],
        &["none", "no data files"],
    );
}

#[cfg(unix)]
#[test]
fn a_link_back_into_a_folder_adds_no_rows() {
    let desk = Desk::new();
    let set = folder(&desk, "set", &[("inner/a.csv", "n\n1\n")]);
    std::os::unix::fs::symlink(desk.path("set"), desk.path("set/inner/up")).unwrap();
    assert_eq!(desk.load_into("t", &set, &Options::default()).rows, ["1"]);
}

#[test]
fn a_folders_column_that_the_table_lacks_only_warns_for_a_named_file() {
    let desk = Desk::new();
    let set = folder(&desk, "set", &[("year=2026/a.csv", "id\n1\n")]);
    let named = [Source::Path(desk.path("set/year=2026/a.csv"))];
    assert_eq!(desk.load_into("new", &named, &Options::default()).columns, "id long, year long");
    assert_eq!(desk.load(zip(&[("year=2026/a.csv", b"id\n1\n")])).rows, ["1|2026"]);

    let table = desk.table(&[("id", "int")]);
    desk.refuses_into(&table, &set, &Options::default(), &["\"year\"", "--merge-schema"]);
    let loaded = desk.load_into(&table, &named, &Options::default());
    assert_eq!(loaded.rows, ["1"]);
    mentions(&loaded.warnings, &["\"year\"", "--merge-schema"]);
    assert_eq!(desk.load_into(&table, &set, &options![merge_schema: true]).rows, ["1|∅", "1|2026"]);
}

#[test]
fn a_folders_value_is_read_as_the_tables_type_unless_the_file_has_the_column() {
    let desk = Desk::new();
    let table = desk.table(&[("Month", "int"), ("id", "int")]);
    let set = folder(&desk, "set", &[("month=01/a.csv", "id\n1\n"), ("month=02/a.csv", "id,month\n2,3\n")]);
    assert_eq!(desk.load_into(&table, &set, &Options::default()).rows, ["1|1", "3|2"]);
    let bad = folder(&desk, "bad", &[("month=May/a.csv", "id\n1\n")]);
    desk.refuses_into(&table, &bad, &Options::default(), &["a.csv", "\"month\"", "\"May\""]);
}

#[test]
fn another_formats_table_is_refused_with_the_line_that_moves_it_in() {
    let desk = Desk::new();
    let default = Options::default();
    for (root, sign, data, call) in [
        ("lake/delta", "_delta_log/0.json", "k=1/a.parquet", "deltalake.DeltaTable("),
        ("iceberg", "metadata/v2.metadata.json", "data/k=1/a.parquet", "v2.metadata.json"),
        ("lance", "_versions/1.manifest", "data/a.lance", "lance.dataset("),
    ] {
        let table = folder(&desk, root, &[(sign, "{}"), (data, "PAR1\0")]);
        desk.refuses_into("t", &table, &default, &[root, call, "create_table(\"t\""]);
        desk.refuses_into("t", &[Source::Path(desk.path(root).join(data))], &default, &["is part of", call]);
        desk.refuses(zip(&[(sign, b"{}")]), &["Unpack"]);
    }
    desk.refuses_into("t", &[Source::Path(desk.path("lake"))], &default, &["Delta"]);
    desk.refuses(b"SQLite format 3\0\x10\0", &["SQLite", "sqlite3.connect("]);
    desk.refuses(b"12345678DUCK\x40\0\0\0\0\0\0\0", &["DuckDB", "duckdb.connect("]);
    assert_eq!(desk.load("name_of_DUCK,its_weight\nJo,2\n").rows, ["Jo|2"]);
}

#[test]
fn a_store_inside_the_folder_is_not_data() {
    let desk = Desk::new();
    desk.file("a.csv", "n\n1\n");
    let loaded = desk.load_into("t", &[Source::Path(desk.path(""))], &Options::default());
    assert_eq!((&*loaded.rows.concat(), &*loaded.warnings), ("1", ""));
}
