//! Splits delimited text into records and fields.
//!
//! `csv-core` parses, and accepts any text. So each field is held against the bytes that it came from, which
//! show what the parser does not tell: whether the field was quoted, and whether that quote was closed.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr2, memrchr2};

use super::text::count_lines;
use crate::block::{Kind, Span};
use crate::error::quoted;

/// A wider record takes several calls of the parser.
const FIELDS_AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub delimiter: u8,
    /// Between quotes, a backslash escapes the next character.
    pub backslashes: bool,
}

impl Syntax {
    fn escape(self) -> u8 {
        if self.backslashes { b'\\' } else { b'"' }
    }

    /// The length of the longest run of whole records at the start of `text`. One thread cuts the input for
    /// all the others, so this looks only at the quotes.
    pub fn whole_records(self, text: &[u8]) -> Option<usize> {
        // A return at the very end may be half of a line end.
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let (mut fields, mut at, mut end) = (Vec::new(), 0, text.len());
        while let Some(open) = memchr::memchr(b'"', &text[at..]).map(|found| at + found) {
            at = open + 1;
            let before = text[..open].iter().rev().find(|&&byte| byte != b' ' || byte == self.delimiter);
            if before.is_some_and(|&byte| byte != self.delimiter && !is_line_end(byte)) {
                continue;
            }
            let Some(length) = self.closing_quote(&text[at..]) else {
                end = open;
                break;
            };
            at += length + 1;
            fields.push((open as u32, at as u32));
        }
        // The last line end outside the quoted fields.
        for (open, after) in fields.into_iter().rev().map(|(open, after)| (open as usize, after as usize)) {
            if let Some(at) = memrchr2(b'\n', b'\r', &text[after..end]) {
                return Some(after + at + 1);
            }
            end = open;
        }
        memrchr2(b'\n', b'\r', &text[..end]).map(|at| at + 1)
    }

    /// The first quote that is neither doubled nor escaped, in the text after an opening one.
    fn closing_quote(self, text: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            at += memchr2(b'"', self.escape(), text.get(at..)?)?;
            if text[at] == b'"' && text.get(at + 1) != Some(&b'"') {
                return Some(at);
            }
            at += 2;
        }
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// A field that is not well formed.
pub(crate) struct Malformed {
    pub line: u64,
    pub field: usize,
    pub problem: String,
}

pub(crate) struct Splitter<'a> {
    /// The fields, without their quotes.
    pub text: Vec<u8>,
    written: usize,
    rest: &'a [u8],
    line: u64,
    syntax: Syntax,
    reader: Reader,
    ends: [usize; FIELDS_AT_ONCE + 1],
    /// Whether the record has more than blanks so far.
    content: bool,
}

impl<'a> Splitter<'a> {
    /// `input` holds whole records, of which the first starts on `line`.
    pub fn new(input: &'a [u8], line: u64, syntax: Syntax) -> Self {
        let escape = syntax.backslashes.then_some(b'\\');
        let mut reader = ReaderBuilder::new().delimiter(syntax.delimiter).escape(escape).build();
        // It would drop a U+FEFF from its first input, and a chunk may start in the middle of a file.
        reader.read_field(b"\n", &mut [0]);
        let (text, ends) = (vec![0; input.len() + 1], [0; FIELDS_AT_ONCE + 1]);
        Self { text, written: 0, rest: input, line, syntax, reader, ends, content: false }
    }

