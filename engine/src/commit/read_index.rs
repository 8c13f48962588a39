//! Picking the assumptions that a commit may have broken.
//!
//! A transaction may make thousands of reads, and meet hundreds of rival commits. So that each read is not run against
//! each rival, the rows that a rival changed find their reads: by hash those that name exact values, and by value those
//! that bound a column. The other reads are screened against many commits at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bergy_format::{Column, DefinitionId, Field, FieldId, Version, key_index};

use super::Assume;
use super::intervals::{Interval, Intervals};
use super::screening::Screening;
use crate::Result;
use crate::expr::Predicate;
use crate::piece::Files;
use crate::read::{Chunks, Diff, ScanLimits, TableState};
use crate::schema::TableSchema;

/// Fewer assumptions than this are quicker to check one by one.
const LEAST_ASSUMPTIONS: usize = 8;
/// A read of more values than this is checked by itself.
const MOST_VALUES: usize = 1024;
/// Running one read costs about as much as hashing this many rows.
const ROWS_PER_READ: u64 = 256;

/// The assumptions of one table, by their positions in its list.
pub(super) struct ReadIndex {
    assumptions: usize,
    /// The index holds for this definition. Under another, a column may be wider or gone.
    pub definition: DefinitionId,
    lookups: Vec<Lookup>,
    /// Those that no lookup covers.
    others: Vec<usize>,
    /// Those of `others` that the commits up to `screened_to` may have broken.
    suspects: Vec<usize>,
    screened_to: Version,
}

/// Reads that are found by the values of the same columns.
struct Lookup {
    columns: Vec<Field>,
    reads: Reads,
}

enum Reads {
    ByHash(HashMap<u64, Vec<usize>>),
    /// Of one column.
    ByRange(Intervals),
}

/// Columns of which the filter names every value that can match, and the hashes of those values.
fn exact_values(filter: &Predicate, schema: &TableSchema) -> Option<(Vec<FieldId>, Vec<u64>)> {
    let own_columns = filter.fields.iter().map(|field| field.id).collect();
    [own_columns, schema.definition.primary_key.clone()].into_iter().find_map(|columns: Vec<FieldId>| {
        // A predicate remembers the hashes of one set of columns, so each set asks a copy.
        let copy = filter.rebased(schema).ok()?;
        let hashes = copy.key_hashes(&columns).filter(|hashes| hashes.len() <= MOST_VALUES)?.to_vec();
        Some((columns, hashes))
    })
}

/// Files each read under one of the columns that it bounds: that in which the reads differ most.
fn by_range(reads: &[(usize, &Predicate)], others: &mut Vec<usize>) -> BTreeMap<FieldId, Vec<Interval>> {
    let ranges: Vec<_> = reads.iter().map(|(_, filter)| filter.column_ranges()).collect();
    let mut distinct: BTreeMap<FieldId, BTreeSet<_>> = BTreeMap::new();
    for (column, range) in ranges.iter().flatten() {
        distinct.entry(*column).or_default().insert(range);
    }
    let mut intervals: BTreeMap<FieldId, Vec<Interval>> = BTreeMap::new();
    for ((position, _), ranges) in reads.iter().zip(&ranges) {
        match ranges.iter().max_by_key(|(column, _)| distinct.get(column).map(BTreeSet::len)) {
            Some((column, (low, high))) => {
                intervals.entry(*column).or_default().push(Interval::new(
                    low.clone(),
                    high.clone(),
                    *position,
                ));
            }
            None => others.push(*position),
        }
    }
    intervals
}

impl ReadIndex {
    pub fn new(assumes: &[Assume], schema: &TableSchema) -> Self {
        let has_columns =
            |filter: &Predicate| filter.fields.iter().all(|field| schema.field(field.id).is_some());
        let mut by_hash: BTreeMap<Vec<FieldId>, HashMap<u64, Vec<usize>>> = BTreeMap::new();
        let mut inexact = Vec::new();
        let mut others = Vec::new();
        for (position, assume) in assumes.iter().enumerate() {
            match assume {
                Assume::Unchanged(_, filter) if assumes.len() >= LEAST_ASSUMPTIONS && has_columns(filter) => {
                    let Some((columns, hashes)) = exact_values(filter, schema) else {
                        inexact.push((position, &**filter));
                        continue;
                    };
                    let reads = by_hash.entry(columns).or_default();
                    hashes.into_iter().for_each(|hash| reads.entry(hash).or_default().push(position));
                }
                _ => others.push(position),
            }
        }
        let mut lookups = Vec::new();
        for (columns, reads) in by_hash {
            lookups.push(Lookup { columns: schema.fields(&columns), reads: Reads::ByHash(reads) });
        }
        for (column, reads) in by_range(&inexact, &mut others) {
            lookups.push(Lookup {
                columns: schema.fields(&[column]),
                reads: Reads::ByRange(Intervals::new(reads)),
            });
        }
        others.sort_unstable();
        let suspects = Vec::new();
        Self {
            assumptions: assumes.len(),
            definition: schema.id,
            lookups,
            others,
            suspects,
            screened_to: Version(0),
        }
    }

