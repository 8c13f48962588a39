//! Reading a table's state from the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{Directory, Entry, EntryBody, TableRecord, Tally};
use bergy_format::{DefinitionId, EntryId, TableId, Version};

use super::parts::Bitmap;
use super::{Part, Parts};
use crate::Result;
use crate::cache::Key;
use crate::catalog::{Reader, removed_after, removed_at};
use crate::payload::{Files, Piece, Place};
use crate::schema::TableSchema;

pub(crate) fn load_directory(
    files: &Files,
    reader: Reader<'_>,
    written_by: Version,
) -> Result<Arc<Directory>> {
    cached(files, reader, Key::Directory(written_by), || {
        let directory: Directory = reader.require(&keys::directory(written_by))?;
        Ok((256 + 128 * directory.len(), Arc::new(directory)))
    })
}

pub(crate) fn load_schema(
    files: &Files,
    reader: Reader<'_>,
    table: TableId,
    id: DefinitionId,
) -> Result<Arc<TableSchema>> {
    cached(files, reader, Key::Schema(table, id), || {
        let schema = TableSchema::new(id, reader.require(&keys::definition(table, id))?);
        Ok((512 * (1 + schema.columns().len()), schema))
    })
}

fn cached<T: Send + Sync + 'static>(
    files: &Files,
    reader: Reader<'_>,
    key: Key,
    load: impl FnOnce() -> Result<(usize, Arc<T>)>,
) -> Result<Arc<T>> {
    if let Some(item) = files.cache.get(key) {
        return Ok(item);
    }
    let (bytes, item) = load()?;
    if reader.committed {
        files.cache.put(key, item.clone(), bytes);
    }
    Ok(item)
}

/// A table as one of its records has it.
#[derive(Clone, Debug)]
pub(crate) struct TableState {
    pub record: TableRecord,
    pub schema: Arc<TableSchema>,
    pub parts: Parts,
    /// The piece of each bitmap.
    owners: rpds::RedBlackTreeMapSync<EntryId, EntryId>,
}

impl TableState {
    /// Starts from an earlier state where that is less work, and then also says which pieces differ from it.
    pub fn load(
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        record: TableRecord,
        earlier: Option<&Self>,
    ) -> Result<(Self, Option<Vec<EntryId>>)> {
        let schema = load_schema(files, reader, table, record.definition)?;
        let is_near = |earlier: &&Self| {
            let added = record.last_entry.0.saturating_sub(earlier.record.last_entry.0);
            earlier.record.from <= record.from
                && added <= record.entries.count.saturating_mul(4).saturating_add(64)
        };
        if let Some(earlier) = earlier.filter(is_near) {
            let mut state = Self { schema: schema.clone(), ..earlier.clone() };
            // It falls short where a vacuum has removed what happened in between.
            if let Some(touched) = state.advance(files, reader, table, &record)? {
                return Ok((state, Some(touched)));
            }
        }
        let mut state = Self {
            record: TableRecord::default(),
            schema,
            parts: Parts::default(),
            owners: Default::default(),
        };
        match state.advance(files, reader, table, &record)? {
            Some(_) => Ok((state, None)),
            None => Err(reader.corrupt("a table's list of pieces fails its digest")),
        }
    }

    /// Returns the pieces that it touched, or `None` if the result does not tally with `record`.
    fn advance(
        &mut self,
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        record: &TableRecord,
    ) -> Result<Option<Vec<EntryId>>> {
        let (mut tally, mut touched) = (self.record.entries, Vec::new());
        let known = self.record.last_entry;
        if known.0 > 0 {
            reader.scan_entries(
                removed_after(table, self.record.from)..removed_after(table, record.from),
                |id, _, _| {
                    if id <= known {
                        tally.remove(Tally::of(id));
                        touched.extend(self.retire(files, id));
                    }
                    Ok(true)
                },
            )?;
        }
        // What was added since is still live, or was removed after `record`.
        let after = |id: EntryId| TableKey::bytes(table, Version::LIVE, EntryId(id.0.saturating_add(1)));
        let later = removed_after(table, record.from)..removed_at(table, Version::LIVE);
        let mut added = BTreeMap::new();
        for range in [after(known)..after(record.last_entry), later] {
            if tally.count < record.entries.count {
                reader.scan_entries(range, |id, key, stored| {
                    if known < id && id <= record.last_entry {
                        tally.add(Tally::of(id));
                        added.insert(id, reader.decode::<Entry>(key, stored)?.body);
                    }
                    Ok(tally.count < record.entries.count)
                })?;
            }
        }
        if tally != record.entries {
            return Ok(None);
        }
        for (id, body) in added {
            touched.push(self.add(files, reader, table, id, body)?);
        }
        self.record = record.clone();
        Ok((self.parts.rows() == record.rows).then_some(touched))
    }

    fn retire(&mut self, files: &Files, id: EntryId) -> Option<EntryId> {
        let Some(piece) = self.owners.get(&id).copied() else {
            // An open file would keep its space after a vacuum.
            files.cache.remove(Key::Payload(self.parts.remove(id)?.piece.location()?));
            return Some(id);
        };
        self.owners.remove_mut(&id);
        let part = self.parts.get(piece)?;
        let bitmaps = part.bitmaps.iter().filter(|bitmap| bitmap.id != id).cloned().collect();
        self.parts.insert(Part::without(part.piece.clone(), bitmaps));
        Some(piece)
    }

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
                Part::whole(Piece { id, info, schema, place: Place::Stored(location) })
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
