//! The parquet crate is the judge: it must read what is written here, and agree on the statistics.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    RecordBatch, StringArray,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::filter::filter;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::writer::SerializedFileWriter;

use super::{ChunkSource, Encoder, WantedRows};
use crate::piece::Form;

/// Numbers of any width, in one of the patterns that choose an encoding.
fn numbers(rng: &mut Rng, rows: usize, optional: bool) -> Vec<Option<i64>> {
    let (shift, pattern, stretch) = (rng.u32(0..64), rng.u8(0..5), rng.usize(1..200));
    let few: Vec<i64> = (0..rng.usize(1..300)).map(|_| rng.i64(..) >> shift).collect();
    let nulls = if optional { [0.0, 0.01, 0.5, 1.0][rng.usize(0..4)] } else { 0.0 };
    let starts_null = optional && rng.bool();
    let value = |row: usize| {
        let value = match pattern {
            0 => rng.i64(..) >> shift,
            1 => few[rng.usize(..few.len())],
            2 => few[row / stretch % few.len()],
            3 => few[0].wrapping_add(row as i64 * 3),
            _ => [i64::MIN, i64::MAX, 0, -1, i32::MIN.into(), i32::MAX.into(), rng.i64(..)][rng.usize(0..7)],
        };
        (rng.f64() >= nulls && !(starts_null && row < stretch)).then_some(value)
    };
    (0..rows).map(value).collect()
}

fn column(rng: &mut Rng, optional: bool) -> ArrayRef {
    let rows = [1, 2, 64, 65, 257, 258, rng.usize(1..3000)][rng.usize(0..7)];
    let (values, most) = (numbers(rng, rows, optional).into_iter(), [1, 1, 4, 30][rng.usize(0..4)]);
    let text = |value: i64| format!("é{value:x}").repeat((value % (most + 1)).unsigned_abs() as usize);
    let decimal = |digits: u8| {
        let values = values.clone().map(|v| Some(i128::from(v? % 10i64.pow(digits.into()))));
        Decimal128Array::from_iter(values).with_precision_and_scale(digits, 2).unwrap()
    };
    match rng.u8(0..8) {
        0 => Arc::new(Int32Array::from_iter(values.map(|v| Some(v? as i32)))),
        1 => Arc::new(Int64Array::from_iter(values)),
        2 => Arc::new(Float32Array::from_iter(values.map(|v| Some(f32::from_bits(v? as u32))))),
        3 => Arc::new(Float64Array::from_iter(values.map(|v| Some(f64::from_bits(v? as u64))))),
        4 => Arc::new(decimal(9)),
        5 => Arc::new(decimal(18)),
        6 => Arc::new(StringArray::from_iter(values.map(|v| Some(text(v?))))),
        _ => Arc::new(BinaryArray::from_iter(
            values.map(|v| Some(v?.to_be_bytes()[(v? & 7) as usize..].to_vec())),
        )),
    }
}

fn write(schema: &Schema, array: &ArrayRef, rng: &mut Rng) -> Bytes {
    let columns = ArrowSchemaConverter::new().convert(schema).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), columns.root_schema_ptr(), Arc::default()).unwrap();
    let cut = rng.usize(..=array.len());
    let mut parts = [array.slice(0, cut), array.slice(cut, array.len() - cut)];
    if array.data_type() == &DataType::Utf8 {
        parts[1] = arrow_cast::cast(&parts[1], &DataType::Utf8View).unwrap();
    }
    let mut encoder = Encoder::new(super::PageSize {
        rows: [7, 300, 8192][rng.usize(0..3)],
        bytes: [16 << 10, 128 << 10][rng.usize(0..2)],
    })
    .unwrap();
    let chunk = encoder.encode(&columns.column(0), &[&parts[0], &parts[1]]).unwrap();
    let mut group = file.next_row_group().unwrap();
    group.append_column(&chunk.bytes, chunk.close).unwrap();
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

fn open(file: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap()
}

fn case(seed: u64) -> (Rng, RecordBatch, Bytes) {
    let mut rng = Rng::with_seed(seed);
    let optional = rng.bool();
    let array = column(&mut rng, optional);
    let schema = Schema::new(vec![Field::new("c", array.data_type().clone(), optional)]);
    let file = write(&schema, &array, &mut rng);
    (rng, RecordBatch::try_new(schema.into(), vec![array]).unwrap(), file)
}

/// Reads `bytes` by the footer of `file`.
fn read(
    file: &Bytes,
    bytes: &Bytes,
    form: Form,
    wanted: WantedRows<'_>,
) -> parquet::errors::Result<ArrayRef> {
    let reader = open(file);
    let footer = reader.metadata();
    let pages = footer.page_index().unwrap().page_locations(0, 0).unwrap();
    let source = ChunkSource { file: bytes, metadata: footer.row_group(0).column(0), pages };
    source.read(&source.entries()?, reader.schema().field(0).data_type(), form, wanted)
}

