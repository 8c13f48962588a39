//! Single values, read from text. Nothing here depends on the machine's locale or time zone.

pub(crate) mod moment;
pub(crate) mod number;

use std::sync::Arc;

use chrono::format::Item;

/// The decimal mark. The other of the two may separate thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Point,
    Comma,
}

/// How to read a date such as 03/04/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

/// What is known of how a column writes its values.
#[derive(Clone, Default)]
pub(crate) struct Spelling {
    pub mark: Option<Mark>,
    pub order: Option<Order>,
    pub date_format: Option<Arc<[Item<'static>]>>,
}

/// Whether `text` stands for a missing value, in a column that is not text.
#[inline]
pub(crate) fn is_missing(text: &[u8]) -> bool {
    match text {
        b"" | b"-" | b"--" | b"#N/A" | b"<NA>" | b"(null)" | b"\\N" => true,
        [b'n' | b'N', _, ..] if text.len() <= 4 => ["na", "n/a", "n.a.", "nat", "null", "none", "nil"]
            .iter()
            .any(|it| text.eq_ignore_ascii_case(it.as_bytes())),
        _ => false,
    }
}

/// The spellings that make a new column boolean.
pub(crate) fn boolean(text: &[u8]) -> Option<bool> {
    let is = |word: &[u8]| text.eq_ignore_ascii_case(word);
    if is(b"true") { Some(true) } else { is(b"false").then_some(false) }
}

/// The spellings that a column known to be boolean takes.
pub(crate) fn flag(text: &[u8]) -> Option<bool> {
    let is = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    boolean(text).or_else(|| {
        if is(["1", "t", "y", "yes", "on"]) {
            Some(true)
        } else {
            is(["0", "f", "n", "no", "off"]).then_some(false)
        }
    })
}

fn without_hex_prefix(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"0x").or(text.strip_prefix(b"\\x")).unwrap_or(text)
}

/// Appends the bytes that `text` gives in hexadecimal, after an optional `0x` or `\x`.
pub(crate) fn unhex(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    for pair in without_hex_prefix(text).chunks(2) {
        out.push((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    }
    Some(())
}

/// Appends the bytes of a UUID, which may have the prefix of hexadecimal too.
pub(crate) fn uuid(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    out.extend(bergy_format::parse_uuid(str::from_utf8(without_hex_prefix(text)).ok()?)?);
    Some(())
}
