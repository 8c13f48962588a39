//! A stored store that uses every feature of the format, which every later release must read.
//! `tests/fixtures/README.md` says how it is written.

use std::io::{Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bergy::arrow_array::{ArrayRef, Int32Array, RecordBatch};
use bergy::arrow_schema::{Schema, SchemaRef};
use bergy::unstable::{self, Disk, OsDisk, Task, Tuning};
use bergy::{Operation, Result, Store, Table, TableDef, Type};
use bergy_tests::{SimDisk, Tap, Verdict};

use crate::sample::{self, STORE, everything, ids, rows, table};
use crate::state;
use crate::survey::survey;

const ARCHIVE: &[u8] = include_bytes!("../fixtures/format-1.zip");
const EXPECTED: &str = include_str!("../fixtures/format-1.txt");

const TYPES: &str = "boolean;int;long;float;double;decimal(9,2);decimal(18,4);decimal(38,10);date;time;timestamp;\
    timestamptz;timestamp_ns;timestamptz_ns;string;uuid;fixed(3);binary;struct<a: int, b: list<string>>;list<long>;\
    map<string, double>";

/// One row of each of the types above, then their extremes, then nulls.
const TYPED_ROWS: &str = r#"
    [true, 7, 8, 1.5, 2.25, "3.14", "2.7182", "0.0000000001", "2026-01-05", "12:34:56.789012",
     "2026-01-05T01:02:03.000004", "2026-01-05T01:02:03Z", "2026-01-05T01:02:03.000000005", "2026-01-05T01:02:03.000000006Z",
     "näive", "00112233445566778899aabbccddeeff", "010203", "ff00", {"a": 1, "b": ["x", null]}, [1, null, 3], {"k": 0.5}]
    [false, -2147483648, 9223372036854775807, "NaN", "-inf", "-9999999.99", "-99999999999999.9999",
     "9999999999999999999999999999.9999999999", "0001-01-01", "23:59:59.999999", "9999-12-31T23:59:59.999999",
     "1969-12-31T23:59:59Z", "1677-09-22T00:00:00", "2262-04-11T00:00:00Z",
     "", "ffffffffffffffffffffffffffffffff", "000000", "", {"a": null, "b": []}, [], {}]
    []"#;

const PARTS: &str = r#"
    [1, "north", "1969-12-31T23:40:00", "1969-12-31", 1.5] [2, "northeast", "2026-01-05T10:00:00", "2026-01-05", -2.5]
    [3, null, null, null, null]"#;

fn schema<'a>(columns: impl IntoIterator<Item = (String, &'a str)>) -> SchemaRef {
    let field = |(name, ty): (String, &str)| ty.parse::<Type>().unwrap().to_arrow(&name);
    Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
}

/// Rows from JSON arrays.
fn batch(schema: &SchemaRef, text: &str) -> RecordBatch {
    let mut objects = String::new();
    for values in serde_json::Deserializer::from_str(text).into_iter::<Vec<serde_json::Value>>() {
        let names = schema.fields().iter().map(|field| field.name().clone());
        objects += &serde_json::Value::Object(names.zip(values.unwrap()).collect()).to_string();
    }
    arrow_json::ReaderBuilder::new(schema.clone()).build(objects.as_bytes()).unwrap().next().unwrap().unwrap()
}

fn maintain(table: &Table, task: Task) -> Result<()> {
    unstable::prepare(table, task)?.expect("the task has work to do").commit().map(drop)
}

fn write_types(store: &Store) -> Result<()> {
    let columns = schema(TYPES.split(';').enumerate().map(|(at, ty)| (format!("c{at}"), ty)));
    let types = store.create_table(TableDef::new("types", columns.clone()))?;
    types.append(batch(&columns, TYPED_ROWS))?;
    maintain(&types, Task::Flush)?;
    types.append(batch(&columns, TYPED_ROWS)).map(drop)
}

