//! Running the reads that no index finds, such as `lower(name) = ?`, against the rows of many commits at once.
//!
//! A filter costs about as much for one row as for hundreds. So this is far quicker than running it for each commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use bergy_format::Field;

use crate::Result;
use crate::expr::Predicate;
use crate::piece::{Files, batch_bytes};
use crate::read::{Chunks, Diff, ScanLimits};

const BATCH_BYTES: usize = 256 << 10;

/// Takes the rows that commits changed, and keeps the reads that match none of them.
pub(super) struct Screening {
    /// Each with its position among the assumptions.
    unmatched: Vec<(usize, Arc<Predicate>)>,
    /// All that those read, in the order of their ids.
    columns: Vec<Field>,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
}

impl Screening {
    /// The filters are bound to one definition, and each reads a column.
    pub fn new(reads: Vec<(usize, Arc<Predicate>)>) -> Self {
        let fields = reads.iter().flat_map(|(_, filter)| &filter.fields);
        let columns: BTreeMap<_, _> = fields.map(|field| (field.id, field)).collect();
        let columns = columns.into_values().cloned().collect();
        Self { unmatched: reads, columns, pending: Vec::new(), pending_bytes: 0 }
    }

    pub fn push(&mut self, files: &Arc<Files>, diff: &Diff) -> Result<()> {
        if self.unmatched.is_empty() {
            return Ok(());
        }
        // A row that was removed may be older than the column's NOT NULL.
        let optional = |field: &Field| field.to_arrow().with_nullable(true);
        let schema = Arc::new(Schema::new(self.columns.iter().map(optional).collect::<Vec<_>>()));
        for rows in [&diff.added, &diff.removed] {
            for chunk in Chunks::all(files, rows, self.columns.clone(), ScanLimits::full(files)) {
                let batch = RecordBatch::try_new(schema.clone(), chunk?.arrays)?;
                self.pending_bytes += batch_bytes(&batch);
                self.pending.push(batch);
                if self.pending_bytes >= BATCH_BYTES {
                    self.run_pending()?;
                }
            }
        }
        Ok(())
    }

    /// The positions of the reads that no row has matched, in order.
    pub fn finish(mut self) -> Result<Vec<usize>> {
        self.run_pending()?;
        Ok(self.unmatched.into_iter().map(|(position, _)| position).collect())
    }

    fn run_pending(&mut self) -> Result<()> {
        let Some(first) = self.pending.first() else { return Ok(()) };
        let batch = concat_batches(&first.schema(), &self.pending)?;
        let array = |field: &Field| batch.column(self.columns.partition_point(|it| it.id < field.id)).clone();
        // A filter that fails on a row counts as matched.
        self.unmatched.retain(|(_, filter)| {
            let matches = filter.matches(filter.fields.iter().map(array).collect(), batch.num_rows());
            matches.is_ok_and(|matches| matches.count_set_bits() == 0)
        });
        self.pending.clear();
        self.pending_bytes = 0;
        Ok(())
    }
}
