//! Statements that give a table rows which are stored already: a clone, and what a merge or a revert brings in.

use std::sync::Arc;

use bergy_format::TableId;
use bergy_format::record::{Definition, Operation};

use super::table_write_set::TableWriteSet;
use super::write_set::{WriteSet, gone};
use crate::commit::{Assume, BranchEnd};
use crate::definition::DefinitionBuilder;
use crate::expr::Predicate;
use crate::read::{Parts, PinnedVersion, ids_of};
use crate::{Error, Result};

/// What a merge or a revert does to one table.
pub(crate) struct Incoming {
    pub table: TableId,
    /// The table that the added rows were read from, which has their definitions.
    pub source: TableId,
    pub definition: Definition,
    /// Every row was written again, under a definition that other rows need not fit.
    pub is_rewrite: bool,
    pub remove: Parts,
    pub add: Parts,
}

impl WriteSet {
    /// Keeps the files of a version from a vacuum until the transaction ends.
    pub fn keep_pinned(&mut self, view: &Arc<PinnedVersion>) {
        if !self.sources.last().is_some_and(|last| Arc::ptr_eq(last, view)) {
            self.sources.push(view.clone());
        }
    }

    /// Makes a table that shares the files of one that this transaction sees.
    pub fn clone_table(&mut self, table: TableId, table_name: &str, name: &str) -> Result<TableId> {
        let view = self.view.clone();
        let source = self.work(table, table_name)?.clone();
        self.read(table, &Predicate::everything());
        let id = self.name_new_table(name)?;
        self.tables.insert_mut(id, source.into_clone(&view, id, name, Operation::Clone)?);
        Ok(id)
    }

    /// Makes a table that shares the files of one as `view` has it.
    pub fn clone_version(
        &mut self,
        view: &Arc<PinnedVersion>,
        table: TableId,
        name: &str,
        operation: Operation,
    ) -> Result<TableId> {
        let old_name = view.name_of(table).ok_or_else(|| gone(name))?;
        let (record, schema) = view.table(table)?;
        let counters = record.counters;
        let source = TableWriteSet::new(table, old_name.clone(), Some(record), schema, counters);
        let id = self.name_new_table(name)?;
        self.tables.insert_mut(id, source.into_clone(view, id, name, operation)?);
        self.keep_pinned(view);
        Ok(id)
    }

    /// The rows were chosen under the table's present definition, so it assumes that one.
    pub fn take_in(&mut self, incoming: &Incoming, operation: Operation) -> Result<()> {
        let view = self.view.clone();
        let files = &view.files;
        let call = self.call.clone();
        let work = self.work(incoming.table, "")?;
        let is_redefined = incoming.definition != work.schema.definition;
        if !is_redefined && incoming.add.is_empty() && incoming.remove.is_empty() {
            return Ok(());
        }
        if is_redefined {
            let (schema, counters) =
                DefinitionBuilder::new(incoming.definition.clone(), work.counters).finish();
            work.schema = schema.clone();
            work.counters = counters;
            work.new_schemas.push(schema);
            work.is_restored |= incoming.is_rewrite;
        }
        work.remove(&view, &incoming.remove)?;
        work.adopt(&view, incoming.source, &incoming.add)?;
        if is_redefined {
            work.reindex(&view, &call)?;
        }
        work.assume(files, Assume::SameSchema)?;
        if !incoming.add.is_empty() {
            work.assume(files, Assume::RowsAbsent(Arc::new(ids_of(files, &incoming.add)?)))?;
        }
        work.did(operation);
        Ok(())
    }

    /// Renames tables that may be taking each other's names. The caller knows that the new names are free.
    pub fn rename_together(&mut self, renamed: &[(TableId, String)]) -> Result<()> {
        let files = self.view.files.clone();
        for (table, _) in renamed {
            let work = self.work(*table, "")?;
            work.did(Operation::Merge);
            work.assume(&files, Assume::SameSchema)?;
        }
        renamed.iter().for_each(|(table, _)| self.names.set_name(*table, None));
        renamed.iter().for_each(|(table, name)| self.names.set_name(*table, Some(name)));
        Ok(())
    }

    pub fn end_branch(&mut self, end: BranchEnd) -> Result<()> {
        if self.ended_branches.iter().any(|earlier| earlier.branch.id == end.branch.id) {
            return Err(Error::invalid(format!(
                "this transaction has merged the branch {:?} already",
                end.branch.name
            )));
        }
        self.ended_branches.push(end);
        Ok(())
    }
}
