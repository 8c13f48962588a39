//! Reading a table's state from the catalog.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bergy_format::record::{EntryBody, EntryDigest, Location, TableRecord};
use bergy_format::{DefinitionId, EntryId, Partition, TableId};

use super::parts::Bitmap;
use super::{Part, Parts};
use crate::Result;
use crate::cache::CacheKey;
use crate::catalog::{Entries, Reader, StoredEntry};
use crate::piece::{Files, Piece, PieceIndex, Place};
use crate::schema::TableSchema;

const WRONG_DIGEST: &str = "a table's list of pieces fails its digest";

pub(crate) fn load_schema(
    files: &Files,
    reader: Reader<'_>,
    table: TableId,
    id: DefinitionId,
) -> Result<Arc<TableSchema>> {
    if let Some(schema) = files.cache.get(CacheKey::Schema(table, id)) {
        return Ok(schema);
    }
    let schema = TableSchema::new(id, reader.definition(table, id)?);
    if reader.committed {
        files.cache.put(CacheKey::Schema(table, id), schema.clone(), 512 * (1 + schema.columns().len()));
    }
    Ok(schema)
}

/// A table as one of its records has it.
#[derive(Clone, Debug)]
pub(crate) struct TableState {
    pub record: TableRecord,
    pub schema: Arc<TableSchema>,
    pub parts: Parts,
    /// The piece of each bitmap and index.
    owners: rpds::RedBlackTreeMapSync<EntryId, EntryId>,
}

/// The entries by which one state of a table differs from another.
struct EntryChanges {
    leaving: Vec<EntryId>,
    /// In the order of their ids, so a piece comes before its bitmaps and indexes.
    arriving: BTreeMap<EntryId, EntryBody>,
    /// Of the entries that are live afterwards.
    digest: EntryDigest,
}

impl EntryChanges {
    fn since(record: &TableRecord) -> Self {
        Self { leaving: Vec::new(), arriving: BTreeMap::new(), digest: record.entries }
    }

    fn leave(&mut self, id: EntryId) {
        self.digest.remove(EntryDigest::of(id));
        self.leaving.push(id);
    }

    fn arrive(&mut self, id: EntryId, body: EntryBody) {
        self.digest.add(EntryDigest::of(id));
        self.arriving.insert(id, body);
    }

    /// Counts the entries of `later` that came after `last_known`, and keeps those that are `wanted`.
    fn find_arrivals(
        &mut self,
        reader: Reader<'_>,
        table: TableId,
        last_known: EntryId,
        later: &TableRecord,
        mut wanted: impl FnMut(&StoredEntry<'_>) -> Result<bool>,
    ) -> Result<()> {
        // Each is still live, or was retired after `later`. The count says when all are found.
        for entries in [Entries::Live(last_known, later.last_entry), Entries::retired_after(later.from)] {
            if self.digest.count < later.entries.count {
                reader.scan_entries(table, entries, |id, entry| {
                    if last_known < id && id <= later.last_entry {
                        match wanted(&entry)? {
                            true => self.arrive(id, entry.decode()?.body),
                            false => self.digest.add(EntryDigest::of(id)),
                        }
                    }
                    Ok(self.digest.count < later.entries.count)
                })?;
            }
        }
        Ok(())
    }
}

impl TableState {
    /// Starts from `known`, an earlier or later state of the table, where that is less work. It then also says which
    /// pieces differ from that.
    pub fn load(
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        record: TableRecord,
        known: Option<&Self>,
    ) -> Result<(Self, Option<Vec<EntryId>>)> {
        let schema = load_schema(files, reader, table, record.definition)?;
        let is_near = |known: &&Self| {
            let entries_between = record.last_entry.0.abs_diff(known.record.last_entry.0);
            entries_between <= record.entries.count.saturating_mul(4).saturating_add(64)
        };
        if let Some(known) = known.filter(is_near) {
            let mut state = Self { schema: schema.clone(), ..known.clone() };
            // It falls short where a vacuum has removed what happened in between.
            if let Some(touched) = state.move_to(files, reader, table, &record)? {
                return Ok((state, Some(touched)));
            }
        }
        let mut state = Self::empty(schema);
        match state.move_to(files, reader, table, &record)? {
            Some(_) => Ok((state, None)),
            None => Err(reader.corrupt(WRONG_DIGEST)),
        }
    }

    fn empty(schema: Arc<TableSchema>) -> Self {
        Self { record: TableRecord::default(), schema, parts: Parts::default(), owners: Default::default() }
    }

    /// Loads only the pieces whose definition and partition are `wanted`. The others are counted, and not decoded.
    pub fn load_some(
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        record: &TableRecord,
        mut wanted: impl FnMut(DefinitionId, &Partition) -> Result<bool>,
    ) -> Result<Parts> {
        let mut changes = EntryChanges::since(&TableRecord::default());
        changes.find_arrivals(reader, table, EntryId(0), record, |entry| {
            let start = entry.decode_start()?;
            start.partition().map_or(Ok(true), |(definition, partition)| wanted(definition, partition))
        })?;
        if changes.digest != record.entries {
            return Err(reader.corrupt(WRONG_DIGEST));
        }
        let mut state = Self::empty(load_schema(files, reader, table, record.definition)?);
        for (id, body) in changes.arriving {
            let owner = match &body {
                EntryBody::Piece(..) => None,
                EntryBody::Bitmap(bitmap) => Some(bitmap.piece),
                EntryBody::Index(index) => Some(index.piece),
            };
            if owner.is_none_or(|piece| state.parts.get(piece).is_some()) {
                state.add(files, reader, table, id, body)?;
            }
        }
        Ok(state.parts)
    }

