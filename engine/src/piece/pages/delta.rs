//! Parquet's `DELTA_BINARY_PACKED` encoding, in blocks of one size.

use std::ops::Range;

use super::bits::{pack, put_varint, put_zigzag, unpack, unpack_into, varint, width_of, zigzag};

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

/// Gives `take` the values in `runs`, a few at a time, and returns what follows the last value of the page. The runs are
/// in order, and none is empty. Only the low half of a narrow value counts.
pub(super) fn decode<'a>(
    mut bytes: &'a [u8],
    runs: &[Range<usize>],
    mut take: impl FnMut(&[i64]),
) -> Option<&'a [u8]> {
    let shape = (varint(&mut bytes)?, varint(&mut bytes)?);
    let count = usize::try_from(varint(&mut bytes)?).ok()?;
    if shape != (BLOCK as u64, MINIBLOCKS as u64) || runs.last().is_some_and(|run| run.end > count) {
        return None;
    }
    let (mut wanted, mut last) = (Wanted { runs, passed: 0 }, zigzag(&mut bytes)?);
    wanted.pass(&[last], &mut take);
    let mut values = [0; MINIBLOCK];
    while wanted.passed < count {
        let least = zigzag(&mut bytes)?;
        for width in bytes.split_off(..MINIBLOCKS)?.iter().take((count - wanted.passed).div_ceil(MINIBLOCK)) {
            let steps = Steps { bytes, width: usize::from(*width), least };
            bytes = bytes.get(steps.width * MINIBLOCK / 8..).filter(|_| steps.width <= 64)?;
            match wanted.runs.first() {
                Some(run) if run.start < wanted.passed + MINIBLOCK => {
                    steps.apply(last, &mut values);
                    last = values[MINIBLOCK - 1];
                    wanted.pass(&values, &mut take);
                }
                Some(_) => {
                    last = last.wrapping_add(steps.sum());
                    wanted.passed += MINIBLOCK;
                }
                None => wanted.passed += MINIBLOCK,
            }
        }
    }
    Some(bytes)
}

/// What is still wanted of a page.
struct Wanted<'a> {
    runs: &'a [Range<usize>],
    /// How many values have gone by.
    passed: usize,
}

impl Wanted<'_> {
    /// Gives `take` those of the next values that are wanted.
    fn pass(&mut self, values: &[i64], take: &mut impl FnMut(&[i64])) {
        let (start, end) = (self.passed, self.passed + values.len());
        while let Some((run, later)) = self.runs.split_first().filter(|(run, _)| run.start < end) {
            take(&values[run.start.max(start) - start..run.end.min(end) - start]);
            if run.end > end {
                break;
            }
            self.runs = later;
        }
        self.passed = end;
    }
}

/// One miniblock: each difference is `least` plus a packed excess.
struct Steps<'a> {
    bytes: &'a [u8],
    width: usize,
    least: i64,
}

impl Steps<'_> {
    /// `None` if they take over 32 bits.
    fn short_excesses(&self) -> Option<[u32; MINIBLOCK]> {
        let mut excesses = [0; MINIBLOCK];
        match self.width {
            0 => {}
            1..=32 => unpack_into(self.bytes, self.width, 0, &mut excesses),
            _ => return None,
        }
        Some(excesses)
    }

    fn sum(&self) -> i64 {
        let excess = match self.short_excesses() {
            _ if self.width == 0 => 0,
            Some(excesses) => excesses.iter().copied().map(u64::from).sum(),
            None => unpack(self.bytes, self.width, 0..MINIBLOCK).fold(0, u64::wrapping_add),
        };
        self.least.wrapping_mul(MINIBLOCK as i64).wrapping_add(excess as i64)
    }

    /// Fills `values` with those that follow `last`.
    fn apply(&self, mut last: i64, values: &mut [i64; MINIBLOCK]) {
        let put = |(place, excess): (&mut i64, u64)| *place = self.least.wrapping_add(excess as i64);
        match self.short_excesses() {
            Some(excesses) => values.iter_mut().zip(excesses.iter().copied().map(u64::from)).for_each(put),
            None => values.iter_mut().zip(unpack(self.bytes, self.width, 0..MINIBLOCK)).for_each(put),
        }
        // A loop of its own, since only this addition has to wait for the one before.
        for value in values {
            last = last.wrapping_add(*value);
            *value = last;
        }
    }
}
