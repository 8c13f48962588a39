//! What a commit does to branches: it moves its own line on, and may begin a branch or end some.

use bergy_format::record::{BranchRecord, Head, KeyedCommit, Operation, SharedIds, TableRecord};
use bergy_format::{BranchId, TableId, Version, limits};

use super::{Actions, Name, Proposal, TableProposal};
use crate::catalog::{Edit, Reader};
use crate::read::{Branch, expired_error};
use crate::{Assumption, Conflict, Error, Result};

#[derive(Default)]
pub(crate) struct BranchActions {
    /// The proposal's tables are then that branch's.
    pub begins: Option<NewBranch>,
    pub ends: Vec<BranchEnd>,
}

pub(crate) struct NewBranch {
    pub name: String,
    pub fork: Version,
}

#[derive(Clone)]
pub(crate) struct BranchEnd {
    pub branch: Branch,
    /// For a merge, the version of the branch that main takes in. It assumes no write to the branch after that.
    pub merged_at: Option<Version>,
    /// The merge assumes that main has made none of these.
    pub loads: Vec<KeyedLoad>,
}

/// A branch's commit that has a commit key, and added rows to a table with no primary key. Nothing else would show that
/// main has the same rows already.
#[derive(Clone)]
pub(crate) struct KeyedLoad {
    pub commit_key: String,
    /// Main's table.
    pub table: TableId,
    pub table_name: String,
}

impl KeyedLoad {
    /// The version in which main made the same load, if it has.
    pub fn on_main(&self, reader: Reader<'_>) -> Result<Option<Version>> {
        // A key that came with another merge names no tables.
        let is_same = |first: &KeyedCommit| {
            first.rows_added > 0 && (first.tables.is_empty() || first.tables.contains(&self.table))
        };
        Ok(reader.keyed_commit(&self.commit_key)?.filter(is_same).map(|first| first.version))
    }
}

impl BranchActions {
    pub fn is_empty(&self) -> bool {
        self.begins.is_none() && self.ends.is_empty()
    }
}

fn conflict(table: &str, assumption: Assumption, version: Version, assumed: &str) -> Error {
    let message =
        format!("conflict on table {table:?}: the commit assumed {assumed}. Nothing was written. Try again");
    Error::conflicting(Conflict { table: table.to_owned(), assumption, version }, message)
}

/// The assumptions about branches, which are checked under the write lock.
pub(super) fn check(proposal: &Proposal, reader: Reader<'_>, head: &Head) -> Result<()> {
    for BranchEnd { branch, merged_at, loads } in &proposal.branches.ends {
        let written = branch.line(reader, head)?.last_write;
        if merged_at.is_some_and(|merged| written > merged) {
            let table = reader.version(written)?.changes.pop().unwrap_or_default().name;
            let assumed =
                format!("no more writes to the branch {:?}, but version {written} wrote there", branch.name);
            return Err(conflict(&table, Assumption::NoWrites, written, &assumed));
        }
        for load in loads {
            if let Some(version) = load.on_main(reader)? {
                let assumed = format!(
                    "that the commit key {:?} is free, but version {version} used it",
                    load.commit_key
                );
                return Err(conflict(&load.table_name, Assumption::KeysFree, version, &assumed));
            }
        }
    }
    let Some(NewBranch { name, fork }) = &proposal.branches.begins else { return Ok(()) };
    if Branch::named(reader, name)?.is_some() {
        return Err(Error::invalid(format!(
            "there is already a branch {name:?}. Use another name, or merge or drop it"
        )));
    }
    if reader.tag(name)?.is_some() {
        return Err(Error::invalid(format!("there is already a tag {name:?}. Give the branch another name")));
    }
    if head.branches as usize >= limits::BRANCHES {
        return Err(Error::invalid(format!(
            "a store has at most {} branches. Merge or drop some first",
            limits::BRANCHES
        )));
    }
    // The merge will read the fork, and a branch keeps it only if it has not expired yet.
    let expired = reader.expirations()?;
    let has_expired = |table| expired.tables.of(table).contains(*fork);
    if expired.store.contains(*fork) || proposal.base.directory.ids().any(has_expired) {
        return Err(expired_error(format!("version {fork}")));
    }
    Ok(())
}

