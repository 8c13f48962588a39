//! Merging sorted runs, with one block of each in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;

use super::encoding::{Keyed, SortKeys};
use crate::Result;
use crate::piece::Scratch;

pub(super) struct Merge {
    keys: Arc<SortKeys>,
    /// Each has a row left.
    cursors: Vec<Cursor>,
}

struct Cursor {
    run: Scratch,
    block: Keyed,
    row: usize,
}

impl Merge {
    pub fn new(keys: &Arc<SortKeys>, runs: impl IntoIterator<Item = Scratch>) -> Result<Self> {
        let mut merge = Self { keys: keys.clone(), cursors: Vec::new() };
        runs.into_iter().try_for_each(|run| merge.read_block(run))?;
        Ok(merge)
    }

    fn read_block(&mut self, mut run: Scratch) -> Result<()> {
        if let Some(batch) = run.next().transpose()? {
            self.cursors.push(Cursor { run, block: self.keys.of(&batch)?, row: 0 });
        }
        Ok(())
    }

    /// Merges until one run's block is used up.
    fn round(&mut self) -> Result<Option<RecordBatch>> {
        let cursors = &self.cursors;
        let head = |run: usize, row: usize| Reverse((cursors[run].block.keys.row(row), run, row));
        let mut heap: BinaryHeap<_> = (0..cursors.len()).map(|run| head(run, cursors[run].row)).collect();
        let mut picks = Vec::new();
        while let Some(mut least) = heap.peek_mut() {
            let Reverse((_, run, row)) = *least;
            picks.push((run, row));
            if row + 1 == cursors[run].block.batch.num_rows() {
                break;
            }
            *least = head(run, row + 1);
        }
        let Some(&(used_up, _)) = picks.last() else { return Ok(None) };
        let blocks: Vec<_> = cursors.iter().map(|cursor| &cursor.block.batch).collect();
        let merged = interleave_record_batch(&blocks, &picks)?;

        for (run, row) in picks {
            self.cursors[run].row = row + 1;
        }
        let Cursor { run, .. } = self.cursors.swap_remove(used_up);
        self.read_block(run)?;
        Ok(Some(merged))
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.round().transpose()
    }
}