/// Values that get dictionaries, and pages that are worth compressing.
fn write_pages(store: &Store) -> Result<()> {
    let columns = [("same", "string"), ("each", "string"), ("number", "double"), ("count", "int")];
    let columns = schema(columns.map(|(name, ty)| (name.to_owned(), ty)));
    let pages = store.create_table(TableDef::new("pages", columns.clone()))?;
    let text = "ab".repeat(40);
    let rows: String = (0..4).map(|row| format!(r#"["{text}", "{text}{row}", 0.5, {}]"#, row / 2)).collect();
    pages.append(batch(&columns, &format!("[] {rows}")))?;
    maintain(&pages, Task::Flush)
}

fn write_parts(store: &Store) -> Result<()> {
    let columns =
        [("id", "int"), ("site", "string"), ("ts", "timestamp"), ("on", "date"), ("price", "decimal(5,2)")];
    let columns = schema(columns.map(|(name, ty)| (name.to_owned(), ty)));
    let definition = TableDef::new("parts", columns.clone()).partition_by("site, hour(ts), year(on)");
    let parts = store.create_table(definition.default_value("site", "nowhere"))?;
    parts.append(batch(&columns, PARTS))?;
    parts.set_partitioning([
        "bucket(4, id)",
        "truncate(2, site)",
        "day(ts)",
        "month(on)",
        "truncate(100, price)",
    ])?;
    parts.widen_column("id", Type::Long)?;
    parts.append(RecordBatch::try_from_iter([("id", Arc::new(Int32Array::from(vec![4])) as ArrayRef)])?)?;
    parts.append(batch(&columns, r#"[5, "south", "2026-02-01T00:00:00", "2026-02-01", 100.25]"#)).map(drop)
}

fn write_history(store: &Store, disk: &SimDisk) -> Result<()> {
    let events = store.create_table(table("draft"))?;
    events.with_message("The first rows").with_commit_key("batch 1").append(rows(0..4, "event"))?;
    store.create_table(table("gone"))?.append(rows(0..2, "gone"))?;
    store.tag("early", None)?;
    disk.advance(Duration::from_secs(3600));
    store.drop_table("gone")?;
    store.rename_table("draft", "events")?;
    events.overwrite_where("id >= 2", rows(2..8, "overwritten"))?;
    events.delete("id = 5")?;
    events.compact()?;
    let people = store.create_table(table("people").primary_key(["id"]).sort_by(["site DESC", "note"]))?;
    people.append(rows(0..20, "person"))?;
    people.append(rows(20..40, "person"))?;
    people.compact()?;
    write_types(store)?;
    write_pages(store)?;
    write_parts(store)?;
    store.set_config("retention.age", "forever")?;
    store.set_config("retention.commit-keys", "forever")?;
    store.tag("middle", None)?;
    store.vacuum_with(everything())?;
    disk.advance(Duration::from_secs(3600));

    people.delete("id = 3")?;
    people.upsert(rows(39..42, "upserted"))?;
    maintain(&people, Task::Fold)?;
    people.update([("site", "7")], "id = 17")?;
    store.transact(|tx| tx.table("people")?.edit(Operation::Merge, rows(50..51, "merged")))?;
    events.delete(bergy::lit(true))?;
    events.restore("middle")?;
    store.transact(|tx| {
        let events = tx.table("events")?;
        events.append(rows(8..10, "mixed"))?;
        events.delete("id = 0")?;
        tx.table("parts")?.delete("id = 5")
    })?;
    events.add_column_with_default("tier", Type::Int, 3)?;
    events.rename_column("note", "remark")?;
    events.drop_column("site")?;
    events.make_optional("id").map(drop)
}

fn write(disk: &SimDisk) -> Result<Store> {
    let tuning = Tuning { small_bytes: 64 << 10, group_rows: 32, ..sample::tuning() };
    let open = |disk: Arc<dyn Disk>| unstable::open(&sample::options(), STORE, disk, tuning);
    write_history(&open(Arc::new(disk.clone()))?, disk)?;
    // A failure of maintenance is a record too.
    let failing = Tap::new(disk.clone(), |io| match io.path.starts_with(Path::new(STORE).join("data")) {
        true => Verdict::Fail(std::io::ErrorKind::Other),
        false => Verdict::Proceed,
    });
    unstable::maintain(&open(Arc::new(failing))?).unwrap_err();
    open(Arc::new(disk.clone()))
}

fn transcript(store: &Store) -> String {
    let section = |(question, answer): (String, Result<Vec<String>>)| {
        answer.unwrap().iter().fold(format!("# {question}\n"), |text, line| text + line + "\n")
    };
    survey(store).into_iter().map(section).collect()
}

/// Puts the stored fixture at `path`.
pub fn unpack(disk: &impl Disk, path: &Path) {
    let mut archive = zip::ZipArchive::new(Cursor::new(ARCHIVE)).unwrap();
    for index in 0..archive.len() {
        let (mut file, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        let target = path.join(file.enclosed_name().unwrap());
        let missing: Vec<_> = target.ancestors().skip(1).take_while(|dir| disk.list(dir).is_err()).collect();
        missing.iter().rev().for_each(|dir| disk.create_dir(dir).unwrap());
        sample::put(disk, &target, &bytes);
    }
}

fn pack(disk: &SimDisk) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for path in disk.files() {
        archive
            .start_file_from_path(path.strip_prefix(STORE).unwrap(), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(&disk.map(&path).unwrap()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn the_stored_fixture_reads_as_expected_and_takes_writes() {
    let dir = tempfile::tempdir().unwrap();
    unpack(&OsDisk, dir.path());
    let store = Store::open(dir.path()).unwrap();
    assert_eq!(transcript(&store), EXPECTED);
    state::verify(&store).unwrap();
    // Versions between the tags are expired.
    let after_early = store.snapshot_at("early").unwrap().version().0 + 1;
    assert_eq!(store.snapshot_at(after_early).err().unwrap().kind(), bergy::ErrorKind::Expired);

    let (before, people) =
        (state::tables(&store.snapshot().unwrap()).unwrap(), store.table("people").unwrap());
    store.compact().unwrap();
    store.vacuum_with(everything()).unwrap();
    assert_eq!(state::tables(&store.snapshot().unwrap()).unwrap(), before);
    people.upsert(rows(0..60, "new")).unwrap();
    assert_eq!(ids(&people).unwrap(), Vec::from_iter(0..60));
}

#[test]
fn the_recipe_of_the_fixture_gives_the_same_answers_today() {
    let disk = SimDisk::new(0);
    let store = write(&disk).unwrap();
    let answers = transcript(&store);
    store.close().unwrap();
    if let Some(stem) = std::env::var_os("BERGY_WRITE_FIXTURE") {
        let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(stem);
        std::fs::write(stem.with_extension("zip"), pack(&disk)).unwrap();
        std::fs::write(stem.with_extension("txt"), &answers).unwrap();
    }
    assert_eq!(answers, EXPECTED);
}
