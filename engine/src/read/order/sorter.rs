//! Sorting within the memory limit: sorted runs go to scratch files, and are merged a few at a time.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;
use bergy_format::Field;
use bergy_format::record::SortField;

use super::encoding::{Keyed, SortKeys};
use super::merge::Merge;
use crate::Result;
use crate::call::CallContext;
use crate::piece::{Files, Scratch, batch_bytes};

const RUNS_PER_MERGE: usize = 16;
const BATCH_ROWS: usize = 8192;
/// What a row's place in the order takes.
const PLACE_BYTES: usize = 24;

pub(crate) type Sorted = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) struct Sorter {
    files: Arc<Files>,
    call: CallContext,
    keys: Arc<SortKeys>,
    /// Rows past this many may be thrown away.
    wanted: usize,
    batches: Vec<Keyed>,
    rows: usize,
    bytes: usize,
    /// Their levels never rise from one to the next.
    runs: Vec<Run>,
}

struct Run {
    rows: Scratch,
    /// How many merges its rows have been through.
    level: u32,
}

impl Sorter {
    /// `fields` are the columns of the rows, which include those of the order and the row ids.
    pub fn new(
        files: &Arc<Files>,
        call: &CallContext,
        fields: &[Field],
        order: &[SortField],
    ) -> Result<Self> {
        Ok(Self {
            files: files.clone(),
            call: call.clone(),
            keys: Arc::new(SortKeys::new(fields, order)?),
            wanted: usize::MAX,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
            runs: Vec::new(),
        })
    }

    /// The caller will take only this many rows. What comes after them may have gaps.
    pub fn wanting(self, rows: u64) -> Self {
        Self { wanted: usize::try_from(rows).unwrap_or(usize::MAX), ..self }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.call.check_cancelled()?;
        self.hold(batch)?;
        if self.bytes <= self.files.budget.memory_limit / 4 {
            return Ok(());
        }
        // Cutting down to the wanted rows may free enough.
        if self.wanted < self.rows / 4 {
            let bytes = self.bytes;
            self.sort_held().try_for_each(|batch| self.hold(&batch?))?;
            if self.bytes <= bytes / 2 {
                return Ok(());
            }
        }
        self.spill()
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        let keyed = self.keys.of(batch)?;
        self.rows += batch.num_rows();
        self.bytes += batch_bytes(batch) + keyed.keys.size() + PLACE_BYTES * batch.num_rows();
        self.batches.push(keyed);
        Ok(())
    }

    /// Takes the rows that are in memory, and gives the wanted ones in order.
    fn sort_held(&mut self) -> Sorted {
        let held = std::mem::take(&mut self.batches);
        let mut order = Vec::with_capacity(self.rows);
        self.rows = 0;
        self.bytes = 0;
        for (batch, keyed) in (0u32..).zip(&held) {
            order.extend((0u32..).zip(&keyed.keys).map(|(row, key)| (key.data(), batch, row)));
        }
        if self.wanted < order.len() {
            order.select_nth_unstable(self.wanted);
            order.truncate(self.wanted);
        }
        order.sort_unstable();
        let order: Vec<_> = order.into_iter().map(|(_, batch, row)| (batch as usize, row as usize)).collect();
        let batches: Vec<_> = held.into_iter().map(|keyed| keyed.batch).collect();
        Box::new((0..order.len()).step_by(BATCH_ROWS).map(move |start| {
            let picks = &order[start..order.len().min(start + BATCH_ROWS)];
            Ok(interleave_record_batch(&batches.iter().collect::<Vec<_>>(), picks)?)
        }))
    }

    fn write_run(&mut self, rows: impl Iterator<Item = Result<RecordBatch>>, level: u32) -> Result<()> {
        let mut scratch = Scratch::create(&self.files)?;
        for batch in rows {
            self.call.check_cancelled()?;
            scratch.push(batch?)?;
        }
        self.runs.push(Run { rows: scratch, level });
        Ok(())
    }

    /// Runs of one level are merged as soon as there are enough, which keeps few files open.
    fn spill(&mut self) -> Result<()> {
        let sorted = self.sort_held();
        self.write_run(sorted, 0)?;
        while let Some(first) = self.runs.len().checked_sub(RUNS_PER_MERGE)
            && let level = self.runs[first].level
            && self.runs[first..].iter().all(|run| run.level == level)
        {
            let merge = Merge::new(&self.keys, self.runs.drain(first..).map(|run| run.rows))?;
            self.write_run(merge, level + 1)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.runs.is_empty() {
            return Ok(self.sort_held());
        }
        self.spill()?;
        Ok(Box::new(Merge::new(&self.keys, self.runs.into_iter().map(|run| run.rows))?))
    }
}
