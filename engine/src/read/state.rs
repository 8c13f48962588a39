//! Reading a table's state from the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::record::{EntryBody, EntryDigest, TableRecord};
use bergy_format::{DefinitionId, EntryId, TableId};

use super::parts::Bitmap;
use super::{Part, Parts};
use crate::Result;
use crate::cache::CacheKey;
use crate::catalog::{Entries, Reader};
use crate::piece::{Files, Piece, Place};
use crate::schema::TableSchema;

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

    /// Returns the pieces that it touched, or `None` if the result does not agree with `record`.
    fn advance(
        &mut self,
        files: &Files,
        reader: Reader<'_>,
        table: TableId,
        record: &TableRecord,
    ) -> Result<Option<Vec<EntryId>>> {
        let (mut digest, mut touched) = (self.record.entries, Vec::new());
        let known = self.record.last_entry;
        if known.0 > 0 {
            reader.scan_entries(table, Entries::Retired(self.record.from, record.from), |id, _| {
                if id <= known {
                    digest.remove(EntryDigest::of(id));
                    touched.extend(self.retire(files, id));
                }
                Ok(true)
            })?;
        }
        // What was added since is still live, or was retired after `record`.
        let mut added = BTreeMap::new();
        for entries in [Entries::Live(known, record.last_entry), Entries::retired_after(record.from)] {
            if digest.count < record.entries.count {
                reader.scan_entries(table, entries, |id, entry| {
                    if known < id && id <= record.last_entry {
                        digest.add(EntryDigest::of(id));
                        added.insert(id, entry.decode()?.body);
                    }
                    Ok(digest.count < record.entries.count)
                })?;
            }
        }
        if digest != record.entries {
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
            files.cache.remove(CacheKey::Payload(self.parts.remove(id)?.piece.location()?));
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