    /// Clears in one pass the reads that no lookup covers, for the small commits from `after` on. `commits` gives those.
    pub fn screen(
        &mut self,
        files: &Arc<Files>,
        assumes: &[Assume],
        after: &TableState,
        commits: impl Iterator<Item = Result<(TableState, Diff)>>,
    ) -> Result<()> {
        if self.others.len() < LEAST_ASSUMPTIONS || after.record.from <= self.screened_to {
            return Ok(());
        }
        let read = |&position: &usize| match &assumes[position] {
            Assume::Unchanged(_, filter) if !filter.fields.is_empty() => {
                Some((position, filter.rebased(&after.schema).ok()?))
            }
            _ => None,
        };
        let mut screening = Screening::new(self.others.iter().filter_map(read).collect());
        let mut screened_to = self.screened_to;
        for commit in commits {
            let (state, diff) = commit?;
            let changes_rows = !state.record.operation.is_maintenance();
            if state.schema.id != self.definition || changes_rows && self.is_large(&diff) {
                break;
            }
            if changes_rows {
                screening.push(files, &diff)?;
            }
            screened_to = state.record.from;
        }
        let cleared = screening.finish()?;
        self.suspects = self.others.iter().copied().filter(|it| cleared.binary_search(it).is_err()).collect();
        self.screened_to = screened_to;
        Ok(())
    }

    /// Whether running every read against the commit is the quickest way.
    fn is_large(&self, diff: &Diff) -> bool {
        diff.added.rows() + diff.removed.rows() > ROWS_PER_READ * self.assumptions as u64
    }

    /// In order, every assumption that `diff` can have broken. `after` is the table after that commit.
    pub fn in_question(&self, files: &Arc<Files>, diff: &Diff, after: &TableState) -> Result<Vec<usize>> {
        let others = if after.record.from <= self.screened_to { &self.suspects } else { &self.others };
        if after.record.operation.is_maintenance() {
            // It adds and removes no row.
            return Ok(others.clone());
        }
        if self.is_large(diff) {
            return Ok((0..self.assumptions).collect());
        }
        let mut found = BTreeSet::from_iter(others.iter().copied());
        for lookup in &self.lookups {
            let scan = |rows| Chunks::all(files, rows, lookup.columns.clone(), ScanLimits::full(files));
            for chunk in scan(&diff.added).chain(scan(&diff.removed)) {
                let chunk = chunk?;
                let columns =
                    chunk.arrays.iter().map(|array| Ok(Column::of(array)?)).collect::<Result<Vec<_>>>()?;
                lookup.reads.find(&columns, chunk.rows, &mut found);
            }
        }
        Ok(found.into_iter().collect())
    }
}

impl Reads {
    /// Adds the reads that may match one of these rows.
    fn find(&self, columns: &[Column<'_>], rows: usize, found: &mut BTreeSet<usize>) {
        let values_of = |row| columns.iter().filter_map(move |column| column.get(row));
        match self {
            Self::ByHash(reads) => {
                let mut scratch = Vec::new();
                let mut hashes: Vec<u64> =
                    (0..rows).map(|row| key_index::hash(values_of(row), &mut scratch)).collect();
                hashes.sort_unstable();
                hashes.dedup();
                found.extend(hashes.iter().filter_map(|hash| reads.get(hash)).flatten());
            }
            Self::ByRange(reads) => {
                let mut values: Vec<_> = (0..rows).flat_map(values_of).collect();
                values.sort_unstable();
                found.extend(reads.holding_any(&values));
            }
        }
    }
}
