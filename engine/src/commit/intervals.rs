//! An interval tree that is built once. It lies in a sorted list, in which the middle of each span is that span's root.

use std::ops::Range;

use bergy_format::{Cell, Datum};

/// Both ends are included.
pub(super) struct Interval {
    /// An open end is `None`, which sorts first.
    low: Option<Datum>,
    high: High,
    label: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum High {
    At(Datum),
    Open,
}

impl High {
    fn reaches(&self, value: Cell<'_>) -> bool {
        match self {
            Self::At(high) => value <= high.cell(),
            Self::Open => true,
        }
    }
}

impl Interval {
    pub fn new(low: Option<Datum>, high: Option<Datum>, label: usize) -> Self {
        Self { low, high: high.map_or(High::Open, High::At), label }
    }
}

pub(super) struct Intervals {
    by_low: Vec<Interval>,
    /// For each root, the highest end in its span.
    highest: Vec<High>,
}

impl Intervals {
    pub fn new(mut by_low: Vec<Interval>) -> Self {
        by_low.sort_unstable_by(|a, b| a.low.cmp(&b.low));
        let mut highest: Vec<_> = by_low.iter().map(|interval| interval.high.clone()).collect();
        raise_roots(&mut highest);
        Self { by_low, highest }
    }

    /// The labels of the intervals that hold one of these sorted values.
    pub fn holding_any(&self, values: &[Cell<'_>]) -> Vec<usize> {
        let mut labels = Vec::new();
        self.search(0..self.by_low.len(), values, &mut labels);
        labels
    }

    fn search(&self, span: Range<usize>, values: &[Cell<'_>], labels: &mut Vec<usize>) {
        if span.is_empty() || values.is_empty() {
            return;
        }
        let root = span.start + span.len() / 2;
        let values = &values[..values.partition_point(|value| self.highest[root].reaches(*value))];
        self.search(span.start..root, values, labels);

        let Interval { low, high, label } = &self.by_low[root];
        let low = low.as_ref().map(Datum::cell);
        let values = &values[values.partition_point(|value| Some(*value) < low)..];
        labels.extend(values.first().filter(|value| high.reaches(**value)).map(|_| *label));
        self.search(root + 1..span.end, values, labels);
    }
}

/// Gives each root the highest end in its span, and returns that of the whole.
fn raise_roots(span: &mut [High]) -> Option<High> {
    let (left, rest) = span.split_at_mut(span.len() / 2);
    let (root, right) = rest.split_first_mut()?;
    *root = raise_roots(left).into_iter().chain(raise_roots(right)).fold(root.clone(), High::max);
    Some(root.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_what_testing_each_interval_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 0..100 {
            let mut end = || (rng.u8(..8) > 0).then(|| rng.i64(0..50));
            let ends: Vec<_> = (0..count).map(|_| (end(), end())).collect();
            let interval = |(label, (low, high)): (usize, &(Option<i64>, Option<i64>))| {
                Interval::new(low.map(Datum::Int), high.map(Datum::Int), label)
            };
            let tree = Intervals::new(ends.iter().enumerate().map(interval).collect());
            let mut values: Vec<_> = (0..count % 4).map(|_| rng.i64(0..50)).collect();
            values.sort_unstable();

            let mut found = tree.holding_any(&values.iter().copied().map(Cell::Int).collect::<Vec<_>>());
            found.sort_unstable();
            let holds_one = |label: &usize| {
                let (low, high) = ends[*label];
                values.iter().any(|value| (low.unwrap_or(0)..=high.unwrap_or(50)).contains(value))
            };
            assert_eq!(found, (0..count).filter(holds_one).collect::<Vec<_>>());
        }
    }
}
