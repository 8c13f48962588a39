//! Which pieces a filter cannot rule out, from the catalog alone.

use std::sync::Arc;

use bergy_format::{ColumnStats, FieldId};

use crate::expr::Predicate;
use crate::read::{Group, Part, Parts};
use crate::schema::fill;

pub(crate) struct Candidate {
    pub part: Arc<Part>,
    /// Every row matches, so the filter need not run.
    pub certain: bool,
}

/// In the order of partitions, and within each in the order of row ids.
pub(crate) fn plan(sources: &[Parts], predicate: &Predicate) -> Vec<Candidate> {
    // A piece that is older than a column holds its default in every row.
    let defaults =
        predicate.fields.iter().filter_map(|field| Some((field.id, ColumnStats::of(&fill(field, 1).ok()?))));
    let defaults: Vec<(FieldId, ColumnStats)> = defaults.collect();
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

/// The partitions that may match, each with whether it must. A bound on the first field narrows the search.
fn partitions<'a>(parts: &'a Parts, predicate: &Predicate) -> Vec<(&'a Group, bool)> {
    let schema_of = |group: &'a Group| group.first().map(|(_, part)| &*part.piece.schema);
    let (mut found, mut next_spec) = (Vec::new(), Some(0));
    while let Some(((spec, _), first)) =
        next_spec.and_then(|spec| parts.partitions.range((spec, Vec::new())..).next())
    {
        let (low, high) =
            schema_of(first).map(|schema| predicate.leading_partitions(schema)).unwrap_or_default();
        for ((own, values), group) in
            parts.partitions.range((*spec, low.into_iter().map(Some).collect::<Vec<_>>())..)
        {
            if own != spec || high.is_some() && values.first() > Some(&high) {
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
