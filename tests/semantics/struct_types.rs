//! The types and serde attributes that applications put in their structs.

use std::collections::BTreeMap;
use std::fmt::Debug;

use bergy::arrow_schema::Schema;
use bergy::{ErrorKind, Expr, Table, TableDef, Type, Value, col};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use crate::site::{Layout, Site};

fn create(definition: TableDef) -> Table {
    Site::new(Layout::Log.tuning()).open().create_table(definition).unwrap()
}

/// Each column as `name type`, with `!` after a required one.
fn columns(table: &Table) -> String {
    let columns = table.describe().unwrap().columns;
    let text =
        columns.iter().map(|it| format!("{} {}{}", it.name, it.ty, if it.required { "!" } else { "" }));
    text.collect::<Vec<_>>().join(", ").replace("struct<_json: string>", "JSON")
}

fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(rows: &[T]) -> Table {
    let [_, table] = [Layout::Log, Layout::Parquet].map(|layout| {
        let table = Site::new(layout.tuning()).open().create_table(TableDef::of::<T>("t").unwrap()).unwrap();
        table.append_rows(rows).unwrap();
        assert_eq!(table.scan().rows::<T>().unwrap(), rows);
        table
    });
    table
}

fn now() -> DateTime<Utc> {
    "2026-01-05T10:00:00.123456789Z".parse().unwrap()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Blocked { by: Vec<u32>, share: f64 },
    Open,
    Done(NaiveDate),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Task {
    owner: Uuid,
    at: DateTime<Utc>,
    state: State,
    cost: Decimal,
    day: NaiveDate,
    alarm: Option<NaiveTime>,
    local: Option<NaiveDateTime>,
    blob: Vec<u8>,
    hash: [u8; 4],
    extra: serde_json::Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty", alias = "labels", alias = "topics")]
    tags: Vec<String>,
    span: (i32, char),
}

#[test]
fn library_types_define_a_table_and_work_in_filters_and_keys() {
    let full = Task {
        owner: Uuid::from_u128(7),
        at: now(),
        state: State::Blocked { by: vec![1], share: 0.1 },
        cost: "-19.99".parse().unwrap(),
        day: now().date_naive(),
        alarm: NaiveTime::from_hms_micro_opt(7, 30, 0, 5),
        local: Some(now().naive_utc()),
        blob: vec![0, 255],
        hash: [1, 2, 3, 4],
        extra: json!({"a": [1, null, "x"]}),
        tags: vec!["red".into()],
        span: (1, 'é'),
    };
    let bare =
        |extra| Task { state: State::Open, alarm: None, blob: vec![], tags: vec![], extra, ..full.clone() };
    let table = round_trip(&[full.clone(), bare(json!("7")), bare(json!(7)), bare(json!(null))]);
    assert_eq!(
        columns(&table),
        "owner uuid!, at timestamptz_ns!, state string!, cost decimal(38,18)!, day date!, alarm time, \
         local timestamp_ns, blob binary!, hash fixed(4)!, extra JSON!, tags list<string>, span struct<0: int, 1: long>!"
    );
    assert_eq!(table.scan().rows::<Task>().unwrap()[0].cost.to_string(), "-19.99");
    let count = |filter: Expr| table.scan().filter(filter).count().unwrap();
    assert_eq!(count("state = 'Open'".into()), 3);
    assert_eq!(count("extra LIKE '%\"x\"%'".into()), 1);
    assert_eq!(count(col("extra").eq(Value::of(&full.extra).unwrap())), 1);
    assert_eq!(
        count(col("alarm").eq(full.alarm).and(col("local").eq(full.local)).and(col("day").eq(full.day))),
        1
    );

    let keyed = create(TableDef::of::<Task>("t").unwrap().primary_key(["owner", "at", "state", "cost"]));
    keyed.append_rows(&[full.clone(), bare(json!(1))]).unwrap();
    let key = (full.owner, full.at, Value::of(&full.state).unwrap(), full.cost);
    assert_eq!(keyed.get(key).unwrap(), Some(full));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Id {
    Number(i64),
    Text(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Internal {
    Circle { radius: f32 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Empty,
    Pair(u8, u8),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Tree {
    id: Id,
    shape: Option<Internal>,
    next: Adjacent,
    host: std::net::IpAddr,
    children: Vec<Tree>,
}

#[test]
fn what_has_no_fixed_shape_is_json() {
    let tree = |id, next, children| Tree {
        id,
        shape: Some(Internal::Circle { radius: 0.1 }),
        next,
        host: [10, 0, 0, 1].into(),
        children,
    };
    let leaf = || tree(Id::Text("7".into()), Adjacent::Empty, vec![]);
    let table = round_trip(&[tree(Id::Number(7), Adjacent::Pair(1, 2), vec![leaf()]), leaf()]);
    assert_eq!(columns(&table), "id JSON!, shape JSON, next JSON, host string, children list<JSON>");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Level {
    Low,
    High,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Audit {
    by: String,
    at: DateTime<Utc>,
    level: Level,
    state: State,
    fee: Decimal,
    seen: Vec<u8>,
    count: u64,
    note: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Page {
    id: i64,
    title: Option<String>,
    #[serde(flatten)]
    audit: Audit,
    #[serde(flatten)]
    extra: BTreeMap<String, serde_json::Value>,
}

fn page(id: i64) -> Page {
    let state = State::Done(now().date_naive());
    let note = Some("7".into()).filter(|_| id == 1);
    let audit = Audit {
        by: "ada".into(),
        at: now(),
        level: Level::High,
        state,
        fee: Decimal::TEN,
        seen: vec![1],
        count: 9,
        note: note.clone(),
    };
    Page { id, title: note, audit, extra: [("free".into(), json!([id]))].into() }
}

#[test]
fn flattened_fields_are_columns_where_serde_tells_of_them() {
    let table = round_trip(&[page(1), page(2)]);
    assert_eq!(
        columns(&table),
        "id long!, by string!, at timestamptz_ns!, level string!, state JSON!, fee decimal(38,18)!, seen JSON!, \
         count decimal(20,0)!, _rest JSON"
    );
    table.add_column("title", Type::String).unwrap();
    table.append_rows(&[page(1)]).unwrap();
    assert_eq!(table.scan().rows::<Page>().unwrap(), [page(1), page(2), page(1)]);
    assert_eq!(table.scan().filter("title = '7' AND level = 'High'").count().unwrap(), 1);
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct One<T> {
    v: T,
}

fn one_column(ty: &str) -> TableDef {
    TableDef::new("t", Schema::new(vec![ty.parse::<Type>().unwrap().to_arrow("v")]))
}

fn takes<T: Serialize + DeserializeOwned + PartialEq + Debug>(ty: &str, v: T) {
    let table = create(one_column(ty));
    let rows = [One { v }];
    table.append_rows(&rows).unwrap();
    assert_eq!(table.scan().rows::<One<T>>().unwrap(), rows, "{ty}");
}

fn refuses<T: Serialize>(ty: &str, v: T) {
    let table = create(one_column(ty));
    let error = table.append_rows(&[One { v: None }, One { v: Some(v) }]).expect_err(ty);
    assert_eq!((error.kind(), error.row()), (ErrorKind::InvalidInput, Some(2)), "{error}");
    assert!(error.to_string().contains("column \"v\""), "{error}");
    assert_eq!(table.count().unwrap(), 0);
}

#[test]
fn a_value_reads_back_or_is_refused() {
    let decimal = |text: &str| text.parse::<Decimal>().unwrap();
    takes("decimal(5,2)", decimal("19.990"));
    takes("decimal(5,2)", "19.90".to_owned());
    takes("decimal(5,2)", 0.1);
    takes("decimal(5,2)", 7u8);
    takes("double", decimal("0.25"));
    takes("double", -7);
    takes("long", 7.0);
    takes("float", 0.5);
    takes("uuid", Uuid::max());
    takes("uuid", Uuid::max().to_string());
    takes("uuid", [7u8; 16]);
    takes("string", Uuid::max());
    takes("string", now());
    takes("string", decimal("1.50"));
    takes("date", "2026-01-05".to_owned());
    takes("date", NaiveDate::MAX);
    takes("date", 20_000);
    takes("timestamptz", 1_000_001i64);
    takes("binary", "é".to_owned());
    // Older tables hold these for a `Vec<u8>` and a `[u8; 2]`.
    takes("list<int>", vec![1u8, 2]);
    takes("struct<0: int, 1: int>", [1u8, 2]);

    refuses("decimal(5,2)", decimal("19.999"));
    refuses("decimal(5,2)", decimal("1000"));
    refuses("decimal(5,2)", "");
    refuses("decimal(5,2)", ".");
    refuses("map<string, float>", BTreeMap::from([("a", 1e300)]));
    refuses("map<string, boolean>", BTreeMap::from([("a", 7)]));
    refuses("boolean", 7);
    refuses("float", 0.1);
    refuses("int", 1i64 << 40);
    refuses("double", (1i64 << 53) + 1);
    refuses("string", 7);
    refuses("time", -1);
    refuses("uuid", "7");
    refuses("fixed(2)", vec![1u8]);
    refuses("timestamp", now());
    refuses("timestamptz", now().naive_utc());
    refuses("timestamptz_ns", DateTime::<Utc>::MAX_UTC);
    refuses("string", State::Blocked { by: vec![], share: f64::NAN });
}

#[test]
fn a_stored_value_is_not_bent_to_fit_a_field() {
    let table = create(one_column("double"));
    table.append_rows(&[One { v: 1e300 }]).unwrap();
    assert!(table.scan().rows::<One<f32>>().is_err());
    let table = create(one_column("long"));
    table.append_rows(&[One { v: 7 }]).unwrap();
    assert!(table.scan().rows::<One<bool>>().unwrap_err().to_string().contains("column \"v\""));
}

#[test]
fn nanoseconds_are_dropped_into_microseconds_but_never_from_a_key() {
    let table = create(one_column("timestamptz"));
    table.append_rows(&[One { v: now() }]).unwrap();
    assert_eq!(table.scan().rows::<serde_json::Value>().unwrap(), [json!({"v": now().timestamp_micros()})]);
    assert_eq!(table.scan().filter("v = '2026-01-05 10:00:00.123456'").count().unwrap(), 1);
    let keyed = create(one_column("timestamptz").primary_key(["v"]));
    let error = keyed.append_rows(&[One { v: now() }]).unwrap_err();
    assert!(error.to_string().contains("trunc_subsecs"), "{error}");
}

#[test]
fn old_rows_give_a_new_field_its_default() {
    fn seven() -> Option<i32> {
        Some(7)
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Later {
        v: i64,
        #[serde(default)]
        pinned: bool,
        #[serde(default = "seven")]
        rank: Option<i32>,
    }
    let table = create(one_column("long"));
    table.append_rows(&[One { v: 1 }]).unwrap();
    assert_eq!(table.scan().rows::<Later>().unwrap(), [Later { v: 1, pinned: false, rank: Some(7) }]);
    table.add_column("Pinned", Type::Boolean).unwrap();
    table.add_column("rank", Type::Int).unwrap();
    table.append_rows(&[Later { v: 2, pinned: true, rank: None }]).unwrap();
    let expected = [Later { v: 1, pinned: false, rank: None }, Later { v: 2, pinned: true, rank: None }];
    assert_eq!(table.scan().rows::<Later>().unwrap(), expected);

    table.append_rows(&[json!({"pinned": true})]).unwrap();
    let error = table.scan().rows::<Later>().unwrap_err();
    assert!(error.to_string().contains("\"v\" has no column, or its column is null"), "{error}");
}
