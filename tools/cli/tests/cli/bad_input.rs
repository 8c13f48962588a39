//! Bad input gets one clear message and the right exit code, and changes nothing.

use crate::desk::Desk;

/// Each line exits with `code`, names its cause, prints no rows, and leaves the store as it was.
#[track_caller]
fn refused(desk: &Desk, code: i32, cases: &[(&str, &str)]) {
    let state = || (desk.ok("history plant --all"), desk.ok("tag plant"), desk.files("plant/data"));
    let before = state();
    for (line, cause) in cases {
        let ran = desk.run(line).exits(code).says(cause);
        assert!(ran.err.starts_with("error: ") && ran.out.is_empty(), "{line}: {ran:#?}");
        assert!(code == 2 || ran.err.lines().count() == 1, "{line}: {ran:#?}");
    }
    assert_eq!(state(), before);
}

#[test]
fn only_import_creates_a_store() {
    let desk = Desk::new();
    for line in [
        "scan nowhere t",
        "count nowhere t",
        "delete nowhere t --all",
        "update nowhere t --set 'a = 1' --all",
        "tables nowhere",
        "describe nowhere t",
        "history nowhere",
        "changes nowhere t",
        "restore nowhere --all --to 1",
        "tag nowhere first",
        "alter nowhere t drop-column a",
        "drop nowhere t",
        "config nowhere retention.age 1d",
        "compact nowhere",
        "vacuum nowhere",
        "verify nowhere",
        "backup nowhere copy",
        "rescue nowhere copy",
        "export-iceberg nowhere t copy",
        "import nowhere t readings.csv --must-exist",
        "import nowhere t readings.csv --read-only",
    ] {
        desk.run(line).exits(1).says("nowhere");
        assert!(!desk.path("nowhere").exists() && !desk.path("copy").exists(), "{line}");
    }
}

#[test]
fn an_import_that_writes_nothing_creates_no_store() {
    let desk = Desk::new();
    desk.write("ragged.csv", "a,b\n1,2\n3,4,5\n");
    desk.run("import plant t ragged.csv").exits(1).says("line 3");
    desk.run("import plant t missing.csv").exits(1).says("missing.csv");
    desk.run("import plant t readings.csv --dry-run").exits(0);
    assert!(!desk.path("plant").exists());
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("photos")).unwrap();
    desk.write("photos/cat.jpg", "meow");
    let before = desk.files("");
    for line in ["import photos t readings.csv", "tables photos", "vacuum photos"] {
        desk.run(line).exits(1).says("photos");
    }
    desk.run("import readings.csv t readings.csv").exits(1).says("readings.csv");
    assert_eq!(desk.files(""), before);
}

#[test]
fn wrong_usage_exits_2() {
    let desk = Desk::with_readings("");
    let cases = [
        ("scna plant readings", "scan"),
        ("scan plant", "<TABLE>"),
        ("scan plant readings --limit many", "--limit"),
        ("scan plant readings --format xml", "jsonl"),
        ("scan plant readings -o out.ods", "--format"),
        ("scan plant readings --spreadsheet --format jsonl", "--spreadsheet"),
        ("scan plant readings --memory-limit lots", "32MiB"),
        ("scan plant readings --threads 0", "--threads"),
        ("delete plant readings", "--all"),
        ("delete plant readings --all --where 'id = 1'", "--all"),
        ("update plant readings --set 'value = 0'", "--where"),
        ("update plant readings --all", "--set"),
        ("restore plant --to 1", "<TABLE>"),
        ("restore plant readings --all --to 1", "--all"),
        ("tag plant --delete", "<NAME>"),
        ("tag plant first --format csv", "--format"),
        ("vacuum plant --older-than soon", "span of time"),
        ("alter plant readings partition-by", "EXPRS"),
        ("import plant readings readings.csv --mode swap", "overwrite-partitions"),
        ("import plant readings readings.csv --where 'id = 1'", "--where"),
        ("import plant readings readings.csv --type id", "COL=TYPE"),
    ];
    refused(&desk, 2, &cases);
}

