//! A record on disk: a checksum over its key and all that follows, a version byte, and its fields.

use bincode::config::{Config, standard};
use bincode::{Decode, Encode};

use crate::FormatError;

const RECORD_VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

/// How deep the decoder is in nested types.
#[derive(Debug, Default)]
pub struct Depth(pub(crate) usize);

/// What can be stored as a record.
pub trait Record: Encode + Decode<Depth> {
    /// Whether a writer could have made it.
    fn is_sound(&self) -> bool {
        true
    }
}

/// The limit keeps a damaged length from becoming a huge allocation.
fn config() -> impl Config {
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
        Some((&RECORD_VERSION, fields)) => {
            bincode::decode_from_slice_with_context(fields, config(), Depth(0))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Head, Tail};
    use crate::{Datum, Field, FieldId, FileKey, Type, Version, keys};

    fn head() -> Head {
        let tail = Some(Tail { segment: FileKey { origin: 1, random: 70_000 }, len: 300 });
        Head { version: Version(251), last_write: Version(250), tail, vacuumed_at: -2, ..Head::default() }
    }

    #[test]
    fn the_byte_layout_is_fixed() {
        let stored = seal(keys::HEAD, &head());
        let body = [1, 251, 251, 0, 250, 0, 0, 1, 1, 252, 0x70, 0x11, 1, 0, 251, 44, 1, 0, 0, 3];
        assert_eq!(stored[4..], body);
        assert_eq!(stored[..4], crc32fast::hash(&[&[0x21][..], &body].concat()).to_le_bytes());

        let ty = Type::Decimal { precision: 9, scale: 2 };
        let field = Field { id: FieldId(3), default: Some(Datum::Decimal(-3)), ..Field::new("é", ty) };
        assert_eq!(seal(b"", &field)[4..], [1, 3, 2, 0xc3, 0xa9, 5, 9, 2, 0, 1, 3, 5]);
    }

    #[test]
    fn any_flipped_bit_or_another_key_is_noticed() {
        let stored = seal(keys::HEAD, &head());
        assert_eq!(open(keys::HEAD, &stored), Ok(head()));
        assert!(open::<Head>(keys::TAGS, &stored).is_err());
        for bit in 0..stored.len() * 8 {
            let mut damaged = stored.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(open::<Head>(keys::HEAD, &damaged), Err(FormatError::Damaged(_))));
        }
    }

    #[test]
    fn a_newer_record_is_not_called_damage() {
        assert_eq!(open::<Head>(keys::HEAD, &seal_body(keys::HEAD, &[2, 0])), Err(FormatError::Newer(2)));
    }
}
