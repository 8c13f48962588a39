//! Keeps control characters in users' text away from the terminal.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

/// `text` on one line, with all that could steer a terminal spelled as a JSON escape.
pub fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => safe.push_str("\\n"),
            '\r' => safe.push_str("\\r"),
            '\t' => safe.push_str("\\t"),
            // The two ranges reorder the text that follows them.
            c if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => {
                let _ = write!(safe, "\\u{:04x}", u32::from(c));
            }
            c => safe.push(c),
        }
    }
    safe
}

/// Writes one line to standard error.
pub fn say(line: impl Display) {
    // One write keeps the line whole beside other processes' lines. Its failure has nowhere to go.
    let _ = io::stderr().write_all((escape(&line.to_string()) + "\n").as_bytes());
}

/// Passes text on, line by line, through [`escape`].
pub struct Escaping<W> {
    out: W,
    line: Vec<u8>,
}

impl<W: Write> Escaping<W> {
    pub fn new(out: W) -> Self {
        Self { out, line: Vec::new() }
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(part);
            if let Some(line) = self.line.strip_suffix(b"\n") {
                writeln!(self.out, "{}", escape(&String::from_utf8_lossy(line)))?;
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    /// An unfinished line stays behind, since it may end in half a character.
    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_character_split_between_writes_is_escaped() {
        let mut out = Escaping::new(Vec::new());
        for byte in "é\u{9b}\u{1b}[2J\nnext\n".bytes() {
            out.write_all(&[byte]).unwrap();
        }
        assert_eq!(String::from_utf8(out.out).unwrap(), "é\\u009b\\u001b[2J\nnext\n");
    }
}
