//! The times in the column by which a table's rows expire. All are nanoseconds since 1970.

use std::sync::Arc;

use bergy_format::record::Expiry;
use bergy_format::{Cell, Column, Datum, Field, Type};

use crate::Result;
use crate::expr::{Binder, Predicate, Value, col};
use crate::piece::Files;
use crate::read::{Chunks, Part, Parts, ScanLimits};
use crate::schema::TableSchema;

const PERIODS_IN_AGE: i128 = 10;

pub(super) struct Timeline {
    schema: Arc<TableSchema>,
    pub field: Field,
    /// What one step of the column's values is.
    unit: i128,
    pub age: i128,
    pub clock: i128,
}

impl Timeline {
    /// `clock` is in microseconds. There is none if the definition lacks the column.
    pub fn new(schema: &Arc<TableSchema>, expiry: Expiry, clock: i64) -> Option<Self> {
        let field = schema.definition.column_once(expiry.column)?.clone();
        Some(Self {
            schema: schema.clone(),
            unit: Expiry::unit_nanos(&field.ty)?.into(),
            field,
            age: i128::from(expiry.age) * 1000,
            clock: i128::from(clock) * 1000,
        })
    }

    fn time(&self, bound: Option<&Datum>) -> Option<i128> {
        match bound {
            Some(Datum::Int(value)) => Some(i128::from(*value) * self.unit),
            _ => None,
        }
    }

    /// No row of the piece is later, deleted or not. Absent where its statistics do not say.
    pub fn upper_bound(&self, part: &Part) -> Option<i128> {
        self.time(part.piece.stats(self.field.id)?.upper.as_ref())
    }

    /// The tenth of the age in which a piece ends. One from the future has none.
    pub fn period(&self, part: &Part) -> Option<i128> {
        let end = self.upper_bound(part).filter(|end| *end <= self.clock + self.age)?;
        Some(end.div_euclid((self.age / PERIODS_IN_AGE).max(1)))
    }

    /// Whether expiry has begun on the piece and will soon take the rest, so that a rewrite would be wasted.
    pub fn is_on_its_way_out(&self, part: &Part) -> bool {
        let has_nulls = part.piece.stats(self.field.id).is_none_or(|stats| stats.nulls > 0);
        let soon = self.clock - self.age + self.age / PERIODS_IN_AGE;
        !has_nulls
            && self.upper_bound(part).is_some_and(|end| (self.clock - 2 * self.age..soon).contains(&end))
    }

    /// The time of the piece's newest live row. It reads the column unless the statistics settle that.
    pub fn newest(&self, files: &Arc<Files>, part: &Arc<Part>) -> Result<Option<i128>> {
        if part.is_whole() && part.piece.stats(self.field.id).is_some() {
            return Ok(self.upper_bound(part));
        }
        let mut newest = None;
        let rows = Parts::from_iter([part.clone()]);
        for chunk in Chunks::all(files, &rows, vec![self.field.clone()], ScanLimits::full(files)) {
            let chunk = chunk?;
            let latest = Column::of(&chunk.arrays[0])?.iter().flatten().max();
            newest = newest.max(self.time(latest.map(Cell::to_datum).as_ref()));
        }
        Ok(newest)
    }

    /// Matches the rows before `time`. There is none for a time that not every type can hold.
    pub fn before(&self, time: i128) -> Result<Option<Arc<Predicate>>> {
        let Ok(time) = i64::try_from(time) else { return Ok(None) };
        let steps = (i128::from(time) + self.unit - 1).div_euclid(self.unit);
        let bound = match self.field.ty {
            Type::Date => Value::Date(steps as i32),
            _ => Value::Timestamp(steps * self.unit),
        };
        let binder = Binder { schema: &*self.schema, now: 0 };
        Ok(Some(binder.predicate(&col(&self.field.name).lt(bound))?.into()))
    }
}
