//! Scans that ask where rows are, rather than what they hold.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bergy_format::record::RowIds;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::{Chunk, Chunks, ScanLimits, plan};
use crate::Result;
use crate::call::CallContext;
use crate::expr::Predicate;
use crate::piece::{Files, IdRun, Payload, Piece};
use crate::read::{Diff, Part, Parts};
use crate::schema::row_id_field;

/// The parts that match whole, which are not read, and a scan of the others.
fn search(files: &Arc<Files>, sources: &[Parts], predicate: &Arc<Predicate>) -> (Vec<Arc<Part>>, Chunks) {
    let (certain, unsure): (Vec<_>, _) =
        plan(sources, predicate).into_iter().partition(|candidate| candidate.certain);
    let chunks = Chunks::new(files, unsure, predicate.clone(), Vec::new(), ScanLimits::full(files));
    (certain.into_iter().map(|candidate| candidate.part).collect(), chunks)
}

/// The rows that match.
pub(crate) fn find(
    files: &Arc<Files>,
    call: &CallContext,
    sources: &[Parts],
    predicate: &Arc<Predicate>,
) -> Result<Parts> {
    let (whole, chunks) = search(files, sources, predicate);
    let mut found: Parts = whole.into_iter().collect();
    for chunk in chunks {
        call.check_cancelled()?;
        let chunk = chunk?;
        found.add(files, Part::only(&chunk.piece, chunk.bitmap()))?;
    }
    Ok(found)
}

pub(crate) fn count(
    files: &Arc<Files>,
    call: &CallContext,
    sources: &[Parts],
    predicate: &Arc<Predicate>,
) -> Result<u64> {
    let (whole, mut chunks) = search(files, sources, predicate);
    let whole = whole.iter().map(|part| part.rows).sum();
    chunks.try_fold(whole, |rows, chunk| {
        call.check_cancelled().and(chunk).map(|chunk| rows + chunk.rows as u64)
    })
}

/// Reads the id column of a part that has one.
fn id_chunks(files: &Arc<Files>, part: &Arc<Part>) -> Chunks {
    Chunks::all(files, &Parts::from_iter([part.clone()]), vec![row_id_field()], ScanLimits::full(files))
}

/// A chunk's ids as runs of consecutive ones, each after the number of its first row. Rewritten rows mostly lie so.
fn id_runs(chunk: &Chunk) -> impl Iterator<Item = (usize, RangeInclusive<u64>)> {
    let ids = chunk.arrays[0].as_primitive::<Int64Type>().values();
    ids.chunk_by(|a, b| a.wrapping_add(1) == *b).scan(0, |next_row, run| {
        let row = std::mem::replace(next_row, *next_row + run.len());
        Some((row, run[0] as u64..=run[run.len() - 1] as u64))
    })
}

/// The positions of the chunk's rows that have these ids.
fn positions_with_ids(chunk: &Chunk, wanted: &RoaringTreemap) -> RoaringBitmap {
    let mut rows = Vec::new();
    for (row, run) in id_runs(chunk) {
        let (first, last) = run.into_inner();
        if first == last {
            rows.extend(wanted.contains(first).then_some(row));
        } else {
            let mut ids = wanted.iter();
            ids.advance_to(first);
            rows.extend(ids.take_while(|id| *id <= last).map(|id| row + (id - first) as usize));
        }
    }
    if rows.is_empty() {
        return RoaringBitmap::new();
    }
    let mut positions = chunk.bitmap().into_iter();
    let mut next_row = 0;
    rows.into_iter()
        .filter_map(|row| positions.nth(row - std::mem::replace(&mut next_row, row + 1)))
        .collect()
}

/// The ids of all the rows of a piece, where they are known without reading a column.
fn listed_runs(files: &Files, piece: &Piece) -> Result<Option<Arc<[IdRun]>>> {
    if let RowIds::From(first_id) = piece.info.row_ids {
        return Ok(Some(Arc::new([IdRun { positions: 0..piece.info.rows, first_id }])));
    }
    Ok(match &*files.open(piece)? {
        Payload::File(file) => file.id_runs(),
        Payload::Rows(_) => None,
    })
}

pub(crate) fn ids_of(files: &Arc<Files>, parts: &Parts) -> Result<RoaringTreemap> {
    let mut all = RoaringTreemap::new();
    for part in parts.iter() {
        if let Some(runs) = listed_runs(files, &part.piece)? {
            let live = part.positions(files)?;
            for run in runs.iter() {
                let id_at = |position: &u32| run.first_id + u64::from(position - run.positions.start);
                let mut positions = live.range(run.positions.clone());
                while let Some(positions) = positions.next_range() {
                    all.insert_range(id_at(positions.start())..=id_at(positions.end()));
                }
            }
        } else {
            for chunk in id_chunks(files, part) {
                for (_, run) in id_runs(&chunk?) {
                    match run.start() == run.end() {
                        true => drop(all.insert(*run.start())),
                        false => drop(all.insert_range(run)),
                    }
                }
            }
        }
    }
    Ok(all)
}

/// The rows of `parts` that have these ids.
pub(crate) fn locate(files: &Arc<Files>, parts: &Parts, wanted: &RoaringTreemap) -> Result<Parts> {
    let mut found = Parts::default();
    for part in parts.iter() {
        let (first, last) = part.piece.id_bounds();
        if wanted.range_cardinality(first..=last) == 0 {
            continue;
        }
        let mut positions = RoaringBitmap::new();
        if let Some(runs) = listed_runs(files, &part.piece)? {
            for run in runs.iter() {
                let position_of = |id: u64| run.positions.start + (id - run.first_id) as u32;
                let mut ids = wanted.iter();
                ids.advance_to(run.first_id);
                positions.extend(ids.take_while(|id| run.ids().contains(id)).map(position_of));
            }
            positions &= part.positions(files)?;
        } else {
            for chunk in id_chunks(files, part) {
                positions |= positions_with_ids(&chunk?, wanted);
            }
        }
        found.insert(Part::only(&part.piece, positions));
    }
    Ok(found)
}

/// Leaves out the rows that have only moved. Ids from `next_row` on are new, so those have not.
pub(crate) fn without_moved_rows(files: &Arc<Files>, mut diff: Diff, next_row: u64) -> Result<Diff> {
    let maybe_moved: Parts =
        diff.added.iter().filter(|part| part.piece.id_bounds().0 < next_row).cloned().collect();
    if maybe_moved.is_empty() || diff.removed.is_empty() {
        return Ok(diff);
    }
    let moved = ids_of(files, &maybe_moved)? & ids_of(files, &diff.removed)?;
    for side in [&mut diff.added, &mut diff.removed] {
        for part in locate(files, side, &moved)?.iter() {
            side.subtract(files, part)?;
        }
    }
    Ok(diff)
}
