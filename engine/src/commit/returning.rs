//! Rows that a commit adds to a table although they are stored already: those of a revert, a merge or a clone.

use std::collections::HashMap;
use std::sync::Arc;

use bergy_format::record::Location;

use super::TableProposal;
use crate::Result;
use crate::piece::{Files, Place};
use crate::read::{Part, Parts};

/// A proposal's added rows, arranged so that the table never has two entries for one payload.
pub(super) struct Additions {
    /// Rows of pieces that the table still has, whose bitmaps must let them back in. They are in those pieces.
    pub undeleted: Parts,
    pub new_pieces: Parts,
}

impl Additions {
    pub fn of(files: &Files, table: &TableProposal) -> Result<Self> {
        let added = &table.actions.add;
        let stored_at =
            |part: &Arc<Part>| if let Place::Stored(at) = part.piece.place { Some(at) } else { None };
        if added.iter().all(|part| stored_at(part).is_none()) {
            return Ok(Self { undeleted: Parts::default(), new_pieces: added.clone() });
        }
        let live_parts =
            table.seen.iter().filter(|_| !table.actions.clear).flat_map(|seen| seen.parts.iter());
        let live: HashMap<Location, _> =
            live_parts.filter_map(|part| Some((stored_at(part)?, part))).collect();
        let mut first_added = HashMap::new();
        let mut additions = Self { undeleted: Parts::default(), new_pieces: Parts::default() };
        for part in added.iter() {
            let Some(location) = stored_at(part) else {
                additions.new_pieces.insert(part.clone());
                continue;
            };
            let (set, home) = match live.get(&location) {
                Some(own) => (&mut additions.undeleted, *own),
                None => (&mut additions.new_pieces, *first_added.entry(location).or_insert(part)),
            };
            match Arc::ptr_eq(home, part) {
                true => set.add(files, part.clone())?,
                false => set.add(files, Part::only(&home.piece, part.positions(files)?.clone()))?,
            }
        }
        Ok(additions)
    }
}
