//! Giving data files the indexes that a definition asks for.

use std::sync::Arc;

use super::{Chunks, Part, Parts, ScanLimits};
use crate::Result;
use crate::call::CallContext;
use crate::disk::DATA;
use crate::piece::{Files, Piece, add_entries};
use crate::schema::TableSchema;

/// Writes the index files that the piece lacks. Their names are not yet durable.
///
/// An index covers deleted rows too, so it is right for the piece in every version.
pub(crate) fn add_indexes(
    files: &Arc<Files>,
    call: &CallContext,
    schema: &TableSchema,
    piece: &mut Piece,
) -> Result<()> {
    for columns in schema.indexed_keys() {
        if piece.has_index(columns) {
            continue;
        }
        let fields = schema.fields(columns);
        let all_rows = Parts::from_iter([Part::whole(piece.clone())]);
        let mut entries = Vec::with_capacity(piece.info.rows as usize);
        let mut start = 0;
        for chunk in Chunks::all(files, &all_rows, fields.clone(), ScanLimits::full(files)) {
            call.check_cancelled()?;
            let chunk = chunk?;
            add_entries(&chunk.arrays, start, &mut entries)?;
            start += chunk.rows;
        }
        piece.indexes.push(files.write_index(&fields, &mut entries)?);
    }
    Ok(())
}

/// The same rows, in pieces that have exactly the indexes of `schema`. A part that needs no change is the same part.
pub(crate) fn reindexed(
    files: &Arc<Files>,
    call: &CallContext,
    schema: &TableSchema,
    parts: &Parts,
) -> Result<Parts> {
    let is_wanted = |columns: &[_]| schema.indexed_keys().any(|wanted| wanted == columns);
    let mut all = parts.clone();
    let mut has_written = false;
    for part in parts.iter() {
        let lacks_one = part.piece.lacks_index(schema);
        if !lacks_one && part.piece.indexes.iter().all(|index| is_wanted(&index.info.columns)) {
            continue;
        }
        let mut piece = Piece::clone(&part.piece);
        piece.indexes.retain(|index| is_wanted(&index.info.columns));
        add_indexes(files, call, schema, &mut piece)?;
        has_written |= lacks_one;
        all.insert(match part.bitmaps.is_empty() {
            true => Part::only(&Arc::new(piece), part.positions(files)?.clone()),
            false => Part::without(Arc::new(piece), part.bitmaps.clone()),
        });
    }
    if has_written {
        files.dir.sync_folder(DATA)?;
    }
    Ok(all)
}
