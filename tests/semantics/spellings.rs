//! Every Arrow spelling that converts without loss is taken, and the rest are refused by name.

use std::sync::Arc;

use arrow_cast::cast;
use bergy::arrow_array::builder::{Int64Builder, MapBuilder, StringBuilder};
use bergy::arrow_array::types::{Int16Type, Int64Type};
use bergy::arrow_array::*;
use bergy::arrow_schema::{DataType, Field, Schema};
use bergy::{ErrorKind, Store, TableDef, Type};

use crate::rows::{collect, from_text, to_text};
use crate::site::{Layout, Site};

fn batch(column: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("payload", column, true)]).unwrap()
}

/// The values, then a null, in the Arrow type of that name.
fn spelled(arrow_type: &str, values: &[&str]) -> ArrayRef {
    let target: DataType = arrow_type.parse().unwrap();
    let via = match target {
        DataType::Float16 => DataType::Float32,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        _ => target.clone(),
    };
    let rows: Vec<_> = values.iter().map(|text| vec![Some(text.to_string())]).chain([vec![None]]).collect();
    cast(from_text(&[Field::new("payload", via, true)], &rows).column(0), &target).unwrap()
}

/// Creates a table from the column, writes it whole and sliced, and expects the same values as `table_type`.
fn round_trip(store: &Store, layout: Layout, column: ArrayRef, table_type: &str) {
    let input = batch(column.clone());
    let table = store.create_table(TableDef::new("t", input.schema())).unwrap();
    let expected_type: Type = table_type.parse().unwrap();
    assert_eq!(table.describe().unwrap().columns[0].ty.to_string(), expected_type.to_string());
    table.append(&input).unwrap();
    table.append(input.slice(1, input.num_rows() - 1)).unwrap();
    layout.settle(&table);
    let scanned = collect(table.scan().run().unwrap());
    assert!(scanned.iter().all(|batch| batch.schema() == table.schema().unwrap()));
    let expected = match column.data_type().is_nested() {
        true => input,
        false => batch(cast(&column, scanned[0].column(0).data_type()).unwrap()),
    };
    let tail = expected.slice(1, expected.num_rows() - 1);
    assert_eq!(to_text(&scanned), to_text(&[expected, tail]), "{} in {layout:?}", column.data_type());
    store.drop_table("t").unwrap();
}

#[test]
fn flat_spellings() {
    const MOMENTS: &[&str] = &["1969-12-31T23:59:59", "2026-01-05T10:00:00"];
    let cases: &[(&str, &str, &[&str])] = &[
        ("Int8", "int", &["-128", "127"]),
        ("Int16", "int", &["-32768", "32767"]),
        ("UInt8", "int", &["0", "255"]),
        ("UInt16", "int", &["0", "65535"]),
        ("UInt32", "long", &["0", "4294967295"]),
        ("UInt64", "decimal(20,0)", &["0", "18446744073709551615"]),
        ("Float16", "float", &["-0.5", "NaN", "65504"]),
        ("Decimal32(9, 2)", "decimal(9,2)", &["-1.25", "9999999.99"]),
        ("Decimal64(18, 2)", "decimal(18,2)", &["-1.25", "0.01"]),
        ("Decimal256(38, 2)", "decimal(38,2)", &["-1.25", "0.01"]),
        ("Date64", "date", &["1969-12-31", "2026-01-05"]),
        ("Time32(s)", "time", &["00:00:00", "23:59:59"]),
        ("Time32(ms)", "time", &["00:00:00", "23:59:59.999"]),
        ("Time64(ns)", "time", &["00:00:00", "23:59:59.999999"]),
        ("Timestamp(s)", "timestamp", MOMENTS),
        ("Timestamp(ms)", "timestamp", MOMENTS),
        ("Timestamp(ns)", "timestamp_ns", MOMENTS),
        ("Timestamp(s, \"+05:30\")", "timestamptz", MOMENTS),
        ("Timestamp(ms, \"Europe/Oslo\")", "timestamptz", MOMENTS),
        ("Timestamp(ns, \"America/New_York\")", "timestamptz_ns", MOMENTS),
        ("LargeUtf8", "string", &["", "é"]),
        ("Utf8View", "string", &["", "longer than the twelve inline bytes"]),
        ("LargeBinary", "binary", &["", "ff00"]),
        ("BinaryView", "binary", &["", "ff00ff00ff00ff00ff00ff00ff00"]),
        ("FixedSizeBinary(16)", "fixed(16)", &["00112233445566778899aabbccddeeff"]),
        ("Dictionary(Int8, Utf8)", "string", &["a", "b", "a"]),
        ("Dictionary(UInt32, LargeUtf8)", "string", &["a", "b", "a"]),
        ("Dictionary(Int16, Int16)", "int", &["7", "7"]),
    ];
    for layout in [Layout::Log, Layout::Parquet] {
        let store = Site::new(layout.tuning()).open();
        for (arrow_type, table_type, values) in cases {
            round_trip(&store, layout, spelled(arrow_type, values), table_type);
        }
    }
}

