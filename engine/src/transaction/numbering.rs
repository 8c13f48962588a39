//! Staging a statement's rows, with automatic ids for those that have none.
//!
//! One write's ids are consecutive, so they can only be taken once its rows have been counted. From the first row that
//! needs an id, rows wait: in memory, and past a limit in a scratch file.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use bergy_format::record::AutoId;
use bergy_format::{Cell, Column, Type};

use crate::call::CallContext;
use crate::commit::Committer;
use crate::piece::{Piece, Scratch, batch_bytes};
use crate::schema::{TableSchema, strict_cast, without_views};
use crate::write::Stager;
use crate::{Error, Result};

/// Takes rows that fit the table's [input](TableSchema::input) schema.
pub(crate) struct RowStager<'a> {
    stager: Stager,
    committer: &'a Committer,
    call: &'a CallContext,
    schema: Arc<TableSchema>,
    /// The highest id that the rows came with, or 0.
    highest_given: i64,
    /// How many rows came with none.
    missing: i64,
    /// These come before `waiting`.
    spilled: Option<Scratch>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

fn ids(array: &ArrayRef) -> Result<impl Iterator<Item = Option<i64>>> {
    Ok(Column::of(array)?.iter().map(|cell| if let Some(Cell::Int(id)) = cell { Some(id) } else { None }))
}

/// Only a new row is numbered. `replaced` has the id of the row that each of `rows` replaces, or null for a new one.
pub(super) fn check_ids_are_kept(
    schema: &TableSchema,
    rows: &RecordBatch,
    replaced: &Int64Array,
) -> Result<()> {
    let Some(at) = schema.definition.auto_id.and_then(|auto| schema.position(auto.column)) else {
        return Ok(());
    };
    if (0..rows.num_rows()).any(|row| rows.column(at).is_null(row) && replaced.is_valid(row)) {
        let name = &schema.columns()[at].name;
        return Err(Error::constraint(format!(
            "column {name:?} cannot be null. Only a new row gets an automatic id"
        )));
    }
    Ok(())
}

impl<'a> RowStager<'a> {
    pub fn new(
        stager: Stager,
        committer: &'a Committer,
        call: &'a CallContext,
        schema: Arc<TableSchema>,
    ) -> Self {
        Self {
            stager,
            committer,
            call,
            schema,
            highest_given: 0,
            missing: 0,
            spilled: None,
            waiting: Vec::new(),
            waiting_bytes: 0,
        }
    }

    /// The table's column of automatic ids, and its position.
    fn auto_id(&self) -> Option<(AutoId, usize)> {
        let auto = self.schema.definition.auto_id?;
        Some((auto, self.schema.position(auto.column)?))
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        let Some((_, at)) = self.auto_id() else { return self.stager.push(rows) };
        let rows = without_views(&rows)?;
        self.highest_given = ids(rows.column(at))?.flatten().fold(self.highest_given, i64::max);
        self.missing += rows.column(at).null_count() as i64;
        if self.missing == 0 {
            return self.stage(rows.columns().to_vec());
        }
        let files = &self.committer.files;
        self.waiting_bytes += batch_bytes(&rows) + size_of_val(&rows) * rows.num_columns();
        self.waiting.push(rows);
        if self.waiting_bytes > files.budget.memory_limit / 4 {
            let mut spilled = self.spilled.take().map_or_else(|| Scratch::create(files), Ok)?;
            self.waiting.drain(..).try_for_each(|rows| spilled.push(rows))?;
            self.waiting_bytes = 0;
            self.spilled = Some(spilled);
        }
        Ok(())
    }

    fn stage(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        self.stager.push(RecordBatch::try_new(self.schema.arrow.clone(), columns)?)
    }

    /// The pieces, and the first id that was given out.
    pub fn finish(mut self) -> Result<(Vec<Piece>, Option<i64>)> {
        let Some((auto, at)) = self.auto_id().filter(|_| self.missing > 0) else {
            return Ok((self.stager.finish()?, None));
        };
        let first_id = self.take_ids(auto, at)?;
        let mut fresh = first_id..=i64::MAX;
        let waiting = std::mem::take(&mut self.waiting).into_iter().map(Ok);
        for rows in self.spilled.take().into_iter().flatten().chain(waiting) {
            self.call.check_cancelled()?;
            let mut columns = rows?.columns().to_vec();
            let filled: Int64Array = ids(&columns[at])?.map(|id| id.or_else(|| fresh.next())).collect();
            let filled: ArrayRef = Arc::new(filled);
            columns[at] = strict_cast(&filled, columns[at].data_type())?;
            self.stage(columns)?;
        }
        Ok((self.stager.finish()?, Some(first_id)))
    }

    fn take_ids(&self, auto: AutoId, at: usize) -> Result<i64> {
        let field = &self.schema.columns()[at];
        let (highest, advice) = match field.ty {
            Type::Int => (i32::MAX.into(), "Widen it to long"),
            _ => (i64::MAX, "Give the ids yourself"),
        };
        let take = |lowest| self.committer.take_ids(self.call, auto.sequence, self.missing, lowest..=highest);
        let first = self.highest_given.checked_add(1).map(take).transpose()?.flatten();
        first.ok_or_else(|| {
            Error::constraint(format!("column {:?} has run out of automatic ids. {advice}", field.name))
        })
    }
}
