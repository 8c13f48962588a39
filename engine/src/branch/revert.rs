//! Undoing one commit: a merge whose base is the state after it, and whose other side is the state before it.

use std::sync::Arc;

use bergy_format::Version;
use bergy_format::record::{Change, Operation, TableRecord};

use super::Context;
use super::conflict::{TableConflict, refuse};
use super::rows::OnConflict;
use super::table::{Contents, TableMerge};
use crate::call::CallContext;
use crate::catalog::Reader;
use crate::commit::Assume;
use crate::read::{Hold, Parts, PinnedVersion, expired_error};
use crate::transaction::WriteSet;
use crate::{At, Error, Result};

struct Revert<'a> {
    context: Context,
    writes: &'a mut WriteSet,
    before: Arc<PinnedVersion>,
    after: Arc<PinnedVersion>,
    conflicts: Vec<TableConflict>,
}

/// Returns the rows added and deleted.
pub(crate) fn revert(writes: &mut WriteSet, call: &CallContext, commit: &At) -> Result<(u64, u64)> {
    let versions = writes.view.versions.clone();
    let (version, record, previous) = versions.catalog.read(|reader| {
        let version = versions.find_commit(reader, commit)?;
        let record = reader.version(version)?;
        let previous = retained_before(reader, version, &record.changes)?;
        Ok((version, record, previous))
    })?;
    let cannot = |why: &str| Err(Error::invalid(format!("cannot revert version {version}: {why}")));
    if version > writes.view.version {
        return cannot("it is after this transaction's base. Begin a new transaction");
    }
    if version == versions.branch.id.first_version() {
        return cannot("it began the branch. Drop the branch instead");
    }
    if record.changes.iter().all(|change| change.operation.is_maintenance()) {
        return cannot("it is maintenance, which changes no rows");
    }
    let after = versions.pin(Some(&version.into()), Hold::Version)?;
    let before = versions.pin(Some(&previous.into()), Hold::Version)?;
    writes.keep_pinned(&before);

    let mut revert =
        Revert { context: Context::new(&after.files, call), writes, before, after, conflicts: Vec::new() };
    record.changes.iter().try_for_each(|change| revert.check(change))?;
    let mut rows_added = 0;
    let mut rows_deleted = 0;
    for change in &record.changes {
        let (added, deleted) = revert.undo(change)?;
        rows_added += added;
        rows_deleted += deleted;
    }
    let advice = "Revert the later commits first, or restore the table";
    let conflicts: Vec<_> = revert.conflicts.iter().collect();
    refuse(&conflicts, &format!("revert version {version}"), advice, revert.writes.view.version)?;
    Ok((rows_added, rows_deleted))
}

/// The last version before this one that is retained for all the tables that it changed. Those that have expired in
/// between may be maintenance, or other tables' commits.
fn retained_before(reader: Reader<'_>, version: Version, changes: &[Change]) -> Result<Version> {
    let expired =
        changes.iter().map(|change| reader.expired_for(change.table)).collect::<Result<Vec<_>>>()?;
    let mut previous = Version(version.0 - 1);
    while let Some((first @ Version(1..), _)) = expired.iter().find_map(|set| set.range_of(previous)) {
        previous = Version(first.0 - 1);
    }
    Ok(previous)
}

impl Revert<'_> {
    /// Fails unless the change is one of rows alone, and `before` has the table as it was just before it.
    fn check(&self, change: &Change) -> Result<()> {
        let version = self.after.version;
        let expired = || Err(expired_error(format!("cannot revert version {version}: the state before it")));
        let old = self.before.name_of(change.table).map(|_| self.before.table(change.table)).transpose()?;
        if change.operation == Operation::Drop && old.is_none() {
            return expired();
        }
        let (new, _) = self.after.table(change.table)?;
        let is_just_before = |old: &TableRecord| old.last_write == new.previous_write;
        let changes_schema = match old {
            Some((old, _)) if !is_just_before(&old) => return expired(),
            Some(_) => change.operation != Operation::Drop && new.altered == version,
            None if new.previous_write == Version(0) => change.rows_added == 0,
            None if self.is_comeback(&new) => false,
            None => return expired(),
        };
        if changes_schema {
            return Err(Error::invalid(format!(
                "cannot revert version {version}: it changed the schema of table {:?}, and a revert only undoes \
                 changes of rows. Change the schema back, or restore the table to an earlier version",
                change.name
            )));
        }
        Ok(())
    }

    /// Whether the commit brought back a table that `before` is known to have as dropped.
    fn is_comeback(&self, new: &TableRecord) -> bool {
        new.epoch == new.from && new.previous_write <= self.before.version
    }

    fn undo(&mut self, change: &Change) -> Result<(u64, u64)> {
        let table = change.table;
        let name = self.writes.name_of(table).cloned();
        if change.operation == Operation::Drop {
            return match (name, self.writes.names.find(&change.name)) {
                (Some(name), _) => self.conflict(&name, "a later commit brought the table back"),
                (_, Some((name, _))) => self.conflict(&name, "another table has taken the name"),
                _ => self.writes.restore_from(&self.before, table, &change.name),
            };
        }
        let Some(name) = name else { return self.conflict(&change.name, "a later commit dropped the table") };
        let base = Contents::at(&self.after, table)?;
        let ours = Contents::seen_by(self.writes, table)?;
        let theirs = if self.before.name_of(table).is_some() {
            Contents::at(&self.before, table)?
        } else if self.after.table(table)?.0.previous_write == Version(0) {
            // The table stays, for the sake of later commits.
            Contents { rows: Parts::default(), ..Contents::at(&self.after, table)? }
        } else if ours.differs_from(&self.context, &base)? {
            return self.conflict(&name, "a later commit changed the table that it brought back");
        } else {
            self.writes.work(table, &name)?.assume(&self.context.files, Assume::NoWrites)?;
            return self.writes.drop_table(table);
        };
        let (context, on_conflict) = (&self.context, OnConflict::Fail);
        let merge = TableMerge {
            context,
            name: &name,
            base,
            ours,
            theirs,
            on_conflict,
            operation: Operation::Revert,
        };
        let Some(incoming) = merge.plan(&mut self.conflicts)? else { return Ok((0, 0)) };
        self.writes.take_in(&incoming, Operation::Revert)?;
        Ok((incoming.add.rows(), incoming.remove.rows()))
    }

    fn conflict(&mut self, table: &str, problem: &str) -> Result<(u64, u64)> {
        self.conflicts.push(TableConflict::of_table(table, problem));
        Ok((0, 0))
    }
}
