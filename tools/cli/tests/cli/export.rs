//! What `export-iceberg` does to the disk and the store. The Python tests read its exports.

use serde_json::Value;

use crate::desk::Desk;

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
    assert!(desk.files("out/data").is_empty());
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