#[test]
fn bad_reads_and_imports_exit_1() {
    let desk = Desk::with_readings("");
    desk.write("ragged.csv", "id,sensor\n5,s1\n6,s1,extra\n");
    desk.write("wrong.csv", "id,value\n5,1.5\n6,warm\n");
    desk.write("wider.csv", "id,unit\n5,C\n");
    let cases = [
        ("scan plant redings", "redings"),
        ("history plant redings", "redings"),
        ("scan plant readings --columns id,vlaue", "vlaue"),
        ("scan plant readings --where 'vlaue > 1'", "vlaue"),
        ("scan plant readings --where 'value >'", "value >"),
        ("count plant readings --where \"id = 'seven'\"", "seven"),
        ("scan plant readings --at 99", "99"),
        ("scan plant readings --at audited", "audited"),
        ("scan plant readings --at 1999-01-01", "no commit yet"),
        ("import plant readings ragged.csv", "line 3"),
        ("import plant readings wrong.csv", "warm"),
        ("import plant readings wider.csv", "--merge-schema"),
        ("import plant readings readings.csv wrong.csv", "wrong.csv"),
        ("import plant other readings.csv --partition-by 'day(sensor)'", "sensor"),
        ("import plant readings readings.csv --read-only", "read-only"),
    ];
    refused(&desk, 1, &cases);
}

#[test]
fn bad_changes_exit_1() {
    let desk = Desk::with_readings("--primary-key id");
    desk.write("twice.csv", "id,sensor\n77,s1\n77,s2\n");
    desk.write("keyless.csv", "id,sensor\n,s1\n");
    desk.write("other.csv", "id,sensor\n9,s9\n");
    let cases = [
        ("import plant readings readings.csv", "key"),
        ("import plant readings twice.csv --mode upsert", "77"),
        ("import plant readings keyless.csv", "id"),
        ("import plant readings other.csv --mode overwrite --where \"sensor = 's1'\"", "s9"),
        ("update plant readings --set 'id = id + 9223372036854775807' --all", "overflow"),
        ("update plant readings --set 'id = 1' --all", "key"),
        ("update plant readings --set 'vlaue = 1' --all", "vlaue"),
        ("update plant readings --set value --all", "="),
        ("delete plant readings --where ''", "expression"),
        ("drop plant redings", "redings"),
    ];
    refused(&desk, 1, &cases);
}

#[test]
fn bad_history_and_schema_changes_exit_1() {
    let desk = Desk::with_readings("--primary-key id --partition-by 'day(ts)'");
    desk.ok("delete plant readings --where 'id = 1'");
    desk.ok("tag plant kept");
    desk.ok("vacuum plant --older-than 0s --keep 0");
    let cases = [
        ("scan plant readings --at 1", "expired"),
        ("restore plant readings --to 1", "expired"),
        ("changes plant readings", "expired"),
        ("tag plant first --at 1", "expired"),
        ("restore plant readings --to 99", "99"),
        ("tag plant kept --at 0", "kept"),
        ("tag plant 2nd", "letter"),
        ("tag plant gone --delete", "gone"),
        ("alter plant readings widen-column value float", "value"),
        ("alter plant readings drop-column id", "key"),
        ("alter plant readings drop-column ts", "partition"),
        ("alter plant readings add-column sensor string", "sensor"),
        ("alter plant readings add-column n integre", "integre"),
        ("alter plant readings add-column n int --default many", "many"),
        ("config plant retention.ages", "retention.ages"),
        ("config plant retention.age soon", "soon"),
        ("backup plant .", "empty"),
        ("delete plant readings --where 'id = -1 /*! OR true */'", "comment"),
    ];
    refused(&desk, 1, &cases);
}

#[cfg(not(feature = "sql"))]
#[test]
fn a_build_without_sql_says_how_to_get_it() {
    refused(&Desk::with_readings(""), 1, &[("sql plant 'SELECT 1'", "--features sql")]);
}
