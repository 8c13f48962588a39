//! Writes batches as files that import back as the same rows.

mod cells;

use std::io::{self, Write};

use arrow_array::{Array, RecordBatch};
use arrow_schema::{Field, Fields, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;

use parquet::file::properties::WriterProperties;

pub(crate) use self::cells::{Cells, is_uuid};
use crate::read::Remark;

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
}

/// Both encode into memory, since the Parquet writer would turn a closed pipe's error into mere text.
enum Encoder {
    Text(TextEncoder),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl<W: Write + Send> Writer<W> {
    /// Starts the output. CSV gets its header even if no rows follow.
    pub fn new(out: W, schema: SchemaRef, output: Output) -> io::Result<Self> {
        let encoder = if output == Output::Parquet {
            let properties = WriterProperties::builder()
                .set_compression(Compression::ZSTD(Default::default()))
                .set_max_row_group_bytes(Some(GROUP_BYTES));
            Encoder::Parquet(
                ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?.into(),
            )
        } else {
            let mut text = TextEncoder { output, buffer: Vec::new() };
            if output != Output::JsonLines {
                text.header(schema.fields());
            }
            Encoder::Text(text)
        };
        Ok(Self { out, schema, encoder })
    }

    /// Writes a batch. An error of the destination keeps its kind.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        if self.schema.fields().len() != batch.num_columns() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the batch has other columns than the output",
            ));
        }
        match &mut self.encoder {
            Encoder::Text(text) => text.write(self.schema.fields(), batch, &mut self.out),
            Encoder::Parquet(parquet) => {
                parquet.write(batch)?;
                self.out.write_all(&std::mem::take(parquet.inner_mut()))
            }
        }
    }

    /// Ends the output, flushes the destination and returns it.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(&match self.encoder {
            Encoder::Text(text) => text.buffer,
            Encoder::Parquet(parquet) => parquet.into_inner()?,
        })?;
        self.out.flush().map(|()| self.out)
    }
}

/// One cell as CSV output holds it, without quotes, or `None` for a null. Control characters stay.
pub fn cell_text(field: &Field, array: &dyn Array, row: usize) -> io::Result<Option<String>> {
    if row >= array.len() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("the column has no row {row}")));
    }
    let cells = Cells::new(field, &array.slice(row, 1))?;
    if cells.is_null(0) {
        return Ok(None);
    }
    let mut text = Vec::new();
    cells.text(0, &mut text)?;
    String::from_utf8(text).map(Some).map_err(io::Error::other)
}

struct TextEncoder {
    output: Output,
    buffer: Vec<u8>,
}

impl TextEncoder {
    fn header(&mut self, fields: &Fields) {
        for (index, field) in fields.iter().enumerate() {
            self.buffer.extend((index > 0).then_some(b','));
            // The header is what an import tells the format and the delimiter from.
            let name = field.name();
            let misleading =
                name.contains([';', '|', '\t']) || name.starts_with(['[', '{', '<', '#', '\u{feff}']);
            self.field(name.as_bytes(), true, misleading);
        }
        self.buffer.push(b'\n');
    }

    fn write(&mut self, fields: &Fields, batch: &RecordBatch, out: &mut impl Write) -> io::Result<()> {
        let columns = fields.iter().zip(batch.columns()).map(|(field, array)| Cells::new(field, array));
        let columns = columns.collect::<io::Result<Vec<_>>>()?;
        let (keys, mut scratch) = (cells::keys(fields)?, Vec::new());
        for row in 0..batch.num_rows() {
            if self.output == Output::JsonLines {
                cells::object(&keys, &columns, row, &mut self.buffer)?;
            } else {
                self.record(&columns, row, &mut scratch)?;
            }
            self.buffer.push(b'\n');
            if self.buffer.len() >= BUFFER_BYTES {
                self.drain(out)?;
            }
        }
        self.drain(out)
    }

    fn record(&mut self, columns: &[Cells], row: usize, scratch: &mut Vec<u8>) -> io::Result<()> {
        // An import skips empty rows, so a row of nulls spells one out: as "" if a column has no empty
        // value of its own, since every reader takes that for null, and otherwise as \N.
        let spelled = columns.iter().all(|column| column.is_null(row)).then(|| {
            columns
                .iter()
                .position(|column| !column.may_be_empty())
                .map_or((0, b"\\N"), |index| (index, b"\"\""))
        });
        for (index, column) in columns.iter().enumerate() {
            self.buffer.extend((index > 0).then_some(b','));
            if let Some((_, null)) = spelled.filter(|&(at, _)| at == index) {
                self.buffer.extend_from_slice(null);
            } else if !column.is_null(row) {
                scratch.clear();
                column.text(row, scratch)?;
                self.field(scratch, column.is_text(), false);
            }
        }
        Ok(())
    }

    fn field(&mut self, text: &[u8], is_text: bool, must_quote: bool) {
        let defuse = self.output == Output::SpreadsheetCsv && is_text;
        let formula = defuse
            && (starts_formula(text.trim_ascii_start()) || matches!(text.first(), Some(b'\t' | b'\r')));
        // A spreadsheet set to another locale splits at semicolons, which could start a new cell.
        let special = |byte: &u8| b",\"\n\r".contains(byte) || (defuse && b";\t".contains(byte));
        let quote = must_quote
            || matches!(text, b"" | b"\\N" | b"\x1A")
            || text.trim_ascii().len() != text.len()
            || text.iter().any(special)
            || (is_text && Remark::resembled_by(text).is_some());
        self.buffer.extend(quote.then_some(b'"'));
        self.buffer.extend(formula.then_some(b'\''));
        if quote {
            for part in text.split_inclusive(|&byte| byte == b'"') {
                self.buffer.extend_from_slice(part);
                self.buffer.extend(part.ends_with(b"\"").then_some(b'"'));
            }
            self.buffer.push(b'"');
        } else {
            self.buffer.extend_from_slice(text);
        }
    }

    fn drain(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

fn starts_formula(text: &[u8]) -> bool {
    matches!(text.first(), Some(b'=' | b'+' | b'-' | b'@'))
}
