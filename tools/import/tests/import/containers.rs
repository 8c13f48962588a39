//! Compression, archives, Parquet and Arrow IPC.

use std::io::Write;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, BinaryArray, DictionaryArray, DurationSecondArray, Float64Array, Int16Array, Int64Array,
    NullArray, RecordBatch, StringArray, TimestampMillisecondArray,
};
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use bergy_import::{Format, Options, Source};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::data_type::{DataType, FixedLenByteArrayType, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use crate::desk::{Desk, mentions, options, zip};

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn zstd(content: &[u8]) -> Vec<u8> {
    zstd::encode_all(content, 1).unwrap()
}

fn parquet(batch: &RecordBatch, codec: Compression) -> Vec<u8> {
    let properties = WriterProperties::builder().set_compression(codec).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn column(array: impl arrow_array::Array + 'static) -> Vec<u8> {
    parquet(
        &RecordBatch::try_from_iter([("v", Arc::new(array) as ArrayRef)]).unwrap(),
        Compression::UNCOMPRESSED,
    )
}

#[test]
fn packed_files_are_told_by_their_content() {
    let desk = Desk::new();
    let (csv, typed) = (b"v\n1\n2\n", column(Int64Array::from(vec![1, 2])));
    for packed in [
        gzip(csv),
        zstd(csv),
        [gzip(b"v\n1\n"), gzip(b"2\n")].concat(),
        gzip(b"{\"v\": 1}\n{\"v\": 2}"),
        gzip(&gzip(csv)),
        zstd(&typed),
        zip(&[("export", csv)]),
        zip(&[("a/1.csv", b"v\n1\n"), ("__MACOSX/a/._1.csv", b"\0\x05"), ("a/2.csv.gz", &gzip(b"v\n2\n"))]),
        zip(&[("v.parquet", &typed)]),
    ] {
        assert_eq!(desk.load(packed).rows, ["1", "2"]);
    }
    mentions(
        &desk.load(zip(&[("README.txt", b"Hello"), ("v.csv", csv)])).warnings,
        &["left out", "README.txt"],
    );
}

#[test]
fn a_truncated_file_is_refused_wherever_it_ends() {
    let desk = Desk::new();
    let csv: String = (0..2000).map(|n| format!("{n}\n")).collect();
    let csv = format!("v\n{csv}").into_bytes();
    for whole in
        [gzip(&csv), zstd(&csv), zip(&[("v.csv", &csv)]), column(Int64Array::from_iter_values(0..2000))]
    {
        for length in [12, whole.len() / 2, whole.len() - 9, whole.len() - 3] {
            desk.refuses(&whole[..length], &["input", "truncated or damaged"]);
        }
    }
}

#[test]
fn what_cannot_be_imported_is_named() {
    let desk = Desk::new();
    desk.refuses(b"\xD0\xCF\x11\xE0\xA1\xB1", &[".xls", "xlsx"]);
    desk.refuses(b"\xFD7zXZ\0", &["xz", "Unpack"]);
    desk.refuses(b"<!DOCTYPE html>\n<p>Please log in", &["HTML"]);
    desk.refuses(b"\x01\x02\x03\x04binary", &["binary"]);
    desk.refuses(zip(&[]), &["no files"]);
    let default = Options::default();
    desk.refuses_into("t", &[desk.file("a.parquet", "a\n1\n")], &default, &["a.parquet", "--format"]);
    desk.refuses_into(
        "t",
        &[desk.file("a", "a\n1\n")],
        &options![format: Some(Format::Xlsx)],
        &["holds text"],
    );
    desk.refuses_into("t", &[Source::Path(desk.path("store"))], &default, &["folder"]);
    desk.refuses_into("t", &[Source::Path(desk.path("gone\x1b.csv"))], &default, &["gone"]);
}

#[test]
fn parquet_in_every_codec_and_arrow_in_both_forms() {
    let desk = Desk::new();
    let batch = RecordBatch::try_from_iter_with_nullable([
        ("n", Arc::new(Int16Array::from(vec![Some(1), None])) as ArrayRef, true),
        ("s", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "007"])), false),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![0, 1500]).with_timezone("+02:00")), false),
        ("none", Arc::new(NullArray::new(2)), true),
    ])
    .unwrap();
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
    ];
    let mut files: Vec<_> = codecs.map(|codec| parquet(&batch, codec)).into();
    for codec in [None, Some(arrow_ipc::CompressionType::LZ4_FRAME), Some(arrow_ipc::CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let mut file =
            FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options.clone()).unwrap();
        let mut stream = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        file.write(&batch).and_then(|()| stream.write(&batch)).unwrap();
        files.extend([file.into_inner().unwrap(), stream.into_inner().unwrap()]);
    }
    for file in files {
        let loaded = desk.load(file);
        assert_eq!(loaded.columns, "n int, s string, at timestamptz, none string");
        assert_eq!(loaded.rows, ["1|a|1970-01-01T00:00:00Z|∅", "∅|007|1970-01-01T00:00:01.500Z|∅"]);
    }
}

