//! What makes two rows versions of one row.

use bergy_format::Field;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::Context;
use crate::Result;
use crate::read::{Chunks, Part, Parts, ScanLimits, ids_of, locate, origin_fields, origins, rows_with_keys};

#[derive(Clone)]
pub(super) enum Identity {
    /// They are equal in these columns.
    Key(Vec<Field>),
    /// Updates have made them from the same first row.
    Origin,
    /// They are equal in every column that is compared.
    Values,
}

impl Identity {
    /// For a table with this primary key, which may be empty.
    pub fn of(key: Vec<Field>) -> Self {
        if key.is_empty() { Self::Origin } else { Self::Key(key) }
    }
}

/// The parts that record origins, and those in which each row is its own.
fn split_by_origins(rows: &Parts) -> (Parts, Parts) {
    let of_kind =
        |wanted| rows.iter().filter(|part| part.piece.schema.has_origins() == wanted).cloned().collect();
    (of_kind(true), of_kind(false))
}

impl Context {
    /// The rows of `among` that are versions of one of `rows`, by key or else by origin.
    pub(super) fn versions_of(&self, identity: &Identity, rows: &Parts, among: &Parts) -> Result<Parts> {
        if rows.is_empty() || among.is_empty() {
            return Ok(Parts::default());
        }
        let Identity::Key(key) = identity else { return self.with_origins(among, &self.origins_of(rows)?) };
        let search = |source: &Parts, target: &Parts| {
            rows_with_keys(&self.files, &self.call, source, key, std::slice::from_ref(target))
        };
        // The keys of the source are held in memory, so the smaller set goes first.
        if rows.rows() <= among.rows() { search(rows, among) } else { search(&search(among, rows)?, among) }
    }

    fn origin_chunks(&self, rows: &Parts) -> Chunks {
        Chunks::all(&self.files, rows, origin_fields(), ScanLimits::full(&self.files))
    }

    fn origins_of(&self, rows: &Parts) -> Result<RoaringTreemap> {
        let (updated, original) = split_by_origins(rows);
        let mut all = ids_of(&self.files, &original)?;
        for chunk in self.origin_chunks(&updated) {
            self.call.check_cancelled()?;
            all.extend(origins(&chunk?.arrays));
        }
        Ok(all)
    }

    fn with_origins(&self, rows: &Parts, wanted: &RoaringTreemap) -> Result<Parts> {
        let (updated, original) = split_by_origins(rows);
        let mut found = locate(&self.files, &original, wanted)?;
        for chunk in self.origin_chunks(&updated) {
            self.call.check_cancelled()?;
            let chunk = chunk?;
            let hits =
                chunk.positions().zip(origins(&chunk.arrays)).filter(|(_, origin)| wanted.contains(*origin));
            let positions: RoaringBitmap = hits.map(|(position, _)| position).collect();
            found.add(&self.files, Part::only(&chunk.piece, positions))?;
        }
        Ok(found)
    }
}
