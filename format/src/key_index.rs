//! The key index of a piece: one sorted 64-bit entry per row, with 40 bits of hash above 24 of position.

use crate::Cell;

/// Bytes in one entry.
pub const ENTRY_BYTES: usize = 8;
/// One more than the largest hash.
pub const HASHES: u64 = 1 << 40;
const POSITION_BITS: u32 = 24;

/// The hash of a key. `scratch` saves an allocation per row.
pub fn hash<'a>(key: impl IntoIterator<Item = Cell<'a>>, scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    key.into_iter().for_each(|cell| cell.write_key(scratch));
    xxhash_rust::xxh3::xxh3_64(scratch) >> POSITION_BITS
}

/// The entry of one row.
pub fn entry(hash: u64, position: u32) -> u64 {
    hash << POSITION_BITS | u64::from(position)
}

/// The hash in an entry.
pub fn hash_in(entry: u64) -> u64 {
    entry >> POSITION_BITS
}

/// The hash and position of every entry in `bytes`.
pub fn entries(bytes: &[u8]) -> impl Iterator<Item = (u64, u32)> + '_ {
    let entries = bytes.as_chunks::<ENTRY_BYTES>().0.iter().map(|bytes| u64::from_le_bytes(*bytes));
    entries.map(|entry| (hash_in(entry), (entry % (1 << POSITION_BITS)) as u32))
}
