//! Formats, pipes and `-o`.

use std::io::Read;

use serde_json::json;

use crate::desk::{Desk, READINGS, Ran, numbered};

#[test]
fn a_pipe_gets_csv_and_nothing_else() {
    let desk = Desk::with_readings("");
    let ran = desk.run("scan plant readings").exits(0);
    assert_eq!((ran.out.as_str(), ran.err.as_str()), (READINGS, ""));
    assert_eq!(desk.ok("count plant readings --where 'value IS NULL'"), "1\n");
    let rows = desk.json("scan plant readings --columns value,sensor --where 'id > 1' --limit 2");
    assert_eq!(rows, [json!({"value": -1.5, "sensor": "s2"}), json!({"value": null, "sensor": "s1"})]);
}

#[test]
fn a_table_is_aligned_by_display_width() {
    let desk = Desk::new();
    desk.feed("import plant t -", "n,city\n1,東京\n200,Rome\n3,\n").exits(0);
    let table = " city │   n\n──────┼─────\n 東京 │   1\n Rome │ 200\n NULL │   3\n";
    assert_eq!(desk.ok("scan plant t --columns city,n --format table"), table);
}

#[test]
fn a_long_table_has_every_row_once() {
    let desk = Desk::new();
    desk.feed("import plant t -", numbered(0..2000)).exits(0);
    let out = desk.ok("scan plant t --columns id --format table");
    assert!(out.lines().filter_map(|line| line.trim().parse::<u64>().ok()).eq(0..2000));
    assert_eq!(out.matches("id").count(), 2);
}

#[test]
fn every_file_format_imports_back_as_the_same_rows() {
    let desk = Desk::with_readings("");
    for (file, start) in [
        ("out.csv", &b"id,ts"[..]),
        ("out.jsonl", b"{\"id\""),
        ("out.json", b"{\"id\""),
        ("out.parquet", b"PAR1"),
        ("out.tsv", b"id\tts"),
        ("out.csv.gz", b"\x1f\x8b"),
        ("out.jsonl.GZ", b"\x1f\x8b"),
        ("out.xlsx", b"PK"),
    ] {
        assert_eq!(desk.ok(&format!("scan plant readings -o {file}")), "");
        assert!(std::fs::read(desk.path(file)).unwrap().starts_with(start));
        desk.ok(&format!("import plant readings {file} --mode overwrite"));
        assert_eq!(desk.ok("scan plant readings"), READINGS);
    }
}

#[test]
fn spreadsheet_csv_keeps_a_formula_text() {
    let desk = Desk::new();
    desk.feed("import plant t -", "n,cell\n-1,=1+1\n").exits(0);
    assert_eq!(desk.rows("scan plant t"), ["-1,=1+1"]);
    assert_eq!(desk.rows("scan plant t --spreadsheet"), ["-1,'=1+1"]);
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let desk = Desk::new();
    desk.feed("import plant t -", numbered(0..20_000)).exits(0);
    for format in ["table", "csv", "jsonl"] {
        let mut child = desk.command(&format!("scan plant t --format {format}")).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(0).err, "", "{format}");
    }
    for line in
        ["scan plant t --format parquet", "count plant t", "history plant", "completions bash", "--help"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(Ran::from(desk.command(line).stdout(closed).output().unwrap()).exits(0).err, "", "{line}");
    }
}

#[test]
fn a_failed_scan_keeps_the_old_file_and_leaves_no_other() {
    let desk = Desk::with_readings("");
    desk.ok("compact plant");
    desk.ok("import plant readings readings.csv --no-auto-maintenance");
    desk.write("out.csv", "precious");
    let log = desk.files("plant/log");
    // The log's rows come last, so this scan fails after its first rows are written.
    log.iter().for_each(|(path, bytes)| std::fs::write(path, vec![0; bytes.len()]).unwrap());
    let names = || desk.files("").into_keys().collect::<Vec<_>>();
    let before = names();
    desk.run("scan plant readings -o out.csv --threads 1").exits(1).says(".log");
    desk.run("scan plant readings -o new.csv").exits(1).says(".log");
    desk.run("scan plant readings --where 'nope = 1' -o out.csv").exits(1).says("nope");
    desk.run("scan plant readings --limit 1 -o missing/out.csv").exits(1).says("missing");
    assert_eq!((desk.read("out.csv"), names()), ("precious".to_owned(), before));
}

#[test]
fn output_never_replaces_a_file_of_a_store() {
    let desk = Desk::with_readings("");
    desk.ok("compact plant");
    let before = desk.files("plant");
    for file in before.keys() {
        let file = file.strip_prefix(desk.path("")).unwrap().display();
        desk.run(&format!("scan plant readings --format csv -o {file}")).exits(2).says("part of a store");
    }
    assert!(before.len() > 3 && desk.files("plant") == before);
    desk.ok("scan plant readings -o plant/notes.csv");
}

#[cfg(unix)]
#[test]
fn output_goes_through_a_link_and_keeps_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let desk = Desk::with_readings("");
    let mode = |name| desk.path(name).metadata().unwrap().permissions().mode() & 0o777;
    desk.write("private.csv", "old");
    std::fs::set_permissions(desk.path("private.csv"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("private.csv", desk.path("link.csv")).unwrap();
    desk.ok("scan plant readings -o link.csv");
    desk.ok("scan plant readings -o new.csv");
    assert_eq!(desk.read("private.csv"), READINGS);
    assert_eq!([mode("private.csv"), mode("new.csv")], [0o600, mode("readings.csv")]);
}

#[test]
fn completions_know_the_commands_and_flags() {
    let desk = Desk::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = desk.ok(&format!("completions {shell}"));
        assert!(script.contains("export-iceberg") && script.contains("older-than"), "{shell}");
    }
}

#[test]
fn a_json_array_is_one_document_even_with_no_rows() {
    let desk = Desk::with_readings("");
    for (filter, expected) in [("id < 3", json!([{"id": 1}, {"id": 2}])), ("id < 0", json!([]))] {
        let out =
            desk.ok(&format!("scan plant readings --columns id --where '{filter}' --format json-array"));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&out).unwrap(), expected);
    }
}
