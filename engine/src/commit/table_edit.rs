//! One table's share of a version: its entries, its definitions and its next record.

use std::collections::BTreeSet;

use bergy_format::frame::{self, Content, Header};
use bergy_format::record::{
    BitmapInfo, Change, Entry, EntryBody, EntryDigest, Extent, IndexInfo, Location, Operation, RowIds,
    TableRecord,
};
use bergy_format::{EntryId, FieldId, TableId};
use roaring::RoaringBitmap;

use super::returning::Additions;
use super::{Assume, TableProposal};
use crate::catalog::{Edit, Entries, WriteTransaction};
use crate::piece::{Files, Piece, PieceIndex, Place};
use crate::read::{Part, Parts};
use crate::write::is_staged_row;
use crate::{Error, Result};

/// It reads no payload: validation has loaded every set of positions that it needs.
pub(super) struct TableEditor<'a, 'w> {
    pub files: &'a Files,
    pub transaction: &'a mut WriteTransaction<'w>,
    pub edit: &'a mut Edit,
    /// The table's lasting id.
    pub id: TableId,
    /// Starts as the newest record, with `from` set to the new version.
    pub record: TableRecord,
}

impl TableEditor<'_, '_> {
    /// Returns the table's next record, and what history says of the change. That has no name yet.
    pub fn apply(mut self, table: &TableProposal) -> Result<(TableRecord, Change)> {
        let actions = &table.actions;
        let operation = actions.operation.unwrap_or(Operation::Mixed);
        let version = self.record.from;
        let rows_before = self.record.rows;
        self.edit_entries(table)?;
        for schema in &actions.new_schemas {
            self.edit.add_definition(self.id, schema.id, &schema.definition)?;
        }

        self.copy_definitions(table)?;
        self.note_upsert_keys(table)?;

        let record = &mut self.record;
        if let Some((definition, counters)) = actions.definition {
            record.definition = definition;
            record.counters = record.counters.union(counters);
        }
        if actions.alters() {
            record.altered = version;
        }
        if !operation.is_maintenance() {
            record.previous_write = record.last_write;
            record.last_write = version;
        }
        record.rows = (record.rows + actions.add.rows())
            .checked_sub(actions.remove.rows())
            .ok_or_else(|| Error::internal("a commit removes more rows than its table has"))?;
        record.operation = operation;
        if !table.is_new {
            self.edit.retire_table_record(self.id, version);
        }
        self.edit.set_table_record(self.id, record)?;

        let (rows_added, rows_deleted) = actions.net_rows.unwrap_or(match operation {
            _ if operation.is_maintenance() => (0, 0),
            Operation::Drop => (0, rows_before),
            _ => (actions.add.rows(), actions.remove.rows()),
        });
        Ok((self.record, Change { table: self.id, name: String::new(), operation, rows_added, rows_deleted }))
    }

    fn edit_entries(&mut self, table: &TableProposal) -> Result<()> {
        let actions = &table.actions;
        let live = |piece| {
            let part = table.seen.as_ref().and_then(|seen| seen.parts.get(piece));
            part.ok_or_else(|| Error::internal("a commit refers to a piece that is gone"))
        };
        if actions.clear {
            self.retire_all()?;
        }
        let Additions { undeleted, new_pieces } = Additions::of(self.files, table)?;
        for returning in undeleted.iter() {
            self.undelete(live(returning.piece.id)?, returning, &actions.remove)?;
        }
        for removed in actions.remove.iter().filter(|part| undeleted.get(part.piece.id).is_none()) {
            let part = live(removed.piece.id)?;
            if removed.rows == part.rows {
                self.retire_bitmaps(part);
                part.piece.indexes.iter().for_each(|index| self.retire_index(index));
                self.retire(part.piece.id, part.piece.bytes());
            } else {
                self.add_bitmap(part.piece.id, removed.positions(self.files)?)?;
            }
        }
        for piece in &actions.fold {
            self.retire_bitmaps(live(*piece)?);
            self.add_bitmap(*piece, &live(*piece)?.complement(self.files)?)?;
        }
        for wanted in &actions.reindex {
            let is_retired = |part: &Part| {
                undeleted.get(wanted.id).is_none()
                    && actions.remove.get(wanted.id).is_some_and(|gone| gone.rows == part.rows)
            };
            if let Some(part) = live(wanted.id).ok().filter(|part| !is_retired(part)) {
                self.reindex(&part.piece, wanted)?;
            }
        }
        // A clone numbers its own rows after those that it came with.
        let lasting_ids =
            new_pieces.iter().map(|part| part.piece.id_bounds().1).filter(|id| !is_staged_row(*id));
        self.record.next_row = lasting_ids.fold(self.record.next_row, |next, last| next.max(last + 1));
        new_pieces.iter().try_for_each(|part| self.add_piece(part, &table.name))
    }

    /// Gives a live piece one bitmap, which lets the returning rows in and keeps the removed ones out.
    fn undelete(&mut self, live: &Part, returning: &Part, removed: &Parts) -> Result<()> {
        let mut deleted = live.complement(self.files)?;
        if let Some(removed) = removed.get(live.piece.id) {
            deleted |= removed.positions(self.files)?;
        }
        deleted -= returning.positions(self.files)?;
        self.retire_bitmaps(live);
        if deleted.is_empty() { Ok(()) } else { self.add_bitmap(live.piece.id, &deleted) }
    }

