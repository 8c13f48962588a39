//! How two sets of rows differ, place by place.

use std::collections::BTreeSet;
use std::sync::Arc;

use bergy_format::EntryId;

use super::parts::minus;
use super::{Part, Parts};
use crate::Result;
use crate::piece::Files;

/// A row that maintenance or a restore has moved to another piece shows as both removed and added.
#[derive(Default)]
pub(crate) struct Diff {
    pub added: Parts,
    pub removed: Parts,
}

impl Diff {
    /// `touched` lists every piece that can differ, where that is known.
    pub fn between(
        files: &Files,
        before: &Parts,
        after: &Parts,
        touched: Option<Vec<EntryId>>,
    ) -> Result<Self> {
        let pieces: BTreeSet<_> = match touched {
            Some(touched) => touched.into_iter().collect(),
            None => before.iter().chain(after.iter()).map(|part| part.piece.id).collect(),
        };
        let mut diff = Self::default();
        for piece in pieces {
            match (before.get(piece), after.get(piece)) {
                (Some(old), Some(new)) if !Arc::ptr_eq(old, new) => {
                    let (old_rows, new_rows) = (old.positions(files)?, new.positions(files)?);
                    diff.removed.insert(Part::only(&old.piece, minus(old_rows, new_rows)));
                    diff.added.insert(Part::only(&new.piece, minus(new_rows, old_rows)));
                }
                (Some(old), None) => diff.removed.insert(old.clone()),
                (None, Some(new)) => diff.added.insert(new.clone()),
                _ => {}
            }
        }
        Ok(diff)
    }
}
