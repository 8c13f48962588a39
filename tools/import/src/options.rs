//! What the caller can ask for.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use crate::error::{Error, Result, quoted};

/// Where input comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// A file, a named pipe, or a folder of files.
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
    /// Those with the key of an imported row take its values in the columns that its file has, and keep the rest.
    Merge,
    /// They stay, and an imported row that has the key of one is left out.
    InsertMissing,
    /// They go, and the table takes the input's columns. It keeps its history, its key and its layout.
    Replace,
}

impl Mode {
    /// Whether it pairs the input's rows with the table's by a key.
    pub(crate) fn matches_keys(self) -> bool {
        matches!(self, Self::Upsert | Self::Merge | Self::InsertMissing)
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "append" => Ok(Self::Append),
            "overwrite" => Ok(Self::Overwrite),
            "overwrite-partitions" => Ok(Self::OverwritePartitions),
            "upsert" => Ok(Self::Upsert),
            "merge" => Ok(Self::Merge),
            "insert-missing" => Ok(Self::InsertMissing),
            "replace" => Ok(Self::Replace),
            _ => Err(Error::usage(format!(
                "unknown mode {}. Use append, overwrite, overwrite-partitions, upsert, merge, insert-missing or replace",
                quoted(text)
            ))),
        }
    }
}

/// Which of the input's rows with the same key is imported, in the order of the files and of their rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// The earliest.
    First,
    /// The latest.
    Last,
}

impl FromStr for Keep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            _ => Err(Error::usage(format!("--keep takes first or last, not {}", quoted(text)))),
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
    /// The key of the modes that match rows and of [`Options::keep`], where it is not the primary key.
    pub on: Vec<String>,
    /// Which row is imported where the input has a key more than once. By default that is an error.
    pub keep: Option<Keep>,
    /// The primary key of a new table.
    pub primary_key: Vec<String>,
    /// The partitioning of a new table, such as `month(ts)`.
    pub partition_by: Vec<String>,
    /// The sort order of a new table.
    pub sort_by: Vec<String>,
    /// Adds the columns that the table lacks, and changes a type that cannot hold the input if no value changes.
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
    /// A row of CSV may leave out its last fields, which are then null.
    pub pad_rows: bool,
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
    /// Where a store that does not exist yet will be, for the advice in messages.
    #[doc(hidden)]
    pub store_path: Option<PathBuf>,
    /// The branch that the import is on, for that advice too.
    pub(crate) branch: Option<String>,
    /// The store's memory limit in bytes, which sizes the import's buffers too.
    pub memory_limit: Option<usize>,
    /// How many threads parse the input.
    pub threads: Option<usize>,
    /// Called from any thread with the bytes done and the total, over all passes.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// Polled from any thread. Once it returns true, the import stops and commits nothing.
    pub cancel: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}
