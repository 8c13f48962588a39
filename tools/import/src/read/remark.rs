//! Lines of delimited text that are not rows: comments, and what database shells print around a result.

use crate::block::{Kind, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remark {
    /// `# calibrated at noon`. Values such as `#12` and `#fff` have no space after the sign.
    Comment,
    /// `----+------`
    Rule,
    /// `(3 rows)`, or the fence of a Markdown code block.
    Frame,
}

impl Remark {
    /// What a line would be that had this for its only field.
    pub fn resembled_by(field: &[u8]) -> Option<Self> {
        match field.trim_ascii_end() {
            [b'#'] | [b'#', b' ', ..] => Some(Self::Comment),
            [b'`', b'`', b'`', language @ ..] if language.iter().all(u8::is_ascii_alphabetic) => {
                Some(Self::Frame)
            }
            [b'(', inside @ .., b')'] => {
                let digits = inside.iter().take_while(|byte| byte.is_ascii_digit()).count();
                let words = &inside[digits..];
                let words = words.strip_suffix(b" affected").unwrap_or(words);
                (digits > 0 && matches!(words, b" row" | b" rows")).then_some(Self::Frame)
            }
            rule => (is_drawn(rule) && rule.windows(3).any(|three| three == b"---")).then_some(Self::Rule),
        }
    }

    /// What a record is, if it is a remark. Quotes make it data.
    #[inline]
    pub fn of(text: &[u8], record: &[Span]) -> Option<Self> {
        let opening = record.iter().find(|span| span.kind != Kind::Null)?.of(text);
        if !matches!(opening.first(), Some(b'#' | b'(' | b'`' | b'-' | b'+' | b':' | b' ')) {
            return None;
        }
        let mut fields = record.iter().filter(|span| span.kind != Kind::Null);
        let kind = |span: &Span| Self::resembled_by(span.of(text)).filter(|_| span.kind == Kind::Bare);
        match kind(&record[0]) {
            Some(Self::Comment) => Some(Self::Comment),
            Some(Self::Frame) if record.len() == 1 => Some(Self::Frame),
            _ => (fields.clone().all(|span| span.kind == Kind::Bare && is_drawn(span.of(text)))
                && fields.any(|span| kind(span) == Some(Self::Rule)))
            .then_some(Self::Rule),
        }
    }
}

/// Markdown's `|-|:-:|`. Anywhere but under a header, it could be a row.
pub(crate) fn is_short_rule(text: &[u8], record: &[Span]) -> bool {
    let [first, inner @ .., last] = record else { return false };
    let is_dash =
        |span: &Span| span.kind == Kind::Bare && is_drawn(span.of(text)) && span.of(text).contains(&b'-');
    first.kind == Kind::Null && last.kind == Kind::Null && inner.iter().all(is_dash)
}

/// Whether one of the first lines is the `----+----` that psql draws under a header.
pub(crate) fn has_psql_rule(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| *byte == b'\n').take(4).map(<[u8]>::trim_ascii_end);
    lines.any(|line| line.starts_with(b"-") && line.contains(&b'+') && is_drawn(line))
}

fn is_drawn(field: &[u8]) -> bool {
    field.iter().all(|byte| b"-+: ".contains(byte))
}
