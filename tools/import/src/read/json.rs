//! JSON arrays and JSON Lines, cut into records that are parsed apart.

use std::ops::Range;
use std::sync::Arc;

use super::text::{Text, count_lines};
use super::{Emit, Piece};
use crate::error::{Error, Result, quoted};
use crate::nested::{MOST_KEYS, Objects, Refusal};

/// Bounds a block's cells where each record brings keys of its own.
const BLOCK_ROWS: usize = 2048;

/// Whether text that has no telling name is JSON. A CSV header may start with a bracket too.
pub(crate) fn resembles(head: &[u8]) -> bool {
    let mut rest = head.trim_ascii_start();
    while is_remark(rest) {
        rest = rest[rest.iter().take_while(|&&byte| byte != b'\n').count()..].trim_ascii_start();
    }
    let mut tokens = rest.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (tokens.next(), tokens.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']' | b'[' | b'"'))
    )
}

/// A comment, or the fence of a Markdown code block. Either runs to the end of its line.
fn is_remark(text: &[u8]) -> bool {
    text.starts_with(b"//") || text.starts_with(b"```")
}

pub(crate) fn read(name: &Arc<str>, text: &mut Text<'_>, emit: Emit<'_>) -> Result<()> {
    let mut in_array = false;
    while !text.ended {
        text.fill("quote or bracket")?;
        let (records, bytes) = cut(text, &mut in_array)
            .map_err(|(line, problem)| Error::input(format!("{name}, line {line}: {problem}")))?;
        let chunk = Arc::new(text.take(bytes));
        for records in records.chunks(BLOCK_ROWS) {
            let (name, chunk, records) = (Arc::clone(name), Arc::clone(&chunk), records.to_vec());
            emit(Box::new(move || parse(&name, &chunk, &records)))?;
        }
    }
    if in_array {
        return Err(Error::damaged(
            name,
            format_args!("it ends on line {} inside its JSON array", text.line),
        ));
    }
    Ok(())
}

/// A record's line, and its place in the window.
type Record = (u64, Range<usize>);

/// Finds the window's whole records, and how many bytes they take.
fn cut(text: &Text<'_>, in_array: &mut bool) -> Result<(Vec<Record>, usize), (u64, String)> {
    // A return at the very end may be half of a line end.
    let window = text.window.strip_suffix(b"\r").unwrap_or(&text.window);
    let (mut records, mut at, mut line, mut counted) = (Vec::new(), 0, text.line, 0);
    while let Some(&byte) = window.get(at) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b',' => at += 1,
            b'[' if !*in_array => (*in_array, at) = (true, at + 1),
            b']' if *in_array => (*in_array, at) = (false, at + 1),
            _ => {
                line += count_lines(&window[counted..at]);
                counted = at;
                let rest = &window[at..];
                let start =
                    || quoted(rest.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default());
                if byte != b'{' {
                    let end = memchr::memchr2(b'\n', b'\r', rest);
                    if matches!(byte, b'/' | b'`') && end.is_none() && !text.ended {
                        break;
                    }
                    // A row may follow a fence on its line, and must not vanish with it.
                    let remark = &rest[..end.unwrap_or(rest.len())];
                    if is_remark(remark) && (byte == b'/' || !remark.contains(&b'{')) {
                        at += remark.len();
                        continue;
                    }
                    let problem =
                        "is not a JSON object. Write each row as {\"column\": value}, or pass --format";
                    return Err((line, format!("{} {problem}", start())));
                }
                match object_length(rest) {
                    Some(length) => records.push((line, at..at + length)),
                    None if text.ended => {
                        let problem = "is never closed. The file is truncated, or lacks a quote or a bracket";
                        return Err((line, format!("the object that starts {} {problem}", start())));
                    }
                    None => break,
                }
                at = records.last().map_or(at, |(_, record)| record.end);
            }
        }
    }
    Ok((records, at))
}

fn object_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0usize, 0);
    loop {
        match text.get(at)? {
            b'"' => at += string_length(&text[at..])? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// With both quotes.
fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

fn parse(name: &str, chunk: &[u8], records: &[Record]) -> Result<Piece> {
    let mut objects = Objects::default();
    for (line, range) in records {
        let record = &chunk[range.clone()];
        let pushed = match objects.push(record, *line) {
            Err(Refusal::Syntax(_)) => objects.push(&quote_non_finite(record), *line),
            pushed => pushed,
        };
        pushed.map_err(|refusal| {
            Error::input(match refusal {
                Refusal::Syntax(error) => {
                    let within = error.line().saturating_sub(1);
                    let shown = record.split(|&byte| byte == b'\n').nth(within).unwrap_or(record);
                    let near = shown.get(error.column().saturating_sub(30)..).unwrap_or(shown).trim_ascii();
                    let message = error.to_string();
                    let cause = message.split(" at line ").next().unwrap_or_default();
                    format!(
                        "{name}, line {}: invalid JSON ({cause}) near {}",
                        line + within as u64,
                        quoted(near)
                    )
                }
                Refusal::Repeated(key) => {
                    format!("{name}, line {line}: the key {} appears twice", quoted(key))
                }
                Refusal::TooManyKeys => {
                    format!("{name}, line {line}: the rows have over {MOST_KEYS} different keys")
                }
            })
        })?;
    }
    Ok(Piece::Cells(objects.finish()))
}

/// Python writes `NaN` and `Infinity` bare, which JSON does not allow. As strings they read as floats.
fn quote_non_finite(mut record: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(record.len());
    while let Some(&byte) = record.first() {
        let word = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter().find(|word| record.starts_with(word));
        let length = match word {
            Some(word) => word.len(),
            None if byte == b'"' => string_length(record).unwrap_or(record.len()),
            None => 1,
        };
        out.extend(word.map(|_| b'"'));
        out.extend_from_slice(&record[..length]);
        out.extend(word.map(|_| b'"'));
        record = &record[length..];
    }
    out
}