    /// Gives the table the definitions that it needs for another table's pieces. They keep their ids.
    fn copy_definitions(&mut self, table: &TableProposal) -> Result<()> {
        let actions = &table.actions;
        if actions.sources.is_empty() {
            return Ok(());
        }
        let of_pieces = actions.add.iter().map(|part| part.piece.info.definition.stored());
        let mut needed: BTreeSet<_> = of_pieces.chain(actions.definition.map(|(id, _)| id)).collect();
        needed.retain(|id| actions.new_schemas.iter().all(|schema| schema.id != *id));
        let reader = self.transaction.reader();
        for id in needed {
            if reader.definition_if_kept(self.id, id)?.is_none() {
                let found = actions
                    .sources
                    .iter()
                    .find_map(|source| reader.definition_if_kept(*source, id).transpose());
                let definition = found.ok_or_else(|| reader.corrupt("a definition is missing"))??;
                self.edit.add_definition(self.id, id, &definition)?;
            }
        }
        Ok(())
    }

    /// A merge needs these columns to tell an upsert from a delete and an insert, where there is no primary key.
    /// Rows that a merge or a revert brings in may have been upserted in their turn.
    fn note_upsert_keys(&mut self, table: &TableProposal) -> Result<()> {
        const MOST_KEYS: usize = 8;
        let Some(seen) = table.seen.as_ref().filter(|seen| !seen.schema.has_key()) else { return Ok(()) };
        let mut keys: Vec<Vec<FieldId>> = Vec::new();
        for assume in &table.assumes {
            if let Assume::KeysUnchanged(fields, _) = assume {
                keys.push(fields.iter().map(|field| field.id).collect());
            }
        }
        for source in &table.actions.sources {
            let of_source = match *source == self.id {
                true => seen.record.upsert_keys.clone(),
                false => self.transaction.reader().newest_table_record(*source)?.upsert_keys,
            };
            keys.extend(of_source.into_iter().map(|(key, _)| key));
        }
        let known = &mut self.record.upsert_keys;
        for key in keys {
            known.retain(|(own, _)| *own != key);
            known.insert(0, (key, self.record.from));
        }
        known.truncate(MOST_KEYS);
        Ok(())
    }

    fn add_entry(&mut self, body: EntryBody) -> Result<EntryId> {
        self.record.last_entry.0 += 1;
        let id = self.record.last_entry;
        self.record.entries.add(EntryDigest::of(id));
        self.record.bytes += body.location().bytes();
        self.edit.add_entry(self.id, id, &Entry { from: self.record.from, body })?;
        Ok(id)
    }

    fn add_frame(&mut self, content: Content, payload: &[u8]) -> Result<Extent> {
        self.transaction.log.add(Header::new(self.id, content), payload)
    }

    fn add_piece(&mut self, part: &Part, name: &str) -> Result<()> {
        let mut info = part.piece.info.clone();
        info.written.get_or_insert(self.record.from);
        if matches!(info.row_ids, RowIds::From(first) if is_staged_row(first)) {
            info.row_ids = RowIds::From(self.record.next_row);
            self.record.next_row += u64::from(info.rows);
        }
        let location = match &part.piece.place {
            Place::Stored(location) => *location,
            Place::Staged(file, _) => Location::File(*file),
            Place::Memory(payload) => {
                let extent = self.add_frame(Content::Rows(info.definition), payload)?;
                let schema = part.piece.schema.unmixed();
                self.transaction.log.label(self.id, name, info.definition, &schema.definition)?;
                Location::Log(extent)
            }
        };
        let id = self.add_entry(EntryBody::Piece(location, info))?;
        part.piece.indexes.iter().try_for_each(|index| self.add_index(id, index))?;
        if part.is_whole() { Ok(()) } else { self.add_bitmap(id, &part.complement(self.files)?) }
    }

    fn add_index(&mut self, piece: EntryId, index: &PieceIndex) -> Result<()> {
        self.add_entry(EntryBody::Index(IndexInfo { piece, ..index.info.clone() })).map(drop)
    }

    fn retire_index(&mut self, index: &PieceIndex) {
        self.retire(index.id, index.info.file.len);
    }

    /// Leaves a live piece with the indexes that `wanted` has.
    fn reindex(&mut self, live: &Piece, wanted: &Piece) -> Result<()> {
        let is_in = |piece: &Piece, index: &PieceIndex| {
            piece.indexes.iter().any(|own| own.info.file == index.info.file)
        };
        live.indexes.iter().filter(|index| !is_in(wanted, index)).for_each(|index| self.retire_index(index));
        wanted
            .indexes
            .iter()
            .filter(|index| !is_in(live, index))
            .try_for_each(|index| self.add_index(live.id, index))
    }

    fn add_bitmap(&mut self, piece: EntryId, positions: &RoaringBitmap) -> Result<()> {
        let extent = self.add_frame(Content::Bitmap(piece), &frame::encode_bitmap(positions))?;
        self.add_entry(EntryBody::Bitmap(BitmapInfo { piece, rows: positions.len() as u32, extent }))
            .map(drop)
    }

    fn retire(&mut self, entry: EntryId, bytes: u64) {
        self.record.entries.remove(EntryDigest::of(entry));
        // An upgrade does not count an entry that it cannot decode, so the sum may be short.
        self.record.bytes = self.record.bytes.saturating_sub(bytes);
        self.edit.retire_entry(self.id, entry, self.record.from);
    }

    fn retire_bitmaps(&mut self, part: &Part) {
        for bitmap in &part.bitmaps {
            self.retire(bitmap.id, bitmap.info.extent.len.into());
        }
    }

    /// It decodes no entry and checks no digest, so that a damaged table can still be dropped or restored.
    fn retire_all(&mut self) -> Result<()> {
        let version = self.record.from;
        self.transaction.reader().scan_entries(self.id, Entries::ALL_LIVE, |entry, _| {
            self.edit.retire_entry(self.id, entry, version);
            Ok(true)
        })?;
        self.record.entries = EntryDigest::default();
        self.record.rows = 0;
        self.record.bytes = 0;
        self.record.epoch = version;
        Ok(())
    }
}
