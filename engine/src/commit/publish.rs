//! Turning validated proposals into versions, inside the catalog's write transaction.

mod properties;

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::record::{Change, Head, KeyedCommit, SharedIds, TableName, TableRecord, VersionRecord};
use bergy_format::{BranchId, TableId, Version, limits};

use properties::{check_expiry_column, set_expiries};

use super::branches;
use super::sequences::record_highest_ids;
use super::table_edit::TableEditor;
use super::validate::{self, Validated};
use super::{Commit, CommitSummary, Name, Proposal, Published, TableProposal, TableSummary, Verdict};
use crate::catalog::{Edit, WriteTransaction};
use crate::disk::LockId;
use crate::piece::{Files, Place};
use crate::read::{Directory, Part};
use crate::{Error, Result};

pub(super) struct Publisher<'a, 'w> {
    files: &'a Files,
    transaction: &'a mut WriteTransaction<'w>,
    /// As the proposals so far have left it.
    head: Head,
}

/// A verdict, with the edit that makes it true.
struct Decision {
    verdict: Verdict,
    edit: Edit,
}

impl Decision {
    fn without_edit(verdict: Verdict) -> Self {
        Self { verdict, edit: Edit::default() }
    }
}

impl<'a, 'w> Publisher<'a, 'w> {
    pub fn new(files: &'a Files, transaction: &'a mut WriteTransaction<'w>) -> Result<Self> {
        Ok(Self { files, head: transaction.reader().head()?, transaction })
    }

    /// Gives each proposal its own verdict. One that is refused changes nothing, and the others go on. One that is
    /// stale ends the group, and those behind it get no verdict.
    pub fn publish(&mut self, group: &mut [Proposal]) -> Result<Vec<Result<Verdict>>> {
        let mut verdicts = Vec::new();
        for proposal in group {
            // Validation may read the frames of the proposals ahead.
            if proposal.tables.iter().any(|table| table.seen.is_some()) {
                self.transaction.log.write()?;
            }
            verdicts.push(match self.decide(proposal) {
                Ok(Decision { verdict, edit }) => {
                    self.transaction.apply(edit)?;
                    if let Verdict::Published(Published { summary: Some(summary), .. }) = &verdict {
                        self.head = summary.head.clone();
                    }
                    Ok(verdict)
                }
                Err(refusal) => Err(refusal),
            });
            if matches!(verdicts.last(), Some(Ok(Verdict::Stale(_)))) {
                break;
            }
        }
        Ok(verdicts)
    }

    fn decide(&mut self, proposal: &mut Proposal) -> Result<Decision> {
        let reader = self.transaction.reader();
        let branch = proposal.base.versions.branch.clone();
        if let Some(key) = &proposal.call.commit_key
            && let Some(first) = branch.keyed_commit(reader, key)?
        {
            return Ok(Decision::without_edit(Verdict::Published(Published::unchanged(Commit::repeating(
                &first,
            )))));
        }
        proposal.poisoned.clone().map_or(Ok(()), Err)?;
        if let Some(table) = self.turn_in_the_way(proposal)? {
            return Ok(Decision::without_edit(Verdict::AfterTurn(table)));
        }
        // Maintenance takes the end of its branch as any other conflict, and a user is told of it.
        let line = branch.line(reader, &self.head);
        let line = if proposal.is_maintenance() { line } else { Ok(line?) };
        if let Validated::Stale(table) = validate::under_lock(proposal, reader)? {
            return Ok(Decision::without_edit(Verdict::Stale(table)));
        }

        let line = line?;
        proposal.bookkeeping.validate(reader)?;

        let mut edit = Edit::default();
        let mut clock = self.head.clock.observing(self.files.dir.now());
        let mut published = Published::unchanged(Commit::new(line.newest, 0, 0));
        if proposal.changes_anything() {
            branches::check(proposal, reader, &self.head)?;
            let directory = match proposal.branches.begins {
                Some(_) => Default::default(),
                None => Directory::of_line(self.files, reader, self.head.directory, branch.id)?,
            };
            validate::check_store(proposal, reader, line, &directory)?;
            check_table_limit(proposal, &directory)?;
            proposal.tables.iter().try_for_each(|table| check_expiry_column(reader, table))?;
            clock = edit.observe_clock(self.files, reader, &self.head)?;
            published =
                self.add_version(proposal, &directory, Head { clock, ..self.head.clone() }, &mut edit)?;
        }
        proposal.bookkeeping.apply(self.transaction.reader(), branch.id, &published.new_tables, &mut edit)?;
        if let Some(key) = &proposal.call.commit_key {
            let Commit { version, rows_added, rows_deleted, first_id, .. } = published.commit;
            let tables =
                published.summary.iter().flat_map(|summary| &summary.tables).map(|table| table.id).collect();
            let record = KeyedCommit {
                version,
                time: clock.wall,
                rows_added,
                rows_deleted,
                skew: clock.skew(),
                tables,
                first_id,
            };
            edit.add_commit_key_on(branch.id, key, &record)?;
        }
        Ok(Decision { verdict: Verdict::Published(published), edit })
    }

    fn turn_in_the_way(&self, proposal: &Proposal) -> Result<Option<TableId>> {
        for table in proposal.tables.iter().filter(|table| !table.is_new && proposal.turns.is_empty()) {
            let writes = table.actions.changes_anything() && !table.actions.is_maintenance();
            if writes && self.files.locks.is_held(LockId::Turn(table.id))? {
                return Ok(Some(table.id));
            }
        }
        Ok(None)
    }