    /// Puts the fields of the next record that has any content into `fields`, and returns its line.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Span>) -> Result<Option<u64>, Malformed> {
        loop {
            while let [end @ (b'\n' | b'\r'), rest @ ..] = self.rest {
                self.line += u64::from(*end == b'\n' || !rest.starts_with(b"\n"));
                self.rest = rest;
            }
            if self.rest.is_empty() {
                return Ok(None);
            }
            let line = self.line;
            self.record(fields).map_err(|problem| Malformed {
                line: self.line,
                field: fields.len(),
                problem,
            })?;
            if std::mem::take(&mut self.content) {
                return Ok(Some(line));
            }
        }
    }

    /// Reads up to the line end.
    #[inline]
    fn record(&mut self, fields: &mut Vec<Span>) -> Result<(), String> {
        fields.clear();
        let (mut origin, mut at_once) = (self.written, FIELDS_AT_ONCE);
        'parse: loop {
            let (result, _, written, mut count) =
                self.reader.read_record(self.rest, &mut self.text[self.written..], &mut self.ends[..at_once]);
            if result == ReadRecordResult::InputEmpty {
                self.ends[count] = self.written + written - origin;
                count += 1;
            }
            let (mut rest, mut start) = (self.rest, self.written);
            for index in 0..count {
                let end = origin + self.ends[index];
                let mut span = Span::new(start, end, Kind::Bare);
                if rest.first().is_some_and(|&byte| byte > b'"' && byte != b'\\') && end > start {
                    (rest, self.content) = (&rest[end - start..], true);
                } else {
                    self.rest = rest;
                    if self.skip_to_quote() {
                        // The parser takes a quote after spaces for text, so it starts again from there.
                        self.reader.reset();
                        (self.written, origin, at_once) = (start, start, 1);
                        continue 'parse;
                    }
                    span = if rest.starts_with(b"\"") { self.quoted(span)? } else { self.bare(span) };
                    rest = self.rest;
                }
                fields.push(span);
                start = end;
                match rest {
                    [delimiter, after @ ..] if *delimiter == self.syntax.delimiter => rest = after,
                    _ => {
                        (self.rest, self.written) = (rest, end);
                        return Ok(());
                    }
                }
            }
            (self.rest, self.written) = (rest, start);
        }
    }

    fn skip_to_quote(&mut self) -> bool {
        let spaces =
            self.rest.iter().take_while(|&&byte| byte == b' ' && byte != self.syntax.delimiter).count();
        let found = spaces > 0 && self.rest.get(spaces) == Some(&b'"');
        if found {
            self.rest = &self.rest[spaces..];
        }
        found
    }

    /// A field without quotes. It is null if it is blank, or the null of database dumps, `\N`.
    fn bare(&mut self, span: Span) -> Span {
        let (raw, rest) = self.rest.split_at((span.end - span.start) as usize);
        self.rest = rest;
        let field = raw.trim_ascii();
        // DOS programs end a file with 0x1A.
        let blank = field.is_empty() || (field == [0x1A] && rest.is_empty());
        self.content |= !blank;
        if blank || field == b"\\N" { Span::NULL } else { span }
    }

    fn quoted(&mut self, span: Span) -> Result<Span, String> {
        let (raw, delimiter) = (self.rest, self.syntax.delimiter);
        let unclosed = || {
            format!(
                "the quote before {} is not closed at the end of its field. Close it, and double any quote inside",
                quoted(raw[1..].split(|&byte| is_line_end(byte)).next().unwrap_or_default())
            )
        };
        let close = 1 + self.syntax.closing_quote(&raw[1..]).ok_or_else(unclosed)?;
        let after =
            raw[close + 1..].iter().take_while(|&&byte| byte != delimiter && !is_line_end(byte)).count();
        let (field, rest) = raw.split_at(close + 1 + after);
        let lines = memchr2(b'\n', b'\r', field).map_or(0, |_| count_lines(field));
        (self.rest, self.content) = (rest, true);
        if field[close + 1..].trim_ascii().is_empty() {
            self.check_escapes(&field[1..close])?;
            self.line += lines;
            return Ok(Span { end: span.end - after as u32, kind: Kind::Quoted, ..span });
        }
        // In `"Big" Joe` the quotes are part of the text. Anything less plain is a quoting fault.
        let plain = lines == 0 && !field.contains(&delimiter) && field[close - 1] != b'\\';
        if plain && (delimiter == b'\t' || !field.ends_with(b"\"")) {
            // This goes after the room that the parser writes to.
            Ok(Span::push(&mut self.text, field, Kind::Bare))
        } else {
            Err(unclosed())
        }
    }

    /// Programs disagree on `\n` and its like: a line break, an `n`, or both characters.
    fn check_escapes(&self, inside: &[u8]) -> Result<(), String> {
        let mut bytes = inside.iter().copied();
        while self.syntax.backslashes && bytes.any(|byte| byte == b'\\') {
            if !bytes.next().is_some_and(|byte| b"\"\\'\r\n".contains(&byte) || byte == self.syntax.delimiter)
            {
                return Err(format!(
                    "the file escapes quotes with a backslash, and {} has one before another character. Double \
                     that backslash, or export the file with its quotes doubled",
                    quoted(inside)
                ));
            }
        }
        Ok(())
    }
}
