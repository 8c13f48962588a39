//! Picking the assumptions that a commit may have broken.
//!
//! A transaction may make thousands of reads, and meet hundreds of rival commits. Reads that name exact values are
//! found by the hashes of the rows that a rival changed, so that each read is not run against each rival.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bergy_format::{Column, DefinitionId, Field, FieldId, key_index};

use super::Assume;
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
pub(super) struct PointReads {
    assumptions: usize,
    /// The hashes hold for this definition. Under another, a column may be wider or gone.
    definition: DefinitionId,
    by_columns: BTreeMap<Vec<FieldId>, Lookup>,
    /// Those that no lookup covers.
    others: Vec<usize>,
}

/// The reads that name values of the same columns.
struct Lookup {
    columns: Vec<Field>,
    by_hash: HashMap<u64, Vec<usize>>,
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

impl PointReads {
    pub fn new(assumes: &[Assume], schema: &TableSchema) -> Self {
        let mut reads = Self {
            assumptions: assumes.len(),
            definition: schema.id,
            by_columns: BTreeMap::new(),
            others: Vec::new(),
        };
        for (position, assume) in assumes.iter().enumerate() {
            let exact = match assume {
                Assume::Unchanged(_, filter) if assumes.len() >= LEAST_ASSUMPTIONS => {
                    exact_values(filter, schema)
                }
                _ => None,
            };
            let Some((ids, hashes)) = exact else {
                reads.others.push(position);
                continue;
            };
            let lookup = reads.by_columns.entry(ids).or_insert_with_key(|ids| Lookup {
                columns: ids.iter().filter_map(|id| schema.field(*id).cloned()).collect(),
                by_hash: HashMap::new(),
            });
            hashes.into_iter().for_each(|hash| lookup.by_hash.entry(hash).or_default().push(position));
        }
        reads
    }

    /// In order, every assumption that `diff` can have broken. `after` is the table after that commit.
    pub fn in_question(&self, files: &Arc<Files>, diff: &Diff, after: &TableState) -> Result<Vec<usize>> {
        if after.record.operation.is_maintenance() {
            // It adds and removes no row.
            return Ok(self.others.clone());
        }
        let is_large = diff.added.rows() + diff.removed.rows() > ROWS_PER_READ * self.assumptions as u64;
        if is_large || after.schema.id != self.definition {
            return Ok((0..self.assumptions).collect());
        }
        let mut found = self.others.clone();
        let mut scratch = Vec::new();
        for lookup in self.by_columns.values() {
            let scan = |rows| Chunks::all(files, rows, lookup.columns.clone(), ScanLimits::full(files));
            for chunk in scan(&diff.added).chain(scan(&diff.removed)) {
                let chunk = chunk?;
                let columns =
                    chunk.arrays.iter().map(|array| Ok(Column::of(array)?)).collect::<Result<Vec<_>>>()?;
                let mut hashes: Vec<u64> = (0..chunk.rows)
                    .map(|row| {
                        key_index::hash(columns.iter().filter_map(|column| column.get(row)), &mut scratch)
                    })
                    .collect();
                hashes.sort_unstable();
                hashes.dedup();
                found.extend(hashes.iter().filter_map(|hash| lookup.by_hash.get(hash)).flatten());
            }
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }
}
