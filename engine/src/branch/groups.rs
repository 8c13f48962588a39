//! Bringing together the versions of each row from several sets of rows, in bounded memory.
//!
//! A row is reduced to two hashes of 128 bits, which stand for its identity and its values. Rows that do not fit in
//! memory at once are split by identity, and take a pass each.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_row::{RowConverter, SortField};
use bergy_format::{Column, EntryId, Field};
use roaring::RoaringBitmap;
use xxhash_rust::xxh3::xxh3_128;

use super::Context;
use super::fetched::Fetched;
use super::identity::Identity;
use crate::Result;
use crate::read::{Chunks, Part, Parts, ScanLimits, origin_fields, origins};

#[derive(Clone, Copy)]
pub(super) struct Row {
    identity: u128,
    pub values: u128,
    /// The number of the set that it is from.
    pub side: usize,
    pub piece: EntryId,
    pub position: u32,
}

/// The rows of a group that are from one set.
pub(super) fn of_side(group: &[Row], side: usize) -> &[Row] {
    let start = group.partition_point(|row| row.side < side);
    &group[start..group.partition_point(|row| row.side <= side)]
}

/// Whether two sets have the same rows by value.
pub(super) fn are_equal(a: &[Row], b: &[Row]) -> bool {
    a.iter().map(|row| row.values).eq(b.iter().map(|row| row.values))
}

/// The groups of one pass. Within each, rows are in the order of their sets.
pub(super) fn groups_in(pass: &[Row]) -> impl Iterator<Item = &[Row]> {
    pass.chunk_by(|a, b| a.identity == b.identity)
}

pub(super) struct Groups {
    pub context: Context,
    pub sides: Vec<Parts>,
    pub identity: Identity,
    pub compared: Vec<Field>,
    /// Every row's compared columns, if [`Self::keep_rows`] has asked for them and they fit in memory.
    pub kept: Option<Fetched>,
    next_pass: u64,
    passes: u64,
}

impl Groups {
    pub fn new(context: &Context, sides: Vec<Parts>, identity: Identity, compared: &[Field]) -> Self {
        let bytes = sides.iter().map(Parts::rows).sum::<u64>().saturating_mul(size_of::<Row>() as u64);
        let passes = bytes.div_ceil(context.files.budget.memory_limit as u64 / 4);
        Self {
            context: context.clone(),
            sides,
            identity,
            compared: compared.to_vec(),
            kept: None,
            next_pass: 0,
            passes,
        }
    }

    /// Spares a listing a second read of the rows. Scattered ones cost a page for each row and column.
    pub fn keep_rows(&mut self) {
        self.kept = (self.passes == 1).then(Fetched::default);
    }

    pub fn for_each(mut self, mut visit: impl FnMut(&[Row])) -> Result<()> {
        while let Some(pass) = self.next_pass()? {
            groups_in(&pass).for_each(&mut visit);
        }
        Ok(())
    }

    pub fn next_pass(&mut self) -> Result<Option<Vec<Row>>> {
        if self.next_pass == self.passes {
            return Ok(None);
        }
        let identifying = match &self.identity {
            Identity::Key(key) => key.clone(),
            Identity::Origin => origin_fields(),
            Identity::Values => Vec::new(),
        };
        let files = &self.context.files;
        let fields = [&identifying[..], &self.compared].concat();
        let mut rows = Vec::new();
        for (side, parts) in self.sides.iter().enumerate() {
            for chunk in Chunks::all(files, parts, fields.clone(), ScanLimits::full(files)) {
                self.context.call.check_cancelled()?;
                let chunk = chunk?;
                let (identifying, compared) = chunk.arrays.split_at(identifying.len());
                if let Some(kept) = &mut self.kept {
                    kept.add(side, &chunk, compared);
                }
                self.kept.take_if(|kept| kept.bytes > files.budget.memory_limit / 8);
                let values = value_hashes(compared, chunk.rows)?;
                let identities = match self.identity {
                    Identity::Key(_) => key_hashes(identifying, chunk.rows)?,
                    Identity::Origin => {
                        origins(identifying).map(|id| Some(xxh3_128(&id.to_le_bytes()))).collect()
                    }
                    Identity::Values => values.iter().copied().map(Some).collect(),
                };
                for ((identity, values), position) in
                    identities.into_iter().zip(values).zip(chunk.positions())
                {
                    if let Some(identity) =
                        identity.filter(|hash| *hash as u64 % self.passes == self.next_pass)
                    {
                        rows.push(Row { identity, values, side, piece: chunk.piece.id, position });
                    }
                }
            }
        }
        rows.sort_unstable_by_key(|row| (row.identity, row.side, row.values, row.piece, row.position));
        self.next_pass += 1;
        Ok(Some(rows))
    }
}

fn value_hashes(arrays: &[ArrayRef], rows: usize) -> Result<Vec<u128>> {
    if arrays.is_empty() {
        return Ok(vec![0; rows]);
    }
    let types = arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect();
    let encoded = RowConverter::new(types)?.convert_columns(arrays)?;
    Ok(encoded.iter().map(|row| xxh3_128(row.as_ref())).collect())
}

/// A key with a null in it equals no other, so it has no hash.
fn key_hashes(arrays: &[ArrayRef], rows: usize) -> Result<Vec<Option<u128>>> {
    let columns = arrays.iter().map(|array| Ok(Column::of(array)?)).collect::<Result<Vec<_>>>()?;
    let mut key = Vec::new();
    let hash = |row| {
        key.clear();
        for column in &columns {
            column.get(row)?.write_key(&mut key);
        }
        Some(xxh3_128(&key))
    };
    Ok((0..rows).map(hash).collect())
}

/// Rows that are picked out of one set.
#[derive(Default)]
pub(super) struct Picked(BTreeMap<EntryId, RoaringBitmap>);

impl Picked {
    pub fn add(&mut self, rows: &[Row]) {
        for row in rows {
            self.0.entry(row.piece).or_default().insert(row.position);
        }
    }

    /// `set` is the one that they were picked from.
    pub fn of(self, set: &Parts) -> Parts {
        let part = |(piece, positions)| Some(Part::only(&set.get(piece)?.piece, positions));
        self.0.into_iter().filter_map(part).collect()
    }
}
