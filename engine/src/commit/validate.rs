//! Checking a proposal's assumptions against the commits since its base. [`Check::broken`] is the conflict matrix.

use std::sync::Arc;

use bergy_format::record::{Operation, TableRecord, VersionRecord};
use bergy_format::{EntryId, Field, TableId, Version};

use super::constraints::{Rival, must_catch_up};
use super::read_index::ReadIndex;
use super::returning::Additions;
use super::{Actions, Assume, Name, Proposal, TableProposal};
use crate::call::CallContext;
use crate::catalog::Reader;
use crate::expr::Predicate;
use crate::piece::Files;
use crate::read::{Diff, Directory, Line, Parts, TableState, common_key, count, ids_of, locate};
use crate::schema::{TableSchema, same_name};
use crate::{Assumption, Conflict, Error, ErrorKind, Result};

/// An assumption that is false: what was assumed, and what a commit did.
pub(super) struct Broken(pub Assumption, pub String, pub String);

fn conflict(
    table: &str,
    version: Version,
    operation: Option<Operation>,
    Broken(assumption, assumed, did): Broken,
) -> Error {
    let operation = operation.map(|operation| format!(" ({operation})")).unwrap_or_default();
    let message = format!(
        "conflict on table {table:?}: the commit assumed {assumed}, but version {version}{operation} {did}. \
         Nothing was written. Read the table again and retry"
    );
    Error::conflicting(Conflict { table: table.to_owned(), assumption, version }, message)
}

pub(super) enum Validated {
    UpToDate,
    /// The commits to this table are too large to check under the lock.
    Stale(TableId),
}

/// Validates against every commit not yet seen, while other writers carry on.
pub(crate) fn without_lock(proposal: &mut Proposal) -> Result<()> {
    let base = proposal.base.clone();
    let catalog = &base.versions.catalog;
    let rules = Rules { base: base.version, only_deletes: proposal.only_deletes() };
    for table in tables_to_check(proposal) {
        if table.seen.is_some() {
            let newest = catalog.read(|reader| reader.newest_table_record(table.id))?;
            let id = table.id;
            let next =
                |before: &TableState| catalog.read(|reader| next_state(&base.files, reader, id, before));
            catch_up(&base.files, table, &newest, rules, next)?;
        }
        load_positions(&base.files, table)?;
    }
    Ok(())
}

/// Validates against the last few commits, which include those ahead in the group. It opens no data file, and reads
/// only a few small frames.
pub(super) fn under_lock(proposal: &mut Proposal, reader: Reader<'_>) -> Result<Validated> {
    let base = proposal.base.clone();
    let rules = Rules { base: base.version, only_deletes: proposal.only_deletes() };
    let mut files = None;
    for table in tables_to_check(proposal) {
        let newest = reader.newest_table_record(table.id)?;
        if table.seen.as_ref().is_none_or(|seen| seen.record.from == newest.from) {
            check_record(table, &newest, rules.base)?;
            if must_catch_up(&base.files, reader, table, &newest, rules.base)? {
                return Ok(Validated::Stale(table.id));
            }
            continue;
        }
        let files = files.get_or_insert_with(|| base.files.with_quota());
        let id = table.id;
        let outcome = catch_up(files, table, &newest, rules, |before| next_state(files, reader, id, before))
            .and_then(|()| load_positions(files, table));
        if files.is_over_quota() {
            return Ok(Validated::Stale(id));
        }
        outcome?;
    }
    Ok(Validated::UpToDate)
}

/// What every check of one proposal needs to know of it.
#[derive(Clone, Copy)]
struct Rules {
    base: Version,
    /// Whether the proposal does nothing but delete.
    only_deletes: bool,
}

fn tables_to_check(proposal: &mut Proposal) -> impl Iterator<Item = &mut TableProposal> {
    let changes_anything = proposal.changes_anything();
    proposal.tables.iter_mut().filter(move |table| changes_anything && !table.is_new)
}

/// A table after the commit that next changed it, and the pieces which that touched.
type NextState = (TableState, Option<Vec<EntryId>>);

fn next_state(files: &Files, reader: Reader<'_>, table: TableId, before: &TableState) -> Result<NextState> {
    let (_, next) = reader.table_record(table, before.record.from)?;
    let (record, _) = reader.table_record(table, next)?;
    TableState::load(files, reader, table, record, Some(before))
}

