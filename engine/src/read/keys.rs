//! Matching the keys of one set of rows against another, in bounded memory.

use std::sync::Arc;

use arrow_array::ArrayRef;
use bergy_format::{Column, ColumnStats, Datum, Field, Type, arrow_schema_of, key_index};
use roaring::RoaringBitmap;

use super::{Chunks, Part, Parts, ScanLimits, find};
use crate::call::CallContext;
use crate::expr::{KeySet, Predicate, row_text};
use crate::piece::{Files, batch_bytes};
use crate::schema::constant;
use crate::{Error, Result};

/// From this many rows on, comparing key indexes first is cheaper than gathering every key.
const MANY_ROWS: u64 = 1 << 16;

struct Matcher<'a> {
    files: &'a Arc<Files>,
    call: &'a CallContext,
    fields: &'a [Field],
    source_keys: SourceKeys,
}

/// What is required of the keys of the source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SourceKeys {
    /// A null or repeated key is an error.
    Unique,
    /// A repeated key is an error, and a null one matches nothing.
    Distinct,
    /// A null key matches nothing.
    Any,
}

/// A row of the source, as its piece's key index has it. These sort by hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct IndexEntry {
    hash: u64,
    /// The number of its part among the source's.
    part: u32,
    position: u32,
}

/// The rows of `targets` that have the key of a row of `source`. A null or repeated key in `source` is an error.
pub(crate) fn rows_with_keys(
    files: &Arc<Files>,
    call: &CallContext,
    source: &Parts,
    fields: &[Field],
    targets: &[Parts],
) -> Result<Parts> {
    Matcher { files, call, fields, source_keys: SourceKeys::Unique }.run(source, targets)
}

/// A key that is not unique, as an array of one value for each field.
pub(super) enum Clash {
    /// Two rows of the source have it.
    Repeated(Vec<ArrayRef>),
    /// A row of the source and a row of the targets have it.
    Taken(Vec<ArrayRef>),
}

/// Finds a key of `source` that another row has too, there or in `targets`. A key with a null equals no other.
pub(super) fn first_clash(
    files: &Arc<Files>,
    call: &CallContext,
    source: &Parts,
    fields: &[Field],
    targets: &[Parts],
) -> Result<Option<Clash>> {
    match (Matcher { files, call, fields, source_keys: SourceKeys::Distinct }).run(source, targets) {
        Ok(taken) => Ok(first_key(files, &taken, fields)?.map(Clash::Taken)),
        Err(error) => error.key().map(|key| Some(Clash::Repeated(key.columns().to_vec()))).ok_or(error),
    }
}

