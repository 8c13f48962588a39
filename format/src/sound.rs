//! What a record must satisfy beyond its checksum, so that no code that uses it has to doubt it.

use std::collections::BTreeSet;

use crate::frame::{Header, Label};
use crate::record::{
    Definition, Directory, Entry, EntryBody, Expired, Head, KeyedCommit, Location, PieceInfo, Retention,
    RowIds, TableRecord, Tags, VersionRecord,
};
use crate::seal::Record;
use crate::{Field, FieldId, limits};

/// No store counts so far, so there is room to add to them.
fn are_counts(numbers: impl IntoIterator<Item = u64>) -> bool {
    numbers.into_iter().all(|number| number < 1 << 56)
}

fn are_ids(numbers: impl IntoIterator<Item = u32>) -> bool {
    numbers.into_iter().all(|number| number < FieldId::ROW_ID.0)
}

impl Record for u32 {}
impl Record for String {}
impl Record for Retention {}
impl Record for Header {}

impl Record for Head {
    fn is_sound(&self) -> bool {
        let tail = self.tail.map_or(0, |tail| tail.len);
        are_counts([self.version.0, self.segments, tail])
            && are_ids([self.last_table])
            && self.last_write.max(self.directory) <= self.version
    }
}

impl Record for Tags {
    fn is_sound(&self) -> bool {
        are_counts(self.values().map(|version| version.0))
    }
}

impl Record for Directory {
    fn is_sound(&self) -> bool {
        are_ids(self.values().map(|table| table.0))
    }
}

impl Record for Expired {
    fn is_sound(&self) -> bool {
        self.0.iter().all(|(first, last)| first <= last && are_counts([last.0]))
            && self.0.is_sorted_by(|(_, last), (next, _)| last < next)
    }
}

impl Record for KeyedCommit {
    fn is_sound(&self) -> bool {
        are_counts([self.version.0, self.rows_added, self.rows_deleted])
    }
}

impl Record for VersionRecord {
    fn is_sound(&self) -> bool {
        are_counts([self.directory.0])
            && are_counts(self.changes.iter().flat_map(|change| [change.rows_added, change.rows_deleted]))
    }
}

impl Record for TableRecord {
    fn is_sound(&self) -> bool {
        let versions = [self.from, self.last_write, self.previous_write, self.epoch, self.altered];
        are_counts(versions.map(|version| version.0))
            && are_counts([self.next_row, self.last_entry.0, self.rows, self.entries.count])
            && are_ids([self.counters.definitions, self.counters.fields, self.counters.partition_fields])
    }
}

impl Record for Entry {
    fn is_sound(&self) -> bool {
        let place = match self.body.location() {
            Location::File(file) => [file.len, file.body_len],
            Location::Log(extent) => [extent.offset, extent.len.into()],
        };
        are_counts(place)
            && are_counts([self.from.0])
            && match &self.body {
                EntryBody::Piece(_, info) => info.is_sound(),
                EntryBody::Bitmap(bitmap) => bitmap.rows <= limits::PIECE_ROWS,
            }
    }
}

impl PieceInfo {
    fn is_sound(&self) -> bool {
        let (lowest, highest) = match self.row_ids {
            RowIds::From(first) => (first, first),
            RowIds::Column(lowest, highest) => (lowest, highest),
        };
        (1..=limits::PIECE_ROWS).contains(&self.rows)
            && lowest <= highest
            && are_counts([highest, self.raw_bytes])
            && are_counts(self.stats.iter().flat_map(|(_, stats)| [stats.nulls, stats.nans]))
    }
}

/// Each has a valid type, and an id that is not yet in `seen`.
fn are_sound<'a>(fields: impl IntoIterator<Item = &'a Field>, seen: &mut BTreeSet<FieldId>) -> bool {
    fields.into_iter().all(|field| {
        are_ids([field.id.0])
            && seen.insert(field.id)
            && field.ty.is_valid()
            && are_sound(field.ty.children(), seen)
    })
}

impl Record for Definition {
    fn is_sound(&self) -> bool {
        let plain = |id: FieldId| self.columns.iter().find(|field| field.id == id && !field.ty.is_nested());
        let sorted = self.sort_order.iter().map(|field| field.source);
        !self.columns.is_empty()
            && are_sound(&self.columns, &mut BTreeSet::new())
            && are_ids([self.spec.id])
            && self.primary_key.iter().copied().chain(sorted).all(|id| plain(id).is_some())
            && self
                .spec
                .fields
                .iter()
                .all(|part| plain(part.source).is_some_and(|field| part.transform.accepts(&field.ty)))
    }
}

impl Record for Label {
    fn is_sound(&self) -> bool {
        self.definition.is_sound()
    }
}
