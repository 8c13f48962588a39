//! The row ids of a rewritten file, as runs of consecutive ones. Its footer lists them if they are few, so that following
//! rows through a compaction costs as much as the gaps between them, and not as much as the rows.

use std::ops::Range;

use bergy_format::limits;

/// The footer key of the list: each run's first id and length with `+` between, and commas between the runs.
pub(super) const ID_RUNS: &str = "bergy.row-id-runs";
/// Every reader of the file pays for the size of its footer.
const MOST_RUNS: usize = 16 << 10;
const LEAST_ROWS_PER_RUN: usize = 16;

/// Rows at consecutive positions that have consecutive ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IdRun {
    pub positions: Range<u32>,
    pub first_id: u64,
}

impl IdRun {
    pub fn ids(&self) -> Range<u64> {
        self.first_id..self.first_id + self.positions.len() as u64
    }
}

/// Gathers the runs of a file as it is written. It gives up once they are too many.
pub(super) struct RunCollector(Option<Vec<Range<u64>>>);

impl RunCollector {
    pub fn new() -> Self {
        Self(Some(Vec::new()))
    }

    pub fn add(&mut self, ids: &[i64]) {
        for run in ids.chunk_by(|a, b| a.wrapping_add(1) == *b) {
            let Some(runs) = &mut self.0 else { return };
            let ids = run[0] as u64..(run[0] as u64).saturating_add(run.len() as u64);
            match runs.last_mut() {
                Some(last) if last.end == ids.start => last.end = ids.end,
                _ => runs.push(ids),
            }
            self.0.take_if(|runs| runs.len() > MOST_RUNS);
        }
    }

    /// The footer's list, if it is worth having for so many rows.
    pub fn text(&self, rows: usize) -> Option<String> {
        let runs = self.0.as_ref().filter(|runs| (1..=rows / LEAST_ROWS_PER_RUN).contains(&runs.len()))?;
        Some(
            runs.iter()
                .map(|ids| format!("{}+{}", ids.start, ids.end - ids.start))
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

/// `None` unless the list covers exactly so many rows. The column of ids then serves.
pub(super) fn parse(text: &str, rows: u32) -> Option<Vec<IdRun>> {
    let mut end = 0u32;
    let run = |text: &str| {
        let (first_id, len) = text.split_once('+')?;
        let first_id = first_id.parse().ok().filter(|id| *id < u64::MAX - u64::from(limits::PIECE_ROWS))?;
        let start = end;
        end = start.checked_add(len.parse().ok()?)?;
        Some(IdRun { positions: start..end, first_id })
    };
    let runs = text.split(',').map(run).collect::<Option<_>>()?;
    (end == rows).then_some(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_across_batches_and_read_back() {
        let mut collector = RunCollector::new();
        collector.add(&Vec::from_iter(100..130));
        collector.add(&Vec::from_iter((130..140).chain(5..15)));
        let text = collector.text(50).unwrap();
        assert_eq!(text, "100+40,5+10");
        let runs = [IdRun { positions: 0..40, first_id: 100 }, IdRun { positions: 40..50, first_id: 5 }];
        assert_eq!(parse(&text, 50).unwrap(), runs);
        for wrong in ["", "100+40", "100+40,5+11", "100+40,x+10", "18446744073709551615+50"] {
            assert_eq!(parse(wrong, 50), None, "{wrong}");
        }
    }

    #[test]
    fn shuffled_ids_are_not_listed() {
        let mut collector = RunCollector::new();
        collector.add(&Vec::from_iter((0..100).rev()));
        assert_eq!(collector.text(100), None);
    }
}