/// Describes a key that both sets of rows have, if there is one.
pub(crate) fn common_key(
    files: &Arc<Files>,
    a: &Parts,
    b: &Parts,
    fields: &[Field],
) -> Result<Option<String>> {
    let (fewer, more) = if a.rows() <= b.rows() { (a, b) } else { (b, a) };
    let found = Matcher { files, call: &CallContext::default(), fields, source_keys: SourceKeys::Any }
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
        if source.is_empty() {
            return Ok(Parts::default());
        }
        let is_large = source.rows() > MANY_ROWS || self.passes(source)? > 1;
        let narrows_by_index = is_large && self.is_indexed(source, targets);
        let source =
            if narrows_by_index { self.rows_with_shared_hash(source, targets)? } else { source.clone() };
        let passes = self.passes(&source)?;
        let mut found = Parts::default();
        for pass in 0..passes {
            let values = self.gather(&source, pass, passes)?;
            let count = values.len() / self.fields.len();
            let keys = KeySet::new(self.fields.len(), values);
            if self.source_keys != SourceKeys::Any && keys.keys().len() < count {
                return Err(self.repeated_key_error(&self.gather(&source, pass, passes)?)?);
            }
            for part in find(self.files, self.call, targets, &Predicate::keys(self.fields, keys))?.iter() {
                found.add(self.files, part.clone())?;
            }
        }
        Ok(found)
    }

    /// Whether every piece in question has an index on the key.
    fn is_indexed(&self, source: &Parts, targets: &[Parts]) -> bool {
        let columns: Vec<_> = self.fields.iter().map(|field| field.id).collect();
        // An index leaves out the rows with a null, which must be reported.
        let may_hide_nulls =
            self.source_keys == SourceKeys::Unique && self.fields.iter().any(|field| !field.required);
        !may_hide_nulls
            && source
                .iter()
                .chain(self.overlapping(source, targets))
                .all(|part| part.piece.has_index(&columns))
    }

    /// How many passes it takes for the keys of each to fit the budget.
    fn passes(&self, source: &Parts) -> Result<u64> {
        /// A `Datum`, its allocation, and its share of the set's bit filter.
        const BYTES_PER_VALUE: u64 = 48;
        let width = self.fields.len() as u64;
        // A key of several columns is held as gathered, by column and as a tuple.
        let copies = if width == 1 { 1 } else { 3 };
        let passes_with = |text_bytes: u64| {
            ((BYTES_PER_VALUE * width * source.rows() + text_bytes) * copies).div_ceil(self.budget())
        };
        let is_text =
            |field: &Field| matches!(field.ty, Type::String | Type::Binary | Type::Fixed(_) | Type::Uuid);
        if !self.fields.iter().any(is_text) {
            return Ok(passes_with(0));
        }
        // Keys are no longer than their rows, and are measured only if that bound is too loose.
        match passes_with(source.iter().map(|part| part.raw_bytes()).sum()) {
            passes @ 0..=1 => Ok(passes),
            _ => self.key_bytes(source).map(passes_with),
        }
    }

    fn key_bytes(&self, source: &Parts) -> Result<u64> {
        let schema = arrow_schema_of(self.fields);
        let mut bytes = 0;
        for chunk in Chunks::all(self.files, source, self.fields.to_vec(), ScanLimits::full(self.files)) {
            self.call.check_cancelled()?;
            bytes += batch_bytes(&chunk?.batch(&schema)?) as u64;
        }
        Ok(bytes)
    }

    /// The keys of one pass, one after another.
    fn gather(&self, source: &Parts, pass: u64, passes: u64) -> Result<Vec<Datum>> {
        let mut values = Vec::new();
        let mut scratch = Vec::new();
        for chunk in Chunks::all(self.files, source, self.fields.to_vec(), ScanLimits::full(self.files)) {
            self.call.check_cancelled()?;
            let chunk = chunk?;
            let columns =
                chunk.arrays.iter().map(|array| Ok(Column::of(array)?)).collect::<Result<Vec<_>>>()?;
            for row in 0..chunk.rows {
                let key = columns.iter().filter_map(|column| column.get(row));
                if key.clone().count() < columns.len() {
                    if self.source_keys == SourceKeys::Unique {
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

    fn repeated_key_error(&self, values: &[Datum]) -> Result<Error> {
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
    ///
    /// Equal keys have equal hashes, so no row left out is repeated or matches. It reads only indexes, one range of
    /// hashes at a time, so that the source's entries fit the budget.
    fn rows_with_shared_hash(&self, source: &Parts, targets: &[Parts]) -> Result<Parts> {
        let files = self.files;
        let fields: Vec<_> = self.fields.iter().collect();
        let parts: Vec<_> = source.iter().collect();
        let targets = self.overlapping(source, targets);
        let mut shared = vec![RoaringBitmap::new(); parts.len()];
        let mut mark = |entry: &IndexEntry| {
            shared[entry.part as usize].insert(entry.position);
        };
        let ranges = (size_of::<IndexEntry>() as u64 * source.rows()).div_ceil(self.budget());
        let step = key_index::HASHES.div_ceil(ranges);
        for start in (0..key_index::HASHES.div_ceil(step)).map(|number| number * step) {
            self.call.check_cancelled()?;
            let hashes = start..key_index::HASHES.min(start + step);
            let mut entries = Vec::new();
            for (number, part) in (0..).zip(&parts) {
                let gather = |hash, position| entries.push(IndexEntry { hash, part: number, position });
                files.index(&part.piece, &fields)?.index_range(hashes.clone(), gather)?;
            }
            // Each piece's entries are in order already, which this sort makes use of.
            entries.sort();
            entries
                .chunk_by(|a, b| a.hash == b.hash)
                .filter(|same| same.len() > 1)
                .flatten()
                .for_each(&mut mark);
            for target in &targets {
                let mut rest = &entries[..];
                files.index(&target.piece, &fields)?.index_range(hashes.clone(), |hash, _| {
                    rest = skip_below(rest, hash);
                    // Any further entry with this hash was marked above.
                    rest.first().filter(|entry| entry.hash == hash).into_iter().for_each(&mut mark);
                })?;
            }
        }
        let live = |(part, positions): (&&Arc<Part>, RoaringBitmap)| {
            Ok(Part::only(&part.piece, positions & part.positions(files)?))
        };
        parts.iter().zip(shared).map(live).collect()
    }

    /// The parts of `targets` that the statistics of the key's first column do not set apart from `source`.
    fn overlapping<'t>(&self, source: &Parts, targets: &'t [Parts]) -> Vec<&'t Arc<Part>> {
        let leading = self.fields[0].id;
        let source_bounds = source.iter().try_fold(ColumnStats::default(), |mut all, part| {
            all.merge(part.piece.stats(leading)?);
            Some(all)
        });
        let is_below = |a: &ColumnStats, b: &ColumnStats| a.upper.is_some() && a.upper < b.lower;
        let is_apart = |part: &Part| match source_bounds.as_ref().zip(part.piece.stats(leading)) {
            Some((a, b)) => (a.nans == 0 || b.nans == 0) && (is_below(a, b) || is_below(b, a)),
            None => false,
        };
        targets.iter().flat_map(Parts::iter).filter(|part| !is_apart(part)).collect()
    }
}

/// The sorted entries from the first whose hash is at least `hash`. That is usually near, so the search gallops.
fn skip_below(entries: &[IndexEntry], hash: u64) -> &[IndexEntry] {
    let mut bound = 1;
    while entries.get(bound).is_some_and(|entry| entry.hash < hash) {
        bound *= 2;
    }
    &entries[entries[..bound.min(entries.len())].partition_point(|entry| entry.hash < hash)..]
}
