//! Bytes to UTF-8: `chardetng` names the encoding, and `encoding_rs_io` decodes it.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_8859_2, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1250, WINDOWS_1252};
use encoding_rs::{ISO_8859_4, ISO_8859_13, WINDOWS_1254, WINDOWS_1257, WINDOWS_1258};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How much text after the first byte that is not ASCII goes into the guess.
pub(super) const SAMPLE_BYTES: usize = 16 << 10;

/// UTF-8 passes as it is, so that the caller can refuse what is invalid in it.
pub(super) fn reader<'a>(bytes: impl Read + 'a, encoding: &'static Encoding) -> Box<dyn Read + 'a> {
    if encoding == UTF_8 {
        return Box::new(bytes);
    }
    Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes))
}

/// `is_last` says that the file ends with the sample, so that no character is cut off.
pub(super) fn guess(sample: &[u8], is_last: bool) -> &'static Encoding {
    // A stray byte in a UTF-8 file is to be reported. The detector would misread all the other lines for it.
    if sample.split(|&byte| byte == b'\n').any(|line| !line.is_ascii() && str::from_utf8(line).is_ok()) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, is_last);
    // A Western domain makes Windows-1252 the answer where a few accents are all that there is to go by.
    let guess = detector.guess(Some(b"uk"), Utf8Detection::Allow);
    // It also takes a lone £ or ½ for part of another script, but such a script would have whole words.
    let has_foreign_word = sample.split(u8::is_ascii).any(|run| run.len() >= 4);
    if guess == UTF_8 || is_latin(guess) || has_foreign_word { guess } else { WINDOWS_1252 }
}

/// A wrong guess among these spoils some accents. Among other scripts it would spoil every word.
pub(super) fn is_latin(encoding: &'static Encoding) -> bool {
    [
        WINDOWS_1250,
        WINDOWS_1252,
        WINDOWS_1254,
        WINDOWS_1257,
        WINDOWS_1258,
        ISO_8859_2,
        ISO_8859_4,
        ISO_8859_13,
    ]
    .contains(&encoding)
}

/// The detector does not know UTF-16, which is the only encoding that puts a zero byte in a header.
pub(super) fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let zero = head.iter().take_while(|&&byte| byte != b'\n').position(|&byte| byte == 0)?;
    Some(if zero % 2 == 1 { UTF_16LE } else { UTF_16BE })
}
