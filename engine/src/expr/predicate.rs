//! A bound filter, and the questions that a scan asks of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use bergy_format::{ColumnStats, Datum, Field, FieldId, Transform, key_index};

use super::eval::truth;
use super::prune::{InPartition, Statistics};
use super::{Comparison, Frame, KeySet, Node, Outcomes, PartitionSet};
use crate::Result;
use crate::schema::TableSchema;

#[derive(Debug)]
pub(crate) struct Predicate {
    node: Node,
    /// The columns that it reads.
    pub fields: Vec<Field>,
    /// For messages.
    pub text: String,
    key_hashes: OnceLock<Box<KeyHashes>>,
}

/// The answer of [`Predicate::key_hashes`] for one key. The answers form a list, which only grows.
#[derive(Debug)]
struct KeyHashes {
    key: Vec<FieldId>,
    hashes: Option<Vec<u64>>,
    next: OnceLock<Box<Self>>,
}

impl Predicate {
    pub(super) fn new(node: Node, columns: &[Field], text: String) -> Self {
        let mut used = HashSet::new();
        node.columns(&mut |id| {
            used.insert(id);
        });
        let fields = columns.iter().filter(|field| used.contains(&field.id)).cloned().collect();
        Self { node, fields, text, key_hashes: OnceLock::new() }
    }

    pub fn everything() -> Arc<Self> {
        Self::new(Node::Constant(Arc::new(BooleanArray::from(vec![true]))), &[], "true".to_owned()).into()
    }

    pub fn keys(fields: &[Field], keys: KeySet) -> Arc<Self> {
        let columns = fields.iter().map(|field| Node::Column(field.id)).collect();
        Self::new(Node::In(columns, Arc::new(keys)), fields, "one of the keys".to_owned()).into()
    }

    pub fn partitions(schema: &TableSchema, set: PartitionSet) -> Arc<Self> {
        Self::new(Node::InPartitions(Arc::new(set)), schema.columns(), "the partitions written".to_owned())
            .into()
    }

    /// The same test under a later definition, or else the column that it has lost.
    pub fn rebased(&self, schema: &TableSchema) -> std::result::Result<Arc<Self>, &Field> {
        match self.fields.iter().find(|field| schema.field(field.id).is_none()) {
            Some(lost) => Err(lost),
            None => Ok(Self::new(self.node.clone(), schema.columns(), self.text.clone()).into()),
        }
    }

    pub fn is_everything(&self) -> bool {
        self.fields.is_empty() && self.by_statistics(|_| None).must_match()
    }

    /// Which rows match, given the arrays of [`Self::fields`].
    pub fn matches(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        Ok(truth(&self.node.test(&Frame::new(&self.fields, arrays, rows))?))
    }

    pub fn in_partition(&self, schema: &TableSchema, values: &[Option<Datum>]) -> Outcomes {
        self.node.outcomes(&InPartition { schema, values })
    }

