//! A record on disk: a checksum over its key and all that follows, a version byte, and its fields.

use bincode::config::{Config, standard};
use bincode::{Decode, Encode};

use crate::FormatError;

const RECORD_VERSION: u8 = 2;
/// The version of format 1's records, which have no tagged fields.
const UNTAGGED_VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

/// What a decoder knows beside the bytes.
#[derive(Debug)]
pub struct Context {
    /// How deep it is in nested types.
    pub(crate) depth: usize,
    pub(crate) has_tags: bool,
}

/// What can be stored as a record.
pub trait Record: Encode + Decode<Context> {
    /// Whether a writer could have made it. Code that uses a record need not doubt what this checks.
    fn is_sound(&self) -> bool {
        true
    }
}

impl Record for u32 {}
impl Record for String {}

/// The limit keeps a damaged length from becoming a huge allocation.
pub(crate) fn config() -> impl Config {
    standard().with_limit::<{ 64 << 20 }>()
}

/// Appends the version byte and the fields.
pub(crate) fn encode(record: &impl Encode, out: &mut Vec<u8>) {
    out.push(RECORD_VERSION);
    // Writing to a vector cannot fail.
    let _ = bincode::encode_into_std_write(record, out, config());
}

/// Reads what [`encode`] wrote, and says how many bytes that was.
pub(crate) fn decode<T: Record>(bytes: &[u8]) -> Result<(T, usize), FormatError> {
    match bytes.split_first() {
        Some((&version @ (UNTAGGED_VERSION | RECORD_VERSION), fields)) => {
            let context = Context { depth: 0, has_tags: version != UNTAGGED_VERSION };
            bincode::decode_from_slice_with_context(fields, config(), context)
                .map(|(record, used)| (record, used + 1))
                .map_err(|error| FormatError::damaged(format!("a record cannot be decoded ({error})")))
        }
        Some((&newer, _)) if newer > RECORD_VERSION => Err(FormatError::Newer(newer)),
        _ => Err(FormatError::damaged("a record has no version")),
    }
}

fn checksum(key: &[u8], body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

/// A record's version byte and fields, unless [`open`] would refuse them.
pub fn body<T: Record>(record: &T) -> Result<Vec<u8>, FormatError> {
    /// Decoding counts memory, which for a record under this length cannot reach its limit.
    const SURELY_SMALL: usize = 64 << 10;
    let mut body = Vec::with_capacity(128);
    encode(record, &mut body);
    match record.is_sound() && (body.len() < SURELY_SMALL || decode::<T>(&body).is_ok()) {
        true => Ok(body),
        false => Err(FormatError::Invalid("a record is beyond what the format can hold".into())),
    }
}

/// The body of a number, as format 1 wrote it.
pub fn untagged_body(number: u32) -> Vec<u8> {
    let mut body = Vec::new();
    encode(&number, &mut body);
    body[0] = UNTAGGED_VERSION;
    body
}

/// The bytes to store under `key`.
pub fn seal(key: &[u8], record: &impl Encode) -> Vec<u8> {
    let mut body = Vec::with_capacity(128);
    encode(record, &mut body);
    seal_body(key, &body)
}

/// The bytes to store under `key`, for a body that [`check`] returned.
pub fn seal_body(key: &[u8], body: &[u8]) -> Vec<u8> {
    [&checksum(key, body), body].concat()
}

/// Checks the bytes stored under `key`, and returns all but their checksum.
pub fn check<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8], FormatError> {
    match stored.split_first_chunk() {
        Some((sum, body)) if *sum == checksum(key, body) => Ok(body),
        _ => Err(FormatError::damaged("a record fails its checksum")),
    }
}

/// Checks and decodes the bytes stored under `key`.
pub fn open<T: Record>(key: &[u8], stored: &[u8]) -> Result<T, FormatError> {
    let body = check(key, stored)?;
    match decode::<T>(body)? {
        (_, used) if used < body.len() => Err(FormatError::damaged("a record has bytes left over")),
        (record, _) if record.is_sound() => Ok(record),
        _ => Err(FormatError::damaged("a record holds impossible values")),
    }
}

/// Like [`open`], for a type that has only the first fields of the record.
pub fn open_start<T: Record>(key: &[u8], stored: &[u8]) -> Result<T, FormatError> {
    decode(check(key, stored)?).map(|(start, _)| start)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Clock, Head, Tail};
    use crate::{Datum, Field, FieldId, FileKey, Type, Version, keys};

    fn head() -> Head {
        let tail = Some(Tail { segment: FileKey { origin: 1, random: 70_000 }, len: 300 });
        Head { version: Version(251), last_write: Version(250), tail, vacuumed_at: -2, ..Head::default() }
    }

    #[test]
    fn the_byte_layout_is_fixed() {
        let fixed = [251, 251, 0, 250, 0, 0, 1, 1, 252, 0x70, 0x11, 1, 0, 251, 44, 1, 0, 0, 3];
        let of_format_1 = seal_body(keys::HEAD, &[&[1], &fixed[..]].concat());
        assert_eq!(open(keys::HEAD, &of_format_1), Ok(head()));

        let stored = seal(keys::HEAD, &Head { clock: Clock::at(3), ..head() });
        let body = [&[2], &fixed[..], &[1, 3, 6, 6, 0, 0]].concat();
        assert_eq!(stored[4..], body);
        assert_eq!(stored[..4], crc32fast::hash(&[&[0x21][..], &body].concat()).to_le_bytes());

        let ty = Type::Decimal { precision: 9, scale: 2 };
        let field = Field { id: FieldId(3), default: Some(Datum::Decimal(-3)), ..Field::new("é", ty) };
        assert_eq!(seal(b"", &field)[4..], [2, 3, 2, 0xc3, 0xa9, 5, 9, 2, 0, 1, 3, 5]);
    }

    #[test]
    fn any_flipped_bit_or_another_key_is_noticed() {
        let stored = seal(keys::HEAD, &head());
        assert_eq!(open(keys::HEAD, &stored), Ok(head()));
        assert!(open::<Head>(keys::EXPIRED, &stored).is_err());
        for bit in 0..stored.len() * 8 {
            let mut damaged = stored.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(open::<Head>(keys::HEAD, &damaged), Err(FormatError::Damaged(_))));
        }
    }

    #[test]
    fn a_newer_record_is_not_called_damage() {
        assert_eq!(open::<Head>(keys::HEAD, &seal_body(keys::HEAD, &[3, 0])), Err(FormatError::Newer(3)));
    }
}
