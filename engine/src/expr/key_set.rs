//! Sets that rows are tested against: an `IN` list, the keys of an upsert, the partitions of an overwrite.

use std::collections::BTreeSet;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bergy_format::{Cell, Column, Datum, Partition, PartitionSpec, Type};

use super::Comparison;
use crate::Result;

/// Sorted values, behind a bit filter that turns most other values away at once.
#[derive(Debug)]
pub(crate) struct ValueSet {
    values: Vec<Datum>,
    bits: Vec<u64>,
    shift: u32,
}

impl ValueSet {
    fn new(mut values: Vec<Datum>) -> Self {
        const BITS_PER_VALUE: usize = 64;
        values.sort_unstable();
        values.dedup();
        // A filter that stays within the processor's first cache can afford to be sparser.
        let roomy = (values.len() * 4 * BITS_PER_VALUE).min(1 << 18);
        let size = roomy.max(values.len().max(1) * BITS_PER_VALUE).next_power_of_two();
        let shift = u64::BITS - size.ilog2();
        let mut bits = vec![0; size / 64];
        for bit in values.iter().map(|value| (value.cell().quick_hash() >> shift) as usize) {
            bits[bit / 64] |= 1 << (bit % 64);
        }
        Self { values, bits, shift }
    }

    #[inline(always)]
    pub fn contains(&self, cell: Cell<'_>) -> bool {
        let bit = (cell.quick_hash() >> self.shift) as usize;
        self.bits[bit / 64] >> (bit % 64) & 1 == 1 && self.search(cell)
    }

    fn test(&self, column: &Column<'_>) -> BooleanBuffer {
        match self.values.as_slice() {
            [only @ (Datum::Int(_) | Datum::Decimal(_))] => Comparison::Equal.against(column, only.cell()),
            _ => column.test(
                #[inline(always)]
                |cell| self.contains(cell),
            ),
        }
    }

    #[inline(never)]
    fn search(&self, cell: Cell<'_>) -> bool {
        self.values.binary_search_by(|value| value.cell().cmp(&cell)).is_ok()
    }

    pub fn values(&self) -> &[Datum] {
        &self.values
    }
}

/// Keys of one or more columns, none of them null.
#[derive(Debug)]
pub(crate) struct KeySet {
    /// The values of each column by itself.
    pub columns: Vec<ValueSet>,
    /// The whole keys, sorted, where there are several columns.
    tuples: Vec<Vec<Datum>>,
    /// A row with a null part gives false if its other parts rule out every key, as SQL's tuples do.
    sql_nulls: bool,
}

impl KeySet {
    /// `values` holds one key after another, each `width` values long.
    pub fn new(width: usize, values: Vec<Datum>) -> Self {
        if width <= 1 {
            return Self { columns: vec![ValueSet::new(values)], tuples: Vec::new(), sql_nulls: false };
        }
        let column = |at| ValueSet::new(values.iter().skip(at).step_by(width).cloned().collect());
        let mut tuples: Vec<_> = values.chunks(width).map(<[Datum]>::to_vec).collect();
        tuples.sort_unstable();
        tuples.dedup();
        Self { columns: (0..width).map(column).collect(), tuples, sql_nulls: false }
    }

    /// The same as an `OR` of one `AND` of equalities for each key, also for rows with nulls.
    pub(super) fn of_tuples(width: usize, values: Vec<Datum>) -> Self {
        Self { sql_nulls: width > 1, ..Self::new(width, values) }
    }

    pub fn keys(&self) -> Box<dyn ExactSizeIterator<Item = &[Datum]> + '_> {
        match self.columns.as_slice() {
            [only] => Box::new(only.values.chunks(1)),
            _ => Box::new(self.tuples.iter().map(Vec::as_slice)),
        }
    }

    /// Never true where any part of a row's key is null.
    pub(super) fn test(&self, arrays: &[ArrayRef]) -> Result<BooleanArray> {
        let columns =
            arrays.iter().map(|array| Column::of(array)).collect::<std::result::Result<Vec<_>, _>>()?;
        let each = columns.iter().zip(&self.columns).map(|(column, set)| set.test(column));
        let mut found = each.reduce(|a, b| &a & &b).unwrap_or_else(|| BooleanBuffer::new_unset(0));
        if columns.len() > 1 {
            let is_key = |row| {
                let order = |key: &Vec<Datum>| {
                    key.iter().map(|v| Some(v.cell())).cmp(columns.iter().map(|c| c.get(row)))
                };
                self.tuples.binary_search_by(order).is_ok()
            };
            found = BooleanBuffer::collect_bool(found.len(), |row| found.value(row) && is_key(row));
        }
        let nulls = columns.iter().fold(None, |all, column| NullBuffer::union(all.as_ref(), column.nulls));
        let Some(nulls) = nulls.as_ref().filter(|_| self.sql_nulls) else {
            return Ok(BooleanArray::new(found, nulls));
        };
        let known = BooleanBuffer::collect_bool(found.len(), |row| {
            nulls.is_valid(row) || !self.could_hold(&columns, row)
        });
        Ok(BooleanArray::new(&found & nulls.inner(), Some(known.into())))
    }

    /// Whether some key equals the row in all its parts that are not null.
    fn could_hold(&self, columns: &[Column<'_>], row: usize) -> bool {
        let cells = || columns.iter().map(|column| column.get(row));
        let agrees = |key: &Vec<Datum>| {
            cells().zip(key).all(|(cell, part)| cell.is_none_or(|cell| cell == part.cell()))
        };
        cells().zip(&self.columns).all(|(cell, set)| cell.is_none_or(|cell| set.contains(cell)))
            // One part alone is settled by its column's set, with no walk over the keys.
            && (cells().flatten().count() < 2 || self.tuples.iter().any(agrees))
    }
}

/// Some partitions of one partitioning.
#[derive(Debug)]
pub(crate) struct PartitionSet {
    pub spec: PartitionSpec,
    /// The type of each field's source column.
    pub types: Vec<Type>,
    pub partitions: BTreeSet<Partition>,
}

impl PartitionSet {
    pub(super) fn test(&self, sources: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let columns =
            sources.iter().map(|array| Column::of(array)).collect::<std::result::Result<Vec<_>, _>>()?;
        let partition = |row| {
            let value = |at: usize| match columns[at].get(row) {
                Some(cell) => {
                    Some(Some(self.spec.fields[at].transform.apply(cell, &self.types[at])?.to_datum()))
                }
                None => Some(None),
            };
            (0..columns.len()).map(value).collect::<Option<Partition>>()
        };
        Ok(BooleanBuffer::collect_bool(rows, |row| {
            partition(row).is_some_and(|p| self.partitions.contains(&p))
        })
        .into())
    }
}
