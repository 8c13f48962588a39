//! What the writers write, and that it imports back as the same rows.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat_batches;
use bergy_import::{Options, Output, Writer};
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::desk::Desk;

const TYPES: [&str; 21] = [
    "boolean",
    "int",
    "long",
    "float",
    "double",
    "decimal(38,0)",
    "decimal(38,38)",
    "decimal(9,3)",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "timestamp_ns",
    "timestamptz_ns",
    "string",
    "uuid",
    "fixed(3)",
    "binary",
    "list<list<double>>",
    "map<string, struct<b: binary, u: uuid, s: string>>",
    "struct<m: map<double, date>, l: list<string>>",
];

const TEXTS: [&str; 20] = [
    "",
    " ",
    "a",
    "NA",
    "null",
    "\\N",
    "007",
    "1,5",
    "=1+1",
    " pad\t",
    "\"",
    "a\"b",
    "\r",
    "x\ny\r\n",
    ";|",
    "é語🙂",
    "\0",
    "\x1a",
    "\u{feff}",
    "{\"a\": 1}",
];

/// Random values of `field`'s type, with many nulls and extremes.
fn random(field: &Field, rows: usize, rng: &mut Rng) -> ArrayRef {
    let nulls: NullBuffer = (0..rows).map(|_| !field.is_nullable() || rng.u8(..3) > 0).collect();
    let mut number = |least: i128, most: i128| {
        [least, most, 0, rng.i128(least..=most), rng.i128(least.max(-99_999)..=most.min(99_999))]
            [rng.usize(..5)]
    };
    let mut longs = |least: i64, most: i64| -> Vec<i64> {
        (0..rows).map(|_| number(least.into(), most.into()) as i64).collect()
    };
    let plain: ArrayRef = match field.data_type() {
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(longs(0, 1).into_iter().map(|it| Some(it == 1))))
        }
        DataType::Int32 | DataType::Date32 => Arc::new(Int32Array::from_iter_values(
            longs(i32::MIN.into(), i32::MAX.into()).into_iter().map(|it| it as i32),
        )),
        DataType::Int64 | DataType::Timestamp(..) => Arc::new(Int64Array::from(longs(i64::MIN, i64::MAX))),
        DataType::Time64(_) => Arc::new(Int64Array::from(longs(0, 86_399_999_999))),
        &DataType::Decimal128(precision, _) => {
            let most = 10i128.pow(precision.into()) - 1;
            Arc::new(Decimal128Array::from_iter_values((0..rows).map(|_| number(-most, most))))
        }
        DataType::Float32 | DataType::Float64 => {
            let single = *field.data_type() == DataType::Float32;
            let values = (0..rows).map(|_| {
                let any =
                    if single { f32::from_bits(rng.u32(..)).into() } else { f64::from_bits(rng.u64(..)) };
                let special = [
                    f64::NAN,
                    f64::INFINITY,
                    f64::NEG_INFINITY,
                    -0.0,
                    5e-324,
                    f64::MAX,
                    1.234,
                    9007199254740994.0,
                ];
                if rng.bool() && !any.is_nan() { any } else { special[rng.usize(..special.len())] }
            });
            arrow_cast::cast(&Float64Array::from_iter_values(values), field.data_type()).unwrap()
        }
        DataType::Utf8 => {
            Arc::new(StringArray::from_iter_values((0..rows).map(|_| TEXTS[rng.usize(..TEXTS.len())])))
        }
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter_values((0..rows).map(|_| vec![rng.u8(..); rng.usize(..3)])))
        }
        &DataType::FixedSizeBinary(size) => {
            let bytes: Vec<u8> = (0..rows * size as usize).map(|_| rng.u8(..)).collect();
            Arc::new(FixedSizeBinaryArray::new(size, bytes.into(), None))
        }
        DataType::Struct(fields) => Arc::new(StructArray::new(
            fields.clone(),
            fields.iter().map(|it| random(it, rows, rng)).collect(),
            None,
        )),
        DataType::List(inner) | DataType::Map(inner, _) => {
            let lengths: Vec<usize> =
                nulls.iter().map(|valid| if valid { rng.usize(..3) } else { 0 }).collect();
            let (values, offsets) =
                (random(inner, lengths.iter().sum(), rng), OffsetBuffer::from_lengths(lengths));
            match field.data_type() {
                DataType::List(_) => Arc::new(ListArray::new(inner.clone(), offsets, values, None)),
                _ => Arc::new(MapArray::new(
                    inner.clone(),
                    offsets,
                    cast::as_struct_array(&values).clone(),
                    None,
                    false,
                )),
            }
        }
        other => panic!("no generator for {other}"),
    };
    let data = plain.to_data().into_builder().data_type(field.data_type().clone()).nulls(Some(nulls));
    make_array(data.build().unwrap())
}

