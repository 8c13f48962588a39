//! Matching the keys of one set of rows against another, in bounded memory.

use std::sync::Arc;

use arrow_array::ArrayRef;
use bergy_format::{Column, Datum, Field, Type, key_index};
use roaring::RoaringBitmap;

use super::{Chunks, Part, Parts, ScanLimits, find};
use crate::call::CallContext;
use crate::expr::{KeySet, Predicate, row_text};
use crate::piece::Files;
use crate::schema::constant;
use crate::{Error, Result};

/// From this many rows on, comparing key indexes first is cheaper than gathering every key.
const MANY_ROWS: u64 = 1 << 16;

struct Matcher<'a> {
    files: &'a Arc<Files>,
    call: &'a CallContext,
    fields: &'a [Field],
    /// Whether a null or repeated key in the source is an error.
    strict: bool,
}

/// The rows of `targets` that have the key of a row of `source`. A null or repeated key in `source` is an error.
pub(crate) fn rows_with_keys(
    files: &Arc<Files>,
    call: &CallContext,
    source: &Parts,
    fields: &[Field],
    targets: &[Parts],
) -> Result<Parts> {
    Matcher { files, call, fields, strict: true }.run(source, targets)
}

/// Describes a key that both sets of rows have, if there is one.
pub(crate) fn common_key(
    files: &Arc<Files>,
    a: &Parts,
    b: &Parts,
    fields: &[Field],
) -> Result<Option<String>> {
    let (fewer, more) = if a.rows() <= b.rows() { (a, b) } else { (b, a) };
    let found = Matcher { files, call: &CallContext::default(), fields, strict: false }
        .run(fewer, std::slice::from_ref(more))?;
    Ok(first_key(files, &found, fields)?.map(|key| row_text(fields, &key, 0)))
}

/// The key of the first row, as an array of one value for each field.
pub(crate) fn first_key(files: &Arc<Files>, rows: &Parts, fields: &[Field]) -> Result<Option<Vec<ArrayRef>>> {
    let chunk =
        Chunks::all(files, rows, fields.to_vec(), ScanLimits { threads: 1, ..ScanLimits::full(files) })
            .next()
            .transpose()?;
    Ok(chunk.map(|chunk| chunk.arrays.iter().map(|array| array.slice(0, 1)).collect()))
}

/// Matches the rows that have a key from [`first_key`].
pub(crate) fn key_filter(fields: &[Field], key: &[ArrayRef]) -> Result<Arc<Predicate>> {
    let mut values = Vec::new();
    for array in key {
        values.extend(Column::of(array)?.get(0).map(|cell| cell.to_datum()));
    }
    Ok(Predicate::keys(fields, KeySet::new(fields.len(), values)))
}

