//! Splits delimited text into records and fields, in place.
//!
//! The `csv` crate cannot serve here: it reads `""` as it reads an empty field, takes an unclosed quote
//! to the end of the file without a word, and drops the quotes of `"Big" Joe`. A property test holds
//! this module to that crate's reading of well-formed text.

use memchr::{memchr, memchr3, memrchr2};

use crate::block::{Kind, Span};
use crate::error::quoted;

/// The length of the longest run of whole records at the start of `text`.
pub(crate) fn whole_records(text: &[u8], delimiter: u8) -> Option<usize> {
    // A return at the very end may be half of a line end.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let mut quotes = memchr::memchr_iter(b'"', text).peekable();
    let mut fields = Vec::new();
    let mut end = text.len();
    while let Some(open) = quotes.next() {
        let before = text[..open].iter().rev().find(|&&byte| byte != b' ' || byte == delimiter);
        if before.is_some_and(|&byte| byte != delimiter && byte != b'\n' && byte != b'\r') {
            continue;
        }
        let close = loop {
            match quotes.next() {
                Some(at) if quotes.next_if_eq(&(at + 1)).is_some() => {}
                close => break close,
            }
        };
        match close {
            Some(close) => fields.push((open as u32, close as u32)),
            None => end = open,
        }
    }
    // The last line end outside the quoted fields.
    for (open, close) in fields.into_iter().rev().map(|(open, close)| (open as usize, close as usize)) {
        if let Some(at) = memrchr2(b'\n', b'\r', &text[close..end]) {
            return Some(close + at + 1);
        }
        end = open;
    }
    memrchr2(b'\n', b'\r', &text[..end]).map(|at| at + 1)
}

/// A field that is not well formed.
pub(crate) struct Malformed {
    pub line: u64,
    pub field: usize,
    pub problem: String,
}

pub(crate) struct Splitter {
    /// The input, and after its `end` the fields that had to be unescaped.
    pub text: Vec<u8>,
    end: usize,
    at: usize,
    line: u64,
    delimiter: u8,
}

impl Splitter {
    /// `text` holds whole records, of which the first starts on `line`.
    pub fn new(mut text: Vec<u8>, line: u64, delimiter: u8) -> Self {
        let end = text.len();
        // These end the last field, and let the search read eight bytes at a time.
        text.reserve_exact(16);
        text.extend([b'\n'; 16]);
        Self { text, end, at: 0, line, delimiter }
    }

    /// Puts the fields of the next record that has any content into `fields`, and returns its line.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Span>) -> Result<Option<u64>, Malformed> {
        while self.at < self.end {
            let line = self.line;
            let mut content = false;
            fields.clear();
            loop {
                let start = self.at;
                let field = if matches!(self.text[start], b'"' | b' ' | b'\\' | b'\t' | 0x1A) {
                    let line = self.line;
                    self.special(&mut content).map_err(|problem| Malformed {
                        line,
                        field: fields.len(),
                        problem,
                    })?
                } else {
                    self.at = self.field_end(start);
                    content |= self.at > start;
                    Span::new(start, self.at, if self.at > start { Kind::Bare } else { Kind::Null })
                };
                fields.push(field);
                self.at += 1;
                if self.text[self.at - 1] != self.delimiter {
                    break;
                }
            }
            self.at += usize::from(self.text[self.at - 1..].starts_with(b"\r\n"));
            self.line += 1;
            if content {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// The next delimiter or line end. Fields are too short for `memchr` to pay for its call.
    #[inline(always)]
    fn field_end(&self, mut at: usize) -> usize {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        while let Some(&word) = self.text[at..].first_chunk() {
            let word = u64::from_le_bytes(word);
            let find = |byte: u8| {
                let diff = word ^ (ONES * u64::from(byte));
                diff.wrapping_sub(ONES) & !diff
            };
            let found = (find(self.delimiter) | find(b'\n') | find(b'\r')) & (ONES << 7);
            if found != 0 {
                return at + found.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        self.end
    }

    /// A field that may be quoted, blank, or the null of database dumps, `\N`.
    fn special(&mut self, content: &mut bool) -> Result<Span, String> {
        let start = self.at;
        let open = start
            + self.text[start..].iter().take_while(|&&byte| byte == b' ' && byte != self.delimiter).count();
        if self.text[open] == b'"' {
            *content = true;
            return self.quoted(open);
        }
        self.at = self.field_end(start);
        let field = self.text[start..self.at].trim_ascii();
        // DOS programs end a file with 0x1A.
        let blank = field.is_empty() || (field == [0x1A] && self.at == self.end);
        *content |= !blank;
        Ok(if blank || field == b"\\N" { Span::NULL } else { Span::new(start, self.at, Kind::Bare) })
    }

    fn quoted(&mut self, open: usize) -> Result<Span, String> {
        let (mut at, mut escaped, line) = (open + 1, false, self.line);
        let close = loop {
            let Some(next) = memchr3(b'"', b'\n', b'\r', &self.text[at..self.end]) else {
                return Err(self.unclosed(open));
            };
            at += next + 1;
            match (self.text[at - 1], self.text[at]) {
                (b'"', b'"') => (at, escaped) = (at + 1, true),
                (b'"', _) => break at - 1,
                (b'\r', b'\n') => {}
                _ => self.line += 1,
            }
        };
        self.at = self.field_end(at);
        if !self.text[at..self.at].trim_ascii().is_empty() {
            // In `"Big" Joe` the quotes are part of the text. Anything less plain is a quoting fault.
            let field = &self.text[open..self.at];
            let simple = self.line == line && memchr(self.delimiter, field).is_none();
            return if simple && (self.delimiter == b'\t' || !field.ends_with(b"\"")) {
                Ok(Span::new(open, self.at, Kind::Bare))
            } else {
                Err(self.unclosed(open))
            };
        }
        if !escaped {
            return Ok(Span::new(open + 1, close, Kind::Quoted));
        }
        let (start, mut from) = (self.text.len(), open + 1);
        while let Some(next) = memchr(b'"', &self.text[from..close]) {
            self.text.extend_from_within(from..=from + next);
            from += next + 2;
        }
        self.text.extend_from_within(from..close);
        Ok(Span::new(start, self.text.len(), Kind::Quoted))
    }

    fn unclosed(&self, open: usize) -> String {
        let rest =
            self.text[open + 1..].split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
        format!(
            "the quote before {} is not closed at the end of its field. Close it, and double any quote inside",
            quoted(rest)
        )
    }
}
