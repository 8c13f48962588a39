//! Building and searching the indexes of a piece. All have the layout of the key index.
//!
//! The primary key's is inside the piece. Any other is a file beside a data file, and for rows in the log it is built
//! in memory when it is first needed. No answer depends on an index: a piece that lacks one is scanned.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use bergy_format::{Column, Field, FieldId, key_index};
use bytes::Bytes;
use roaring::RoaringBitmap;

use super::{Files, IndexFile, Payload, Piece, Selection};
use crate::Result;
use crate::schema::TableSchema;

/// Adds an entry for each row that has no null in `arrays`. The first row has the position `start`.
pub(crate) fn add_entries(arrays: &[ArrayRef], start: usize, index: &mut Vec<u64>) -> Result<()> {
    let columns = arrays.iter().map(|array| Ok(Column::of(array)?)).collect::<Result<Vec<_>>>()?;
    let has_nulls = arrays.iter().any(|array| array.null_count() > 0);
    let is_whole = |row: &usize| !has_nulls || arrays.iter().all(|array| array.is_valid(*row));
    let rows = arrays.first().map_or(0, |array| array.len());
    let mut scratch = Vec::new();
    index.reserve(rows);
    index.extend((0..rows).filter(is_whole).map(|row| {
        let hash = key_index::hash(columns.iter().filter_map(|column| column.get(row)), &mut scratch);
        key_index::entry(hash, (start + row) as u32)
    }));
    Ok(())
}

/// Adds the entries of the primary key for `batch`, whose first row has the position `start`.
pub(super) fn index_entries(
    schema: &TableSchema,
    batch: &RecordBatch,
    start: usize,
    index: &mut Vec<u64>,
) -> Result<()> {
    let positions = schema.positions(schema.definition.primary_key.iter().copied())?;
    add_entries(&positions.iter().map(|at| batch.column(*at).clone()).collect::<Vec<_>>(), start, index)
}

pub(super) fn index_bytes(index: &mut [u64]) -> impl Iterator<Item = [u8; key_index::ENTRY_BYTES]> {
    index.sort_unstable();
    index.iter().map(|entry| entry.to_le_bytes())
}

impl Piece {
    /// Whether [`Files::index`] has an index on these columns to give.
    pub fn has_index(&self, columns: &[FieldId]) -> bool {
        !self.is_file()
            || self.schema.definition.primary_key == columns
            || self.indexes.iter().any(|index| index.info.columns == columns)
    }

    /// Whether it is a data file that lacks an index which `schema` asks for.
    pub fn lacks_index(&self, schema: &TableSchema) -> bool {
        !schema.indexed_keys().all(|columns| self.has_index(columns))
    }

    /// The columns of each index that a filter may use, and about how many rows share one of its keys.
    pub fn searchable_keys(&self) -> impl Iterator<Item = (&[FieldId], u64)> {
        let own = self.schema.indexed_keys().take(match self.is_file() {
            true => usize::from(self.schema.has_key()),
            false => usize::MAX,
        });
        let beside = self.indexes.iter().map(|index| &index.info);
        own.map(|columns| (columns, 1))
            .chain(beside.map(|info| (&info.columns[..], u64::from(info.entries / info.hashes.max(1)))))
    }
}

/// An index that is open for searching.
pub(crate) enum KeyIndex {
    Inside(Arc<Payload>),
    Beside(Arc<IndexFile>),
    Built(Bytes),
}

impl Files {
    /// The piece's index on `fields`, which it must [have](Piece::has_index).
    pub fn index(&self, piece: &Piece, fields: &[&Field]) -> Result<KeyIndex> {
        let is_on = |columns: &[FieldId]| fields.iter().map(|field| &field.id).eq(columns);
        if let Some(index) = piece.indexes.iter().find(|index| is_on(&index.info.columns)) {
            return self.open_index(index).map(KeyIndex::Beside);
        }
        let payload = self.open(piece)?;
        if is_on(&piece.schema.definition.primary_key) {
            return Ok(KeyIndex::Inside(payload));
        }
        let Payload::Rows(rows) = &*payload else {
            return Err(crate::Error::internal("a data file lacks the index that is asked for"));
        };
        let mut built = rows.built_indexes.lock();
        if let Some((_, index)) = built.iter().find(|(columns, _)| is_on(columns)) {
            return Ok(KeyIndex::Built(index.clone()));
        }
        let all = Selection { group: 0, start: 0, mask: BooleanBuffer::new_set(rows.batch.num_rows()) };
        let mut entries = Vec::new();
        add_entries(&payload.read(piece, fields, &all)?, 0, &mut entries)?;
        let index: Bytes = index_bytes(&mut entries).flatten().collect();
        // Clones share this payload, and each may give a column that it lacks another default.
        if fields.iter().all(|field| piece.schema.field(field.id).is_some()) {
            built.push((fields.iter().map(|field| field.id).collect(), index.clone()));
        }
        Ok(KeyIndex::Built(index))
    }
}

impl KeyIndex {
    fn len(&self) -> u32 {
        match self {
            Self::Inside(payload) => payload.groups().last().map_or(0, |(rows, _)| rows.end),
            Self::Beside(file) => file.entries,
            Self::Built(bytes) => (bytes.len() / key_index::ENTRY_BYTES) as u32,
        }
    }

    /// Entries, by their number.
    fn read(&self, entries: Range<u32>) -> Result<Bytes> {
        let bytes =
            entries.start as usize * key_index::ENTRY_BYTES..entries.end as usize * key_index::ENTRY_BYTES;
        match self {
            Self::Inside(payload) => match &**payload {
                Payload::Rows(rows) => Ok(rows.index.slice(bytes)),
                Payload::File(file) => file.index(bytes),
            },
            Self::Beside(file) => file.read(bytes),
            Self::Built(all) => Ok(all.slice(bytes)),
        }
    }

    /// Entries that include all whose hash is in `hashes`. Unless keys repeat, a guess is close.
    fn window(&self, hashes: &Range<u64>) -> Result<Bytes> {
        let rows = self.len();
        let guess = |hash: u64| (u128::from(hash) * u128::from(rows) / u128::from(key_index::HASHES)) as u32;
        let mut margin = rows.isqrt() + 1;
        loop {
            let span = guess(hashes.start).saturating_sub(margin)
                ..guess(hashes.end).saturating_add(margin).min(rows);
            let entries = self.read(span.clone())?;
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
        let near = key_index::HASHES / u64::from(self.len().max(1)) * ENTRIES_PER_SEARCH;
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
