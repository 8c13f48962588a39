//! Parquet's `DELTA_BINARY_PACKED` encoding, in blocks of one size.

use super::bits::{pack, put_varint, put_zigzag, unpack, varint, width_of, zigzag};

const MINIBLOCKS: usize = 4;
const MINIBLOCK: usize = 64;
const BLOCK: usize = MINIBLOCKS * MINIBLOCK;

/// The differences of `narrow` values wrap at 32 bits.
pub(super) fn encode(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
    for number in [BLOCK, MINIBLOCKS, values.len()] {
        put_varint(number as u64, out);
    }
    put_zigzag(values.first().copied().unwrap_or(0), out);
    let mut steps = [0; BLOCK];
    for (before, after) in values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let steps = &mut steps[..after.len()];
        for (step, (before, after)) in steps.iter_mut().zip(before.iter().zip(after)) {
            let difference = after.wrapping_sub(*before);
            *step = if narrow { (difference as i32).into() } else { difference };
        }
        let least = steps.iter().copied().min().unwrap_or(0);
        put_zigzag(least, out);
        let widths = out.len();
        out.extend_from_slice(&[0; MINIBLOCKS]);
        for (number, steps) in steps.chunks(MINIBLOCK).enumerate() {
            let excess = steps.iter().map(|step| step.wrapping_sub(least) as u64);
            let width = width_of(excess.clone().fold(0, |all, bits| all | bits));
            out[widths + number] = width as u8;
            pack(excess, width, MINIBLOCK, out);
        }
    }
}

/// Replaces `out` with the first `wanted` values, and returns what follows all of them.
/// Only the low half of a narrow value counts.
pub(super) fn decode<'a>(mut bytes: &'a [u8], wanted: usize, out: &mut Vec<i64>) -> Option<&'a [u8]> {
    let shape = (varint(&mut bytes)?, varint(&mut bytes)?);
    let count = usize::try_from(varint(&mut bytes)?).ok()?;
    if shape != (BLOCK as u64, MINIBLOCKS as u64) || count < wanted {
        return None;
    }
    let (first, mut left) = (zigzag(&mut bytes)?, count.saturating_sub(1));
    out.clear();
    out.reserve(wanted);
    out.extend((wanted > 0).then_some(first));
    while left > 0 {
        let least = zigzag(&mut bytes)?;
        for width in bytes.split_off(..MINIBLOCKS)?.iter().take(left.div_ceil(MINIBLOCK)) {
            let (width, steps) = (usize::from(*width), MINIBLOCK.min(wanted - out.len()));
            // The closure's own copy stays in a register.
            let mut value = out.last().copied().unwrap_or(0);
            let add = move |excess: u64| {
                value = value.wrapping_add(least.wrapping_add(excess as i64));
                value
            };
            match width {
                0 => out.extend(std::iter::repeat_n(0, steps).map(add)),
                1..=64 => out.extend(unpack(bytes, width, 0..steps).map(add)),
                _ => return None,
            }
            bytes = bytes.get(width * MINIBLOCK / 8..)?;
        }
        left = left.saturating_sub(BLOCK);
    }
    Some(bytes)
}
