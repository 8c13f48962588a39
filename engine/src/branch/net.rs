//! The rows that two states of a table do not share. The states may be on different branches.
//!
//! A branch numbers its entries by itself, so pieces are matched by where their payloads lie. Row ids are the same on
//! every branch.

use std::collections::HashMap;
use std::sync::Arc;

use bergy_format::record::Location;
use roaring::RoaringBitmap;

use super::Context;
use crate::Result;
use crate::read::{Diff, Part, Parts, ids_of, locate};

fn by_location(parts: &Parts) -> HashMap<Location, Vec<&Arc<Part>>> {
    let mut places: HashMap<_, Vec<_>> = HashMap::new();
    for part in parts.iter() {
        if let Some(location) = part.piece.location() {
            places.entry(location).or_default().push(part);
        }
    }
    places
}

/// Whether two parts of one payload are known to be equal without a read.
fn is_same_part(a: &Arc<Part>, b: &Arc<Part>) -> bool {
    let extents = |part: &Part| part.bitmaps.iter().map(|bitmap| bitmap.info.extent).collect::<Vec<_>>();
    Arc::ptr_eq(a, b) || a.is_whole() && b.is_whole() || !a.bitmaps.is_empty() && extents(a) == extents(b)
}

impl Context {
    /// What it takes to get from `before` to `after`. A row that has only moved to another piece is left out.
    pub(super) fn net_change(&self, before: &Parts, after: &Parts) -> Result<Diff> {
        let removed = self.not_in_same_place(before, after)?;
        let added = self.not_in_same_place(after, before)?;
        if removed.is_empty() || added.is_empty() {
            return Ok(Diff { added, removed });
        }
        let old_ids = ids_of(&self.files, &removed)?;
        self.call.check_cancelled()?;
        let new_ids = ids_of(&self.files, &added)?;
        if old_ids.is_disjoint(&new_ids) {
            return Ok(Diff { added, removed });
        }
        Ok(Diff {
            removed: locate(&self.files, &removed, &(&old_ids - &new_ids))?,
            added: locate(&self.files, &added, &(&new_ids - &old_ids))?,
        })
    }

    /// The rows of `rows` that `others` does not have at the same position of the same payload.
    fn not_in_same_place(&self, rows: &Parts, others: &Parts) -> Result<Parts> {
        let places = by_location(others);
        let mut rest = Parts::default();
        for part in rows.iter() {
            let Some(namesakes) = part.piece.location().and_then(|location| places.get(&location)) else {
                rest.insert(part.clone());
                continue;
            };
            if !namesakes.iter().any(|other| is_same_part(part, other)) {
                rest.insert(part.clone());
                for other in namesakes {
                    let shared = self.shared(&rest, part, other)?;
                    rest.subtract(&self.files, &shared)?;
                }
            }
        }
        Ok(rest)
    }

    /// The positions that `rows` still has of the piece of `own`, and that `other` has too.
    fn shared(&self, rows: &Parts, own: &Part, other: &Part) -> Result<Arc<Part>> {
        let positions = match rows.get(own.piece.id) {
            Some(part) => part.positions(&self.files)? & other.positions(&self.files)?,
            None => RoaringBitmap::new(),
        };
        Ok(Part::only(&own.piece, positions))
    }

    /// Where `state` has these rows of another state.
    pub(super) fn follow(&self, rows: &Parts, state: &Parts) -> Result<Parts> {
        let places = by_location(rows);
        let mut found = Parts::default();
        for part in state.iter() {
            for other in
                part.piece.location().and_then(|location| places.get(&location)).into_iter().flatten()
            {
                found.add(&self.files, self.shared(state, part, other)?)?;
            }
        }
        if found.rows() == rows.rows() {
            return Ok(found);
        }
        let moved = ids_of(&self.files, &self.not_in_same_place(rows, &found)?)?;
        self.union(&found, &locate(&self.files, state, &moved)?)
    }

    /// Both sets are of one state.
    pub(super) fn union(&self, a: &Parts, b: &Parts) -> Result<Parts> {
        let mut all = a.clone();
        b.iter().try_for_each(|part| all.add(&self.files, part.clone()))?;
        Ok(all)
    }

    /// Both sets are of one state.
    pub(super) fn without(&self, rows: &Parts, taken: &Parts) -> Result<Parts> {
        let mut rest = rows.clone();
        rows.intersection(&self.files, taken)?
            .iter()
            .try_for_each(|part| rest.subtract(&self.files, part))?;
        Ok(rest)
    }
}
