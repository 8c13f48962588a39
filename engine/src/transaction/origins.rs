//! Recording in an updated row which row it comes from.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::Schema;
use bergy_format::EntryId;
use bergy_format::record::origin_field;

use crate::Result;
use crate::piece::Files;
use crate::read::{Chunks, Part, Parts, ScanLimits, origin_fields, origins};
use crate::write::is_staged_row;

/// A row that its own transaction added has no lasting id, and no other version has seen it.
fn lasting(origin: u64) -> Option<i64> {
    (!is_staged_row(origin)).then_some(origin as i64)
}

/// The origins for the rows that replace those whose [`origin_fields`] these are.
pub(super) fn inherited_origins(hidden: &[ArrayRef]) -> Int64Array {
    origins(hidden).map(lasting).collect()
}

pub(super) fn with_origins(rows: &RecordBatch, origins: Int64Array) -> Result<RecordBatch> {
    let fields = rows.schema_ref().fields().iter().cloned().chain([Arc::new(origin_field().to_arrow())]);
    let columns = rows.columns().iter().cloned().chain([Arc::new(origins) as ArrayRef]);
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns.collect())?)
}

/// Finds the origins of rows by their ids.
pub(super) struct OriginLookup {
    files: Arc<Files>,
    /// The parts that record origins. In any other, a row is its own.
    parts: Vec<Arc<Part>>,
    /// For the parts that were needed lately, the id and the origin of each updated row, sorted.
    loaded: HashMap<EntryId, Vec<(u64, u64)>>,
}

impl OriginLookup {
    pub fn new(files: &Arc<Files>, rows: &[Parts]) -> Self {
        let parts = rows.iter().flat_map(Parts::iter).filter(|part| part.piece.schema.has_origins());
        Self { files: files.clone(), parts: parts.cloned().collect(), loaded: HashMap::new() }
    }

    /// The origins for the rows that replace those with these ids. A null id stands for a new row.
    pub fn inherited(&mut self, ids: &Int64Array) -> Result<Int64Array> {
        let mut found: Vec<Option<u64>> = ids.iter().map(|id| id.map(|id| id as u64)).collect();
        let mut sorted: Vec<(u64, usize)> =
            found.iter().zip(0..).filter_map(|(id, row)| Some(((*id)?, row))).collect();
        sorted.sort_unstable();
        for part in self.parts.clone() {
            let (first, last) = part.piece.id_bounds();
            let wanted = &sorted[sorted.partition_point(|(id, _)| *id < first)
                ..sorted.partition_point(|(id, _)| *id <= last)];
            if wanted.is_empty() {
                continue;
            }
            let updated = self.updated_rows(&part)?;
            for (id, row) in wanted {
                if let Ok(at) = updated.binary_search_by_key(id, |(id, _)| *id) {
                    found[*row] = Some(updated[at].1);
                }
            }
        }
        Ok(found.into_iter().map(|origin| origin.and_then(lasting)).collect())
    }

    fn updated_rows(&mut self, part: &Arc<Part>) -> Result<&[(u64, u64)]> {
        if !self.loaded.contains_key(&part.piece.id) {
            let held: usize = self.loaded.values().map(|rows| size_of_val(&rows[..])).sum();
            if held > self.files.budget.memory_limit / 8 {
                self.loaded.clear();
            }
            let mut updated = Vec::new();
            let limits = ScanLimits::full(&self.files);
            for chunk in Chunks::all(&self.files, &Parts::from_iter([part.clone()]), origin_fields(), limits)
            {
                let arrays = chunk?.arrays;
                // With the id in both places, each row reads as its own origin.
                let ids = [arrays[1].clone(), arrays[1].clone()];
                updated.extend(origins(&ids).zip(origins(&arrays)).filter(|(id, origin)| id != origin));
            }
            updated.sort_unstable();
            self.loaded.insert(part.piece.id, updated);
        }
        Ok(self.loaded.get(&part.piece.id).map_or(&[], Vec::as_slice))
    }
}
