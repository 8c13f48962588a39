//! Building and searching the key index of a piece.

use std::ops::Range;

use arrow_array::RecordBatch;
use bergy_format::{Column, key_index};
use roaring::RoaringBitmap;

use super::Payload;
use crate::Result;
use crate::schema::TableSchema;

/// Adds an entry for each row of `batch`, whose first row has the position `start`.
pub(super) fn index_entries(
    schema: &TableSchema,
    batch: &RecordBatch,
    start: usize,
    index: &mut Vec<u64>,
) -> Result<()> {
    if !schema.has_key() {
        return Ok(());
    }
    let positions = schema.positions(schema.definition.primary_key.iter().copied())?;
    let columns =
        positions.iter().map(|at| Ok(Column::of(batch.column(*at))?)).collect::<Result<Vec<_>>>()?;
    let mut scratch = Vec::new();
    index.extend((0..batch.num_rows()).map(|row| {
        let hash = key_index::hash(columns.iter().filter_map(|column| column.get(row)), &mut scratch);
        key_index::entry(hash, (start + row) as u32)
    }));
    Ok(())
}

pub(super) fn index_bytes(index: &mut [u64]) -> impl Iterator<Item = [u8; key_index::ENTRY_BYTES]> {
    index.sort_unstable();
    index.iter().map(|entry| entry.to_le_bytes())
}

impl Payload {
    fn rows(&self) -> u32 {
        self.groups().last().map_or(0, |(rows, _)| rows.end)
    }

    /// Entries that include all whose hash is in `hashes`. Hashes are uniform, so a guess is close.
    fn window(&self, hashes: &Range<u64>) -> Result<bytes::Bytes> {
        let rows = self.rows();
        let guess = |hash: u64| (u128::from(hash) * u128::from(rows) / u128::from(key_index::HASHES)) as u32;
        let mut margin = rows.isqrt() + 1;
        loop {
            let span = guess(hashes.start).saturating_sub(margin)
                ..guess(hashes.end).saturating_add(margin).min(rows);
            let entries = self.index(span.clone())?;
            let hash_at = |at: usize| key_index::entries(&entries[at..]).next().map(|(hash, _)| hash);
            let starts_before = span.start == 0 || hash_at(0) < Some(hashes.start);
            if starts_before
                && (span.end == rows || hash_at(entries.len() - key_index::ENTRY_BYTES) >= Some(hashes.end))
            {
                return Ok(entries);
            }
            margin = margin.saturating_mul(2);
        }
    }

    /// Calls `visit` with the hash and position of every entry whose hash is in `hashes`.
    pub fn index_range(&self, hashes: Range<u64>, mut visit: impl FnMut(u64, u32)) -> Result<()> {
        let window = self.window(&hashes)?;
        let entries = window.as_chunks::<{ key_index::ENTRY_BYTES }>().0;
        let first =
            entries.partition_point(|entry| key_index::entries(entry).all(|(hash, _)| hash < hashes.start));
        let wanted =
            key_index::entries(entries[first..].as_flattened()).take_while(|(hash, _)| *hash < hashes.end);
        wanted.for_each(|(hash, position)| visit(hash, position));
        Ok(())
    }

    /// The positions of the rows whose key has one of these sorted hashes.
    pub fn probe(&self, hashes: &[u64]) -> Result<RoaringBitmap> {
        /// One pass over a stretch of the index beats searching it this often.
        const ENTRIES_PER_SEARCH: u64 = 256;
        let near = key_index::HASHES / u64::from(self.rows().max(1)) * ENTRIES_PER_SEARCH;
        let mut positions = Vec::new();
        for run in hashes.chunk_by(|a, b| b - a <= near) {
            let mut next = 0;
            self.index_range(run[0]..run[run.len() - 1] + 1, |hash, position| {
                while run[next] < hash {
                    next += 1;
                }
                if run[next] == hash {
                    positions.push(position);
                }
            })?;
        }
        positions.sort_unstable();
        Ok(positions.into_iter().collect())
    }
}
