//! What a test can come to for rows that are known only by their statistics or their partition.
//!
//! Each test reports which of true, false and null are possible, so `NOT` is a swap and SQL's logic holds.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use bergy_format::{Cell, ColumnStats, Datum, FieldId, PartitionField, Transform, Type};

use super::key_set::ValueSet;
use super::{Comparison, Node, PartitionSet};
use crate::schema::TableSchema;

/// A set of answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcomes {
    yes: bool,
    no: bool,
    null: bool,
}

impl Outcomes {
    const ANY: Self = Self { yes: true, no: true, null: true };

    fn only(answer: Option<bool>) -> Self {
        Self { yes: answer == Some(true), no: answer == Some(false), null: answer.is_none() }
    }

    pub fn may_match(self) -> bool {
        self.yes
    }

    pub fn must_match(self) -> bool {
        self == Self::only(Some(true))
    }

    fn not(self) -> Self {
        Self { yes: self.no, no: self.yes, null: self.null }
    }

    fn and(self, other: Self) -> Self {
        let null = self.null && (other.yes || other.null) || other.null && self.yes;
        Self { yes: self.yes && other.yes, no: self.no || other.no, null }
    }

    /// What is left where two things are known of the same rows.
    fn narrow(self, other: Self) -> Self {
        Self { yes: self.yes && other.yes, no: self.no && other.no, null: self.null && other.null }
    }
}

/// A test of one column.
#[derive(Clone, Copy)]
pub(super) enum Test<'a> {
    IsNull,
    Against(Comparison, Cell<'a>),
    In(&'a ValueSet),
}

/// Something known of a run of rows.
pub(super) trait Evidence {
    fn column(&self, id: FieldId, test: Test<'_>) -> Outcomes;

    fn partitions(&self, _: &PartitionSet) -> Outcomes {
        Outcomes::ANY
    }
}

impl Node {
    pub(super) fn outcomes(&self, evidence: &dyn Evidence) -> Outcomes {
        let of_column =
            |node: &Self, test| node.column().map_or(Outcomes::ANY, |id| evidence.column(id, test));
        let yes = Outcomes::only(Some(true));
        match self {
            Self::Constant(value) => value
                .as_boolean_opt()
                .and_then(|value| value.iter().next())
                .map_or(Outcomes::ANY, Outcomes::only),
            Self::Column(_) => of_column(self, Test::Against(Comparison::Greater, Cell::Bool(false))),
            Self::IsNull(value) => of_column(value, Test::IsNull),
            Self::Against(value, comparison, datum) => {
                of_column(value, Test::Against(*comparison, datum.cell()))
            }
            Self::In(values, keys) => {
                let mut each =
                    values.iter().zip(&keys.columns).map(|(value, set)| of_column(value, Test::In(set)));
                match values.len() {
                    1 => each.next().unwrap_or(Outcomes::ANY),
                    _ => Outcomes { yes: each.all(Outcomes::may_match), ..Outcomes::ANY },
                }
            }
            Self::InPartitions(set) => evidence.partitions(set),
            Self::Not(test) => test.outcomes(evidence).not(),
            Self::And(tests) => tests.iter().fold(yes, |all, test| all.and(test.outcomes(evidence))),
            Self::Or(tests) => {
                tests.iter().fold(yes, |none, test| none.and(test.outcomes(evidence).not())).not()
            }
            _ => Outcomes::ANY,
        }
    }
}

/// The statistics of a piece, a row group or a page, each with the count of rows that it covers.
pub(super) struct Statistics<F>(pub F);

impl<'s, F: Fn(FieldId) -> Option<(&'s ColumnStats, u64)>> Evidence for Statistics<F> {
    fn column(&self, id: FieldId, test: Test<'_>) -> Outcomes {
        let Some((stats, rows)) = self.0(id) else { return Outcomes::ANY };
        let has_nulls = stats.nulls > 0;
        let has_nans = stats.nans > 0;
        let has_others = rows > stats.nulls.saturating_add(stats.nans);
        let lower = stats.lower.as_ref().map(Datum::cell);
        let upper = stats.upper.as_ref().map(Datum::cell);
        let nan = Cell::Float(f64::NAN);
        let (yes, no, nan_passes) = match test {
            Test::IsNull => return Outcomes { yes: has_nulls, no: rows > stats.nulls, null: false },
            Test::Against(comparison, value) => {
                // An order test is monotonic, so the two ends show every answer.
                let low = comparison.accepts(lower.map_or(Ordering::Less, |lower| lower.cmp(&value)));
                let high = comparison.accepts(upper.map_or(Ordering::Greater, |upper| upper.cmp(&value)));
                (low || high, !low || !high, comparison.accepts(nan.cmp(&value)))
            }
            Test::In(set) => {
                let values = set.values();
                let first = values
                    .get(values.partition_point(|value| lower.is_some_and(|lower| value.cell() < lower)));
                let overlaps = first.is_some_and(|first| upper.is_none_or(|upper| first.cell() <= upper));
                (overlaps, !(overlaps && lower.is_some() && lower == upper), has_nans && set.contains(nan))
            }
        };
        Outcomes {
            yes: has_others && yes || has_nans && nan_passes,
            no: has_others && no || has_nans && !nan_passes,
            null: has_nulls,
        }
    }
}

/// The partition of a piece, under the definition that it was written with.
pub(super) struct InPartition<'a> {
    pub schema: &'a TableSchema,
    pub values: &'a [Option<Datum>],
}

impl Evidence for InPartition<'_> {
    fn column(&self, id: FieldId, test: Test<'_>) -> Outcomes {
        let fields = self
            .schema
            .definition
            .spec
            .fields
            .iter()
            .zip(self.values)
            .filter(|(field, _)| field.source == id);
        let known = fields.filter_map(|(field, value)| {
            Some(partition(field, &self.schema.field(id)?.ty, value.as_ref(), test))
        });
        known.fold(Outcomes::ANY, Outcomes::narrow)
    }

    fn partitions(&self, set: &PartitionSet) -> Outcomes {
        match self.schema.definition.spec == set.spec {
            true => Outcomes::only(Some(set.partitions.contains(self.values))),
            false => Outcomes::ANY,
        }
    }
}

fn partition(field: &PartitionField, ty: &Type, value: Option<&Datum>, test: Test<'_>) -> Outcomes {
    /// Past this many values, statistics are the cheaper way to prune.
    const MOST_VALUES: usize = 256;
    let undecided = Outcomes { null: false, ..Outcomes::ANY };
    let transform = field.transform;
    match (value.map(Datum::cell), test) {
        (value, Test::IsNull) => Outcomes::only(Some(value.is_none())),
        (None, _) => Outcomes::only(None),
        (Some(value), Test::In(set)) if transform == Transform::Identity => {
            Outcomes::only(Some(set.contains(value)))
        }
        (Some(value), Test::In(set)) => {
            let falls_here = |wanted: &Datum| transform.apply(wanted.cell(), ty) == Some(value);
            Outcomes {
                yes: set.values().len() > MOST_VALUES || set.values().iter().any(falls_here),
                ..undecided
            }
        }
        (Some(_), Test::Against(..)) if matches!(transform, Transform::Bucket(_)) => undecided,
        // Every other transform keeps order, so only the bound's own partition is in doubt.
        (Some(value), Test::Against(comparison, bound)) => {
            match transform.apply(bound, ty).map(|b| value.cmp(&b)) {
                Some(order) if order.is_ne() || transform == Transform::Identity => {
                    Outcomes::only(Some(comparison.accepts(order)))
                }
                _ => undecided,
            }
        }
    }
}
