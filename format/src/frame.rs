//! Log frames: a checksum, a length, a header record, and a payload on an 8-byte boundary.

use std::ops::Range;

use bincode::{Decode, Encode};
use roaring::RoaringBitmap;

use crate::record::Definition;
use crate::seal::Record;
use crate::tagged::record;
use crate::{DefinitionId, EntryId, FormatError, TableId, seal};

const PREFIX_BYTES: usize = 8;
/// Every frame starts at a multiple of this.
pub const ALIGNMENT: usize = 8;

record! {
    /// What a frame holds. Readers go by the catalog; this lets a frame be understood without it.
    /// Tags 1 and 2 are kept for the key id and the nonce of an encrypted payload.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Header {
        /// The table.
        pub table: TableId,
        /// The kind of payload.
        pub content: Content,
    }
    tagged {
        /// If the payload is compressed with zstd, its length before that.
        3 => pub raw_len: u16,
    }
}

impl Header {
    /// The header of a payload that is stored as it is.
    pub fn new(table: TableId, content: Content) -> Self {
        Self { table, content, raw_len: 0 }
    }
}

impl Record for Header {}

/// The kinds of payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Content {
    /// An Arrow record batch of this definition, then its key index if the table has a key.
    Rows(DefinitionId),
    /// Deleted positions of this piece.
    Bitmap(EntryId),
    /// A [`Label`] for rows of this definition, sealed under an empty key. No entry names such a frame.
    Label(DefinitionId),
    /// A [`LoggedEdit`](crate::edit::LoggedEdit). It belongs to no table.
    Edit,
}

/// What it takes to read a segment's rows once the catalog is lost.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[bincode(decode_context = "seal::Context")]
pub struct Label {
    /// The table's name at the time.
    pub name: String,
    /// The definition.
    pub definition: Definition,
}

impl Record for Label {
    fn is_sound(&self) -> bool {
        self.definition.is_sound()
    }
}

/// A frame that has passed its checksum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its header.
    pub header: Header,
    /// Its checksum.
    pub checksum: u32,
    /// Where the payload lies, from the frame's start.
    pub payload: Range<usize>,
    /// Its whole length, a multiple of 8.
    pub len: usize,
}

/// Appends a frame to `out`, whose length is a multiple of 8. Returns its checksum.
pub fn write(header: Header, payload: &[u8], out: &mut Vec<u8>) -> u32 {
    let start = out.len();
    out.extend([0; 4]);
    out.extend((payload.len() as u32).to_le_bytes());
    seal::encode(&header, out);
    out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    out.extend(payload);
    out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    let checksum = crc32fast::hash(&out[start + 4..]);
    out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
    checksum
}

/// Checks the frame that `bytes` starts with.
pub fn read(bytes: &[u8]) -> Result<Frame, FormatError> {
    let parse = || {
        let (checksum, rest) = bytes.split_first_chunk()?;
        let (payload_len, rest) = rest.split_first_chunk()?;
        let (header, header_len) = seal::decode::<Header>(rest).ok()?;
        let start = (PREFIX_BYTES + header_len).next_multiple_of(ALIGNMENT);
        let end = start.checked_add(u32::from_le_bytes(*payload_len) as usize)?;
        let len = end.checked_next_multiple_of(ALIGNMENT)?;
        let checksum = u32::from_le_bytes(*checksum);
        (crc32fast::hash(bytes.get(4..len)?) == checksum).then_some(Frame {
            header,
            checksum,
            payload: start..end,
            len,
        })
    };
    parse().ok_or_else(|| FormatError::damaged("a frame fails its checksum"))
}

/// The payload for a set of positions.
pub fn encode_bitmap(positions: &RoaringBitmap) -> Vec<u8> {
    let mut positions = positions.clone();
    positions.optimize();
    let mut bytes = Vec::with_capacity(positions.serialized_size());
    // Writing to a vector cannot fail.
    let _ = positions.serialize_into(&mut bytes);
    bytes
}

/// Reads what [`encode_bitmap`] wrote.
pub fn decode_bitmap(payload: &[u8]) -> Result<RoaringBitmap, FormatError> {
    RoaringBitmap::deserialize_from(payload).map_err(FormatError::damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_has_a_fixed_layout_and_notices_damage() {
        let header = Header::new(TableId(7), Content::Bitmap(EntryId(9)));
        let mut bytes = Vec::new();
        let checksum = write(header, b"abc", &mut bytes);
        assert_eq!(bytes[4..], *b"\x03\0\0\0\x02\x07\x01\x09\0\0\0\0abc\0\0\0\0\0");
        assert_eq!(read(&bytes), Ok(Frame { header, checksum, payload: 16..19, len: 24 }));
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&damaged).is_err() && read(&bytes[..bit / 8]).is_err());
        }
    }
}
