//! Statements about whole tables: create, drop, rename, alter and restore.
//!
//! Each returns the rows that it added and deleted.

use std::sync::Arc;

use bergy_format::TableId;
use bergy_format::record::Operation;

use super::table_write_set::TableWriteSet;
use super::write_set::{WriteSet, gone};
use crate::commit::Assume;
use crate::definition::DefinitionBuilder;
use crate::read::{Directory, Hold, PinnedVersion};
use crate::schema::check_name;
use crate::{At, Error, Result};

/// Whether `name`, which `table` has now, was the name of another table then. A call that looks back through such a
/// name could mean either.
pub(crate) fn was_another_table(name: &str, table: TableId, now: &Directory, then: &Directory) -> bool {
    let holder = |directory: &Directory| directory.find(name).map(|(_, id)| id);
    holder(now) == Some(table) && holder(then).is_some_and(|earlier| earlier != table)
}

impl WriteSet {
    fn check_name_free(&self, name: &str, owner: Option<TableId>) -> Result<()> {
        check_name("table", name)?;
        match self.names.find(name).filter(|(_, id)| Some(*id) != owner) {
            Some((other, _)) => Err(Error::invalid(format!(
                "there is already a table {other:?}. Use another name, or drop it"
            ))),
            None => Ok(()),
        }
    }

    /// Gives a name to a new provisional id.
    pub(super) fn name_new_table(&mut self, name: &str) -> Result<TableId> {
        self.check_name_free(name, None)?;
        // Lasting ids count up from 1, so provisional ones stay far away.
        let id = TableId(u32::MAX / 2 + self.new_tables);
        self.new_tables += 1;
        self.names.set_name(id, Some(name));
        Ok(id)
    }

    pub fn create(&mut self, name: &str, mut definition: DefinitionBuilder) -> Result<TableId> {
        let id = self.name_new_table(name)?;
        if let Some(auto_id) = &mut definition.definition.auto_id {
            auto_id.sequence = self.view.files.dir.disk.random();
        }
        let (schema, counters) = definition.finish();
        let mut work = TableWriteSet::new(id, name.to_owned(), None, schema.clone(), counters);
        work.new_schemas.push(schema);
        work.did(Operation::Create);
        self.tables.insert_mut(id, work);
        Ok(id)
    }

    pub fn drop_table(&mut self, table: TableId) -> Result<(u64, u64)> {
        let work = self.work(table, "")?;
        work.did(Operation::Drop);
        let rows = work.row_count();
        self.names.set_name(table, None);
        Ok((0, rows))
    }

    pub fn rename(&mut self, old: &str, new: &str) -> Result<(u64, u64)> {
        let (old, table) = self.find(old)?;
        self.check_name_free(new, Some(table))?;
        if old != new {
            let work = self.work(table, &old)?;
            work.did(Operation::Rename);
            // Also where a later rename brings the old name back.
            work.assumes.push_front_mut(Assume::SameSchema);
            self.names.set_name(table, Some(new));
        }
        Ok((0, 0))
    }

    pub fn alter(
        &mut self,
        table: TableId,
        name: &str,
        change: impl FnOnce(&mut DefinitionBuilder) -> Result<()>,
    ) -> Result<(u64, u64)> {
        let view = self.view.clone();
        let call = self.call.clone();
        let work = self.work(table, name)?;
        let mut next = DefinitionBuilder::new(work.schema.definition.clone(), work.counters);
        change(&mut next)?;
        if next.always_conflicts {
            work.assumes.push_front_mut(Assume::SameSchema);
        }
        if next.definition != work.schema.definition {
            let (schema, counters) = next.finish();
            let old = std::mem::replace(&mut work.schema, schema);
            work.counters = counters;
            work.new_schemas.push(work.schema.clone());
            work.did(Operation::Alter);
            work.apply_definition(&view, &call, &old)?;
        }
        Ok((0, 0))
    }

    /// Pins the version to restore from until the transaction ends.
    fn pin_source(&mut self, to: &At) -> Result<Arc<PinnedVersion>> {
        let source = self.view.versions.pin(Some(to), Hold::Version)?;
        if source.version > self.view.version {
            let (version, base) = (source.version, self.view.version);
            return Err(Error::invalid(format!(
                "cannot restore version {version} on top of the older version {base}"
            )));
        }
        self.sources.push(source.clone());
        Ok(source)
    }

    pub fn restore_from(&mut self, source: &PinnedVersion, table: TableId, name: &str) -> Result<(u64, u64)> {
        let view = self.view.clone();
        let is_visible = self.name_of(table).is_some();
        let state = source.state(table)?;
        let work = self.work_even_if_dropped(table, name.to_owned())?;
        let counts = match is_visible {
            true => {
                let [stored, staged] = work.rows(&view)?;
                let (added, deleted) = TableWriteSet::net_rows(&view, &stored, &state.parts)?;
                (added, deleted + staged.rows())
            }
            false => (state.parts.rows(), 0),
        };
        work.restore(state);
        self.names.set_name(table, Some(name));
        Ok(counts)
    }

    /// Restores the table of a handle that was got by `name`. The table keeps the name that it has now.
    pub fn restore_table(&mut self, table: TableId, name: &str, to: &At) -> Result<(u64, u64)> {
        let source = self.pin_source(to)?;
        let present_name = self
            .name_of(table)
            .filter(|_| source.name_of(table).is_some())
            .ok_or_else(|| gone(name))?
            .clone();
        if was_another_table(name, table, &self.names, &source.directory) {
            return Err(Error::invalid(format!(
                "at version {}, {name:?} was another table, which this one has replaced. \
                 To bring that one back, restore it by name from the store",
                source.version
            )));
        }
        self.restore_from(&source, table, &present_name)
    }

    /// Means the table that had this name then, or else the one that has it now. That is the table that a read of
    /// the name at that version gives.
    pub fn restore_named(&mut self, name: &str, to: &At) -> Result<(u64, u64)> {
        let source = self.pin_source(to)?;
        let current = self.names.find(name);
        if let Some((name, table)) = &current
            && source.name_of(*table).is_some()
            && !was_another_table(name, *table, &self.names, &source.directory)
        {
            return self.restore_from(&source, *table, name);
        }
        let missing = || source.directory.missing(name).context(format!("at version {}", source.version));
        let (name, table) = source.directory.find(name).ok_or_else(missing)?;
        if let Some(renamed) = self.name_of(table) {
            return Err(Error::invalid(format!(
                "the table {name:?} is now called {renamed:?}. Restore it by that name, or rename it back first"
            )));
        }
        let (_, replaced) = current.map_or(Ok((0, 0)), |(_, newer)| self.drop_table(newer))?;
        self.restore_from(&source, table, &name).map(|(added, _)| (added, replaced))
    }

    pub fn restore_store(&mut self, to: &At) -> Result<(u64, u64)> {
        let source = self.pin_source(to)?;
        let mut counts = Vec::new();
        for table in self.names.clone().ids().filter(|table| source.name_of(*table).is_none()) {
            counts.push(self.drop_table(table)?);
        }
        for (name, table) in source.directory.tables() {
            counts.push(self.restore_from(&source, table, name)?);
        }
        self.whole_store = true;
        Ok((counts.iter().map(|count| count.0).sum(), counts.iter().map(|count| count.1).sum()))
    }
}
