//! Statements that write every row again under a new definition: a replace, and a change of type.
//!
//! Rows that another writer has prepared under the old definition could not be read under the new one. So these commit
//! as a restore does: they assume no write since their base, and no write that began before them can follow.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::record::{Counters, Operation};
use bergy_format::values::Policy;
use bergy_format::{Field, Type};

use super::write_set::WriteSet;
use super::{Overwritten, StagedInput, Statement};
use crate::definition::{DefinitionBuilder, columns_of_input, with_type};
use crate::expr::{Frame, Node, row_text};
use crate::read::{Chunks, Parts, ScanLimits};
use crate::schema::{conform_batch, find_column, retype};
use crate::write::row_by_row;
use crate::{Commit, Error, Expr, Input, Result, TableDef, lit};

/// A statement under the definition that the table is about to have.
struct Next<'a> {
    statement: Statement<'a>,
    counters: Counters,
}

impl<'a> Statement<'a> {
    fn counters(&self) -> Result<Counters> {
        self.session.with(|writes| Ok(writes.work(self.table, self.name)?.counters))
    }

    fn next(&self, builder: DefinitionBuilder) -> Next<'a> {
        let (schema, counters) = builder.finish();
        Next { statement: Statement { schema, view: self.view.clone(), ..*self }, counters }
    }

    /// Replaces the rows and the columns by the input's. An input with no batch at all leaves the columns as they are.
    pub fn replace_table(&self, mut input: Input<'_>) -> Result<Commit> {
        let columns = match input.schema()? {
            Some(given) => columns_of_input(&given, &self.schema)?,
            None => self.schema.columns_as_written(),
        };
        self.load(
            DefinitionBuilder::redefined(&self.schema, self.counters()?, &columns, &self.schema)?,
            input,
        )
    }

    /// Replaces the rows and the whole definition.
    pub fn replace_table_as(&self, definition: &TableDef, input: Input<'_>) -> Result<Commit> {
        let (wanted, _) = definition.builder()?.finish();
        let mut next =
            DefinitionBuilder::redefined(&self.schema, self.counters()?, wanted.columns(), &wanted)?;
        if let Some(auto) = &mut next.definition.auto_id {
            // The table is the same one, so it does not give out its old ids again.
            let own = self.schema.definition.auto_id.map(|own| own.sequence);
            auto.sequence = own.unwrap_or_else(|| self.view.files.dir.disk.random());
        }
        self.load(next, input)
    }

    fn load(&self, builder: DefinitionBuilder, input: Input<'_>) -> Result<Commit> {
        if builder.definition == self.schema.definition {
            return self.overwrite(&Overwritten::Matching(lit(true)), input);
        }
        let next = self.next(builder);
        self.switch(Operation::Overwrite, &next, &next.statement.stage(input, None)?, |_| Ok(()))
    }

    pub fn change_type(&self, name: &str, ty: &Type, using: Option<&Expr>) -> Result<Commit> {
        let mut columns = self.schema.columns_as_written();
        let at = find_column(&columns, name, false)?;
        let own = &self.schema.columns()[at];
        let failure = format!("cannot change column {:?} from {} to {ty}", own.name, own.ty);
        let value = match using {
            Some(using) => self.binder().bind(using, Some(ty)).map_err(|error| error.context(&failure))?.node,
            None => Node::Column(own.id),
        };
        let conversion =
            Conversion { fields: self.schema.columns(), at, value, ty, is_given: using.is_some() };
        let mut redefine = || {
            columns[at] = with_type(&columns[at], ty.clone())?;
            let builder =
                DefinitionBuilder::redefined(&self.schema, self.counters()?, &columns, &self.schema)?;
            conversion.apply(&RecordBatch::new_empty(self.schema.arrow.clone()))?;
            Ok(builder)
        };
        let builder = redefine().map_err(|error: Error| error.context(&failure))?;
        if using.is_none() && builder.definition.columns[at].id == own.id {
            let ty = &builder.definition.columns[at].ty;
            let widen = |builder: &mut DefinitionBuilder| builder.widen_column(name, ty.clone());
            return self.session.change(|writes| writes.alter(self.table, self.name, widen));
        }

        let files = &self.view.files;
        let next = self.next(builder);
        let visible = self.session.with(|writes| self.rows(writes))?;
        let mut stager = next.statement.stager();
        for parts in &visible {
            for chunk in Chunks::all(files, parts, self.schema.columns().to_vec(), ScanLimits::full(files)) {
                self.call.check_cancelled()?;
                let chunk = chunk?;
                let blame = |error: Error, row| {
                    let row = row_text(self.schema.columns(), &chunk.arrays, row);
                    error.context(format!("{failure}, in the row with {row}"))
                };
                let convert =
                    |rows: &RecordBatch| conform_batch(&conversion.apply(rows)?, &next.statement.schema);
                row_by_row(&chunk.batch(&self.schema.arrow)?, convert, blame, |rows, _| stager.push(rows))?;
            }
        }
        let staged = next.statement.staged(stager)?;
        self.switch(Operation::Alter, &next, &staged, |writes| match self.still_sees(writes, &visible)? {
            true => Ok(()),
            false => {
                Err(Error::invalid("another statement of this transaction wrote to the table meanwhile"))
            }
        })
    }

    /// Whether the table's rows are still these. Another thread may have used the transaction since they were read.
    pub(super) fn still_sees(&self, writes: &mut WriteSet, earlier: &[Parts; 2]) -> Result<bool> {
        let is_same = |(a, b): (&Parts, &Parts)| {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        Ok(self.rows(writes)?.iter().zip(earlier).all(is_same))
    }

    /// Puts the next definition and its rows in the place of the table's own, if `check` passes.
    fn switch(
        &self,
        operation: Operation,
        next: &Next<'_>,
        staged: &StagedInput,
        check: impl FnOnce(&mut WriteSet) -> Result<()>,
    ) -> Result<Commit> {
        let mut rows_deleted = 0;
        let commit = next.statement.replace(operation, staged, true, |writes, _| {
            check(writes)?;
            let work = writes.work(self.table, self.name)?;
            if work.schema.id != self.schema.id {
                return Err(Error::invalid(
                    "another statement of this transaction altered the table meanwhile",
                ));
            }
            rows_deleted = work.row_count();
            work.redefine(next.statement.schema.clone(), next.counters);
            work.did(operation);
            Ok(Parts::default())
        })?;
        Ok(Commit { rows_deleted, ..commit })
    }
}

/// How one column gets its new type.
struct Conversion<'a> {
    fields: &'a [Field],
    at: usize,
    value: Node,
    ty: &'a Type,
    /// The caller gave the value as an expression, which may be rounded as in an update.
    is_given: bool,
}

impl Conversion<'_> {
    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut arrays = rows.columns().to_vec();
        let values = self.value.evaluate(&Frame::new(self.fields, arrays.clone(), rows.num_rows()))?;
        arrays[self.at] = match self.is_given {
            true => retype(&values, self.ty, Policy::Assign)?,
            false => retype(&values, self.ty, Policy::Exact).map_err(|error| {
                let cause =
                    if rows.num_rows() == 0 { "no value converts".to_owned() } else { error.to_string() };
                Error::new(
                    error.kind(),
                    format!("{cause}. Say how to convert it, with `using` and an expression"),
                )
            })?,
        };
        Ok(RecordBatch::try_from_iter(self.fields.iter().map(|field| &field.name).zip(arrays))?)
    }
}