#[test]
fn the_parquet_crate_reads_every_encoding_and_agrees_on_the_bounds() {
    let (mut encodings, mut codecs) = (Vec::new(), Vec::new());
    for seed in 0..600 {
        let (_, batch, file) = case(seed);
        let reader = open(&file);
        let ours = reader.metadata().row_group(0).column(0).clone();
        let read = reader.with_batch_size(batch.num_rows()).build().unwrap().next().unwrap().unwrap();
        assert_eq!(read.column(0), batch.column(0), "seed {seed}");

        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let footer = writer.close().unwrap();
        let (a, b) = (ours.statistics().unwrap(), footer.row_group(0).column(0).statistics().unwrap());
        assert_eq!(a.null_count_opt(), b.null_count_opt(), "seed {seed}");
        assert_eq!(a.nan_count_opt().unwrap_or(0), b.nan_count_opt().unwrap_or(0), "seed {seed}");
        let (low, high) =
            (a.min_bytes_opt().cmp(&b.min_bytes_opt()), a.max_bytes_opt().cmp(&b.max_bytes_opt()));
        assert!(low.is_eq() || low.is_lt() && !a.min_is_exact(), "seed {seed}");
        let is_infinite =
            |bytes: &[u8]| bytes == f32::INFINITY.to_le_bytes() || bytes == f64::INFINITY.to_le_bytes();
        let has_nans = a.nan_count_opt().is_some_and(|nans| nans > 0);
        assert!(!has_nans || a.max_bytes_opt().is_none_or(is_infinite), "seed {seed}");
        assert!(has_nans || high.is_eq() || high.is_gt() && !a.max_is_exact(), "seed {seed}");
        encodings.extend(ours.encodings());
        codecs.push(ours.compression() == Compression::UNCOMPRESSED);
    }
    let all = [Encoding::RLE_DICTIONARY, Encoding::DELTA_BINARY_PACKED, Encoding::DELTA_LENGTH_BYTE_ARRAY];
    assert!(
        all.iter().all(|one| encodings.contains(one)) && codecs.contains(&true) && codecs.contains(&false)
    );
}

#[test]
fn any_selection_reads_its_rows() {
    for seed in 0..600 {
        let (mut rng, batch, file) = case(seed);
        for share in [1.0, 0.98, 0.5, 0.02] {
            let start = if rng.bool() { 0 } else { rng.usize(..batch.num_rows()) };
            let len =
                if rng.bool() { batch.num_rows() - start } else { rng.usize(1..=batch.num_rows() - start) };
            let mask = BooleanBuffer::collect_bool(len, |_| rng.f64() < share);
            let expected =
                filter(&batch.column(0).slice(start, len), &BooleanArray::from(mask.clone())).unwrap();
            let read = |form: Form| {
                form.of(read(&file, &file, form, WantedRows { start, mask: &mask }).unwrap()).unwrap()
            };
            assert_eq!(&read(Form::Values), &expected, "seed {seed}");
            assert_eq!(&read(Form::Lengths), &Form::Lengths.of(expected.clone()).unwrap(), "seed {seed}");
            let compact = read(Form::Compact);
            assert_eq!(compact.data_type(), &Form::Compact.data_type(expected.data_type()));
            assert_eq!(&arrow_cast::cast(&compact, expected.data_type()).unwrap(), &expected, "seed {seed}");
        }
    }
}

#[test]
fn the_start_of_a_page_of_text_is_decompressed_alone() {
    let body = [vec![7; 300], b"some text ".repeat(20_000)].concat();
    let (mut stored, mut start) = (Vec::new(), Vec::new());
    super::compression::Compressor::new().unwrap().compress(&body, 200_000, &mut stored).unwrap();
    super::compression::decompress_start(&stored, body.len(), &mut start).unwrap();
    assert_eq!(start, body[..300]);
    assert_eq!(zstd::decode_all(&stored[..]).unwrap(), body);
}

#[test]
fn a_page_of_any_bytes_gives_an_error_or_as_many_rows_as_were_asked_for() {
    let mut errors = 0;
    for seed in 0..400 {
        let (mut rng, batch, file) = case(seed);
        let (start, len) = open(&file).metadata().row_group(0).column(0).byte_range();
        for form in [Form::Values, Form::Compact, Form::Lengths].repeat(4) {
            let mut bytes = file.to_vec();
            for _ in 0..rng.usize(1..4) {
                let reach = if rng.bool() { len } else { len.min(48) };
                bytes[(start + rng.u64(..reach)) as usize] = [0, 0xff, rng.u8(..)][rng.usize(0..3)];
            }
            let all = WantedRows { start: 0, mask: &BooleanBuffer::new_set(batch.num_rows()) };
            match read(&file, &bytes.into(), form, all) {
                Ok(array) => assert_eq!(array.len(), batch.num_rows(), "seed {seed}"),
                Err(_) => errors += 1,
            }
        }
    }
    assert!(errors > 1000, "{errors}");
}
