//! Integers in few bytes, and in few bits. A reader moves its slice on, and gives `None` where the bytes run out.

use std::ops::Range;

pub(super) fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub(super) fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint((value << 1 ^ value >> 63) as u64, out);
}

pub(super) fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

/// The bits that `value` needs.
pub(super) fn width_of(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()) as usize
}

/// Writes `width` bits for each value, lowest first, and then zeros up to `count` values.
pub(super) fn pack(values: impl Iterator<Item = u64>, width: usize, count: usize, out: &mut Vec<u8>) {
    let (start, len) = (out.len(), (count * width).div_ceil(8));
    out.resize(start + len + 8, 0);
    let (mut words, mut word, mut used) = (out[start..].as_chunks_mut().0.iter_mut(), 0u64, 0);
    let mut put = |word: u64| words.next().map(|place| *place = word.to_le_bytes());
    for value in values {
        word |= value << used;
        used += width;
        if used >= 64 {
            put(word);
            used -= 64;
            word = value >> 1 >> (width - used - 1);
        }
    }
    put(word);
    out.truncate(start + len);
}

/// Fills `out` with the packed values from the number `first` on. Their width is at most 32 bits.
pub(super) fn unpack_into(bytes: &[u8], width: usize, first: usize, out: &mut [u32]) {
    let one_by_one = |first: usize, out: &mut [u32]| {
        let values = unpack(bytes, width, first..first + out.len());
        out.iter_mut().zip(values).for_each(|(place, value)| *place = value as u32);
    };
    let (head, rest) = out.split_at_mut((first.next_multiple_of(8) - first).min(out.len()));
    one_by_one(first, head);
    let first = first + head.len();
    let (aligned, groups) = (bytes.get(first / 8 * width..).unwrap_or_default(), rest.as_chunks_mut().0);
    macro_rules! by_width {
        ($($bits:literal)*) => {
            match width {
                $($bits => unpack_groups::<$bits>(aligned, groups),)*
                _ => 0,
            }
        };
    }
    let done =
        8 * by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    one_by_one(first + done, &mut rest[done..]);
}

/// Eight values take `WIDTH` bytes, so every shift is a constant. Returns how many groups had a word to spare after them.
fn unpack_groups<const WIDTH: usize>(mut bytes: &[u8], groups: &mut [[u32; 8]]) -> usize {
    for (done, group) in groups.iter_mut().enumerate() {
        let Some(window) = bytes.get(..WIDTH + 8) else { return done };
        for (number, place) in group.iter_mut().enumerate() {
            let word = window[number * WIDTH / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            *place = (word >> (number * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
        bytes = &bytes[WIDTH..];
    }
    groups.len()
}

/// Packed values by their numbers. It is quickest if `bytes` goes on past them, and reads zeros past its end.
#[inline(always)]
pub(super) fn unpack(bytes: &[u8], width: usize, numbers: Range<usize>) -> impl Iterator<Item = u64> {
    let mask = u64::MAX.unbounded_shr(64u32.saturating_sub(width as u32));
    numbers.map(move |number| {
        let (at, shift) = (number * width / 8, number * width % 8);
        match bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
            Some(word) if width <= 56 => u64::from_le_bytes(*word) >> shift & mask,
            _ => long_word(bytes, at, shift) & mask,
        }
    })
}

#[inline(never)]
fn long_word(bytes: &[u8], at: usize, shift: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    (u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| padded(rest))) >> shift) as u64
}

/// Fewer than 16 bytes, and then zeros.
#[cold]
pub(super) fn padded(bytes: &[u8]) -> [u8; 16] {
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}
