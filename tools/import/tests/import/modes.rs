//! The modes that merge and replace, and types that drift.

use bergy_import::{Mode, dry_run, import_in_transaction, import_into_new_store};

use crate::desk::{Desk, mentions, options, strings};

/// A table `t` with the key `id`.
fn desk_with(text: &str) -> Desk {
    let desk = Desk::new();
    desk.import("t", &[desk.file("first.csv", text)], &options![primary_key: strings(&["id"])]).unwrap();
    desk
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

#[test]
fn a_merge_sets_the_columns_that_each_file_has() {
    let desk = desk_with("id,a,b\n1,x,10\n2,y,20\n3,z,30\n");
    let files = [desk.file("a.csv", "id,a\n1,new\n3,z\n"), desk.file("b.csv", "B,id\n21,2\n40,4\n")];
    let merging = options![mode: Mode::Merge];
    assert_eq!(dry_run(Some(&desk.store), "t", &files, &merging).unwrap().rows, 4);
    let imported = desk.import("t", &files, &merging).unwrap();
    assert_eq!((imported.commit.rows_added, imported.commit.rows_deleted), (3, 2));
    assert!(imported.warnings.is_empty(), "{:?}", imported.warnings);
    assert_eq!(sorted(desk.rows("t")), ["1|new|10", "2|y|21", "3|z|30", "4|∅|40"]);
    assert_eq!(desk.import("t", &files, &merging).unwrap().commit.version, imported.commit.version);

    let twice = [desk.file("twice.csv", "id,a\n1,p\n2,q\n1,r\n")];
    desk.refuses_into("t", &twice, &merging, &["twice.csv", "line 2", "line 4", "id = 1"]);
    desk.refuses_into("t", &[desk.file("keyless.csv", "a\nx\n")], &merging, &["\"id\"", "lacks"]);
}

#[test]
fn insert_missing_leaves_the_rows_that_are_there() {
    let desk = desk_with("id,a\n1,x\n");
    let file = [desk.file("more.csv", "id,a\n1,other\n2,x\n")];
    let by_text = options![mode: Mode::InsertMissing, on: strings(&["a"])];
    desk.refuses_into("t", &file, &by_text, &["already has the key id = 1"]);
    assert_eq!(desk.load_into("t", &file, &options![mode: Mode::InsertMissing]).rows, ["1|x", "2|x"]);
}

#[test]
fn each_mode_serves_from_the_first_day() {
    let desk = Desk::new();
    for mode in [Mode::Merge, Mode::InsertMissing, Mode::Replace] {
        let daily = options![mode: mode, primary_key: strings(&["id"])];
        let create = || bergy::Store::open(desk.path(&format!("{mode:?}")));
        let imported =
            import_into_new_store(create, "t", &[desk.file("a.csv", "id,a\n1,x\n")], &daily).unwrap();
        assert_eq!((imported.created, imported.commit.rows_added), (true, 1));
    }
}

#[test]
fn a_replace_takes_the_files_columns_and_keeps_the_key() {
    let desk = desk_with("id,old,day,blank\n1,x,soon,7\n");
    let replacing = options![mode: Mode::Replace];
    let loaded = desk.load_into("t", &[desk.file("b.csv", "day,id,blank\n2026-01-05,2,\n")], &replacing);
    assert_eq!(loaded.columns, "day date, id long, blank long");
    assert_eq!(loaded.rows, ["2026-01-05|2|∅"]);
    desk.refuses_into("t", &[desk.file("c.csv", "id\n3\n3\n")], &replacing, &["line 2", "line 3"]);
    desk.refuses_into("t", &[desk.file("d.csv", "other\n3\n")], &replacing, &["primary key (id)"]);
    desk.refuses_into("t", &[desk.file("e.csv", "")], &replacing, &["is empty"]);
}

#[test]
fn a_replace_keeps_the_type_of_a_part_that_holds_only_nulls() {
    let desk = Desk::new();
    let old = r#"{"s": {"a": 1, "b": 2}, "l": [{"c": 0.5}]}"#;
    desk.import("t", &[desk.file("old.json", old)], &Default::default()).unwrap();
    let new = r#"{"s": {"a": "x", "b": null, "new": null}, "l": []}"#;
    let loaded = desk.load_into("t", &[desk.file("new.json", new)], &options![mode: Mode::Replace]);
    assert_eq!(loaded.columns, "s struct<a: string, b: long, new: string>, l list<struct<c: double>>");
}

#[test]
fn a_type_drifts_only_for_a_value_that_does_not_fit() {
    let desk = Desk::new();
    let merging = options![merge_schema: true];
    for (ty, old, new, expected, rows) in [
        ("long", "10", "10.5", "double", ["10.0", "10.5"]),
        ("long", "10", "11.0", "long", ["10", "11"]),
        ("int", "10", "10000000000000000000", "decimal(38,0)", ["10", "10000000000000000000"]),
        ("decimal(4,1)", "1.5", "1234.25", "decimal(6,2)", ["1.50", "1234.25"]),
        (
            "date",
            "2026-01-05",
            "2026-01-06 10:00",
            "timestamp",
            ["2026-01-05T00:00:00", "2026-01-06T10:00:00"],
        ),
    ] {
        let table = desk.table(&[("v", ty)]);
        let before =
            desk.import(&table, &[desk.file("monday.csv", format!("v\n{old}\n"))], &merging).unwrap();
        let loaded = desk.load_into(&table, &[desk.file("tuesday.csv", format!("v\n{new}\n"))], &merging);
        assert_eq!((loaded.columns, loaded.rows), (format!("v {expected}"), strings(&rows)));
        assert_eq!(loaded.warnings.contains("changes from"), ty != expected, "{}", loaded.warnings);
        assert_eq!(desk.store.version().unwrap().0, before.commit.version.0 + 1);
    }
}

#[test]
fn a_type_does_not_drift_if_a_value_would_change() {
    let desk = desk_with("id,v\n1,9007199254740993\n");
    let merging = options![merge_schema: true];
    desk.refuses_into("t", &[desk.file("a.csv", "id,v\n2,0.5\n")], &merging, &["id = 1", "9007199254740993"]);
    desk.refuses_into("t", &[desk.file("a.csv", "id,v\n2,0.5\n")], &Default::default(), &["--merge-schema"]);
    desk.refuses_into("t", &[desk.file("b.csv", "id,v\n2,many\n")], &merging, &["line 2"]);
    desk.refuses_into("t", &[desk.file("c.csv", "id,v\n2.5,1\n")], &merging, &["line 2"]);
}

#[test]
fn a_failure_after_a_change_of_schema_is_undone_and_appends_do_not_conflict() {
    let desk = Desk::new();
    let definition = desk.definition("t", &[("id", "int"), ("v", "long")]).primary_key(["id"]);
    let table = desk.store.create_table(definition).unwrap();
    let schema = table.schema().unwrap();
    let merging = options![merge_schema: true];
    let tx = desk.store.begin().unwrap();
    import_in_transaction(&tx, "t", &[desk.file("good.csv", "id,v\n1,1\n")], &merging).unwrap();
    let bad = [desk.file("bad.csv", "id,v,more\n5000000000,0.5,x\n5000000000,1,y\n")];
    mentions(&import_in_transaction(&tx, "t", &bad, &merging).unwrap_err().to_string(), &["line 3"]);
    assert_eq!(tx.table("t").unwrap().schema().unwrap(), schema);
    desk.import("t", &[desk.file("rival.csv", "id,v\n2,2\n")], &merging).unwrap();
    tx.commit().unwrap();
    assert_eq!((table.schema().unwrap(), desk.rows("t")), (schema, strings(&["2|2", "1|1"])));
}
