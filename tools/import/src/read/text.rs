//! A file's text as UTF-8, a window at a time, with its line numbers.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::file::InputFile;
use crate::error::{Error, Result, quoted};
use crate::options::Settings;
use crate::progress::Meter;

pub(crate) struct Text<'a> {
    name: &'a str,
    settings: &'a Settings,
    source: Box<dyn Read + 'a>,
    /// None while all has been ASCII, which reads the same in UTF-8 and in Windows-1252.
    decoder: Option<Decoder>,
    started: bool,
    /// Decoded, and not yet taken.
    pub window: Vec<u8>,
    /// The line that the window starts on.
    pub line: u64,
    pub ended: bool,
}

impl<'a> Text<'a> {
    pub fn open(file: &'a InputFile, settings: &'a Settings, meter: &'a Meter) -> Result<Self> {
        let (name, source) = (file.name.as_str(), file.stream(meter)?);
        Ok(Self {
            name,
            settings,
            source,
            decoder: None,
            started: false,
            window: Vec::new(),
            line: 1,
            ended: false,
        })
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.decoder.as_ref().map_or(UTF_8, Decoder::encoding)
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
        self.window.reserve_exact(wanted + 4);
        self.read(wanted)?;
        // The encoding is judged by whole characters, so the first of them must not be cut.
        if !self.ended && self.window.last().is_some_and(|byte| !byte.is_ascii()) {
            self.read(4)?;
        }
        if !std::mem::replace(&mut self.started, true) {
            let marked = Encoding::for_bom(&self.window).map(|(encoding, _)| encoding);
            let known = marked.or(self.settings.encoding).or_else(|| unmarked_utf16(&self.window));
            self.decoder = known.map(Encoding::new_decoder_with_bom_removal);
        }
        if self.decoder.is_none() && self.window[start..].is_ascii() {
            return Ok(());
        }
        self.decode(start)
    }

    fn read(&mut self, bytes: usize) -> Result<()> {
        let read = self.source.by_ref().take(bytes as u64).read_to_end(&mut self.window);
        self.ended = read.map_err(|error| Error::io(self.name, error))? < bytes;
        Ok(())
    }

    /// Whether the text is read as Windows-1252 only because it is not UTF-8.
    pub fn is_guessed(&self) -> bool {
        self.encoding() == WINDOWS_1252 && self.settings.encoding.is_none()
    }

    fn decode(&mut self, start: usize) -> Result<()> {
        let raw = self.window.split_off(start);
        let decoder = self.decoder.get_or_insert_with(|| {
            if resembles_utf8(&raw) { UTF_8 } else { WINDOWS_1252 }.new_decoder_without_bom_handling()
        });
        let guessed = decoder.encoding() == WINDOWS_1252 && self.settings.encoding.is_none();
        if guessed && (resembles_utf8(&raw) || !resembles_western(&raw)) {
            self.window.extend(raw.iter().take_while(|byte| byte.is_ascii()));
            return Err(self.misencoded("is neither all UTF-8 nor all Windows-1252"));
        }
        let room = decoder.max_utf8_buffer_length_without_replacement(raw.len()).unwrap_or(0);
        self.window.resize(start + room, 0);
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(&raw, &mut self.window[start..], self.ended);
        self.window.truncate(start + written);
        match result {
            DecoderResult::InputEmpty => Ok(()),
            _ => Err(self.misencoded(&format!("is not valid {}", self.encoding().name()))),
        }
    }

    /// The fault lies at the window's end.
    fn misencoded(&self, problem: &str) -> Error {
        let line = self.line + count_lines(&self.window);
        Error::input(format!(
            "{}, line {line}: the text {problem}. Name its encoding with --encoding, such as windows-1252, \
             windows-1251 or shift_jis",
            self.name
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

/// Delimiters, digits and line ends put a zero in every other byte of UTF-16.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let head = &head[..head.len().min(1024)];
    let zeros = |from| head.iter().skip(from).step_by(2).filter(|&&byte| byte == 0).count();
    let mostly = |many: usize, few: usize| many * 6 > head.len() && few * 8 < many;
    if mostly(zeros(1), zeros(0)) { Some(UTF_16LE) } else { mostly(zeros(0), zeros(1)).then_some(UTF_16BE) }
}

/// Other encodings form a valid sequence only now and then.
fn resembles_utf8(raw: &[u8]) -> bool {
    let (mut valid, mut invalid) = (0, 0);
    for chunk in raw.utf8_chunks() {
        valid += chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }
    valid > 0 && valid * 4 >= invalid
}

/// Western words have an accent here and there. Other scripts, read as Windows-1252, have nothing else.
fn resembles_western(raw: &[u8]) -> bool {
    let (mut scattered, mut massed) = (0, 0);
    for run in raw.split(u8::is_ascii) {
        if run.len() < 4 { scattered += run.len() } else { massed += run.len() }
    }
    massed <= scattered && !raw.iter().any(|byte| matches!(byte, 0x81 | 0x8D | 0x8F | 0x90 | 0x9D))
}
