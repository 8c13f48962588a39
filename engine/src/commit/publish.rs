//! Turning a validated proposal into a version, inside the catalog's write transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::frame::{self, Content, Header};
use bergy_format::keys::{self, TableKey};
use bergy_format::record::{
    BitmapInfo, Change, Directory, Entry, EntryBody, Head, KeyedCommit, Location, Operation, RowIds,
    TableRecord, Tally, VersionRecord,
};
use bergy_format::{EntryId, TableId, Version, limits};
use roaring::RoaringBitmap;

use super::validate::{self, Source};
use super::{Commit, Name, Proposal, TableProposal};
use crate::catalog::{Writer, removed_at};
use crate::disk::Byte;
use crate::engine::Engine;
use crate::maintenance::Due;
use crate::payload::{Appender, Place};
use crate::snapshot::{Part, load_directory};
use crate::write::is_staged_row;
use crate::{Error, Result};

pub(crate) enum Verdict {
    Published(Published),
    /// Another writer has this table's turn.
    AfterTurn(TableId),
}

pub(crate) struct Published {
    pub commit: Commit,
    /// The lasting id of each new table, by its provisional one.
    pub new_tables: BTreeMap<TableId, TableId>,
    pub due: Due,
}

impl Published {
    pub fn unchanged(commit: Commit) -> Self {
        Self { commit, new_tables: BTreeMap::new(), due: Due::default() }
    }
}

pub(super) struct Publisher<'a, 'w> {
    engine: &'a Engine,
    writer: &'a mut Writer<'w>,
    log: Appender<'a>,
    head: Head,
    has_changed: bool,
}

impl<'a, 'w> Publisher<'a, 'w> {
    pub fn new(engine: &'a Engine, writer: &'a mut Writer<'w>) -> Result<Self> {
        let log = Appender::new(&engine.files.log, engine.dir(), &engine.tuning);
        Ok(Self { engine, head: writer.reader().head()?, writer, log, has_changed: false })
    }

