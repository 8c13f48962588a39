//! The header of a page: Parquet's `PageHeader` in Thrift's compact protocol, with only its required fields.

use parquet::basic::Encoding;

use super::bits::{put_zigzag, zigzag};

/// Starts the next field, a 32-bit integer.
pub(super) const NEXT_INTEGER: u8 = 0x15;
const END: u8 = 0;
const RLE: i64 = 3;
const ENCODINGS: [(Encoding, i64); 4] = [
    (Encoding::PLAIN, 0),
    (Encoding::DELTA_BINARY_PACKED, 5),
    (Encoding::DELTA_LENGTH_BYTE_ARRAY, 6),
    (Encoding::RLE_DICTIONARY, 8),
];

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub is_dictionary: bool,
    /// The size of the body before compression.
    pub raw_bytes: usize,
    pub stored_bytes: usize,
    /// Rows, or a dictionary's entries.
    pub count: usize,
    pub encoding: Encoding,
}

/// The page's type, the byte that starts its inner structure, and the encodings of its levels.
fn shape(is_dictionary: bool) -> (i64, u8, &'static [i64]) {
    if is_dictionary { (2, 0x4c, &[]) } else { (0, 0x2c, &[RLE, RLE]) }
}

impl Header {
    pub fn write(&self, out: &mut Vec<u8>) {
        let put = |values: &[i64], out: &mut Vec<u8>| {
            for value in values {
                out.push(NEXT_INTEGER);
                put_zigzag(*value, out);
            }
        };
        let (kind, inner, levels) = shape(self.is_dictionary);
        let encoding = ENCODINGS.iter().find(|(own, _)| *own == self.encoding).map_or(0, |(_, code)| *code);
        put(&[kind, self.raw_bytes as i64, self.stored_bytes as i64], out);
        out.push(inner);
        put(&[self.count as i64, encoding], out);
        put(levels, out);
        out.extend([END, END]);
    }

    pub fn read(bytes: &mut &[u8], is_dictionary: bool) -> Option<Self> {
        let byte = |bytes: &mut &[u8], expected| (*bytes.split_off_first()? == expected).then_some(());
        let integer = |bytes: &mut &[u8]| byte(bytes, NEXT_INTEGER).and_then(|()| zigzag(bytes));
        let exactly = |bytes: &mut &[u8], expected| (integer(bytes)? == expected).then_some(());
        let size = |bytes: &mut &[u8]| usize::try_from(integer(bytes)?).ok();
        let (kind, inner, levels) = shape(is_dictionary);
        exactly(bytes, kind)?;
        let (raw_bytes, stored_bytes) = (size(bytes)?, size(bytes)?);
        byte(bytes, inner)?;
        let (count, code) = (size(bytes)?, integer(bytes)?);
        let encoding = ENCODINGS.iter().find(|(_, own)| *own == code)?.0;
        levels.iter().try_for_each(|level| exactly(bytes, *level))?;
        *bytes = bytes.strip_prefix(&[END, END])?;
        Some(Self { is_dictionary, raw_bytes, stored_bytes, count, encoding })
    }
}