fn check(desk: &Desk, columns: &[(&str, &str)], rows: usize, seed: u64) {
    let original = desk.table(columns);
    let table = desk.store.table(&original).unwrap();
    let (schema, mut rng) = (table.schema().unwrap(), Rng::with_seed(seed));
    let arrays = schema.fields().iter().map(|field| random(field, rows, &mut rng)).collect();
    let batch = RecordBatch::try_new(schema.clone(), arrays).unwrap();
    table.append(&batch).unwrap();
    for (output, name) in [
        (Output::Csv, "out.csv"),
        (Output::JsonLines, "out.jsonl"),
        (Output::Parquet, "out.parquet"),
        (Output::Tsv, "out.tsv"),
        (Output::JsonArray, "out.json"),
    ] {
        let copy = desk.table(columns);
        let loaded =
            desk.load_into(&copy, &[desk.file(name, desk.export(&original, output))], &Options::default());
        assert_eq!(loaded.rows, desk.rows(&original), "{columns:?} through {name}");
        assert!(
            concat_batches(&schema, &desk.batches(&copy)).unwrap() == batch,
            "{columns:?} through {name}"
        );
    }
}

#[test]
fn every_type_alone_comes_back() {
    let desk = Desk::new();
    for (seed, ty) in (0..).zip(TYPES) {
        check(&desk, &[("v", ty)], 200, seed);
    }
}

#[test]
fn all_types_together_come_back_even_with_no_rows() {
    let desk = Desk::new();
    let columns = TYPES.map(|ty| (ty, ty));
    for rows in [0, 1, 100] {
        check(&desk, &columns, rows, rows as u64);
    }
}

#[test]
fn names_that_look_like_data_or_syntax_come_back() {
    let desk = Desk::new();
    for names in
        [["1", "2.5"], ["a;b;c", "d"], ["{\"x", "[{"], ["a", "A"], ["line\nbreak", "NA"], ["<html", "#"]]
    {
        check(&desk, &names.map(|name| (name, "string")), 40, 1);
        check(&desk, &[(names[0], "int")], 10, 2);
    }
}

#[test]
fn text_output_is_what_other_programs_expect() {
    let desk = Desk::new();
    let input = "id,note,n\n1,=1+1,-2.5\n2,\"\",NaN\n3,,\n4,\"@a;\"\"b\"\"\",1\n\"\",,\n";
    desk.load_into("t", &[desk.file("in.csv", input)], &Options::default());
    let text = |output| String::from_utf8(desk.export("t", output)).unwrap();
    assert_eq!(text(Output::Csv), input.replace(",1\n", ",1.0\n"));
    assert_eq!(text(Output::SpreadsheetCsv), text(Output::Csv).replace('=', "'=").replace('@', "'@"));
    let lines = text(Output::JsonLines);
    let expected = [
        r#"{"id":1,"note":"=1+1","n":-2.5}"#,
        r#"{"id":2,"note":"","n":"NaN"}"#,
        r#"{"id":3,"note":null,"n":null}"#,
    ];
    assert_eq!(lines.lines().take(3).collect::<Vec<_>>(), expected);
}

#[test]
fn the_types_of_query_results_are_written_too() {
    let batch = RecordBatch::try_from_iter([
        ("u", Arc::new(UInt64Array::from(vec![u64::MAX])) as ArrayRef),
        ("view", Arc::new(StringViewArray::from(vec!["a"]))),
        ("at", Arc::new(TimestampSecondArray::from(vec![60]).with_timezone("+02:00"))),
        ("span", Arc::new(DurationSecondArray::from(vec![5]))),
        ("none", Arc::new(NullArray::new(1))),
    ])
    .unwrap();
    let mut writer = Writer::new(Vec::new(), batch.schema(), Output::JsonLines).unwrap();
    writer.write(&batch).unwrap();
    let expected =
        r#"{"u":18446744073709551615,"view":"a","at":"1970-01-01T00:01:00Z","span":"PT5S","none":null}"#;
    assert_eq!(String::from_utf8(writer.finish().unwrap()).unwrap().trim_end(), expected);
}

