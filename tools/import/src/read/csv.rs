//! Delimited text: its dialect, and its rows.

use std::sync::Arc;

use super::file::InputFile;
use super::layout::{HEAD_ROWS, Layout, Row};
use super::split::{Malformed, Splitter, whole_records};
use super::text::Text;
use super::{Emit, Piece};
use crate::error::{Error, Result, quoted};
use crate::options::{Format, Settings};
use crate::value::Mark;

/// In rising order of preference, where the rows agree with several: commas are the likeliest in values.
const DELIMITERS: [u8; 4] = *b",|;\t";

pub(crate) struct Dialect {
    pub delimiter: u8,
    skip: u64,
    pub layout: Layout,
}

impl Dialect {
    /// None if the file has no rows, not even a header.
    pub fn detect(
        file: &InputFile,
        text: &mut Text<'_>,
        known: &[String],
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let announced = match text.window.as_slice() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte, b'\r' | b'\n', ..]
            | [b'"', b's', b'e', b'p', b'=', byte, b'"', b'\r' | b'\n', ..] => Some(*byte),
            _ => None,
        };
        let announced = announced.filter(|byte| !b"\"\r\n".contains(byte));
        let skip = (settings.options.skip_rows.unwrap_or(0) as u64).max(announced.is_some().into());
        text.skip_lines(skip)?;
        let tabs = (settings.options.format == Some(Format::Tsv)).then_some(b'\t');
        let given = settings.delimiter.or(announced).or(tabs);
        // For a single column.
        let fallback = match file.extension().as_str() {
            "tsv" | "tab" => b'\t',
            _ if settings.spelling.mark == Some(Mark::Comma) => b';',
            _ => b',',
        };
        loop {
            let head = |delimiter| head(text, delimiter);
            let dialect = |delimiter, rows| {
                Layout::find(rows, false, known, settings).map(|layout| Self { delimiter, skip, layout })
            };
            let delimiter = given.unwrap_or(fallback);
            let (rows, fault) = head(delimiter);
            let enough = rows.len() == HEAD_ROWS || (rows.len() > 1 && text.window.len() >= 256 << 10);
            if !text.ended && !enough && fault.is_none() {
                text.fill("quote")?;
                continue;
            }
            let candidates = DELIMITERS.into_iter().filter(|_| given.is_none());
            let best = candidates
                .filter_map(|delimiter| dialect(delimiter, head(delimiter).0))
                .filter(|dialect| dialect.layout.names.len() > 1)
                .max_by_key(|dialect| dialect.layout.score);
            return match (best.or_else(|| dialect(delimiter, rows)), fault) {
                (None, Some(fault)) => Err(malformed(&file.name, &[], fault)),
                (dialect, _) => Ok(dialect),
            };
        }
    }

    pub fn read(self: &Arc<Self>, name: &Arc<str>, text: &mut Text<'_>, emit: Emit<'_>) -> Result<()> {
        text.skip_lines(self.skip)?;
        while !(text.ended && text.window.is_empty()) {
            if !text.ended {
                text.fill("quote")?;
            }
            let Some(bytes) = records_in(text, self.delimiter) else { continue };
            let (line, chunk) = (text.line, text.take(bytes));
            // Every row has a line, and every field a byte.
            let rows = ((text.line - line) as usize).min(bytes / self.layout.names.len()) + 1;
            let (dialect, name) = (Arc::clone(self), Arc::clone(name));
            emit(Box::new(move || dialect.parse(&name, chunk, line, rows)))?;
        }
        Ok(())
    }

    fn parse(&self, name: &str, chunk: Vec<u8>, line: u64, rows: usize) -> Result<Piece> {
        let mut splitter = Splitter::new(chunk, line, self.delimiter);
        let (mut block, mut fields) = (self.layout.block(rows), Vec::new());
        while let Some(line) =
            splitter.next(&mut fields).map_err(|it| malformed(name, &self.layout.names, it))?
        {
            let pushed = self.layout.push(&mut block, line, &splitter.text, &fields);
            pushed.map_err(|problem| Error::input(format!("{name}, line {line}: {problem}")))?;
        }
        block.text = splitter.text;
        Ok(Piece::Cells(block))
    }
}

fn records_in(text: &Text<'_>, delimiter: u8) -> Option<usize> {
    if text.ended { Some(text.window.len()) } else { whole_records(&text.window, delimiter) }
}

/// The first rows as `delimiter` splits them, up to any that is malformed.
fn head(text: &Text<'_>, delimiter: u8) -> (Vec<Row>, Option<Malformed>) {
    let whole = &text.window[..records_in(text, delimiter).unwrap_or(0)];
    let mut splitter = Splitter::new(whole.to_vec(), text.line, delimiter);
    let (mut rows, mut fields) = (Vec::new(), Vec::new());
    while rows.len() < HEAD_ROWS {
        match splitter.next(&mut fields) {
            Ok(Some(line)) => rows.push(Row::new(line, &splitter.text, &fields)),
            Ok(None) => break,
            Err(fault) => return (rows, Some(fault)),
        }
    }
    (rows, None)
}

fn malformed(name: &str, columns: &[String], fault: Malformed) -> Error {
    let column = columns.get(fault.field).map_or_else(|| (fault.field + 1).to_string(), quoted);
    Error::input(format!("{name}, line {}, column {column}: {}", fault.line, fault.problem))
}
