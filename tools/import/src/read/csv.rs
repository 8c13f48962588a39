//! Delimited text: its dialect, and its rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::file::InputFile;
use super::layout::{HEAD_ROWS, Layout};
use super::remark::{Remark, has_psql_rule, is_short_rule};
use super::row::Row;
use super::split::{Malformed, Splitter, Syntax};
use super::text::Text;
use super::{Emit, Piece};
use crate::block::Block;
use crate::error::{Error, Result, counted, quoted};
use crate::options::Format;
use crate::settings::Settings;
use crate::value::Mark;

/// In rising order of preference, where the rows agree with several: commas are the likeliest in values.
const DELIMITERS: [u8; 4] = *b",|;\t";

pub(crate) struct Dialect {
    pub delimiter: u8,
    skip: u64,
    /// The file opens with a comment, so a later line that looks like one is one.
    commented: bool,
    /// psql printed it, with a `+` after each line of a value that goes on.
    by_psql: bool,
    /// Set once a row turns out to read only with `\"` for a quote. The file is then read again.
    backslashes: AtomicBool,
    pub layout: Layout,
}

/// A line, and the message about it.
type Refusal = (u64, Error);

impl Dialect {
    /// None if the file has no rows, not even a header.
    pub fn detect(
        file: &InputFile,
        text: &mut Text<'_>,
        known: &[String],
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let options = &settings.options;
        let announced = match text.window.as_slice() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte, b'\r' | b'\n', ..]
            | [b'"', b's', b'e', b'p', b'=', byte, b'"', b'\r' | b'\n', ..] => Some(*byte),
            _ => None,
        };
        let announced = announced.filter(|byte| !b"\"\r\n".contains(byte));
        text.skip_lines((options.skip_rows.unwrap_or(0) as u64).max(announced.is_some().into()))?;
        let (told, top) = (options.skip_rows.is_some(), text.line);
        while !told && opens_with_spare_comment(&text.window) {
            text.skip_lines(text.line)?;
            if !text.ended && text.window.len() < 4096 {
                text.fill("quote")?;
            }
        }
        let tabs = (options.format == Some(Format::Tsv)).then_some(b'\t');
        let given = settings.delimiter.or(announced).or(tabs);
        // For a single column.
        let fallback = match file.extension().as_str() {
            "tsv" | "tab" => b'\t',
            _ if settings.spelling.mark == Some(Mark::Comma) => b';',
            _ => b',',
        };
        loop {
            let head = |delimiter| head(text, delimiter);
            let dialect = |delimiter, mut rows: Vec<Row>| {
                let skip = text.line - 1;
                let opening = !told && Row::drop_opening_remarks(&mut rows, known, options.no_header);
                let (start, commented) = (rows.first()?.line, opening || text.line > top);
                Row::drop_later_remarks(&mut rows, commented);
                let mut layout = Layout::find(rows, false, known, settings)?;
                if commented {
                    let advice = "--skip-rows sets where the table starts";
                    layout.warnings.push(format!(
                        "skipped {} of comments above line {start}. {advice}",
                        counted(start - 1, "line")
                    ));
                }
                let by_psql = delimiter == b'|' && has_psql_rule(&text.window);
                Some(Self { delimiter, skip, commented, by_psql, backslashes: false.into(), layout })
            };
            let delimiter = given.unwrap_or(fallback);
            let (rows, fault) = head(delimiter);
            let enough = rows.len() == HEAD_ROWS || (rows.len() > 1 && text.window.len() >= 256 << 10);
            if !text.ended && !enough && fault.is_none() {
                text.fill("quote")?;
                continue;
            }
            // R writes `"a" "b"`, which no other delimiter reads at all.
            let spaces = (rows.is_empty() && fault.is_some()).then_some(b' ');
            let candidates = spaces.into_iter().chain(DELIMITERS).filter(|_| given.is_none());
            let best = candidates
                .filter_map(|delimiter| {
                    let (rows, _) = head(delimiter);
                    let plausible = delimiter != b' ' || rows.first().is_some_and(Row::is_all_quoted);
                    dialect(delimiter, rows).filter(|_| plausible)
                })
                .filter(|dialect| dialect.layout.names.len() > 1)
                .max_by_key(|dialect| dialect.layout.score);
            return match (best.or_else(|| dialect(delimiter, rows)), fault) {
                (None, Some(fault)) => Err(malformed(&file.name, &[], fault)),
                (dialect, _) => Ok(dialect),
            };
        }
    }

    pub fn has_backslashes(&self) -> bool {
        self.backslashes.load(SeqCst)
    }

    pub fn read(self: &Arc<Self>, name: &Arc<str>, text: &mut Text<'_>, emit: Emit<'_>) -> Result<()> {
        let syntax = Syntax { delimiter: self.delimiter, backslashes: self.has_backslashes() };
        text.skip_lines(self.skip)?;
        while !(text.ended && text.window.is_empty()) {
            if !text.ended {
                text.fill("quote")?;
            }
            let Some(bytes) = records_in(text, syntax) else { continue };
            let (line, chunk) = (text.line, text.take(bytes));
            // Every row has a line, and every field a byte.
            let rows = ((text.line - line) as usize).min(bytes / self.layout.names.len()) + 1;
            let (dialect, name) = (Arc::clone(self), Arc::clone(name));
            emit(Box::new(move || {
                let parse = |syntax| dialect.parse(&name, Splitter::new(&chunk, line, syntax), rows);
                parse(syntax).map(Piece::Cells).map_err(|(stop, error)| {
                    let escaped = parse(Syntax { backslashes: true, ..syntax });
                    if escaped.err().is_none_or(|(further, _)| further > stop) {
                        dialect.backslashes.store(true, SeqCst);
                    }
                    error
                })
            }))?;
        }
        Ok(())
    }

    fn parse(&self, name: &str, mut splitter: Splitter<'_>, rows: usize) -> Result<Block, Refusal> {
        let (mut block, mut fields) = (self.layout.block(rows), Vec::new());
        while let Some(line) =
            splitter.next(&mut fields).map_err(|it| (it.line, malformed(name, &self.layout.names, it)))?
        {
            let misfit = || self.layout.check(line, &splitter.text, &fields).is_err();
            let under_header = self.layout.header_line == Some(line - 1);
            let skipped = match Remark::of(&splitter.text, &fields) {
                Some(Remark::Comment) => self.commented || misfit(),
                Some(Remark::Rule) => under_header || (fields.len() == 1 && self.layout.names.len() > 1),
                Some(Remark::Frame) => true,
                None => under_header && self.delimiter == b'|' && is_short_rule(&splitter.text, &fields),
            };
            if skipped && !self.layout.leaves_out(line) {
                block.remarks.add(line, 1);
            } else if self.by_psql && fields.iter().any(|field| field.of(&splitter.text).ends_with(b"+")) {
                let problem =
                    "a value ends in +, which in psql's tables may mean that it goes on in the next line";
                return Err((
                    line,
                    Error::input(format!("{name}, line {line}: {problem}. Export with psql --csv")),
                ));
            } else {
                let pushed = self.layout.push(&mut block, line, &splitter.text, &fields);
                pushed.map_err(|problem| (line, Error::input(format!("{name}, line {line}: {problem}"))))?;
            }
        }
        block.text = splitter.text;
        Ok(block)
    }
}

