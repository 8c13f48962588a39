//! Rows that a transaction holds until it commits.
//!
//! Each statement adds pieces of its own, and each later one looks at them all. So small pieces are merged as they
//! gather, and written to data files once they would fill their share of memory.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::Partition;
use roaring::RoaringTreemap;
use rpds::VectorSync;

use crate::Result;
use crate::piece::{Files, Piece};
use crate::read::{Chunks, Group, Part, Parts, ScanLimits, ids_of};
use crate::schema::TableSchema;
use crate::write::{Stager, Staging, log_piece, number_staged, split_parts};

const PIECES_PER_MERGE: usize = 8;
/// A merge takes no piece that is over this fraction of its result, which bounds how often a row is copied.
const LEAST_GROWTH: u64 = 4;

/// Within a partition, the order of row ids is the order written. A merge keeps that true: it takes only a partition's
/// newest pieces, and gives their rows new ids in the same order.
#[derive(Clone, Default)]
pub(super) struct StagedRows {
    pub parts: Parts,
    /// Oldest first.
    moves: VectorSync<Move>,
}

/// The rows that had `old_ids` have consecutive ids from `first_id` on.
struct Move {
    old_ids: RoaringTreemap,
    first_id: u64,
}

/// A partition's newest pieces, newest first, as far as they are in memory and of one definition.
fn memory_tail(group: &Group) -> impl Iterator<Item = &Arc<Part>> {
    let definition = group.last().map(|(_, part)| part.piece.schema.id);
    group
        .values()
        .rev()
        .take_while(move |part| !part.piece.is_file() && Some(part.piece.schema.id) == definition)
}

/// The longest tail that is worth merging, which may be empty.
fn due_for_merge(group: &Group, most_bytes: u64) -> Parts {
    let mut total_bytes = 0;
    let mut largest_bytes = 0;
    let mut due = 0;
    for (len, part) in (1..).zip(memory_tail(group)) {
        let bytes = part.raw_bytes().max(1);
        total_bytes += bytes;
        largest_bytes = bytes.max(largest_bytes);
        if total_bytes > most_bytes {
            break;
        }
        if len >= PIECES_PER_MERGE && largest_bytes * LEAST_GROWTH <= total_bytes {
            due = len;
        }
    }
    memory_tail(group).take(due).cloned().collect()
}

fn batches(files: &Arc<Files>, rows: &Parts, schema: &TableSchema) -> Result<Vec<RecordBatch>> {
    let chunks = Chunks::all(files, rows, schema.columns().to_vec(), ScanLimits::full(files));
    chunks.map(|chunk| chunk?.batch(&schema.arrow)).collect()
}

impl StagedRows {
    /// `rows` have the newest ids. `ids_used` counts the table's provisional ids.
    pub fn add(&mut self, files: &Arc<Files>, rows: &Parts, ids_used: &mut u64) -> Result<()> {
        rows.iter().for_each(|part| self.parts.insert(part.clone()));
        let most_bytes = files.budget.chunk_bytes() as u64 / 4;
        for partition in rows.partitions.keys() {
            let Some(group) = self.parts.partitions.get(partition) else { continue };
            let due = due_for_merge(group, most_bytes);
            let Some(first) = due.iter().next() else { continue };
            let schema = &first.piece.schema;
            let merged =
                log_piece(schema, first.piece.info.partition.clone(), &batches(files, &due, schema)?)?;
            self.replace(files, &due, vec![merged], ids_used)?;
        }
        Ok(())
    }

    /// Puts `new`, which holds the same rows in the same order, in the place of `old`.
    fn replace(
        &mut self,
        files: &Arc<Files>,
        old: &Parts,
        mut new: Vec<Piece>,
        ids_used: &mut u64,
    ) -> Result<()> {
        number_staged(&mut new, ids_used);
        if let Some(first) = new.first() {
            self.moves.push_back_mut(Move { old_ids: ids_of(files, old)?, first_id: first.id_bounds().0 });
        }
        old.iter().try_for_each(|part| self.parts.subtract(files, part))?;
        new.into_iter().for_each(|piece| self.parts.insert(Part::whole(piece)));
        Ok(())
    }

    /// The bytes of the pieces that are in memory.
    pub fn resident_bytes(&self) -> usize {
        self.parts.iter().filter(|part| !part.piece.is_file()).map(|part| part.piece.bytes() as usize).sum()
    }

    /// Each partition, with the bytes that [`Self::spill`] would free.
    pub fn spillable(&self) -> impl Iterator<Item = (&(u32, Partition), usize)> {
        let bytes = |group| memory_tail(group).map(|part| part.piece.bytes() as usize).sum();
        self.parts.partitions.iter().map(move |(partition, group)| (partition, bytes(group)))
    }

    /// Moves a partition's newest pieces from memory to data files.
    pub fn spill(
        &mut self,
        files: &Arc<Files>,
        partition: &(u32, Partition),
        ids_used: &mut u64,
    ) -> Result<()> {
        let tail: Vec<_> =
            self.parts.partitions.get(partition).into_iter().flat_map(memory_tail).cloned().collect();
        let Some(first) = tail.first() else { return Ok(()) };
        let schema = first.piece.schema.unmixed();
        for rows in split_parts(files, &tail)?.values() {
            let mut stager =
                Stager::new(files, &schema, Staging { with_row_ids: false, small_bytes: 0, log_bytes: 0 });
            batches(files, rows, &schema)?.into_iter().try_for_each(|batch| stager.push(batch))?;
            self.replace(files, rows, stager.finish()?, ids_used)?;
        }
        Ok(())
    }

    /// The present ids of the rows that an earlier scan gave these ids.
    pub fn present_ids(&self, ids: &RoaringTreemap) -> RoaringTreemap {
        let mut ids = ids.clone();
        for Move { old_ids, first_id } in &self.moves {
            let moved = old_ids & &ids;
            if !moved.is_empty() {
                ids -= &moved;
                ids.extend(moved.iter().map(|id| first_id + old_ids.rank(id) - 1));
            }
        }
        ids
    }
}
