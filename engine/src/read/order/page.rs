//! A scan in order.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::record::SortField;
use bergy_format::{Field, arrow_schema_of};

use super::Sorter;
use super::top::Top;
use crate::Result;
use crate::call::CallContext;
use crate::expr::Predicate;
use crate::piece::Files;
use crate::read::{Candidate, Chunks, ScanLimits};
use crate::schema::row_id_field;

pub(crate) struct OrderedScan {
    pub files: Arc<Files>,
    pub call: CallContext,
    pub candidates: Vec<Candidate>,
    pub predicate: Arc<Predicate>,
    /// The columns to give.
    pub fields: Vec<Field>,
    /// The columns to sort by, each with whether it descends.
    pub order: Vec<(Field, bool)>,
    /// The caller takes no more rows than this.
    pub wanted: u64,
    pub limits: ScanLimits,
}

impl OrderedScan {
    /// Nothing is read until the first batch is asked for.
    pub fn run(self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let given: Vec<usize> = (0..self.fields.len()).collect();
        let sorted = std::iter::once_with(move || self.sorted()).flat_map(|sorted| match sorted {
            Ok(batches) => batches,
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        sorted.map(move |batch| Ok(batch?.project(&given)?))
    }

    /// The rows have the columns to give, and then any others that the sort needs.
    fn sorted(self) -> Result<super::sorter::Sorted> {
        let mut fields = self.fields;
        for needed in self.order.iter().map(|(field, _)| field.clone()).chain([row_id_field()]) {
            if fields.iter().all(|field| field.id != needed.id) {
                fields.push(needed);
            }
        }
        let key =
            |(field, descending): &(Field, bool)| SortField { source: field.id, descending: *descending };
        let keys: Vec<_> = self.order.iter().map(key).collect();
        let mut sorter = Sorter::new(&self.files, &self.call, &fields, &keys)?.wanting(self.wanted);

        let schema = arrow_schema_of(&fields);
        let rows: u64 = self.candidates.iter().map(|candidate| candidate.part.rows).sum();
        let top = self.order.first().map(|(field, descending)| Top {
            files: &self.files,
            call: &self.call,
            predicate: &self.predicate,
            field,
            descending: *descending,
            wanted: usize::try_from(self.wanted).unwrap_or(usize::MAX),
        });
        // A share of a scan is picked by the row group, so it must see them all.
        let is_whole = self.limits.share == (0, 1);
        let chunks = match top.filter(|top| is_whole && self.wanted < rows && top.fits_in_memory()) {
            Some(top) => Chunks::all(&self.files, &top.find(&self.candidates)?, fields, self.limits),
            None => Chunks::new(&self.files, self.candidates, self.predicate, fields, self.limits),
        };
        for chunk in chunks {
            sorter.push(&chunk?.batch(&schema)?)?;
        }
        sorter.finish()
    }
}

/// Leaves out the first `rows` rows.
pub(crate) fn skip_rows(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    mut rows: u64,
    call: CallContext,
) -> impl Iterator<Item = Result<RecordBatch>> {
    batches.filter_map(move |batch| match batch {
        Ok(batch) if rows >= batch.num_rows() as u64 => {
            rows -= batch.num_rows() as u64;
            call.check_cancelled().err().map(Err)
        }
        Ok(batch) if rows > 0 => {
            let skipped = std::mem::take(&mut rows) as usize;
            Some(Ok(batch.slice(skipped, batch.num_rows() - skipped)))
        }
        other => Some(other),
    })
}