/// Whether the first line is a comment that cannot be the header, as the last of a run of them may.
fn opens_with_spare_comment(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    let is_comment =
        |line: &[u8]| line.starts_with(b"##") || Remark::resembled_by(line) == Some(Remark::Comment);
    lines.next().is_some_and(|first| {
        let open_quote = || first.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        is_comment(first)
            && lines.next().is_some_and(|next| {
                is_comment(next) || open_quote() || (first.starts_with(b"##") && next.starts_with(b"#"))
            })
    })
}

fn records_in(text: &Text<'_>, syntax: Syntax) -> Option<usize> {
    if text.ended { Some(text.window.len()) } else { syntax.whole_records(&text.window) }
}

/// The first rows as `delimiter` splits them, up to any that is malformed.
fn head(text: &Text<'_>, delimiter: u8) -> (Vec<Row>, Option<Malformed>) {
    let read = |backslashes| {
        let syntax = Syntax { delimiter, backslashes };
        let whole = &text.window[..records_in(text, syntax).unwrap_or(0)];
        let mut splitter = Splitter::new(whole, text.line, syntax);
        let (mut rows, mut fields) = (Vec::new(), Vec::new());
        while rows.len() < HEAD_ROWS {
            match splitter.next(&mut fields) {
                Ok(Some(line)) => rows.push(Row::new(line, &splitter.text, &fields)),
                Ok(None) => break,
                Err(fault) => return (rows, Some(fault)),
            }
        }
        (rows, None)
    };
    let plain = read(false);
    plain.1.is_some().then(|| read(true)).filter(|escaped| escaped.0.len() > plain.0.len()).unwrap_or(plain)
}

fn malformed(name: &str, columns: &[String], fault: Malformed) -> Error {
    let column = columns.get(fault.field).map_or_else(|| (fault.field + 1).to_string(), quoted);
    Error::input(format!("{name}, line {}, column {column}: {}", fault.line, fault.problem))
}