    /// Makes this the state of `target`, and returns the pieces that it touched.
    ///
    /// Entry ids only rise, so an entry belongs to a record if its id is at most the record's `last_entry` and it was
    /// not retired by the record's version. The digest and the row count prove that none was missed. If either is
    /// off, the result is `None`, and this state must be thrown away.
    fn move_to(
        &mut self,
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        target: &TableRecord,
    ) -> Result<Option<Vec<EntryId>>> {
        let is_forward = self.record.from <= target.from;
        let changes = match is_forward {
            true => self.changes_up_to(reader, table, target)?,
            false => self.changes_back_to(reader, table, target)?,
        };
        if changes.digest != target.entries {
            return Ok(None);
        }
        let mut touched = Vec::new();
        for id in changes.leaving {
            if is_forward {
                // An open file would keep its space after a vacuum.
                self.locations(id).for_each(|location| files.cache.remove(CacheKey::Payload(location)));
            }
            touched.extend(self.remove(id));
        }
        for (id, body) in changes.arriving {
            touched.push(self.add(files, reader, table, id, body)?);
        }
        self.record = target.clone();
        Ok((self.parts.rows() == target.rows).then_some(touched))
    }

    fn changes_up_to(&self, reader: Reader<'_>, table: TableId, later: &TableRecord) -> Result<EntryChanges> {
        let mut changes = EntryChanges::since(&self.record);
        let last_known = self.record.last_entry;
        if last_known.0 > 0 {
            reader.scan_entries(table, Entries::Retired(self.record.from, later.from), |id, _| {
                if id <= last_known {
                    changes.leave(id);
                }
                Ok(true)
            })?;
        }
        changes.find_arrivals(reader, table, last_known, later, |_| Ok(true))?;
        Ok(changes)
    }

    fn changes_back_to(
        &self,
        reader: Reader<'_>,
        table: TableId,
        earlier: &TableRecord,
    ) -> Result<EntryChanges> {
        let mut changes = EntryChanges::since(&self.record);
        let newer_entries = self.owners.range((Bound::Excluded(earlier.last_entry), Bound::Unbounded));
        for id in newer_entries.map(|(id, _)| *id).chain(self.parts.ids_after(earlier.last_entry)) {
            changes.leave(id);
        }
        if changes.digest.count < earlier.entries.count {
            reader.scan_entries(table, Entries::Retired(earlier.from, self.record.from), |id, entry| {
                if id <= earlier.last_entry {
                    changes.arrive(id, entry.decode()?.body);
                }
                Ok(changes.digest.count < earlier.entries.count)
            })?;
        }
        Ok(changes)
    }

    /// What is no longer read once this entry has gone: a piece and its indexes, or one index.
    fn locations(&self, id: EntryId) -> impl Iterator<Item = Location> {
        let piece = self.parts.get(self.owners.get(&id).copied().unwrap_or(id)).map(|part| &part.piece);
        let own = piece.filter(|piece| piece.id == id);
        let indexes = piece.into_iter().flat_map(|piece| &piece.indexes);
        let indexes = indexes.filter(move |index| own.is_some() || index.id == id);
        own.and_then(|piece| piece.location())
            .into_iter()
            .chain(indexes.map(|index| Location::File(index.info.file)))
    }

    /// Takes out a piece, a bitmap or an index, and returns the piece concerned unless that has gone already.
    fn remove(&mut self, id: EntryId) -> Option<EntryId> {
        let Some(piece) = self.owners.get(&id).copied() else { return self.parts.remove(id).map(|_| id) };
        self.owners.remove_mut(&id);
        let part = self.parts.get(piece)?;
        let bitmaps = part.bitmaps.iter().filter(|bitmap| bitmap.id != id).cloned().collect();
        let mut kept = part.piece.clone();
        if kept.indexes.iter().any(|index| index.id == id) {
            Arc::make_mut(&mut kept).indexes.retain(|index| index.id != id);
        }
        self.parts.insert(Part::without(kept, bitmaps));
        Some(piece)
    }

    /// Puts in a piece, a bitmap or an index, and returns the piece concerned.
    fn add(
        &mut self,
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        id: EntryId,
        body: EntryBody,
    ) -> Result<EntryId> {
        let part = match body {
            EntryBody::Piece(location, info) => {
                let schema = match info.definition == self.schema.id {
                    true => self.schema.clone(),
                    false => load_schema(files, reader, table, info.definition)?,
                };
                let schema = schema.of_piece(&info);
                Part::whole(Piece { id, info, schema, place: Place::Stored(location), indexes: Vec::new() })
            }
            EntryBody::Index(info) => {
                let part =
                    self.parts.get(info.piece).ok_or_else(|| reader.corrupt("an index has no piece"))?;
                self.owners.insert_mut(id, info.piece);
                let mut piece = Piece::clone(&part.piece);
                piece.indexes.push(PieceIndex { id, info, staged: None });
                Part::without(Arc::new(piece), part.bitmaps.clone())
            }
            EntryBody::Bitmap(info) => {
                let part =
                    self.parts.get(info.piece).ok_or_else(|| reader.corrupt("a bitmap has no piece"))?;
                self.owners.insert_mut(id, info.piece);
                Part::without(
                    part.piece.clone(),
                    part.bitmaps.iter().cloned().chain([Bitmap::new(id, info)]).collect(),
                )
            }
        };
        let piece = part.piece.id;
        self.parts.insert(part);
        Ok(piece)
    }
}
