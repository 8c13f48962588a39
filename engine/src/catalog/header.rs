//! The header of redb's file: a byte of flags, the sizes of its regions, and two slots that each hold a commit.

use std::io;

use super::pages::{PAGE, u32_at};

const FLAGS: usize = 9;
/// The flags. This one says which slot has the newest commit.
const PRIMARY: u8 = 1;
const TWO_PHASE: u8 = 4;
/// Readers use the other slot for now.
const UNSYNCED: u8 = 8;

const SLOTS: usize = 64;
const SLOT_BYTES: usize = 128;

/// No checksum covers the flags, and a flipped one would undo a commit. So their byte, which is written whole or
/// not at all, repeats them in the four bits that redb leaves unused.
pub(super) fn seal_flags(header: &mut [u8]) {
    if let Some(flags) = header.get_mut(FLAGS) {
        *flags |= *flags << 4;
    }
}

/// Checks and removes the copy. A header that redb wrote by itself has none.
pub(super) fn open_flags(header: &mut [u8]) -> io::Result<()> {
    let Some(flags) = header.get_mut(FLAGS) else { return Ok(()) };
    let copy = *flags >> 4;
    *flags &= 0xf;
    match copy == 0 || copy == *flags {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidData, "the flags in its header fail their check")),
    }
}

/// The bytes of a header that [`expected_len`] needs.
pub(super) const SIZES_END: usize = 32;

/// The length of the file, when this header was written.
pub(super) fn expected_len(bytes: &[u8]) -> Option<u64> {
    let (header, regions, rest) = (Header::of(bytes)?, u32_at(bytes, 24)?, u64::from(u32_at(bytes, 28)?));
    let last = if rest > 0 { header.region_header + rest } else { 0 };
    header.region.checked_mul(regions.into())?.checked_add(1 + last)?.checked_mul(PAGE)
}

/// Where pages lie, counted in pages.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Header {
    region_header: u64,
    region: u64,
}

impl Header {
    fn of(bytes: &[u8]) -> Option<Self> {
        let region_header = u64::from(u32_at(bytes, 16)?);
        Some(Self { region_header, region: region_header + u64::from(u32_at(bytes, 20)?) })
    }

    /// Also gives the place of each root that redb may go on to read.
    pub fn parse(bytes: &[u8]) -> Option<(Self, impl Iterator<Item = &[u8]>)> {
        // After a commit in one phase, redb checks the trees itself, and may pick either slot.
        let flags = *bytes.get(FLAGS).filter(|flags| *flags & TWO_PHASE != 0)?;
        // A slot has a root for the user's tables, and one for redb's own. Either may be absent.
        let root = |slot: u8, which: usize| {
            let slot = bytes.get(SLOTS + usize::from(slot) * SLOT_BYTES..)?.get(..SLOT_BYTES)?;
            (slot[1 + which] != 0).then(|| &slot[8 + 32 * which..])
        };
        let primary = flags & PRIMARY;
        let previous = root(primary ^ 1, 0).filter(|_| flags & UNSYNCED != 0);
        Some((Self::of(bytes)?, [previous, root(primary, 0), root(primary, 1)].into_iter().flatten()))
    }

    /// A page number has an index in 20 bits, a region in the next 20, and the logarithm of its size at the top.
    pub fn offset_of(self, number: u64) -> u64 {
        const MASK: u64 = (1 << 20) - 1;
        let (region, order) = ((number >> 20) & MASK, number >> 59);
        let index = (number & (MASK >> order)) << order;
        (1 + region * self.region + self.region_header + index).saturating_mul(PAGE)
    }
}