    /// The inner error refuses this proposal, and has changed nothing. The outer one ends the whole group.
    pub fn decide(&mut self, proposal: &mut Proposal) -> Result<Result<Verdict>> {
        if let Some(key) = &proposal.call.commit_key
            && let Some(first) = self.writer.reader().keyed_commit(key)?
        {
            // The first may have come from a writer that died before its last sync, so this commits too.
            self.has_changed = true;
            return Ok(Ok(Verdict::Published(Published::unchanged(Commit::repeating(first)))));
        }
        match self.admit(proposal) {
            Ok(Ok(directory)) => Ok(Ok(Verdict::Published(self.apply(proposal, directory)?))),
            Ok(Err(table)) => Ok(Ok(Verdict::AfterTurn(table))),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// The directory that the proposal applies to, or else the table whose turn it must wait for.
    fn admit(&self, proposal: &mut Proposal) -> Result<std::result::Result<Arc<Directory>, TableId>> {
        proposal.spoilt.clone().map_or(Ok(()), Err)?;
        for table in proposal.tables.iter().filter(|table| !table.is_new && proposal.turn.is_none()) {
            let writes = table.actions.changes_anything() && !table.actions.is_maintenance();
            if writes && self.engine.locks.is_held(Byte::Turn(table.id))? {
                return Ok(Err(table.id));
            }
        }
        let reader = self.writer.reader();
        let directory = load_directory(&self.engine.files, reader, self.head.directory)?;
        validate::catch_up(proposal, Source::Locked(reader))?;
        if proposal.changes_anything() {
            validate::check_store(proposal, reader, &self.head, &directory)?;
        }
        let new_tables = proposal.tables.iter().filter(|table| table.is_new).count();
        if new_tables > 0 && directory.len() + new_tables > limits::TABLES {
            return Err(Error::invalid(format!(
                "a store has at most {} tables. Drop some first",
                limits::TABLES
            )));
        }
        Ok(Ok(directory))
    }

    fn apply(&mut self, proposal: &Proposal, mut directory: Arc<Directory>) -> Result<Published> {
        let time = self.engine.dir().now();
        let mut published = Published::unchanged(Commit::new(self.head.version, 0, 0));
        if proposal.changes_anything() {
            let (version, segments) = (Version(self.head.version.0 + 1), self.head.segments);
            let (mut changes, mut names) = (Vec::new(), Vec::new());
            for table in proposal.tables.iter().filter(|table| table.actions.changes_anything()) {
                let (id, mut record) = match table.is_new {
                    true => self.new_table(table.id, &mut published),
                    false => (table.id, self.writer.reader().newest_table_record(table.id)?),
                };
                let before = record.clone();
                (record.from, record.only_deletes) = (version, proposal.only_deletes());
                let mut change = TableWriter { publisher: self, id, record: &mut record }.apply(table)?;
                published.due.note_table(id, &before, &record, &table.actions);
                change.name = match &table.actions.name {
                    Name::Set(name) => name,
                    _ => directory.iter().find(|(_, own)| **own == id).map_or(&table.name, |(name, _)| name),
                }
                .clone();
                names.extend((table.actions.name != Name::Keep).then_some((id, &table.actions.name)));
                changes.push(change);
            }
            if !names.is_empty() {
                let directory = Arc::make_mut(&mut directory);
                directory.retain(|_, id| names.iter().all(|(renamed, _)| renamed != id));
                directory.extend(names.iter().filter_map(|(id, name)| match name {
                    Name::Set(name) => Some((name.clone(), *id)),
                    _ => None,
                }));
                self.writer.put(&keys::directory(version), directory)?;
                self.head.directory = version;
            }
            if changes.iter().any(|change| !change.operation.is_maintenance()) {
                self.head.last_write = version;
            }
            let total = |rows: fn(&Change) -> u64| changes.iter().map(rows).sum();
            published.commit =
                Commit::new(version, total(|change| change.rows_added), total(|change| change.rows_deleted));
            let (message, commit_key) = (proposal.call.message.clone(), proposal.call.commit_key.clone());
            let record = VersionRecord { time, directory: self.head.directory, message, commit_key, changes };
            self.writer.put(&keys::version(version), &record)?;
            self.log.write(&self.head)?;
            (self.head.version, self.has_changed) = (version, true);
            published.due.note_store(&mut self.head, segments, time, &self.engine.tuning);
        }
        if let Some(key) = &proposal.call.commit_key {
            let Commit { version, rows_added, rows_deleted, .. } = published.commit;
            self.writer
                .put(&keys::commit_key(key), &KeyedCommit { version, time, rows_added, rows_deleted })?;
        }
        Ok(published)
    }

    fn new_table(&mut self, provisional: TableId, published: &mut Published) -> (TableId, TableRecord) {
        self.head.last_table += 1;
        published.new_tables.insert(provisional, TableId(self.head.last_table));
        (TableId(self.head.last_table), TableRecord::default())
    }

    /// The log is durable before the catalog commits.
    pub fn finish(self) -> Result<()> {
        if self.has_changed {
            self.writer.put(keys::HEAD, &self.head)?;
        }
        self.log.sync()
    }
}

/// Writes one table's share of a version.
struct TableWriter<'p, 'a, 'w> {
    publisher: &'p mut Publisher<'a, 'w>,
    id: TableId,
    record: &'p mut TableRecord,
}

impl TableWriter<'_, '_, '_> {
    fn apply(&mut self, table: &TableProposal) -> Result<Change> {
        let (actions, version) = (&table.actions, self.record.from);
        let operation = actions.operation.unwrap_or(Operation::Mixed);
        let files = &self.publisher.engine.files;
        let live = |piece| {
            let part = table.seen.as_ref().and_then(|seen| seen.parts.get(piece));
            part.ok_or_else(|| Error::invalid("a commit refers to a piece that is gone"))
        };
        let rows_before = self.record.rows;
        if actions.clear {
            self.retire_all()?;
            (self.record.rows, self.record.epoch) = (0, version);
        }
        for removed in actions.remove.iter() {
            let part = live(removed.piece.id)?;
            if removed.rows == part.rows {
                self.retire_bitmaps(part)?;
                self.retire(part.piece.id)?;
            } else {
                self.add_bitmap(part.piece.id, removed.positions(files)?)?;
            }
        }
        for piece in &actions.fold {
            self.retire_bitmaps(live(*piece)?)?;
            self.add_bitmap(*piece, &live(*piece)?.complement(files)?)?;
        }
        actions.add.iter().try_for_each(|part| self.add_piece(part, &table.name))?;
        for schema in &actions.new_schemas {
            self.publisher.writer.put(&keys::definition(self.id, schema.id), &schema.definition)?;
        }

        let record = &mut *self.record;
        (record.definition, record.counters) =
            actions.definition.unwrap_or((record.definition, record.counters));
        if actions.definition.is_some() || actions.name != Name::Keep {
            record.altered = version;
        }
        if !operation.is_maintenance() {
            (record.previous_write, record.last_write) = (record.last_write, version);
        }
        record.rows = (record.rows + actions.add.rows()).saturating_sub(actions.remove.rows());
        record.operation = operation;
        if !table.is_new {
            self.publisher
                .writer
                .shift(&removed_at(self.id, Version::LIVE), &removed_at(self.id, version))?;
        }
        self.publisher.writer.put(&removed_at(self.id, Version::LIVE), record)?;

        let (rows_added, rows_deleted) = actions.net_rows.unwrap_or(match operation {
            _ if operation.is_maintenance() => (0, 0),
            Operation::Drop => (0, rows_before),
            _ => (actions.add.rows(), actions.remove.rows()),
        });
        Ok(Change { table: self.id, name: String::new(), operation, rows_added, rows_deleted })
    }

