//! What `export-iceberg` does to the disk and the store. The Python tests read its exports.

use serde_json::Value;

use crate::desk::{Desk, Ran};

fn metadata(desk: &Desk, line: &str) -> Value {
    serde_json::from_str(&desk.read(desk.ok(line).trim_end())).unwrap()
}

fn compacted() -> Desk {
    let desk = Desk::with_readings("");
    desk.ok("compact plant");
    desk
}

#[test]
fn an_export_shares_files_and_tags_its_version() {
    let desk = compacted();
    let table = metadata(&desk, "export-iceberg plant readings out");
    assert_eq!(table["format-version"], 2);
    assert_eq!(table["properties"]["gc.enabled"], "false");
    assert!(desk.files("out/data").values().eq(desk.files("plant/data").values()));
    assert_eq!(desk.json("tag plant")[0]["version"], 2);
}

#[test]
fn a_copy_needs_no_tag_and_names_only_its_location() {
    let desk = compacted();
    let table = metadata(&desk, "export-iceberg plant readings out --location s3://lake/r/ --read-only");
    assert_eq!(table["location"], "s3://lake/r");
    assert_eq!(desk.files("out/data").len(), 1);
    assert!(desk.json("tag plant").is_empty());
    let here = desk.path("").file_name().unwrap().to_str().unwrap().to_owned();
    assert!(desk.files("out").values().all(|bytes| !String::from_utf8_lossy(bytes).contains(&here)));
}

#[test]
fn a_failed_export_leaves_no_file_and_no_tag() {
    let desk = compacted();
    desk.feed("import plant fine - --type at=timestamp_ns", "at\n2026-01-05T08:00:00.000000001\n").exits(0);
    let file = desk.damage_a_data_file();
    for (line, cause) in [
        ("fine new/out", "column \"at\""),
        ("readings new/out", &file),
        ("readings new/out --copy", &file),
        ("readings new/out --location lake/r", "s3://"),
        ("readings new/out --read-only", "copy"),
        ("readings new/out --at 99", "99"),
        ("redings new/out", "redings"),
        ("readings .", "empty"),
        ("readings plant/new", "inside the store"),
        ("readings new/../plant/data/new --copy", "inside the store"),
        ("readings readings.csv", "empty"),
    ] {
        desk.run(&format!("export-iceberg plant {line}")).exits(1).says(cause);
        assert!(!desk.path("new").exists() && desk.json("tag plant").is_empty(), "{line}");
    }
    assert!(!desk.path("plant/new").exists() && !desk.path("plant/data/new").exists());
}

const UPDATE: &str = "export-iceberg plant readings out --update";

#[test]
fn an_update_writes_only_what_changed_and_keeps_two_snapshots() {
    let desk = compacted();
    desk.ok("import plant readings readings.csv --no-auto-maintenance");
    let first = metadata(&desk, UPDATE);
    let before = desk.files("out");
    assert_eq!(metadata(&desk, UPDATE), first);
    assert_eq!(desk.files("out"), before);

    let before = desk.files("out/data");
    desk.ok("import plant readings readings.csv --no-auto-maintenance");
    let second = metadata(&desk, UPDATE);
    assert_eq!(second["table-uuid"], first["table-uuid"]);
    assert_eq!(second["snapshots"][0], first["snapshots"][0]);
    let summary = &second["snapshots"][1]["summary"];
    assert_eq!(
        [&summary["operation"], &summary["added-records"], &summary["total-records"]],
        ["append", "4", "12"]
    );
    assert_eq!(desk.files("out/data").len(), before.len() + 1);

    desk.write("out/data/notes.txt", "not Bergy's");
    desk.ok("delete plant readings --all");
    desk.ok(UPDATE);
    assert!(before.keys().all(|file| file.exists()));
    desk.ok("import plant readings readings.csv");
    desk.ok(UPDATE);
    assert!(before.keys().all(|file| !file.exists()));
    assert_eq!(desk.files("out/data").len(), 2);
    assert_eq!(desk.read("out/metadata/version-hint.text"), "4");
    assert!(desk.json("tag plant").is_empty());
}

#[test]
fn an_update_keeps_the_location_and_writes_a_removed_file_again() {
    let desk = compacted();
    desk.ok("export-iceberg plant readings out --location s3://lake/r");
    desk.files("out/data").keys().for_each(|file| std::fs::remove_file(file).unwrap());
    assert_eq!(metadata(&desk, UPDATE)["location"], "s3://lake/r");
    assert_eq!(desk.files("out/data").len(), 1);
}

#[test]
fn a_refused_or_failed_update_changes_nothing() {
    let desk = compacted();
    desk.ok("import plant other readings.csv");
    let mut table = metadata(&desk, UPDATE);
    let refuses = |line: &str, cause: &str| {
        let before = desk.files("out");
        desk.run(line).exits(1).says(cause);
        assert_eq!(desk.files("out"), before, "{line}");
    };
    refuses("export-iceberg plant readings out", "update");
    refuses("export-iceberg plant other out --update", "the table \"readings\"");
    refuses("export-iceberg plant readings . --update", "in use");
    refuses(&format!("{UPDATE} --copy"), "copy");
    refuses(&format!("{UPDATE} --location s3://lake/r"), "written for");

    desk.feed(
        "import plant readings - --merge-schema --type at=timestamp_ns",
        "id,at\n9,2026-01-05T08:00:00.000000001\n",
    )
    .exits(0);
    refuses(UPDATE, "column \"at\"");

    table["properties"]["owner"] = "spark".into();
    for name in ["v2.metadata.json", "00002-5c1f.metadata.json", "v2.gz.metadata.json"] {
        desk.write(&format!("out/metadata/{name}"), table.to_string());
        refuses(UPDATE, "another engine");
        std::fs::remove_file(desk.path("out/metadata").join(name)).unwrap();
    }
    std::fs::rename(desk.path("out"), desk.path("moved")).unwrap();
    desk.run("export-iceberg plant readings moved --update").exits(1).says("written for");
}

#[test]
fn updates_at_once_take_turns() {
    let desk = compacted();
    for sequence in ["1", "2"] {
        desk.ok("import plant readings readings.csv");
        for child in [(); 4].map(|()| desk.command(UPDATE).spawn().unwrap()) {
            Ran::from(child.wait_with_output().unwrap()).exits(0);
        }
        assert_eq!(desk.read("out/metadata/version-hint.text"), sequence);
    }
}

#[test]
fn no_file_has_a_column_order_that_older_readers_refuse() {
    let desk = compacted();
    desk.ok("import plant readings readings.csv --no-auto-maintenance");
    desk.ok(UPDATE);
    // In Thrift: `TYPE_ORDER` for each of the four columns, and the end of the footer.
    let orders = [&[0x1c, 0, 0].repeat(4)[..], &[0]].concat();
    let files = desk.files("out/data");
    assert_eq!(files.len(), 2);
    let scanned = desk.command("scan plant readings --format parquet").output().unwrap().stdout;
    assert!(files.values().chain([&scanned]).all(|bytes| bytes[..bytes.len() - 8].ends_with(&orders)));
}