impl Matcher<'_> {
    fn budget(&self) -> u64 {
        self.files.budget.memory_limit as u64 / 4
    }

    /// Keys that do not fit in memory at once are split by hash, and take a pass each.
    fn run(&self, source: &Parts, targets: &[Parts]) -> Result<Parts> {
        let Some(first) = source.iter().next() else { return Ok(Parts::default()) };
        let is_primary =
            self.fields.iter().map(|field| &field.id).eq(&first.piece.schema.definition.primary_key);
        let source = if is_primary && source.rows() > MANY_ROWS {
            self.suspects(source, targets)?
        } else {
            source.clone()
        };
        let has_bytes = self
            .fields
            .iter()
            .any(|f| matches!(f.ty, Type::String | Type::Binary | Type::Fixed(_) | Type::Uuid));
        let heap =
            if has_bytes { source.iter().map(|part| part.raw_bytes().min(512 * part.rows)).sum() } else { 0 };
        let width = self.fields.len() as u64;
        let passes = ((48 * width * source.rows() + heap) * width.min(3)).div_ceil(self.budget());
        let mut found = Parts::default();
        for pass in 0..passes {
            let values = self.gather(&source, pass, passes)?;
            let count = values.len() / self.fields.len();
            let keys = KeySet::new(self.fields.len(), values);
            if self.strict && keys.keys().len() < count {
                return Err(self.repeated(&self.gather(&source, pass, passes)?)?);
            }
            for part in find(self.files, self.call, targets, &Predicate::keys(self.fields, keys))?.iter() {
                found.add(&self.files, part.clone())?;
            }
        }
        Ok(found)
    }

    /// The keys of one pass, one after another.
    fn gather(&self, source: &Parts, pass: u64, passes: u64) -> Result<Vec<Datum>> {
        let (mut values, mut scratch) = (Vec::new(), Vec::new());
        for chunk in Chunks::all(self.files, source, self.fields.to_vec(), ScanLimits::full(self.files)) {
            self.call.check_cancelled()?;
            let chunk = chunk?;
            let columns =
                chunk.arrays.iter().map(|array| Ok(Column::of(array)?)).collect::<Result<Vec<_>>>()?;
            for row in 0..chunk.rows {
                let key = columns.iter().filter_map(|column| column.get(row));
                if key.clone().count() < columns.len() {
                    if self.strict {
                        let key = row_text(self.fields, &chunk.arrays, row);
                        let message = format!("a key cannot be null, and the input has {key}");
                        return Err(Error::constraint(message).of_key(self.fields, &chunk.arrays, row));
                    }
                } else if passes == 1 || key_index::hash(key.clone(), &mut scratch) % passes == pass {
                    values.extend(key.map(|cell| cell.to_datum()));
                }
            }
        }
        Ok(values)
    }

    fn repeated(&self, values: &[Datum]) -> Result<Error> {
        let mut keys: Vec<_> = values.chunks(self.fields.len()).collect();
        keys.sort_unstable();
        let key = keys.windows(2).find(|pair| pair[0] == pair[1]).map_or(&[][..], |pair| pair[0]);
        let arrays = key.iter().zip(self.fields).map(|(value, field)| constant(Some(value), &field.ty, 1));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let key = row_text(self.fields, &arrays, 0);
        let message = format!("the key {key} would be written twice. Keep one row for each key");
        Ok(Error::constraint(message).of_key(self.fields, &arrays, 0))
    }

    /// The rows of `source` whose key has the hash of another row's, there or in `targets`.
    fn suspects(&self, source: &Parts, targets: &[Parts]) -> Result<Parts> {
        let files = &self.files;
        let parts: Vec<_> = source.iter().collect();
        let leading = self.fields[0].id;
        let bounds = parts.iter().try_fold(bergy_format::ColumnStats::default(), |mut all, part| {
            all.merge(part.piece.stats(leading)?);
            Some(all)
        });
        let is_apart = |part: &Part| {
            let below = |upper: &Option<Datum>, lower: &Option<Datum>| upper.is_some() && upper < lower;
            let both = bounds.as_ref().zip(part.piece.stats(leading));
            both.is_some_and(|(a, b)| {
                a.nans * b.nans == 0 && (below(&a.upper, &b.lower) || below(&b.upper, &a.lower))
            })
        };
        let others: Vec<_> = targets.iter().flat_map(Parts::iter).filter(|part| !is_apart(part)).collect();
        let mut suspects = vec![RoaringBitmap::new(); parts.len()];
        let step = key_index::HASHES.div_ceil((16 * source.rows()).div_ceil(self.budget()));
        for start in (0..key_index::HASHES.div_ceil(step)).map(|number| number * step) {
            self.call.check_cancelled()?;
            let hashes = start..key_index::HASHES.min(start + step);
            let mut entries = Vec::new();
            for (number, part) in parts.iter().enumerate() {
                files
                    .open(&part.piece)?
                    .index_range(hashes.clone(), |hash, at| entries.push((hash, number as u32, at)))?;
            }
            // Each piece's entries are in order already, which this sort makes use of.
            entries.sort();
            let mut suspect = |same: &[(u64, u32, u32)]| {
                same.iter().for_each(|(_, number, at)| {
                    suspects[*number as usize].insert(*at);
                })
            };
            entries.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() > 1).for_each(&mut suspect);
            for other in &others {
                let mut rest = &entries[..];
                files.open(&other.piece)?.index_range(hashes.clone(), |hash, _| {
                    let stride = std::iter::successors(Some(1), |n| Some(n * 2))
                        .find(|n| rest.get(*n).is_none_or(|e| e.0 >= hash));
                    let near = &rest[..stride.unwrap_or(0).min(rest.len())];
                    rest = &rest[near.partition_point(|entry| entry.0 < hash)..];
                    suspect(rest.get(..1).filter(|next| next[0].0 == hash).unwrap_or_default());
                })?;
            }
        }
        parts
            .iter()
            .zip(suspects)
            .map(|(part, at)| Ok(Part::only(&part.piece, at & part.positions(files)?)))
            .collect()
    }
}