    /// Adds the records of the next version to `edit`, and its small payloads to the log.
    fn add_version(
        &mut self,
        proposal: &Proposal,
        directory: &Directory,
        mut head: Head,
        edit: &mut Edit,
    ) -> Result<Published> {
        head.version = Version(head.version.0 + 1);
        let branch = branches::line_of(proposal, head.version);
        let mut new_tables = BTreeMap::new();
        let mut tables = Vec::new();
        let mut changes = Vec::new();
        let mut expiries = Vec::new();
        let mut cost = self.files.tuning.commit_cost();
        for table in proposal.tables.iter().filter(|table| table.actions.changes_anything()) {
            let (id, before) = if table.is_new {
                head.last_table += 1;
                new_tables.insert(table.id, TableId(head.last_table));
                (TableId(head.last_table), TableRecord::default())
            } else {
                (table.id, self.transaction.reader().newest_table_record(table.id)?)
            };
            let mut record =
                TableRecord { from: head.version, only_deletes: proposal.only_deletes(), ..before.clone() };
            let family = branches::skip_shared_ids(self.transaction.reader(), &head, table, &mut record)?;
            let editor = TableEditor { files: self.files, transaction: self.transaction, edit, id, record };
            let (after, change) = editor.apply(table)?;
            if let Some(family) = family {
                edit.set_shared_ids(
                    family,
                    &SharedIds { next_row: after.next_row, counters: after.counters },
                )?;
            }
            let name = edit_name(table, id, branch, directory, &mut head, edit)?;
            changes.push(Change { name, ..change });
            expiries.extend(table.actions.expiry.map(|expiry| (id, expiry)));

            // A clone shares its files, so it gives maintenance nothing to do.
            let is_shared = |part: &&Arc<Part>| table.is_new && matches!(part.piece.place, Place::Stored(_));
            let added = || table.actions.add.iter().filter(|part| !is_shared(part));
            cost += added().map(|part| part.piece.bytes() + part.piece.index_bytes()).sum::<u64>();
            tables.push(TableSummary {
                id,
                before,
                after,
                raw_bytes_added: added().map(|part| part.raw_bytes()).sum(),
                adds_data_file: added().any(|part| part.piece.is_file()),
                rows_removed: table.actions.remove.rows(),
            });
        }
        set_expiries(self.transaction.reader(), &expiries, &mut head, edit)?;
        head.allowance = head.allowance.saturating_sub(cost);
        branches::advance_line(proposal, self.transaction.reader(), &mut head, edit)?;
        self.end_branches(proposal, &mut head, edit)?;

        let total = |rows: fn(&Change) -> u64| changes.iter().map(rows).sum();
        // The last version of a branch is on no line that anybody can read.
        let is_readable = proposal.changes_tables() || proposal.branches.ends.is_empty();
        let version = if is_readable { head.version } else { head.newest_on_main() };
        let mut commit =
            Commit::new(version, total(|change| change.rows_added), total(|change| change.rows_deleted));
        commit.first_id = proposal.tables.iter().find_map(|table| table.actions.first_id);
        record_highest_ids(proposal, self.transaction.reader(), edit)?;
        let record = VersionRecord {
            time: head.clock.wall,
            directory: head.directory,
            message: proposal.call.message.clone(),
            commit_key: proposal.call.commit_key.clone(),
            changes,
            skew: head.clock.skew(),
            branch,
        };
        edit.add_version(head.version, &record)?;
        edit.set_head(&head)?;
        let summary = CommitSummary { head, tables, began_segment: self.transaction.log.began_segment() };
        Ok(Published { commit, new_tables, summary: Some(summary.into()) })
    }

    /// Drops the tables of each branch that ends. History does not list them, since the version may be main's.
    fn end_branches(&mut self, proposal: &Proposal, head: &mut Head, edit: &mut Edit) -> Result<()> {
        for end in &proposal.branches.ends {
            let branch = end.branch.id;
            let directory =
                Directory::of_line(self.files, self.transaction.reader(), self.head.directory, branch)?;
            for (name, id) in directory.tables() {
                let table = branches::dropping(id, name);
                let record =
                    TableRecord { from: head.version, ..self.transaction.reader().newest_table_record(id)? };
                TableEditor { files: self.files, transaction: self.transaction, edit, id, record }
                    .apply(&table)?;
                edit_name(&table, id, branch, &directory, head, edit)?;
            }
            if end.merged_at.is_none() {
                // It is due at once, to free what only the branch held.
                head.allowance = 0;
            }
        }
        branches::remove_records(proposal, self.transaction.reader(), head, edit)
    }
}

/// Records a change of the table's name, and returns the name that history shows.
fn edit_name(
    table: &TableProposal,
    id: TableId,
    branch: BranchId,
    directory: &Directory,
    head: &mut Head,
    edit: &mut Edit,
) -> Result<String> {
    let current = directory.name_of(id);
    if table.actions.name != Name::Keep {
        head.directory = head.version;
        if current.is_some() {
            edit.retire_name(id, head.version);
            head.tables =
                head.tables.checked_sub(1).ok_or_else(|| Error::internal("the count of tables is off"))?;
        }
    }
    let Name::Set(name) = &table.actions.name else { return Ok(current.unwrap_or(&table.name).clone()) };
    edit.add_name(id, &TableName { from: head.version, name: name.clone(), branch })?;
    head.tables = head.tables.saturating_add(1);
    Ok(name.clone())
}

fn check_table_limit(proposal: &Proposal, directory: &Directory) -> Result<()> {
    let new_tables = proposal.tables.iter().filter(|table| table.is_new).count();
    if new_tables > 0 && directory.len() + new_tables > limits::TABLES {
        return Err(Error::invalid(format!(
            "a store has at most {} tables. Drop some first",
            limits::TABLES
        )));
    }
    Ok(())
}
