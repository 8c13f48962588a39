//! The ids that pieces and rows have until their commit gives them lasting ones.

use bergy_format::EntryId;
use bergy_format::record::RowIds;

use crate::piece::Piece;

const FIRST_PROVISIONAL_ID: u64 = 1 << 62;

pub(crate) fn is_staged_row(id: u64) -> bool {
    id >= FIRST_PROVISIONAL_ID
}

/// Gives pieces their provisional ids, and their rows consecutive ones. `next` counts the ids used so far.
pub(crate) fn number_staged(pieces: &mut [Piece], next: &mut u64) {
    for piece in pieces {
        piece.id = EntryId(FIRST_PROVISIONAL_ID + *next);
        if !piece.has_id_column() {
            piece.info.row_ids = RowIds::From(FIRST_PROVISIONAL_ID + *next);
        }
        *next += u64::from(piece.info.rows);
    }
}
