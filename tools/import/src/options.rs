//! What the caller can ask for.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use chrono::format::{Item, StrftimeItems};
use encoding_rs::Encoding;

use crate::error::{Error, Result, quoted};
use crate::value::{Mark, Spelling};

/// Where input comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// A file, or a named pipe.
    Path(PathBuf),
    /// The process's standard input.
    Stdin,
}

/// What happens to the rows that the table already has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// They stay.
    #[default]
    Append,
    /// They go: all of them, or those that match [`Options::filter`].
    Overwrite,
    /// Those in a partition that the input writes to go.
    OverwritePartitions,
    /// Those with the key of an imported row are replaced.
    Upsert,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "append" => Ok(Self::Append),
            "overwrite" => Ok(Self::Overwrite),
            "overwrite-partitions" => Ok(Self::OverwritePartitions),
            "upsert" => Ok(Self::Upsert),
            _ => Err(Error::usage(format!(
                "unknown mode {}. Use append, overwrite, overwrite-partitions or upsert",
                quoted(text)
            ))),
        }
    }
}

/// A format of input. Compression is always told from the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Delimited text, with the delimiter detected.
    Csv,
    /// Text delimited by tabs.
    Tsv,
    /// A JSON array of objects, or JSON Lines.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC, as a file or a stream.
    Arrow,
    /// An Excel workbook.
    Xlsx,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "parquet" => Ok(Self::Parquet),
            "arrow" | "ipc" | "feather" => Ok(Self::Arrow),
            "xlsx" => Ok(Self::Xlsx),
            _ => Err(Error::usage(format!(
                "unknown format {}. Use csv, tsv, json, jsonl, parquet, arrow or xlsx",
                quoted(text)
            ))),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Csv => "CSV",
            Self::Tsv => "TSV",
            Self::Json => "JSON",
            Self::Parquet => "Parquet",
            Self::Arrow => "Arrow IPC",
            Self::Xlsx => "xlsx",
        })
    }
}

/// The options of an import. By default it detects everything, and appends.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What happens to the table's rows.
    pub mode: Mode,
    /// The rows that [`Mode::Overwrite`] replaces, as a SQL filter.
    pub filter: Option<String>,
    /// The key of [`Mode::Upsert`], where it is not the primary key.
    pub on: Vec<String>,
    /// The primary key of a new table.
    pub primary_key: Vec<String>,
    /// The partitioning of a new table, such as `month(ts)`.
    pub partition_by: Vec<String>,
    /// The sort order of a new table.
    pub sort_by: Vec<String>,
    /// Adds the columns that the table lacks.
    pub merge_schema: bool,
    /// The format of every source.
    pub format: Option<Format>,
    /// The field delimiter: one ASCII character, or `tab`.
    pub delimiter: Option<String>,
    /// The decimal mark: a point or a comma.
    pub decimal: Option<char>,
    /// The text encoding, such as `windows-1251`. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// How many lines stand above the header.
    pub skip_rows: Option<usize>,
    /// Lines to leave out of every CSV file or sheet, numbered from 1, such as a row of units or of totals.
    pub drop_line: Vec<u64>,
    /// The first row is data.
    pub no_header: bool,
    /// Values that mean null, in text columns too.
    pub null: Vec<String>,
    /// The `strftime` format of dates, such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// Types of new columns, as (column, type).
    pub types: Vec<(String, String)>,
    /// The sheet of a workbook: its name, or its number from 1.
    pub sheet: Option<String>,
    /// The commit's message.
    pub message: Option<String>,
    /// A key that makes the commit happen only once.
    pub commit_key: Option<String>,
    /// The store's memory limit in bytes, which sizes the import's buffers too.
    pub memory_limit: Option<usize>,
    /// How many threads parse the input.
    pub threads: Option<usize>,
    /// Called from any thread with the bytes done and the total, over all passes.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// Polled from any thread. Once it returns true, the import stops and commits nothing.
    pub cancel: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// The options that govern reading, checked and parsed.
pub(crate) struct Settings {
    pub options: Options,
    pub delimiter: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub spelling: Spelling,
    pub threads: usize,
    /// Bytes of input that a worker takes at a time.
    pub chunk: usize,
    /// Bounds what an unclosed quote or bracket can pull into memory.
    pub longest_record: usize,
}

impl Settings {
    pub fn new(options: &Options) -> Result<Self> {
        if options.filter.is_some() && options.mode != Mode::Overwrite {
            return Err(Error::usage("--where names the rows to replace, so it needs --mode overwrite"));
        }
        if !options.on.is_empty() && options.mode != Mode::Upsert {
            return Err(Error::usage("--on names the key of an upsert, so it needs --mode upsert"));
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        // One thread reads and cuts the input, and it cannot feed more workers than this.
        let threads = options.threads.unwrap_or_else(cores).clamp(1, 8);
        let limit = options.memory_limit.unwrap_or(256 << 20);
        Ok(Self {
            options: options.clone(),
            delimiter: options.delimiter.as_deref().map(delimiter).transpose()?,
            encoding: options.encoding.as_deref().map(encoding).transpose()?,
            spelling: Spelling {
                mark: options.decimal.map(mark).transpose()?,
                order: None,
                date_format: options.date_format.as_deref().map(date_format).transpose()?,
            },
            threads,
            // Two chunks a worker are in flight, and short cells grow many times over as they are parsed.
            chunk: (limit / threads / 64).clamp(32 << 10, 1 << 20),
            longest_record: (limit / 4).clamp(1 << 20, 512 << 20),
        })
    }
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::usage(format!(
            "--delimiter takes \"tab\" or one ASCII character other than a quote, not {}",
            quoted(text)
        ))),
    }
}

fn mark(mark: char) -> Result<Mark> {
    match mark {
        '.' => Ok(Mark::Point),
        ',' => Ok(Mark::Comma),
        _ => Err(Error::usage(format!("--decimal takes \".\" or \",\", not \"{mark}\""))),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let standard = match label.to_ascii_lowercase().as_str() {
        "utf-8-sig" => "utf-8",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        _ => label,
    };
    [standard.to_owned(), standard.replace('_', "-"), standard.replace('-', "")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Error::usage(format!(
                "unknown encoding {}. Use a name such as utf-8, utf-16le, windows-1252 or shift_jis",
                quoted(label)
            ))
        })
}

fn date_format(format: &str) -> Result<Arc<[Item<'static>]>> {
    match StrftimeItems::new(format).parse_to_owned() {
        Ok(items) if format.contains('%') => Ok(items.into()),
        _ => Err(Error::usage(format!(
            "--date-format takes a strftime format such as %d/%m/%Y, not {}",
            quoted(format)
        ))),
    }
}
