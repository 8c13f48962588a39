//! Comparing whole columns. Integers, dates and decimals get loops that the compiler can vectorise.

use arrow_buffer::BooleanBuffer;
use bergy_format::{Cell, Column, Values};

use super::Comparison;

impl Comparison {
    /// What it says of null rows means nothing.
    pub(super) fn against(self, column: &Column<'_>, bound: Cell<'_>) -> BooleanBuffer {
        match (column.values, bound) {
            (Values::I32(all), Cell::Int(bound)) if let Ok(bound) = i32::try_from(bound) => {
                self.each(all, &[bound; WORD], 0)
            }
            (Values::I64(all), Cell::Int(bound)) if self == Self::Equal => equal_words(all, bound),
            (Values::I64(all), Cell::Int(bound)) => self.each(all, &[bound; WORD], 0),
            (Values::I128(all), Cell::Decimal(bound)) => self.each(all, &[bound; WORD], 0),
            _ => column.test(|cell| self.accepts(cell.cmp(&bound))),
        }
    }

    /// What it says of rows with a null means nothing.
    pub(super) fn between(self, a: &Column<'_>, b: &Column<'_>) -> BooleanBuffer {
        match (a.values, b.values) {
            (Values::I32(a), Values::I32(b)) => self.each(a, b, WORD),
            (Values::I64(a), Values::I64(b)) => self.each(a, b, WORD),
            (Values::I128(a), Values::I128(b)) => self.each(a, b, WORD),
            _ => BooleanBuffer::collect_bool(a.rows, |row| self.accepts(a.get(row).cmp(&b.get(row)))),
        }
    }

    /// The right side moves on by `step` for each word of results.
    fn each<T: Ord>(self, left: &[T], right: &[T], step: usize) -> BooleanBuffer {
        match self {
            Self::Equal => words(left, right, step, T::eq),
            Self::NotEqual => words(left, right, step, T::ne),
            Self::Less => words(left, right, step, T::lt),
            Self::LessOrEqual => words(left, right, step, T::le),
            Self::Greater => words(left, right, step, T::gt),
            Self::GreaterOrEqual => words(left, right, step, T::ge),
        }
    }
}

const WORD: usize = u64::BITS as usize;

/// Most rows differ from a wanted value in their low half, and every processor compares four such halves at once.
fn equal_words(all: &[i64], wanted: i64) -> BooleanBuffer {
    let word =
        |values: &[i64]| match values.iter().fold(false, |any, value| any | (*value as i32 == wanted as i32))
        {
            true => word(values, &[wanted; WORD], i64::eq),
            false => 0,
        };
    BooleanBuffer::new(all.chunks(WORD).map(word).collect::<Vec<u64>>().into(), 0, all.len())
}

fn words<T>(left: &[T], right: &[T], step: usize, test: impl Fn(&T, &T) -> bool) -> BooleanBuffer {
    let word = |(number, left): (usize, &[T])| word(left, &right[number * step..], &test);
    BooleanBuffer::new(left.chunks(WORD).enumerate().map(word).collect::<Vec<u64>>().into(), 0, left.len())
}

/// The results for up to a word of rows.
#[inline(always)]
fn word<T>(left: &[T], right: &[T], test: impl Fn(&T, &T) -> bool) -> u64 {
    let mut flags = [0; WORD];
    for (flag, (a, b)) in flags.iter_mut().zip(left.iter().zip(right)) {
        *flag = u8::from(test(a, b));
    }
    // The product gathers the lowest bit of each byte in its top byte.
    let byte = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |word, flags| word << 8 | byte(flags)).to_le()
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, Decimal128Array, Int32Array, Int64Array};

    use super::*;

    #[test]
    fn the_quick_loops_agree_with_the_order_of_values() {
        use Comparison::*;
        let mut rng = fastrand::Rng::with_seed(1);
        for (rows, kind) in
            [0, 1, 63, 64, 65, 200].into_iter().flat_map(|rows| (0..3).map(move |kind| (rows, kind)))
        {
            let [a, b] = [(); 2].map(|()| -> ArrayRef {
                let values = (0..rows).map(|_| rng.i32(-2..3));
                match kind {
                    0 => std::sync::Arc::new(Int32Array::from_iter_values(values)),
                    1 => std::sync::Arc::new(Int64Array::from_iter_values(values.map(i64::from))),
                    _ => std::sync::Arc::new(Decimal128Array::from_iter_values(values.map(i128::from))),
                }
            });
            let a = Column::of(&a).unwrap();
            let b = Column::of(&b).unwrap();
            for comparison in [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] {
                let expected = a.iter().zip(b.iter()).map(|(a, b)| comparison.accepts(a.cmp(&b)));
                assert!(comparison.between(&a, &b).iter().eq(expected));
                for bound in
                    [0, 1 << 32].map(|n| if kind == 2 { Cell::Decimal(n.into()) } else { Cell::Int(n) })
                {
                    let expected = a.iter().map(|a| comparison.accepts(a.cmp(&Some(bound))));
                    assert!(comparison.against(&a, bound).iter().eq(expected));
                }
            }
        }
    }
}