/// The line that the proposal's version belongs to. One that only ends a branch is that branch's last.
pub(super) fn line_of(proposal: &Proposal, version: Version) -> BranchId {
    let BranchActions { begins, ends } = &proposal.branches;
    match ends.first() {
        _ if begins.is_some() => BranchId(version.0),
        Some(end) if !proposal.changes_tables() => end.branch.id,
        _ => proposal.base.versions.branch.id,
    }
}

/// Makes the head's version the newest of its line.
pub(super) fn advance_line(
    proposal: &Proposal,
    reader: Reader<'_>,
    head: &mut Head,
    edit: &mut Edit,
) -> Result<()> {
    let version = head.version;
    let line = line_of(proposal, version);
    let is_write = !proposal.is_maintenance();
    if line == BranchId::MAIN {
        head.branch_commits = 0;
        if is_write {
            head.last_write = version;
        }
        return Ok(());
    }
    head.branch_commits += 1;
    let mut record = match &proposal.branches.begins {
        Some(NewBranch { name, fork }) => {
            head.branches += 1;
            let same_since = head.last_write.min(*fork);
            BranchRecord { name: name.clone(), fork: *fork, same_since, ..BranchRecord::default() }
        }
        None => {
            reader.branch(line)?.ok_or_else(|| Error::internal("a commit is on a branch that has ended"))?
        }
    };
    record.newest = version;
    if is_write {
        record.last_write = version;
    }
    edit.set_branch(line, &record)
}

/// Removes the records of the branches that end. Their tables are dropped by [`dropping`].
pub(super) fn remove_records(
    proposal: &Proposal,
    reader: Reader<'_>,
    head: &mut Head,
    edit: &mut Edit,
) -> Result<()> {
    for end in &proposal.branches.ends {
        edit.remove_branch(reader, end.branch.id, end.merged_at.map(|_| head.newest_on_main()))?;
        head.branches =
            head.branches.checked_sub(1).ok_or_else(|| Error::internal("the count of branches is off"))?;
        if head.branches == 0 {
            edit.remove_all_shared_ids(reader)?;
        }
    }
    Ok(())
}

/// What becomes of a table when its branch ends.
pub(super) fn dropping(id: TableId, name: &str) -> TableProposal {
    let actions =
        Actions { operation: Some(Operation::Drop), name: Name::Remove, clear: true, ..Actions::default() };
    TableProposal { id, name: name.to_owned(), is_new: false, seen: None, assumes: Vec::new(), actions }
}

/// Moves a table's counters past every id that its family has given out. Returns the family, if it has branches.
///
/// Row ids are given out after this, under the lock. The ids of a new definition were chosen before, so they are checked.
pub(super) fn skip_shared_ids(
    reader: Reader<'_>,
    head: &Head,
    table: &TableProposal,
    record: &mut TableRecord,
) -> Result<Option<TableId>> {
    let is_fork = table.actions.operation == Some(Operation::Branch);
    if table.is_new && !is_fork {
        return Ok(None);
    }
    if is_fork {
        record.origin = table.actions.sources.first().copied();
    }
    let family = record.origin.unwrap_or(table.id);
    let shared = match reader.shared_ids(head, family)? {
        None if is_fork => {
            let TableRecord { next_row, counters, .. } = reader.newest_table_record(family)?;
            Some(SharedIds { next_row, counters })
        }
        shared => shared,
    };
    if let Some(SharedIds { next_row, counters }) = shared {
        record.next_row = record.next_row.max(next_row);
        record.counters = record.counters.union(counters);
    }
    if table.actions.new_schemas.first().is_some_and(|schema| schema.id.0 <= record.counters.definitions) {
        let newest = Version(head.version.0 - 1);
        let assumed =
            format!("no change to its schema on main or on a branch, but there was one by version {newest}");
        return Err(conflict(&table.name, Assumption::SameSchema, newest, &assumed));
    }
    Ok(shared.map(|_| family))
}