/// Checks one commit after another up to `newest`, and follows rows that maintenance has moved. A step that fails
/// leaves the table's proposal as the step before left it.
fn catch_up(
    files: &Arc<Files>,
    table: &mut TableProposal,
    newest: &TableRecord,
    rules: Rules,
    next: impl Fn(&TableState) -> Result<NextState>,
) -> Result<()> {
    check_record(table, newest, rules.base)?;
    let mut reads: Option<ReadIndex> = None;
    let step = |before: &TableState| {
        let (after, touched) = next(before)?;
        Diff::between(files, &before.parts, &after.parts, touched).map(|diff| (after, diff))
    };
    let is_behind = |state: &&TableState| state.record.from < newest.from;
    while let Some(before) = table.seen.as_ref().filter(is_behind) {
        let (after, diff) = step(before)?;
        let schema_changed = after.record.altered > rules.base;
        let check = Check {
            files,
            earlier: &before.schema,
            after: &after,
            diff: &diff,
            only_deletes: rules.only_deletes,
            schema_changed,
        };
        reads.take_if(|reads| reads.definition != after.schema.id);
        let reads = reads.get_or_insert_with(|| ReadIndex::new(&table.assumes, &after.schema));
        let mut ahead: Option<TableState> = None;
        let commits = std::iter::from_fn(|| {
            let commit = step(Some(ahead.as_ref().unwrap_or(before)).filter(is_behind)?);
            ahead = commit.as_ref().ok().map(|(state, _)| state.clone());
            Some(commit)
        });
        reads.screen(files, &table.assumes, &after, commits)?;
        for position in reads.in_question(files, &diff, &after)? {
            if let Some(broken) = check.broken(&table.assumes[position], &table.actions)? {
                return Err(conflict(&table.name, after.record.from, Some(after.record.operation), broken));
            }
        }
        let mut actions = table.actions.clone();
        check.follow(&mut actions)?;
        table.actions = actions;
        table.seen = Some(after);
    }
    Ok(())
}

/// Reads the bitmaps that publishing will write again, so that it reads none itself.
fn load_positions(files: &Files, table: &TableProposal) -> Result<()> {
    let folded = table.actions.fold.iter().filter_map(|piece| table.seen.as_ref()?.parts.get(*piece));
    let partial = table.actions.add.iter().filter(|part| !part.is_whole());
    let undeleted = Additions::of(files, table)?.undeleted;
    let refilled = undeleted.iter().filter_map(|part| table.seen.as_ref()?.parts.get(part.piece.id));
    folded.chain(partial).chain(refilled).try_for_each(|part| part.positions(files).map(drop))
}

/// The assumptions that a table's newest record settles.
fn check_record(table: &TableProposal, newest: &TableRecord, base: Version) -> Result<()> {
    let assumes = |wanted: fn(&Assume) -> bool| table.assumes.iter().any(wanted);
    let (version, assumption, assumed, did) = if newest.epoch > base {
        (
            newest.epoch,
            Assumption::SameTable,
            "that it is still the same table",
            "dropped, restored or rewrote it",
        )
    } else if newest.last_write > base && assumes(|assume| matches!(assume, Assume::NoWrites)) {
        (newest.last_write, Assumption::NoWrites, "no writes to what it restores or rewrites", "wrote there")
    } else if newest.altered > base && assumes(|assume| matches!(assume, Assume::SameSchema)) {
        (newest.altered, Assumption::SameSchema, "no other change to its schema or name", "made one")
    } else {
        return Ok(());
    };
    let operation = (version == newest.from).then_some(newest.operation);
    Err(conflict(&table.name, version, operation, Broken(assumption, assumed.to_owned(), did.to_owned())))
}

/// The assumptions about the store as a whole.
pub(super) fn check_store(
    proposal: &Proposal,
    reader: Reader<'_>,
    line: Line,
    directory: &Directory,
) -> Result<()> {
    if proposal.whole_store && line.last_write > proposal.base.version {
        let write = reader.version(line.last_write)?;
        let (table, operation) =
            write.changes.first().map_or(("", None), |change| (&change.name, Some(change.operation)));
        let broken = Broken(
            Assumption::NoWrites,
            "no writes to the store that it restores".into(),
            "wrote there".into(),
        );
        return Err(conflict(table, line.last_write, operation, broken));
    }
    let gives_up_name =
        |id: TableId| proposal.tables.iter().any(|table| table.id == id && table.actions.name != Name::Keep);
    for table in &proposal.tables {
        let Name::Set(wanted) = &table.actions.name else { continue };
        if let Some((_, holder)) = directory.find(wanted).filter(|(_, id)| !gives_up_name(*id)) {
            let broken = Broken(
                Assumption::NameFree,
                "that the name is free".into(),
                "gave it to another table".into(),
            );
            // The holder's newest alteration may be later than the one that gave it the name.
            let newest = reader.newest_table_record(holder)?.altered;
            for version in (proposal.base.version.0 + 1..newest.0).map(Version) {
                let VersionRecord { changes, .. } = reader.version_if_kept(version)?.unwrap_or_default();
                if changes.iter().any(|change| change.table == holder && same_name(&change.name, wanted)) {
                    return Err(conflict(wanted, version, None, broken));
                }
            }
            return Err(conflict(wanted, newest, None, broken));
        }
    }
    Ok(())
}

/// One commit since the base.
struct Check<'a> {
    files: &'a Arc<Files>,
    /// The definition before it.
    earlier: &'a Arc<TableSchema>,
    after: &'a TableState,
    diff: &'a Diff,
    /// Whether the proposal does nothing but delete.
    only_deletes: bool,
    schema_changed: bool,
}