    fn add_entry(&mut self, body: EntryBody) -> Result<EntryId> {
        self.record.last_entry.0 += 1;
        let id = self.record.last_entry;
        self.record.entries.add(Tally::of(id));
        self.publisher
            .writer
            .put(&TableKey::bytes(self.id, Version::LIVE, id), &Entry { from: self.record.from, body })?;
        Ok(id)
    }

    fn add_frame(&mut self, content: Content, payload: &[u8]) -> Result<bergy_format::record::Extent> {
        self.publisher.log.add(&mut self.publisher.head, Header { table: self.id, content }, payload)
    }

    fn add_piece(&mut self, part: &Part, name: &str) -> Result<()> {
        let mut info = part.piece.info.clone();
        if matches!(info.row_ids, RowIds::From(first) if is_staged_row(first)) {
            info.row_ids = RowIds::From(self.record.next_row);
            self.record.next_row += u64::from(info.rows);
        }
        let location = match &part.piece.place {
            Place::Stored(location) => *location,
            Place::Staged(file, _) => Location::File(*file),
            Place::Memory(payload) => {
                let extent = self.add_frame(Content::Rows(info.definition), payload)?;
                self.publisher.log.label(&mut self.publisher.head, self.id, name, &part.piece.schema)?;
                Location::Log(extent)
            }
        };
        let id = self.add_entry(EntryBody::Piece(location, info))?;
        if part.is_whole() {
            Ok(())
        } else {
            self.add_bitmap(id, &part.complement(&self.publisher.engine.files)?)
        }
    }

    fn add_bitmap(&mut self, piece: EntryId, positions: &RoaringBitmap) -> Result<()> {
        let extent = self.add_frame(Content::Bitmap(piece), &frame::encode_bitmap(positions))?;
        self.add_entry(EntryBody::Bitmap(BitmapInfo { piece, rows: positions.len() as u32, extent }))
            .map(drop)
    }

    fn retire(&mut self, entry: EntryId) -> Result<()> {
        self.record.entries.remove(Tally::of(entry));
        let key = |until| TableKey::bytes(self.id, until, entry);
        self.publisher.writer.shift(&key(Version::LIVE), &key(self.record.from))
    }

    fn retire_bitmaps(&mut self, part: &Part) -> Result<()> {
        part.bitmaps.iter().try_for_each(|bitmap| self.retire(bitmap.id))
    }

    fn retire_all(&mut self) -> Result<()> {
        let (mut live, end) = (Vec::new(), TableKey::bytes(self.id, Version::LIVE, EntryId(u64::MAX)));
        self.publisher.writer.reader().scan_entries(
            removed_at(self.id, Version::LIVE)..end,
            |id, _, _| {
                live.push(id);
                Ok(true)
            },
        )?;
        live.into_iter().try_for_each(|entry| self.retire(entry))?;
        // A table that has lost entries to damage can still be dropped or restored.
        self.record.entries = Tally::default();
        Ok(())
    }
}
