//! Checking a proposal's assumptions against the commits since its base. [`Check::broken`] is the conflict matrix.

use std::sync::Arc;

use bergy_format::record::{Directory, Head, Operation, TableRecord, VersionRecord};
use bergy_format::{Field, TableId, Version, keys};

use super::{Actions, Assume, Name, Proposal, TableProposal};
use crate::call::Call;
use crate::catalog::Reader;
use crate::engine::Engine;
use crate::expr::Predicate;
use crate::scan::{count, ids_of, locate};
use crate::schema::same_name;
use crate::snapshot::{Diff, Parts, TableState};
use crate::write::common_key;
use crate::{Assumption, Conflict, Error, ErrorKind, Result};

/// Where the commits are read from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Newest,
    /// The write transaction, which also shows the commits ahead in the group.
    Locked(Reader<'a>),
}

impl Source<'_> {
    fn read<T>(self, engine: &Engine, work: impl FnOnce(Reader<'_>) -> Result<T>) -> Result<T> {
        match self {
            Self::Newest => engine.catalog.read(work),
            Self::Locked(reader) => work(reader),
        }
    }
}

/// An assumption that is false: what was assumed, and what a commit did.
struct Broken(Assumption, String, String);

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

/// Validates against every commit not yet seen, and follows rows that maintenance has moved.
pub(super) fn catch_up(proposal: &mut Proposal, source: Source<'_>) -> Result<()> {
    let (engine, base, only_deletes) =
        (&proposal.base.engine, proposal.base.version, proposal.only_deletes());
    if !proposal.changes_anything() {
        return Ok(());
    }
    let is_locked = matches!(source, Source::Locked(_));
    for table in
        proposal.tables.iter_mut().filter(|table| !table.is_new && (is_locked || table.seen.is_some()))
    {
        let newest = source.read(engine, |reader| reader.newest_table_record(table.id))?;
        check_record(table, &newest, base)?;
        while let Some(before) = table.seen.clone().filter(|seen| seen.record.from < newest.from) {
            let (after, touched) = source.read(engine, |reader| {
                let (_, next) = reader.table_record(table.id, before.record.from)?;
                let (record, _) = reader.table_record(table.id, next)?;
                TableState::load(&engine.files, reader, table.id, record, Some(&before))
            })?;
            let diff = Diff::between(&engine.files, &before.parts, &after.parts, touched)?;
            let check = Check {
                engine,
                after: &after,
                diff: &diff,
                only_deletes,
                schema_changed: after.record.altered > base,
            };
            for assume in &table.assumes {
                if let Some(broken) = check.broken(assume, &table.actions)? {
                    return Err(conflict(
                        &table.name,
                        after.record.from,
                        Some(after.record.operation),
                        broken,
                    ));
                }
            }
            check.follow(&mut table.actions)?;
            table.seen = Some(after);
        }
    }
    Ok(())
}

/// The assumptions that a table's newest record settles.
fn check_record(table: &TableProposal, newest: &TableRecord, base: Version) -> Result<()> {
    let assumes = |wanted: fn(&Assume) -> bool| table.assumes.iter().any(wanted);
    let (version, assumption, assumed, did) = if newest.epoch > base {
        (newest.epoch, Assumption::SameTable, "that it is still the same table", "dropped or restored it")
    } else if newest.last_write > base && assumes(|assume| matches!(assume, Assume::NoWrites)) {
        (newest.last_write, Assumption::NoWrites, "no writes to what it restores", "wrote there")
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
    head: &Head,
    directory: &Directory,
) -> Result<()> {
    if proposal.whole_store && head.last_write > proposal.base.version {
        let write: VersionRecord = reader.require(&keys::version(head.last_write))?;
        let (table, operation) =
            write.changes.first().map_or(("", None), |change| (&change.name, Some(change.operation)));
        let broken = Broken(
            Assumption::NoWrites,
            "no writes to the store that it restores".into(),
            "wrote there".into(),
        );
        return Err(conflict(table, head.last_write, operation, broken));
    }
    let gives_up_name =
        |id: TableId| proposal.tables.iter().any(|table| table.id == id && table.actions.name != Name::Keep);
    for table in &proposal.tables {
        let Name::Set(wanted) = &table.actions.name else { continue };
        if let Some((_, holder)) =
            directory.iter().find(|(name, id)| same_name(name, wanted) && !gives_up_name(**id))
        {
            let broken = Broken(
                Assumption::NameFree,
                "that the name is free".into(),
                "gave it to another table".into(),
            );
            // The holder's newest alteration may be later than the one that gave it the name.
            let newest = reader.newest_table_record(*holder)?.altered;
            for version in (proposal.base.version.0 + 1..newest.0).map(Version) {
                let VersionRecord { changes, .. } = reader.require(&keys::version(version))?;
                if changes.iter().any(|change| change.table == *holder && same_name(&change.name, wanted)) {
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
    engine: &'a Arc<Engine>,
    after: &'a TableState,
    diff: &'a Diff,
    /// Whether the proposal does nothing but delete.
    only_deletes: bool,
    schema_changed: bool,
}

impl Check<'_> {
    fn broken(&self, assume: &Assume, actions: &Actions) -> Result<Option<Broken>> {
        let Diff { added, removed } = self.diff;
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
                let key = match common_key(self.engine, rows, added, &fields)? {
                    None => common_key(self.engine, rows, removed, &fields)?,
                    found => found,
                };
                key.map(|key| Broken(Assumption::KeysUnchanged, assumed(), format!("changed {key}")))
            }
            Assume::RowsPresent if self.only_deletes && self.after.record.only_deletes => None,
            Assume::RowsPresent => {
                let rows = actions.remove.intersection(&self.engine.files, removed)?.rows();
                let assumed = "that the rows it changes are still there";
                (rows > 0).then(|| {
                    Broken(
                        Assumption::RowsPresent,
                        assumed.into(),
                        format!("changed or removed {rows} of them"),
                    )
                })
            }
            Assume::KeysFree => {
                common_key(self.engine, &actions.add, added, &self.key_fields(actions))?.map(|key| {
                    Broken(
                        Assumption::KeysFree,
                        "that its primary keys are free".into(),
                        format!("added {key}"),
                    )
                })
            }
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
            let did = match count(self.engine, &Call::default(), std::slice::from_ref(rows), &filter) {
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

    /// The primary key, as wide as either side has it.
    fn key_fields(&self, actions: &Actions) -> Vec<Field> {
        actions.new_schemas.last().unwrap_or(&self.after.schema).key_fields()
    }

    /// Keeps the actions pointing at the rows that they mean.
    fn follow(&self, actions: &mut Actions) -> Result<()> {
        let files = &self.engine.files;
        let gone = actions.remove.intersection(files, &self.diff.removed)?;
        gone.iter().try_for_each(|part| actions.remove.subtract(files, part))?;
        let elsewhere = |parts: &Parts| locate(self.engine, parts, &ids_of(self.engine, &gone)?);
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