impl Check<'_> {
    fn broken(&self, assume: &Assume, actions: &Actions) -> Result<Option<Broken>> {
        let Diff { added, removed } = self.diff;
        let rival = Rival { files: self.files, earlier: self.earlier, after: self.after, added, actions };
        Ok(match assume {
            Assume::InputsPresent => {
                let mut inputs =
                    actions.remove.iter().map(|part| part.piece.id).chain(actions.fold.iter().copied());
                let gone = inputs.any(|piece| self.after.parts.get(piece).is_none());
                gone.then(|| {
                    Broken(
                        Assumption::InputsPresent,
                        "that its inputs are there".into(),
                        "removed one".into(),
                    )
                })
            }
            // Maintenance adds and removes no row.
            _ if self.after.record.operation.is_maintenance() => None,
            Assume::Unchanged(assumption, filter) => self.matching_change(*assumption, filter)?,
            Assume::KeysUnchanged(fields, rows) => {
                let assumed = || "no change to the keys that it writes".to_owned();
                let fields = match self.current(fields) {
                    Ok(fields) => fields,
                    Err(lost) => return Ok(Some(lost)),
                };
                let key = match common_key(self.files, rows, added, &fields)? {
                    None => common_key(self.files, rows, removed, &fields)?,
                    found => found,
                };
                key.map(|key| Broken(Assumption::KeysUnchanged, assumed(), format!("changed {key}")))
            }
            Assume::RowsPresent if self.only_deletes && self.after.record.only_deletes => None,
            Assume::RowsPresent => {
                let rows = actions.remove.intersection(self.files, removed)?.rows();
                let assumed = "that the rows it changes are still there";
                (rows > 0).then(|| {
                    Broken(
                        Assumption::RowsPresent,
                        assumed.into(),
                        format!("changed or removed {rows} of them"),
                    )
                })
            }
            Assume::RowsAbsent(ids) => {
                let rows = locate(self.files, added, ids)?.rows();
                let assumed = "that the rows it brings in are not there";
                (rows > 0)
                    .then(|| Broken(Assumption::KeysFree, assumed.into(), format!("added {rows} of them")))
            }
            Assume::KeysFree => rival.against_new_rows()?,
            Assume::ConstraintsMet(constraints) => rival.against_new_constraints(constraints)?,
            Assume::SameSchema | Assume::NoWrites => None,
        })
    }

    fn matching_change(&self, assumption: Assumption, filter: &Arc<Predicate>) -> Result<Option<Broken>> {
        let filter = match self.schema_changed.then(|| filter.rebased(&self.after.schema)) {
            Some(Err(lost)) => return Ok(Some(lost_column(lost))),
            Some(Ok(rebased)) => rebased,
            None => filter.clone(),
        };
        for (verb, rows) in [("added", &self.diff.added), ("removed", &self.diff.removed)] {
            let did = match count(self.files, &CallContext::default(), std::slice::from_ref(rows), &filter) {
                Ok(0) => continue,
                Ok(rows) => format!("{verb} {rows}"),
                // Had the read met such a row, it would have failed.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    format!("{verb} a row that the filter fails on")
                }
                Err(error) => return Err(error),
            };
            let rows = if filter.fields.is_empty() { String::new() } else { format!(" ({})", filter.text) };
            let role = if assumption == Assumption::ReadUnchanged { "read" } else { "replaces" };
            return Ok(Some(Broken(assumption, format!("no change to the rows that it {role}{rows}"), did)));
        }
        Ok(None)
    }

    /// The same columns, as wide as they are now.
    fn current(&self, fields: &[Field]) -> std::result::Result<Vec<Field>, Broken> {
        let now =
            |field: &Field| self.after.schema.field(field.id).cloned().ok_or_else(|| lost_column(field));
        if self.schema_changed { fields.iter().map(now).collect() } else { Ok(fields.to_vec()) }
    }

    /// Keeps the actions pointing at the rows that they mean.
    fn follow(&self, actions: &mut Actions) -> Result<()> {
        let files = self.files;
        actions.reindex.retain(|piece| self.after.parts.get(piece.id).is_some());
        let gone = actions.remove.intersection(files, &self.diff.removed)?;
        gone.iter().try_for_each(|part| actions.remove.subtract(files, part))?;
        let elsewhere = |parts: &Parts| locate(self.files, parts, &ids_of(self.files, &gone)?);
        if gone.is_empty() {
            Ok(())
        } else if actions.is_maintenance() {
            // Rows that were deleted from an input are deleted from the outputs too.
            elsewhere(&actions.add)?.iter().try_for_each(|part| actions.add.subtract(files, part))
        } else if self.after.record.operation.is_maintenance() {
            elsewhere(&self.diff.added)?.iter().try_for_each(|part| actions.remove.add(files, part.clone()))
        } else {
            Ok(())
        }
    }
}

fn lost_column(field: &Field) -> Broken {
    Broken(
        Assumption::SameSchema,
        format!("the column {:?}, which it read", field.name),
        "dropped it".to_owned(),
    )
}