#[test]
fn nested_spellings() {
    let lists = || vec![Some(vec![Some(1), None]), None, Some(vec![Some(3), Some(4)])];
    let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int16Type, _, _>(lists()));
    let item = Arc::new(Field::new("item", DataType::Int16, true));
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for (key, valid) in [("a", true), ("", false), ("b", true)] {
        if valid {
            map.keys().append_value(key);
            map.values().append_option((key == "a").then_some(1));
        }
        map.append(valid).unwrap();
    }
    let members = [spelled("Utf8View", &["x", "y"]), list.clone()];
    let fields =
        ["name", "marks"].iter().zip(&members).map(|(n, it)| Field::new(*n, it.data_type().clone(), true));
    let record = StructArray::new(fields.collect(), members.to_vec(), Some(vec![true, false, true].into()));
    let cases: Vec<(ArrayRef, &str)> = vec![
        (list.clone(), "list<int>"),
        (cast(&list, &DataType::LargeList(item.clone())).unwrap(), "list<int>"),
        (cast(&list, &DataType::ListView(item.clone())).unwrap(), "list<int>"),
        (cast(&list, &DataType::LargeListView(item)).unwrap(), "list<int>"),
        (Arc::new(FixedSizeListArray::from_iter_primitive::<Int16Type, _, _>(lists(), 2)), "list<int>"),
        (Arc::new(map.finish()), "map<string, long>"),
        (Arc::new(record), "struct<name: string, marks: list<int>>"),
    ];
    for layout in Layout::ALL {
        let store = Site::new(layout.tuning()).open();
        for (column, table_type) in &cases {
            round_trip(&store, layout, column.clone(), table_type);
        }
    }
}

#[test]
fn a_new_member_of_a_struct_reads_null_in_old_rows() {
    let record = |names: &[&str]| {
        let member =
            |name: &&str| (Arc::new(Field::new(*name, DataType::Int64, true)), spelled("Int64", &["1"]));
        batch(Arc::new(StructArray::from(names.iter().map(member).collect::<Vec<_>>()))).slice(0, 1)
    };
    for layout in Layout::ALL {
        let table = Site::new(layout.tuning())
            .open()
            .create_table(TableDef::new("t", record(&["a"]).schema()))
            .unwrap();
        table.append(record(&["a"])).unwrap();
        assert_eq!(table.append(record(&["b", "a"])).unwrap_err().kind(), ErrorKind::InvalidInput);
        table.merge_schema(&record(&["b", "a"]).schema()).unwrap();
        table.append(record(&["b"])).unwrap();
        layout.settle(&table);
        let rows = to_text(&collect(table.scan().run().unwrap())).concat();
        assert_eq!(rows, ["{a: 1, b: null}", "{a: null, b: 1}"].map(|text| Some(text.to_owned())));
    }
}

