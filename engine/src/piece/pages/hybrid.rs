//! Parquet's `RLE` encoding: runs of one value, between runs of packed values. It holds nulls and dictionary codes.

use std::ops::Range;

use super::bits::{pack, put_varint, unpack_into, varint};

/// Packed values come in groups of this many.
const GROUP: usize = 8;
/// A shorter run saves less than it costs to break off the packed ones.
const SHORTEST_RUN: usize = 24;

pub(super) fn encode(values: &[u32], width: usize, out: &mut Vec<u8>) {
    let put_packed = |values: &[u32], out: &mut Vec<u8>| {
        if !values.is_empty() {
            let groups = values.len().div_ceil(GROUP);
            put_varint((groups as u64) << 1 | 1, out);
            pack(values.iter().map(|value| u64::from(*value)), width, groups * GROUP, out);
        }
    };
    let (mut written, mut at) = (0, 0);
    while let Some(ahead) = values.get(at..at + SHORTEST_RUN) {
        let value = ahead[0];
        if ahead.iter().fold(0, |differences, other| differences | other ^ value) != 0 {
            at += GROUP;
            continue;
        }
        put_packed(&values[written..at], out);
        let run = values[at..].iter().take_while(|other| **other == value).count();
        put_run(value, run, width, out);
        at += run;
        written = at;
    }
    put_packed(&values[written..], out);
}

pub(super) fn put_run(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    put_varint((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Whether the first `count` values are all 1, in one run. The width is one bit.
pub(super) fn is_all_ones(mut bytes: &[u8], count: usize) -> bool {
    varint(&mut bytes).is_some_and(|head| head & 1 == 0 && head >> 1 >= count as u64)
        && bytes.first() == Some(&1)
}

/// Replaces `out` with the wanted values.
pub(super) fn decode(mut bytes: &[u8], width: usize, wanted: Range<usize>, out: &mut Vec<u32>) -> Option<()> {
    out.clear();
    let mut start = 0;
    while start < wanted.end && width <= 32 {
        let head = u32::try_from(varint(&mut bytes)?).ok()? as usize;
        let is_packed = head & 1 == 1;
        let count = (head >> 1).checked_mul(if is_packed { GROUP } else { 1 })?;
        let part = wanted.start.saturating_sub(start).min(count)..(wanted.end - start).min(count);
        let (run, rest) = bytes.split_at_checked(if is_packed {
            (head >> 1).checked_mul(width)?
        } else {
            width.div_ceil(8)
        })?;
        if is_packed {
            let done = out.len();
            out.resize(done + part.len(), 0);
            unpack_into(bytes, width, part.start, &mut out[done..]);
        } else {
            let value = run.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte));
            out.resize(out.len() + part.len(), value);
        }
        (bytes, start) = (rest, start.saturating_add(count));
    }
    (out.len() == wanted.len()).then_some(())
}