#[test]
fn parquet_of_several_row_groups_reads_back() {
    let schema = Arc::new(arrow_schema::Schema::new(vec![Field::new("v", DataType::Binary, true)]));
    let mut writer = Writer::new(Vec::new(), schema.clone(), Output::Parquet).unwrap();
    let mut rng = Rng::with_seed(1);
    let values: Vec<Vec<u8>> =
        (0..12).map(|_| (0..1 << 16).flat_map(|_| rng.u128(..).to_le_bytes()).collect()).collect();
    for value in &values {
        let column = Arc::new(BinaryArray::from_vec(vec![value]));
        writer.write(&RecordBatch::try_new(schema.clone(), vec![column]).unwrap()).unwrap();
    }
    let file =
        ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(writer.finish().unwrap())).unwrap();
    assert!(file.metadata().num_row_groups() > 1);
    let batch = file.build().unwrap().next().unwrap().unwrap();
    assert!(cast::as_generic_binary_array::<i32>(batch.column(0)).iter().flatten().eq(&values));
}

#[test]
fn a_closed_pipe_keeps_its_kind_in_every_format() {
    struct Closed;
    impl Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    for rows in [1, 3000, 50_000] {
        let batch =
            RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(0..rows)) as ArrayRef)])
                .unwrap();
        for output in [Output::Csv, Output::JsonLines, Output::Parquet, Output::JsonArray, Output::Xlsx] {
            let mut writer = Writer::new(Closed, batch.schema(), output).unwrap();
            let error = writer.write(&batch).and_then(|()| writer.finish()).err().unwrap();
            assert_eq!(error.kind(), io::ErrorKind::BrokenPipe, "{output:?}: {error}");
        }
    }
}

#[test]
fn encoded_columns_are_written_as_their_values() {
    let values = Float64Array::from(vec![Some(1e-5), None, Some(f64::NEG_INFINITY)]);
    let column = DictionaryArray::new(Int8Array::from(vec![2, 1, 0]), Arc::new(values));
    let batch = RecordBatch::try_from_iter([("v", Arc::new(column) as ArrayRef)]).unwrap();
    for (output, expected) in [
        (Output::Csv, "v\n-inf\n\"\"\n1e-5\n"),
        (Output::JsonArray, "[\n{\"v\":\"-Infinity\"},\n{\"v\":null},\n{\"v\":1e-5}\n]\n"),
    ] {
        let mut writer = Writer::new(Vec::new(), batch.schema(), output).unwrap();
        writer.write(&batch).unwrap();
        assert_eq!(String::from_utf8(writer.finish().unwrap()).unwrap(), expected);
    }
}

#[test]
fn a_workbook_rounds_no_value() {
    let desk = Desk::new();
    // A sheet does not tell empty text from null.
    let types = TYPES.iter().filter(|ty| !["string", "binary"].contains(ty));
    let columns: Vec<_> = types.map(|&ty| (ty, ty)).collect();
    let original = desk.table(&columns);
    let table = desk.store.table(&original).unwrap();
    let schema = table.schema().unwrap();
    let mut rng = Rng::with_seed(3);
    let arrays = schema.fields().iter().map(|field| random(field, 200, &mut rng)).collect();
    table.append(RecordBatch::try_new(schema, arrays).unwrap()).unwrap();
    let file = desk.file("out.xlsx", desk.export(&original, Output::Xlsx));
    assert_eq!(
        desk.load_into(&desk.table(&columns), &[file], &Options::default()).rows,
        desk.rows(&original)
    );
}

#[test]
fn text_too_long_for_a_cell_is_refused() {
    let long = StringArray::from(vec!["x".repeat(32_768)]);
    let batch = RecordBatch::try_from_iter([("note", Arc::new(long) as ArrayRef)]).unwrap();
    let error = Writer::new(Vec::new(), batch.schema(), Output::Xlsx).unwrap().write(&batch).unwrap_err();
    crate::desk::mentions(&error.to_string(), &["row 1", "\"note\"", "32,767"]);
}
