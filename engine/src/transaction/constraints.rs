//! Holding a transaction's rows to the table's constraints: when it writes rows, and when it adds a constraint.

use std::sync::Arc;

use bergy_format::record::Operation;

use super::table_write_set::TableWriteSet;
use super::write_set::WriteSet;
use super::{StagedInput, Statement};
use crate::call::CallContext;
use crate::read::{Cause, Constraint, Parts, PinnedVersion, Violation, key_filter};
use crate::schema::TableSchema;
use crate::{Error, Result};

impl Statement<'_> {
    /// Refuses `new`, the rows of `staged`, unless they can join those that the transaction sees.
    ///
    /// Every statement that adds rows comes here. `checks_key` is false where their primary keys are known to be free.
    pub(super) fn enforce(
        &self,
        writes: &mut WriteSet,
        operation: Operation,
        staged: &StagedInput,
        new: &Parts,
        checks_key: bool,
    ) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let schema = writes.work(self.table, self.name)?.schema.clone();
        let mut constraints = Constraint::newly_required(&staged.schema, &schema)?;
        constraints.extend(Constraint::all(&schema)?);
        // The statement's own knowledge is of the key that the table had when the rows were staged.
        let skips_key = !checks_key && staged.schema.has_key();
        for constraint in constraints.iter().filter(|one| !(skips_key && one.is_primary_key())) {
            let visible = match constraint.key() {
                Some(_) => writes.work(self.table, self.name)?.rows(&self.view)?,
                None => Default::default(),
            };
            let Some(violation) = constraint.violation(&self.view.files, self.call, new, &visible)? else {
                continue;
            };
            if violation.cause == Cause::Taken {
                if self.session.is_repeat()? {
                    continue;
                }
                // The caller learns that this row exists, and may act on that.
                writes.read(self.table, &key_filter(&violation.fields, &violation.values)?);
            }
            let keeps_input_order = schema.definition.spec.fields.is_empty()
                && matches!(operation, Operation::Append | Operation::Overwrite | Operation::Upsert);
            let error = self.refusal(constraint, &violation);
            return Err(match violation.cause {
                Cause::Row(rows_before) if keeps_input_order => error.at_row(rows_before as usize + 1),
                _ => error,
            });
        }
        self.note_given_ids(&schema, staged, new)
    }

    fn refusal(&self, constraint: &Constraint, violation: &Violation) -> Error {
        let table = self.name;
        let text = &violation.text;
        violation.error(match (violation.cause, constraint.is_primary_key()) {
            (Cause::Row(_), _) => format!("the row with {text} breaks {constraint} of table {table:?}"),
            (Cause::Repeated, true) => {
                format!("the key {text} would be written twice. Keep one row for each key")
            }
            (Cause::Repeated, false) => {
                format!("{text} would be written twice, which {constraint} forbids. Keep one row for each")
            }
            (Cause::Taken, true) => {
                format!("table {table:?} already has the key {text}. Upsert to replace its row")
            }
            (Cause::Taken, false) => format!(
                "table {table:?} already has a row with {text}, and {constraint} allows one. \
                 Change the value, or upsert on those columns"
            ),
        })
    }

    /// Makes automatic ids exceed those that the rows came with. Taking ids has done that already.
    fn note_given_ids(&self, schema: &TableSchema, staged: &StagedInput, new: &Parts) -> Result<()> {
        let Some(auto) = schema.definition.auto_id.filter(|_| staged.first_id.is_none()) else {
            return Ok(());
        };
        let highest = new.iter().filter_map(|part| part.piece.highest_auto_id()).map(|(_, id)| id).max();
        highest.map_or(Ok(()), |id| self.session.committer.skip_ids(self.call, auto.sequence, id))
    }
}

impl TableWriteSet {
    /// Brings the rows under the definition that has just replaced `old`: its indexes, and then its constraints.
    pub(super) fn apply_definition(
        &mut self,
        view: &PinnedVersion,
        call: &CallContext,
        old: &Arc<TableSchema>,
    ) -> Result<()> {
        if !old.indexed_keys().eq(self.schema.indexed_keys()) {
            self.reindex(view, call)?;
        }
        let constraints = Constraint::added(old, &self.schema)?;
        if constraints.is_empty() {
            return Ok(());
        }
        let rows: Parts = self.rows(view)?.iter().flat_map(Parts::iter).cloned().collect();
        for constraint in constraints {
            if let Some(violation) = constraint.violation(&view.files, call, &rows, &[])? {
                return Err(violation.error(format!(
                    "cannot add {constraint} to table {:?}: {}. Change or delete such rows first",
                    self.name,
                    violation.clause()
                )));
            }
        }
        Ok(())
    }
}
