//! Which pieces a filter cannot rule out, from the catalog alone.

use std::cell::LazyCell;
use std::sync::Arc;

use bergy_format::{ColumnStats, Datum, Field, Partition};

use crate::expr::Predicate;
use crate::read::{Group, Part, Parts};
use crate::schema::{TableSchema, fill};

pub(crate) struct Candidate {
    pub part: Arc<Part>,
    /// Every row matches, so the filter need not run.
    pub certain: bool,
}

/// In the order of partitions, and within each in the order of row ids.
pub(crate) fn plan(sources: &[Parts], predicate: &Predicate) -> Vec<Candidate> {
    // A piece that is older than a column holds its default in every row.
    let default = |field: &Field| Some((field.id, ColumnStats::of(&fill(field, 1).ok()?)));
    let defaults = LazyCell::new(|| predicate.fields.iter().filter_map(default).collect::<Vec<_>>());
    let mut candidates = Vec::new();
    for (group, certain) in sources.iter().flat_map(|parts| partitions(parts, predicate)) {
        for part in group.values() {
            let piece = &part.piece;
            let stats = |id| match piece.schema.position(id) {
                Some(_) => Some((piece.stats(id)?, piece.info.rows.into())),
                None => defaults.iter().find(|(own, _)| *own == id).map(|(_, stats)| (stats, 1)),
            };
            let outcomes = (!certain).then(|| predicate.by_statistics(stats));
            if outcomes.is_none_or(|outcomes| outcomes.may_match()) {
                let certain = outcomes.is_none_or(|outcomes| outcomes.must_match());
                candidates.push(Candidate { part: part.clone(), certain });
            }
        }
    }
    candidates
}

/// Takes out the leading pieces that are known to give no more than `most_rows`, and returns the rows that they give.
pub(crate) fn skip_pieces(candidates: &mut Vec<Candidate>, most_rows: u64) -> u64 {
    let mut rows = 0;
    let mut pieces = 0;
    for candidate in candidates.iter() {
        if !candidate.certain || rows + candidate.part.rows > most_rows {
            break;
        }
        rows += candidate.part.rows;
        pieces += 1;
    }
    candidates.drain(..pieces);
    rows
}

/// The bounds that a filter sets on the first field of a partitioning.
#[derive(Default)]
pub(super) struct PartitionRange {
    low: Option<Datum>,
    high: Option<Datum>,
}

impl PartitionRange {
    pub fn of(predicate: &Predicate, schema: &TableSchema) -> Self {
        let (low, high) = predicate.leading_partitions(schema);
        Self { low, high }
    }

    pub fn is_everything(&self) -> bool {
        self.low.is_none() && self.high.is_none()
    }

    /// A mixed piece has no values, and may hold rows of any partition.
    pub fn contains(&self, partition: &Partition) -> bool {
        partition
            .first()
            .is_none_or(|value| self.low <= *value && (self.high.is_none() || *value <= self.high))
    }
}

/// The partitions that may match, each with whether it must. A bound on the first field narrows the search.
fn partitions<'a>(parts: &'a Parts, predicate: &Predicate) -> Vec<(&'a Group, bool)> {
    let schema_of = |group: &'a Group| group.first().map(|(_, part)| &*part.piece.schema);
    let (mut found, mut next_spec) = (Vec::new(), Some(0));
    while let Some(((spec, _), first)) =
        next_spec.and_then(|spec| parts.partitions.range((spec, Vec::new())..).next())
    {
        let range = schema_of(first).map(|schema| PartitionRange::of(predicate, schema)).unwrap_or_default();
        let start = range.low.iter().cloned().map(Some).collect::<Vec<_>>();
        for ((own, values), group) in parts.partitions.range((*spec, start)..) {
            if own != spec || !range.contains(values) {
                break;
            }
            let outcomes = schema_of(group).map(|schema| predicate.in_partition(schema, values));
            found.extend(
                outcomes
                    .filter(|outcomes| outcomes.may_match())
                    .map(|outcomes| (group, outcomes.must_match())),
            );
        }
        next_spec = spec.checked_add(1);
    }
    found
}
