//! Rows that a transaction holds until it commits.
//!
//! Each statement adds pieces of its own, and each later one looks at them all. So small pieces are merged as they
//! gather, and written to data files once they would fill their share of memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::Partition;
use roaring::RoaringTreemap;
use rpds::VectorSync;

use crate::Result;
use crate::piece::{Files, Piece};
use crate::read::{Chunks, Group, Part, Parts, ScanLimits, ids_of};
use crate::schema::TableSchema;
use crate::write::{
    LEAST_MIXED_PARTITIONS, Stager, StagerOptions, TINY_BYTES, is_staged_row, log_piece, number_staged,
    split_parts,
};

const PIECES_PER_MERGE: usize = 8;
/// A merge takes no piece that is over this fraction of its result, which bounds how often a row is copied.
const LEAST_GROWTH: u64 = 4;

/// In a table with no partitioning, the order of row ids is the order written. A merge keeps that true: it takes only
/// the newest pieces, and gives their rows new ids in the same order.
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

/// Whether the piece is in memory and its rows have provisional ids, which a merge is free to change.
fn is_mergeable(piece: &Piece) -> bool {
    piece.location().is_none() && !piece.has_id_column() && is_staged_row(piece.id_bounds().0)
}

/// A partition's newest pieces, newest first, as far as they are in memory and of one definition.
fn memory_tail(group: &Group) -> impl Iterator<Item = &Arc<Part>> {
    let definition = group.last().map(|(_, part)| part.piece.schema.id);
    group
        .values()
        .rev()
        .take_while(move |part| is_mergeable(&part.piece) && Some(part.piece.schema.id) == definition)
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

/// The tiny pieces among the newest, if they are of enough partitions to share a mixed piece. Otherwise none.
fn due_for_mixing(parts: &Parts) -> Parts {
    let definition = parts.iter().next_back().map(|part| part.piece.schema.id);
    let is_tiny = |part: &&Arc<Part>| {
        let piece = &part.piece;
        is_mergeable(piece)
            && !piece.info.partition.is_empty()
            && Some(piece.schema.id) == definition
            && part.raw_bytes() < TINY_BYTES as u64
    };
    let tiny: Vec<_> = parts.iter().rev().take(4 * LEAST_MIXED_PARTITIONS).filter(is_tiny).collect();
    let partitions: BTreeSet<_> = tiny.iter().map(|part| &part.piece.info.partition).collect();
    if partitions.len() < LEAST_MIXED_PARTITIONS {
        Parts::default()
    } else {
        tiny.into_iter().cloned().collect()
    }
}

/// In the order of the rows' ids.
fn batches(files: &Arc<Files>, rows: &Parts, schema: &TableSchema) -> Result<Vec<RecordBatch>> {
    let scan = |part: &Arc<Part>| {
        Chunks::all(
            files,
            &Parts::from_iter([part.clone()]),
            schema.columns().to_vec(),
            ScanLimits::full(files),
        )
    };
    rows.iter().flat_map(scan).map(|chunk| chunk?.batch(&schema.arrow)).collect()
}

impl StagedRows {
    /// `rows` have the newest ids. `ids_used` counts the table's provisional ids.
    pub fn add(&mut self, files: &Arc<Files>, rows: &Parts, ids_used: &mut u64) -> Result<()> {
        rows.iter().for_each(|part| self.parts.insert(part.clone()));
        rows.partitions.keys().try_for_each(|partition| self.merge(files, partition, ids_used))?;

        let tiny = due_for_mixing(&self.parts);
        let Some(schema) = tiny.iter().next().map(|part| part.piece.schema.mixed()) else { return Ok(()) };
        let mixed = log_piece(&schema, Partition::new(), &batches(files, &tiny, &schema)?)?;
        self.replace(files, &tiny, vec![mixed], ids_used)?;
        self.merge(files, &(schema.definition.spec.id, Partition::new()), ids_used)
    }

    /// Merges a partition's newest pieces, if that is due.
    fn merge(&mut self, files: &Arc<Files>, partition: &(u32, Partition), ids_used: &mut u64) -> Result<()> {
        let most_bytes = files.budget.chunk_bytes() as u64 / 4;
        let due = self
            .parts
            .partitions
            .get(partition)
            .map(|group| due_for_merge(group, most_bytes))
            .unwrap_or_default();
        let Some(first) = due.iter().next() else { return Ok(()) };
        let schema = &first.piece.schema;
        let merged = log_piece(schema, first.piece.info.partition.clone(), &batches(files, &due, schema)?)?;
        self.replace(files, &due, vec![merged], ids_used)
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
        self.parts
            .iter()
            .filter(|part| part.piece.location().is_none())
            .map(|part| part.piece.bytes() as usize)
            .sum()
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
            let mut stager = Stager::new(
                files,
                &schema,
                StagerOptions { with_row_ids: false, small_bytes: 0, log_bytes: 0 },
            );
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
