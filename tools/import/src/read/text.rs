//! A file's text as UTF-8, a window at a time, with its line numbers.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::encoding::{self, SAMPLE_BYTES};
use super::file::InputFile;
use crate::error::{Error, Result, quoted};
use crate::progress::Meter;
use crate::settings::Settings;

pub(crate) struct Text<'a> {
    name: &'a str,
    settings: &'a Settings,
    source: Box<dyn Read + 'a>,
    /// None while all has been ASCII, which reads the same in every encoding that can be guessed.
    encoding: Option<&'static Encoding>,
    is_guessed: bool,
    /// The bytes at the window's end that are the start of a character.
    partial: usize,
    /// What the user should know of the decoding so far.
    pub warning: Option<String>,
    /// Decoded, and not yet taken.
    pub window: Vec<u8>,
    /// The line that the window starts on.
    pub line: u64,
    pub ended: bool,
}

impl<'a> Text<'a> {
    pub fn open(file: &'a InputFile, settings: &'a Settings, meter: &'a Meter) -> Result<Self> {
        let mut text = Self {
            name: &file.name,
            settings,
            source: file.stream(meter)?,
            encoding: None,
            is_guessed: false,
            partial: 0,
            warning: None,
            window: Vec::new(),
            line: 1,
            ended: false,
        };
        text.read(1024)?;
        let marked = Encoding::for_bom(&text.window);
        let unmarked = || settings.encoding.or_else(|| encoding::unmarked_utf16(&text.window));
        text.encoding = marked.map(|(encoding, _)| encoding).or_else(unmarked);
        text.window.drain(..marked.map_or(0, |(_, length)| length));
        text.decode_from(0);
        Ok(text)
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.encoding.unwrap_or(UTF_8)
    }

    /// Extends the window, by ever more while nothing is taken from it. `unclosed` names what can make
    /// a record run on.
    pub fn fill(&mut self, unclosed: &str) -> Result<()> {
        self.settings.options.check_cancel()?;
        let start = self.window.len();
        if start > self.settings.longest_record {
            return Err(Error::input(format!(
                "{}, line {}: the record that starts {} runs on for over {} MiB. Look for an unclosed \
                 {unclosed} or, if it is that long, raise --memory-limit",
                self.name,
                self.line,
                quoted(&self.window[..100]),
                self.settings.longest_record >> 20
            )));
        }
        let wanted = self.settings.chunk.max(start / 2);
        self.read(wanted)?;
        if self.encoding.is_none() {
            let ascii_end = start + Encoding::ascii_valid_up_to(&self.window[start..]);
            if ascii_end == self.window.len() {
                return Ok(());
            }
            self.guess_encoding(ascii_end)?;
            self.read(wanted)?;
        }
        self.check(start - self.partial)
    }

    fn read(&mut self, bytes: usize) -> Result<()> {
        self.window.reserve_exact(bytes);
        let read = self.source.by_ref().take(bytes as u64).read_to_end(&mut self.window);
        self.ended = read.map_err(|error| Error::io(self.name, error))? < bytes;
        Ok(())
    }

    /// Puts the window's bytes from `at` on back before the source, to be read through the decoder.
    fn decode_from(&mut self, at: usize) {
        let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        self.source = encoding::reader(Cursor::new(self.window.split_off(at)).chain(rest), self.encoding());
        self.ended = false;
    }

    /// Settles the encoding at the file's first byte that is not ASCII, which lies at `at`.
    fn guess_encoding(&mut self, at: usize) -> Result<()> {
        self.read(SAMPLE_BYTES)?;
        let line_start = memchr::memrchr2(b'\n', b'\r', &self.window[..at]).map_or(0, |end| end + 1);
        let end = self.window.len().min(at + SAMPLE_BYTES);
        let guess = encoding::guess(&self.window[line_start..end], self.ended && end == self.window.len());
        if guess != UTF_8 {
            if !encoding::is_latin(guess) {
                return Err(self.misencoded(at, &format!("is not UTF-8, and may be {}", guess.name())));
            }
            self.warning = Some(format!(
                "is not UTF-8, and was read as {}. If its accents come out wrong, name its encoding with \
                 --encoding",
                guess.name().replace("windows", "Windows")
            ));
        }
        self.encoding = Some(guess);
        self.is_guessed = true;
        self.decode_from(at);
        Ok(())
    }

    /// Refuses invalid text in the window from `start` on. The decoder has put U+FFFD in its place.
    fn check(&mut self, start: usize) -> Result<()> {
        let encoding = self.encoding();
        let invalid = || format!("is not valid {}", encoding.name());
        let valid_end = start + Encoding::utf8_valid_up_to(&self.window[start..]);
        let rest = str::from_utf8(&self.window[valid_end..]);
        if rest.is_err_and(|error| self.ended || error.error_len().is_some()) {
            return Err(self.misencoded(valid_end, &invalid()));
        }
        self.partial = self.window.len() - valid_end;
        if encoding == UTF_8 {
            return Ok(());
        }
        // UTF-16 can hold U+FFFD itself. A byte that an encoding leaves unused may also decode to a C1 control.
        let is_unicode = [UTF_16LE, UTF_16BE].contains(&encoding);
        let is_broken = |c: char| c == '\u{fffd}' || (self.is_guessed && ('\u{80}'..='\u{9f}').contains(&c));
        let text = str::from_utf8(&self.window[start..valid_end]).unwrap_or_default();
        match text.find(is_broken).map(|at| start + at) {
            Some(at) if is_unicode => {
                let line = self.line_at(at);
                self.warning
                    .get_or_insert(format!("has a broken character on line {line}, imported as U+FFFD"));
            }
            Some(at) => return Err(self.misencoded(at, &invalid())),
            None => {}
        }
        Ok(())
    }

    fn line_at(&self, at: usize) -> u64 {
        self.line + count_lines(&self.window[..at])
    }

    fn misencoded(&self, at: usize, problem: &str) -> Error {
        Error::input(format!(
            "{}, line {}: the text {problem}. Name its encoding with --encoding, such as windows-1252, \
             windows-1251 or shift_jis",
            self.name,
            self.line_at(at)
        ))
    }

    /// Removes the window's first `bytes`.
    pub fn take(&mut self, bytes: usize) -> Vec<u8> {
        let rest = self.window.split_off(bytes);
        self.line += count_lines(&self.window);
        std::mem::replace(&mut self.window, rest)
    }

    /// Drops whole lines, whatever quotes they hold.
    pub fn skip_lines(&mut self, lines: u64) -> Result<()> {
        while self.line <= lines {
            let mut ends = memchr::memchr2_iter(b'\n', b'\r', &self.window).filter(|&at| {
                self.window[at] == b'\n' || self.window.get(at + 1).map_or(self.ended, |&next| next != b'\n')
            });
            match ends.by_ref().take((lines - self.line) as usize + 1).last() {
                Some(at) => drop(self.take(at + 1)),
                None if self.ended => {
                    self.window.clear();
                    break;
                }
                None => self.fill("line")?,
            }
        }
        Ok(())
    }
}

/// Counts line ends of all three kinds.
pub(crate) fn count_lines(text: &[u8]) -> u64 {
    let returns = memchr::memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + returns.count()) as u64
}