    /// `stats` gives a column's statistics and the count of rows that they cover.
    pub fn by_statistics<'s>(&self, stats: impl Fn(FieldId) -> Option<(&'s ColumnStats, u64)>) -> Outcomes {
        self.node.outcomes(&Statistics(stats))
    }

    /// The lowest and highest value that a matching row can have for a definition's first partition field.
    pub fn leading_partitions(&self, schema: &TableSchema) -> (Option<Datum>, Option<Datum>) {
        let mut low = None;
        let mut high = None;
        let leading =
            schema.definition.spec.fields.first().and_then(|f| Some((f, &schema.field(f.source)?.ty)));
        let Some((field, ty)) = leading else { return (low, high) };
        let apply = |value: &Datum| field.transform.apply(value.cell(), ty).map(|cell| cell.to_datum());
        let keeps_order = !matches!(field.transform, Transform::Bucket(_));
        for node in self.node.conjuncts() {
            let (from, to) = match node {
                Node::Against(value, comparison, bound)
                    if value.column() == Some(field.source) && keeps_order =>
                {
                    match comparison {
                        Comparison::Less | Comparison::LessOrEqual => (None, apply(bound)),
                        _ => (apply(bound), None),
                    }
                }
                Node::In(values, keys) if values[0].column() == Some(field.source) => {
                    match keys.columns[0].values() {
                        [only] => (apply(only), apply(only)),
                        [first, .., last] if keeps_order => (apply(first), apply(last)),
                        _ => continue,
                    }
                }
                _ => continue,
            };
            low = low.max(from);
            high = high.into_iter().chain(to).min();
        }
        (low, high)
    }

    /// The columns that it bounds, each with the lowest and the highest value that a matching row can have there.
    pub fn column_ranges(&self) -> BTreeMap<FieldId, (Option<Datum>, Option<Datum>)> {
        let mut ranges: BTreeMap<_, (Option<Datum>, Option<Datum>)> = BTreeMap::new();
        let mut narrow = |value: &Node, from: Option<&Datum>, to: Option<&Datum>| {
            if let Some(column) = value.column() {
                let (low, high) = ranges.entry(column).or_default();
                *low = low.take().max(from.cloned());
                *high = high.take().into_iter().chain(to.cloned()).min();
            }
        };
        for node in self.node.conjuncts() {
            match node {
                Node::Against(value, Comparison::Less | Comparison::LessOrEqual, to) => {
                    narrow(value, None, Some(to))
                }
                Node::Against(value, Comparison::Greater | Comparison::GreaterOrEqual, from) => {
                    narrow(value, Some(from), None)
                }
                Node::In(values, keys) => {
                    for (value, set) in values.iter().zip(&keys.columns) {
                        narrow(value, set.values().first(), set.values().last());
                    }
                }
                _ => {}
            }
        }
        ranges
    }

    /// The sorted hashes of every value of `key` that can match, if the filter names them all.
    pub fn key_hashes(&self, key: &[FieldId]) -> Option<&[u64]> {
        let find = || {
            let mut hashes = hashes_of_keys(&self.node, key);
            if let Some(hashes) = &mut hashes {
                hashes.sort_unstable();
                hashes.dedup();
            }
            Box::new(KeyHashes { key: key.to_vec(), hashes, next: OnceLock::new() })
        };
        let mut answer = self.key_hashes.get_or_init(find);
        while answer.key != key {
            answer = answer.next.get_or_init(find);
        }
        answer.hashes.as_deref()
    }
}

/// The hashes of every value of `key` that a row can have where `test` is true, if the test names them all.
fn hashes_of_keys(test: &Node, key: &[FieldId]) -> Option<Vec<u64>> {
    if key.is_empty() {
        return None;
    }
    let conjuncts = test.conjuncts();
    let of_branches = |node: &&Node| match node {
        Node::Or(branches) => {
            let each = branches.iter().map(|branch| hashes_of_keys(branch, key));
            Some(each.collect::<Option<Vec<_>>>()?.concat())
        }
        // `a = NULL` is true for no key.
        Node::Constant(value) if value.is_null(0) => Some(Vec::new()),
        _ => None,
    };
    hashes_of_sets(&conjuncts, key).or_else(|| conjuncts.iter().find_map(of_branches))
}

/// From one `IN` over the whole key, or else from every combination of the values that its columns may have.
fn hashes_of_sets(conjuncts: &[&Node], key: &[FieldId]) -> Option<Vec<u64>> {
    const MOST_COMBINATIONS: usize = 1 << 16;
    let place = |values: &[Node], id: &FieldId| values.iter().position(|value| value.column() == Some(*id));
    let sets = conjuncts.iter().filter_map(|node| match node {
        Node::In(values, keys) => Some((values, keys)),
        _ => None,
    });
    let mut scratch = Vec::new();
    for (values, keys) in sets.clone() {
        if let Some(places) = key.iter().map(|id| place(values, id)).collect::<Option<Vec<_>>>() {
            let hash =
                |tuple: &[Datum]| key_index::hash(places.iter().map(|at| tuple[*at].cell()), &mut scratch);
            return Some(keys.keys().map(hash).collect());
        }
    }
    let mut tuples = vec![Vec::new()];
    for id in key {
        let choices =
            sets.clone().find_map(|(values, keys)| Some(keys.columns[place(values, id)?].values()))?;
        if tuples.len() * choices.len() > MOST_COMBINATIONS {
            return None;
        }
        tuples = tuples
            .iter()
            .flat_map(|start| choices.iter().map(|next| [&start[..], &[next.cell()]].concat()))
            .collect();
    }
    Some(tuples.into_iter().map(|tuple| key_index::hash(tuple, &mut scratch)).collect())
}
