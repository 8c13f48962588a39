//! Where rows go, and in which format.

mod destination;
mod grid;
pub mod report;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::SchemaRef;
use bergy_import::{Output as Encoding, Writer};
use clap::{Args, ValueEnum, ValueHint};
use flate2::Compression;
use flate2::write::GzEncoder;

use self::destination::Destination;
use self::grid::Grid;
use crate::failure::{Failure, Result};
use crate::interrupt;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Jsonl,
    JsonArray,
    Parquet,
    Xlsx,
}

impl Format {
    /// Whether a value can be a list or a struct, and not only their text.
    pub fn has_nested_values(self) -> bool {
        matches!(self, Self::Jsonl | Self::JsonArray | Self::Parquet)
    }
}

/// The flags of every command that prints rows.
#[derive(Args)]
pub struct OutputFlags {
    /// [default: by the extension of FILE; else table on a terminal, and csv in a pipe]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to FILE, which is replaced only once the output is whole. A name that ends in .gz compresses it
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Write CSV in which a spreadsheet keeps a cell such as =1+1 as text
    #[arg(long)]
    spreadsheet: bool,
}

impl OutputFlags {
    /// Settles the format. Call it first, so that wrong usage is found before any work is done.
    pub fn resolve(self) -> Result<Output> {
        let file = self.output.filter(|path| path != Path::new("-"));
        if let Some(file) = file.as_deref().filter(|file| belongs_to_a_store(file)) {
            return Err(Failure::Usage(format!("{file:?} is part of a store. Write the output elsewhere")));
        }
        let on_terminal = file.is_none() && io::stdout().is_terminal();
        let format = match (self.format, &file) {
            (Some(format), _) => format,
            (None, Some(file)) => format_of(file)?,
            (None, None) if on_terminal && !self.spreadsheet => Format::Table,
            (None, None) => Format::Csv,
        };
        if self.spreadsheet && format != Format::Csv {
            return Err(Failure::Usage("--spreadsheet is for CSV: use it with --format csv".into()));
        }
        if on_terminal && matches!(format, Format::Parquet | Format::Xlsx) {
            let name = if format == Format::Xlsx { "A workbook" } else { "Parquet" };
            return Err(Failure::Usage(format!("{name} is not for a terminal: add -o FILE, or a pipe")));
        }
        Ok(Output { format, file, spreadsheet: self.spreadsheet })
    }
}

/// Whether this is an existing file that some store may rely on.
fn belongs_to_a_store(file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else { return false };
    file.ancestors().take(2).any(|part| {
        let is_own =
            ["catalog.redb", "lock", "reserve", "data", "log"].iter().any(|name| part.ends_with(name));
        is_own && part.with_file_name("catalog.redb").exists()
    })
}

fn is_gzip(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn format_of(file: &Path) -> Result<Format> {
    let file = if is_gzip(file) { &file.with_extension("") } else { file };
    match file.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
        "" | "csv" | "txt" => Ok(Format::Csv),
        "tsv" | "tab" => Ok(Format::Tsv),
        "xlsx" => Ok(Format::Xlsx),
        "jsonl" | "ndjson" | "json" => Ok(Format::Jsonl),
        "parquet" | "parq" | "pq" => Ok(Format::Parquet),
        other => Err(Failure::Usage(format!(
            "cannot write the format \".{other}\": end the name in .csv, .tsv, .jsonl, .parquet or .xlsx, or \
             give --format"
        ))),
    }
}

pub struct Output {
    pub format: Format,
    file: Option<PathBuf>,
    spreadsheet: bool,
}

impl Output {
    /// An aligned table on standard output.
    pub const TABLE: Self = Self { format: Format::Table, file: None, spreadsheet: false };

    /// Whether a second result would replace or spoil the first.
    pub fn holds_one_result(&self) -> bool {
        self.file.is_some() || matches!(self.format, Format::JsonArray | Format::Parquet | Format::Xlsx)
    }

    /// Whether the rows go to standard output as an aligned table.
    pub fn prints_table(&self) -> bool {
        self.format == Format::Table && self.file.is_none()
    }

    /// Streams a user's rows, and gives their number.
    pub fn rows<E: Into<Failure>>(
        &self,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = std::result::Result<RecordBatch, E>>,
    ) -> Result<u64> {
        self.write(schema, &mut batches.into_iter().map(|batch| batch.map_err(Into::into)), "NULL")
    }

    /// `null` is how an aligned table shows one.
    fn write(
        &self,
        schema: SchemaRef,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        null: &'static str,
    ) -> Result<u64> {
        let place = self.file.as_ref().map_or("standard output".into(), |file| format!("{file:?}"));
        let failed = |error: io::Error| Failure::writing(&place, &error);
        // Most failures show by the first batch, and should not leave a header behind.
        let first = batches.next().transpose()?;
        let mut out = Destination::open(self.file.as_deref()).map_err(failed)?;
        let mut gzip = None;
        let sink: &mut (dyn Write + Send) = match &self.file {
            Some(file) if is_gzip(file) => gzip.insert(GzEncoder::new(&mut out, Compression::default())),
            _ => &mut out,
        };
        let mut encoder = self.encoder(sink, schema, null).map_err(failed)?;
        let mut rows = 0;
        for batch in first.map(Ok).into_iter().chain(batches) {
            let batch = batch?;
            encoder.write(&batch).map_err(failed)?;
            rows += batch.num_rows() as u64;
            if interrupt::pressed() {
                return Err(Failure::Interrupted);
            }
        }
        encoder.finish().map_err(failed)?;
        gzip.map(GzEncoder::finish).transpose().map_err(failed)?;
        out.finish().map_err(failed)?;
        Ok(rows)
    }

    fn encoder<W: Write + Send>(
        &self,
        out: W,
        schema: SchemaRef,
        null: &'static str,
    ) -> io::Result<Encoder<W>> {
        let encoding = match self.format {
            Format::Table => return Ok(Encoder::Grid(Grid::new(out, schema, null))),
            Format::Csv if self.spreadsheet => Encoding::SpreadsheetCsv,
            Format::Csv => Encoding::Csv,
            Format::Tsv => Encoding::Tsv,
            Format::Jsonl => Encoding::JsonLines,
            Format::JsonArray => Encoding::JsonArray,
            Format::Xlsx => Encoding::Xlsx,
            Format::Parquet => Encoding::Parquet,
        };
        Ok(Encoder::File(Box::new(Writer::new(out, schema, encoding)?)))
    }
}

enum Encoder<W: Write + Send> {
    Grid(Grid<W>),
    File(Box<Writer<W>>),
}

impl<W: Write + Send> Encoder<W> {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        match self {
            Self::Grid(grid) => grid.write(batch),
            Self::File(writer) => writer.write(batch),
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Grid(grid) => grid.finish(),
            Self::File(writer) => writer.finish().map(drop),
        }
    }
}

/// Prints text, and a line end, on standard output.
pub fn print(text: impl std::fmt::Display) -> Result {
    let print = || {
        let mut out = Destination::open(None)?;
        writeln!(out, "{text}")?;
        out.finish()
    };
    print().map_err(|error| Failure::writing("standard output", &error))
}