/// A Parquet file with no Arrow schema in it.
fn one_value<T: DataType>(schema: &str, value: T::T) -> Vec<u8> {
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(&[value], None, None).unwrap();
    column.close().and_then(|()| group.close()).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn sparks_timestamps_do_not_wrap_around() {
    let desk = Desk::new();
    for (julian_day, nanos, expected) in
        [(2_440_588, 1, "1970-01-01T00:00:00.000000001"), (5_373_484, 0, "9999-12-31T00:00:00")]
    {
        let file =
            one_value::<Int96Type>("message m { required int96 at; }", vec![nanos, 0, julian_day].into());
        assert_eq!(desk.load(file).rows, [expected]);
    }
}

#[test]
fn a_parquet_uuid_stays_a_uuid() {
    let schema = "message m { required fixed_len_byte_array(16) id (UUID); }";
    let loaded = Desk::new().load(one_value::<FixedLenByteArrayType>(schema, vec![0xAB; 16].into()));
    assert_eq!((&*loaded.columns, &*loaded.rows[0]), ("id uuid", "abababab-abab-abab-abab-abababababab"));
}

#[test]
fn typed_columns_are_read_as_the_tables_types_without_loss() {
    let desk = Desk::new();
    for (ty, file, expected) in [
        ("int", column(Float64Array::from(vec![2.0])), "2"),
        ("string", column(Int64Array::from(vec![7])), "7"),
        ("string", column(BinaryArray::from(vec![&b"hi"[..]])), "hi"),
        ("date", column(StringArray::from(vec!["2026-01-31"])), "2026-01-31"),
        ("decimal(9,3)", column(Float64Array::from(vec![1.234])), "1.234"),
    ] {
        let table = desk.table(&[("V", ty)]);
        assert_eq!(desk.load_into(&table, &[desk.file("in", file)], &Options::default()).rows, [expected]);
    }
    let fractions = desk.file("in", column(Float64Array::from(vec![2.0, 2.75])));
    desk.refuses_into(
        &desk.table(&[("v", "int")]),
        &[fractions],
        &Options::default(),
        &["in, row 2", "\"v\"", "2.75"],
    );
    desk.refuses(column(DurationSecondArray::from(vec![5])), &["\"v\"", "--type v=string"]);
}

#[test]
fn typed_files_and_text_agree_on_a_type_that_holds_both() {
    let desk = Desk::new();
    let small = desk.file("small", column(Int16Array::from(vec![1])));
    let large = desk.file("large", column(Int64Array::from(vec![1 << 40])));
    assert_eq!(
        desk.load_into("a", &[small.clone(), large], &Options::default()).rows,
        ["1", "1099511627776"]
    );
    assert_eq!(
        desk.load_into("b", &[small, desk.file("text", "v\n2.5\n")], &Options::default()).rows,
        ["1.0", "2.5"]
    );
}

#[test]
fn nested_parts_that_hold_only_nulls_become_text() {
    let element = Arc::new(arrow_schema::Field::new("item", arrow_schema::DataType::Null, true));
    let offsets = arrow_buffer::OffsetBuffer::from_lengths([0, 1]);
    let lists = arrow_array::ListArray::new(element, offsets, Arc::new(NullArray::new(1)), None);
    let loaded = Desk::new().load(column(lists));
    assert_eq!(loaded.columns, "v list<string>");
    assert_eq!(loaded.rows, ["[]", "[null]"]);
}

/// `file` with `old` replaced in its footer, where it occurs once.
fn with_footer_edit(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (rest, tail) = file.split_last_chunk::<8>().unwrap();
    let (body, footer) =
        rest.split_at(rest.len() - u32::from_le_bytes(*tail.first_chunk().unwrap()) as usize);
    let places: Vec<usize> = (0..footer.len()).filter(|&at| footer[at..].starts_with(old)).collect();
    let [at] = places[..] else { panic!("{old:?} is at {places:?}") };
    let footer = [&footer[..at], new, &footer[at + old.len()..]].concat();
    [body, &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_footer_that_miscounts_loses_no_rows() {
    let desk = Desk::new();
    let file = column(Int64Array::from(vec![7, 8, 9]));
    // The file's count of rows, as a zigzag number, and then its list of row groups.
    let counting = |rows: u8| with_footer_edit(&file, b"\x16\x06\x19\x1c", &[0x16, rows * 2, 0x19, 0x1c]);
    for rows in [0, 1] {
        assert_eq!(desk.load(counting(rows)).rows, ["7", "8", "9"]);
    }
    desk.refuses(counting(4), &["input", "4 rows"]);
}

#[test]
fn a_footer_field_of_another_type_than_the_formats_is_skipped() {
    let desk = Desk::new();
    let file = column(Int64Array::from(vec![7, 8, 9]));
    // Field 2 of the file, its schema, as text. Then the number 3 again, for the next header to count from.
    let extra = b"\x16\x06\x08\x04\x02hi\x01\x06\x19\x1c";
    assert_eq!(desk.load(with_footer_edit(&file, b"\x16\x06\x19\x1c", extra)).rows, ["7", "8", "9"]);
}

#[test]
fn a_damaged_footer_is_refused_or_changes_no_count() {
    let desk = Desk::new();
    let file = column(Int64Array::from(vec![7, 8, 9]));
    let table = desk.table(&[("v", "long")]);
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let mut damaged = file.clone();
        damaged[random.usize(4..file.len())] = random.u8(..);
        match bergy_import::dry_run(
            Some(&desk.store),
            &table,
            &[desk.file("input", damaged)],
            &Options::default(),
        ) {
            Ok(preview) => assert_eq!(preview.rows, 3),
            Err(error) => mentions(&error.to_string(), &["input"]),
        }
    }
}
