//! Writes batches as files that import back as the same rows.

mod cells;
mod delimited;
mod json;
mod workbook;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{Array, RecordBatch, StructArray};
use arrow_schema::{Field, Fields, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

pub(crate) use self::cells::{Cells, is_uuid};
use self::delimited::Delimited;
use self::workbook::Workbook;

/// Text is handed to the destination in pieces of about this size.
const BUFFER_BYTES: usize = 64 << 10;
/// A row group is held in memory until it is whole.
const GROUP_BYTES: usize = 8 << 20;

/// A format of output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// CSV with a header. A null is an empty field, and the empty string is `""`.
    Csv,
    /// CSV in which text that a spreadsheet would run as a formula starts with an apostrophe.
    SpreadsheetCsv,
    /// One JSON object a line.
    JsonLines,
    /// Parquet, compressed with zstd.
    Parquet,
    /// As [`Self::Csv`], with tabs between the fields.
    Tsv,
    /// One JSON array of objects.
    JsonArray,
    /// An Excel workbook of one sheet. A value that a cell would round is written as text.
    Xlsx,
}

/// Streams batches of one schema to a destination.
///
/// ```
/// # use std::sync::Arc;
/// # use arrow_array::{RecordBatch, StringArray};
/// use bergy_import::{Output, Writer};
///
/// let notes = StringArray::from(vec![Some("a, b"), Some("")]);
/// let batch = RecordBatch::try_from_iter([("note", Arc::new(notes) as _)])?;
/// let mut writer = Writer::new(Vec::new(), batch.schema(), Output::Csv)?;
/// writer.write(&batch)?;
/// assert_eq!(writer.finish()?, b"note\n\"a, b\"\n\"\"\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer<W: Write + Send> {
    out: W,
    schema: SchemaRef,
    encoder: Encoder,
    /// Text that `out` has not had yet.
    buffer: Vec<u8>,
}

/// None of them holds the destination, since the libraries would turn a closed pipe's error into mere text.
enum Encoder {
    Delimited(Delimited),
    JsonLines,
    JsonArray { has_rows: bool },
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Workbook(Box<Workbook>),
}

impl<W: Write + Send> Writer<W> {
    /// Starts the output. CSV gets its header even if no rows follow.
    pub fn new(out: W, schema: SchemaRef, output: Output) -> io::Result<Self> {
        let mut buffer = Vec::new();
        let encoder = match output {
            Output::Csv | Output::SpreadsheetCsv | Output::Tsv => {
                let delimited = Delimited::new(output);
                delimited.header(schema.fields(), &mut buffer);
                Encoder::Delimited(delimited)
            }
            Output::JsonLines => Encoder::JsonLines,
            Output::JsonArray => {
                buffer.push(b'[');
                Encoder::JsonArray { has_rows: false }
            }
            Output::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(Default::default()))
                    .set_max_row_group_bytes(Some(GROUP_BYTES));
                let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
                Encoder::Parquet(writer.into())
            }
            Output::Xlsx => Encoder::Workbook(Workbook::new(schema.fields())?.into()),
        };
        Ok(Self { out, schema, encoder, buffer })
    }

    /// Writes a batch. An error of the destination keeps its kind.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let Self { out, schema, encoder, buffer } = self;
        let fields = schema.fields();
        if fields.len() != batch.num_columns() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the batch has other columns than the output",
            ));
        }
        let rows = batch.num_rows();
        match encoder {
            Encoder::Delimited(delimited) => {
                let mut columns = cells_of(fields, batch)?;
                write_rows(rows, buffer, out, |row, text| delimited.record(&mut columns, row, text))
            }
            Encoder::JsonLines | Encoder::JsonArray { .. } => {
                let objects = objects_of(fields, batch)?;
                let field = Arc::new(Field::new("row", objects.data_type().clone(), false));
                let mut print = json::printer(&field, &objects).map_err(io::Error::other)?;
                write_rows(rows, buffer, out, |row, text| {
                    let Encoder::JsonArray { has_rows } = encoder else {
                        print(row, text)?;
                        return text.write_all(b"\n");
                    };
                    text.extend(std::mem::replace(has_rows, true).then_some(b','));
                    text.push(b'\n');
                    print(row, text)
                })
            }
            Encoder::Parquet(parquet) => {
                parquet.write(batch)?;
                out.write_all(&std::mem::take(parquet.inner_mut()))
            }
            Encoder::Workbook(workbook) => workbook.write(&mut cells_of(fields, batch)?, rows),
        }
    }

    /// Ends the output, flushes the destination and returns it.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(&self.buffer)?;
        match self.encoder {
            Encoder::Delimited(_) | Encoder::JsonLines => {}
            Encoder::JsonArray { has_rows } => {
                self.out.write_all(if has_rows { b"\n]\n" } else { b"]\n" })?
            }
            Encoder::Parquet(parquet) => {
                let mut tail = parquet.into_inner()?;
                bergy::unstable::use_type_defined_orders(&mut tail);
                self.out.write_all(&tail)?;
            }
            Encoder::Workbook(workbook) => workbook.finish(&mut self.out)?,
        }
        self.out.flush().map(|()| self.out)
    }
}

fn write_rows(
    rows: usize,
    buffer: &mut Vec<u8>,
    out: &mut impl Write,
    mut print: impl FnMut(usize, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    for row in 0..rows {
        print(row, buffer)?;
        if buffer.len() >= BUFFER_BYTES || row + 1 == rows {
            out.write_all(buffer)?;
            buffer.clear();
        }
    }
    Ok(())
}

fn cells_of<'a>(fields: &'a Fields, batch: &'a RecordBatch) -> io::Result<Vec<Cells<'a>>> {
    let columns = fields.iter().zip(batch.columns());
    columns.map(|(field, array)| Cells::new(field, array).map_err(io::Error::other)).collect()
}

/// The rows as structs, under the output's names.
fn objects_of(fields: &Fields, batch: &RecordBatch) -> io::Result<StructArray> {
    let columns = fields.iter().zip(batch.columns());
    let fields = columns.map(|(field, array)| {
        field.as_ref().clone().with_data_type(array.data_type().clone()).with_nullable(true)
    });
    StructArray::try_new_with_length(fields.collect(), batch.columns().to_vec(), None, batch.num_rows())
        .map_err(io::Error::other)
}

/// One cell as CSV output holds it, without quotes, or `None` for a null. Control characters stay.
pub fn cell_text(field: &Field, array: &dyn Array, row: usize) -> io::Result<Option<String>> {
    if row >= array.len() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("the column has no row {row}")));
    }
    let field = Arc::new(field.clone());
    let value = array.slice(row, 1);
    let mut cells = Cells::new(&field, &value).map_err(io::Error::other)?;
    if cells.is_null(0) {
        return Ok(None);
    }
    let mut text = Vec::new();
    cells.text(0, &mut text)?;
    String::from_utf8(text).map(Some).map_err(io::Error::other)
}