#[test]
fn a_type_with_no_counterpart_is_refused_by_column_name() {
    let store = Site::new(Layout::Log.tuning()).open();
    for name in ["Duration(s)", "Interval(MonthDayNano)", "Decimal256(50, 2)", "Null", "List(Duration(s))"] {
        let schema = Schema::new(vec![Field::new("payload", name.parse().unwrap(), true)]);
        let error = store.create_table(TableDef::new("t", schema)).err().unwrap();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("payload"), "{error}");
    }
    assert_eq!(store.version().unwrap().0, 0);
}

#[test]
fn a_value_that_would_change_is_refused_by_column_name() {
    let store = Site::new(Layout::Log.tuning()).open();
    let overfull = Decimal128Array::from(vec![100_000]).with_precision_and_scale(4, 2).unwrap();
    let cases: Vec<(&str, ArrayRef)> = vec![
        ("date", Arc::new(Date64Array::from(vec![1]))),
        ("time", Arc::new(Time64NanosecondArray::from(vec![1]))),
        ("timestamp", Arc::new(TimestampSecondArray::from(vec![i64::MAX]))),
        ("timestamp_ns", spelled("Timestamp(s)", &["9999-12-31T00:00:00"])),
        ("long", spelled("UInt64", &["18446744073709551615"])),
        ("float", spelled("Float64", &["0.1"])),
        ("double", spelled("Int64", &["9007199254740993"])),
        ("decimal(9,2)", spelled("Decimal128(9, 3)", &["0.001"])),
        ("decimal(4,2)", Arc::new(overfull)),
        ("fixed(2)", spelled("Binary", &["ff"])),
        ("string", spelled("Binary", &["ff"])),
        ("list<int>", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1 << 40)])]))),
    ];
    for (table_type, column) in cases {
        let schema = Schema::new(vec![table_type.parse::<Type>().unwrap().to_arrow("payload")]);
        let table = store.create_table(TableDef::new(table_type, schema)).unwrap();
        let error = table.append(batch(column)).expect_err(table_type);
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("payload"), "{error}");
    }
}

#[test]
fn views_and_plain_text_mix_in_one_write_of_any_size() {
    let batch = |ids: std::ops::Range<usize>, spelling: &DataType| {
        let column = |text: fn(usize) -> Option<String>| {
            cast(&StringArray::from_iter(ids.clone().map(text)), spelling).unwrap()
        };
        RecordBatch::try_from_iter_with_nullable([
            ("key", column(|id| Some(format!("{id:06}"))), true),
            ("short", column(|id| Some("0123456789abcde"[..id % 16].to_owned())), true),
            ("long", column(|id| (id % 7 > 0).then(|| format!("é{id}").repeat(id % 9))), true),
        ])
        .unwrap()
    };
    let dir = tempfile::tempdir().unwrap();
    let store = bergy::Options::new().memory_limit(1 << 20).open(dir.path()).unwrap();
    let plain = TableDef::new("t", batch(0..0, &DataType::Utf8).schema());
    for definition in
        [plain.clone(), plain.clone().primary_key(["key"]), plain.partition_by("bucket(2, short)")]
    {
        let table = store.create_table(definition).unwrap();
        for (rows, step) in [(12, 3), (3000, 1000)] {
            let spellings = [DataType::Utf8View, DataType::Utf8].into_iter().cycle();
            let input: Vec<_> =
                (0..rows).step_by(step).zip(spellings).map(|(at, to)| batch(at..at + step, &to)).collect();
            for filter in ["true", "key >= '0'"] {
                table.overwrite_where(filter, input.clone()).unwrap();
                let mut read = to_text(&collect(table.scan().run().unwrap()));
                read.sort();
                assert_eq!(read, to_text(&[batch(0..rows, &DataType::Utf8)]));
            }
        }
        store.drop_table("t").unwrap();
    }
}
