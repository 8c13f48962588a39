//! The options, checked and parsed.

use std::sync::Arc;

use chrono::format::{Item, StrftimeItems};
use encoding_rs::Encoding;

use crate::error::{Error, Result, quoted};
use crate::options::{Mode, Options};
use crate::value::{Mark, Spelling};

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
    /// What `--keep` may use for keys.
    pub key_memory: usize,
}

impl Settings {
    pub fn new(options: &Options) -> Result<Self> {
        if options.filter.is_some() && options.mode != Mode::Overwrite {
            return Err(Error::usage("--where names the rows to replace, so it needs --mode overwrite"));
        }
        if !options.on.is_empty() && !options.mode.matches_keys() && options.keep.is_none() {
            return Err(Error::usage(
                "--on names the key that matches rows, so it needs --mode upsert, merge or insert-missing",
            ));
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
            key_memory: (limit / 4).max(64 << 10),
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
