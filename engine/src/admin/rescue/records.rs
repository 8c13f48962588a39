//! The newest state of each table, pieced together from whatever records survive. Freed pages hold old copies,
//! which fill gaps, and which must not be taken for current.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use bergy_format::record::{
    Clock, Entry, EntryBody, EntryDigest, Extent, Head, Location, Operation, TableList, TableName,
    TableRecord,
};
use bergy_format::{BranchId, DefinitionId, EntryId, FileKey, TableId, Version};
use roaring::RoaringTreemap;

use super::copy::shortened;
use crate::catalog::Finding;
use crate::schema::TableSchema;

#[derive(Default)]
pub(super) struct Records {
    head: Option<Head>,
    /// The segment and the offset where the last edit that could be read ends.
    log_end: Option<(u64, u64)>,
    /// The newest of format 1's lists of tables.
    list: Option<(Version, TableList)>,
    /// The newest version that any record says wrote a directory.
    directory_wanted: Version,
    pub tables: BTreeMap<TableId, TableRecords>,
    /// The frames and the data files that some entry names, live or not.
    extents: HashSet<Extent>,
    data_files: HashSet<FileKey>,
}

#[derive(Default)]
pub(super) struct TableRecords {
    /// As of the newest commit that says it.
    pub name: Option<(Version, String)>,
    branch: BranchId,
    /// The newest version that gave it a name, and the newest that took one away.
    named_at: Option<Version>,
    unnamed_at: Version,
    pub schemas: BTreeMap<DefinitionId, Arc<TableSchema>>,
    pub state: Option<TableRecord>,
    /// The newest version that any record says changed the table.
    changed: Version,
    once_live: BTreeMap<EntryId, Entry>,
    retired: RoaringTreemap,
}

impl Records {
    pub fn table(&mut self, table: TableId) -> &mut TableRecords {
        self.tables.entry(table).or_default()
    }

    pub fn add(&mut self, finding: Finding) {
        match finding {
            Finding::Head(head) => {
                self.directory_wanted = self.directory_wanted.max(head.directory);
                // An upgrade rewrites the head and makes no version.
                let order = |head: &Head| (head.version, head.tables);
                self.head = self.head.take().filter(|known| order(known) > order(&head)).or(Some(head));
            }
            Finding::LogEnd(end) => self.log_end = Some((end.segment.origin, end.offset)),
            Finding::TableList(version, list) => self.list = self.list.take().max(Some((version, list))),
            Finding::Name { table, until, name: TableName { from, name, branch } } => {
                let table = self.table(table);
                table.name = table.name.take().max(Some((from, name)));
                table.named_at = table.named_at.max(Some(from));
                table.branch = branch;
                if until != Version::LIVE {
                    table.unnamed_at = table.unnamed_at.max(until);
                }
            }
            Finding::Definition(table, id, definition) => {
                let schema = TableSchema::new(id, definition);
                self.table(table).schemas.extend([(id.with_origins(), schema.with_origins()), (id, schema)]);
            }
            Finding::Version(version, record) => {
                self.directory_wanted = self.directory_wanted.max(record.directory);
                for change in record.changes {
                    let table = self.table(change.table);
                    table.branch = record.branch;
                    table.note_change(version);
                    table.name = table.name.take().max(Some((version, change.name)));
                    if change.operation == Operation::Drop {
                        table.unnamed_at = table.unnamed_at.max(version);
                    }
                }
            }
            Finding::State { table, until, record } => {
                let table = self.table(table);
                table.note_change(until);
                table.state = table.state.take().filter(|known| known.from > record.from).or(Some(record));
            }
            Finding::Entry { table, until, id, entry } => self.add_entry(table, until, id, entry),
            Finding::Retired(table, ids) => drop(self.table(table).retired.insert_range(ids)),
        }
    }

    fn add_entry(&mut self, table: TableId, until: Version, id: EntryId, entry: Entry) {
        match entry.body.location() {
            Location::Log(extent) => self.extents.insert(extent),
            Location::File(file) => self.data_files.insert(file.key),
        };
        let table = self.table(table);
        table.note_change(until);
        table.note_change(entry.from);
        if until != Version::LIVE {
            table.retired.insert(id.0);
        } else if table.once_live.get(&id).is_none_or(|known| known.from < entry.from) {
            table.once_live.insert(id, entry);
        }
    }

    pub fn names_frame(&self, extent: &Extent) -> bool {
        self.extents.contains(extent)
    }

    pub fn names_file(&self, key: FileKey) -> bool {
        self.data_files.contains(&key)
    }

    /// Whether the frame lies past the log as the newest head has it.
    pub fn ends_before(&self, extent: &Extent) -> bool {
        let tail = self.head.as_ref().and_then(|head| head.tail);
        let end = self.log_end.or(tail.map(|tail| (tail.segment.origin, tail.len)));
        end.is_none_or(|end| end <= (extent.segment.origin, extent.offset))
    }

    /// The best name there is for a table.
    pub fn name(&self, table: TableId) -> String {
        let listed = self.list.as_ref().and_then(|(version, names)| {
            names.iter().find(|(_, id)| **id == table).map(|(name, _)| (*version, name.clone()))
        });
        let recorded = self.tables.get(&table).and_then(|table| table.name.clone());
        let name = listed.max(recorded).map_or_else(|| format!("table_{table}"), |(_, name)| name);
        match self.tables.get(&table).map_or(BranchId::MAIN, |table| table.branch) {
            BranchId::MAIN => name,
            branch => format!("{}@branch_{branch}", shortened(&name)),
        }
    }

    /// The newest version that any record speaks of.
    pub fn version(&self) -> Version {
        let of_table = |table: &TableRecords| {
            table.changed.max(table.state.as_ref().map_or(Version(0), |state| state.from))
        };
        self.tables
            .values()
            .map(of_table)
            .chain(self.head.as_ref().map(|head| head.version))
            .max()
            .unwrap_or_default()
    }

    /// The tables of that version, if they are known.
    pub fn directory(&self) -> Option<BTreeSet<TableId>> {
        let head = self.head.as_ref().filter(|head| head.version == self.version())?;
        if let Some((_, list)) = self.list.as_ref().filter(|(version, _)| *version == self.directory_wanted) {
            return Some(list.values().copied().collect());
        }
        let named = self.tables.iter().filter(|(_, table)| table.named_at >= Some(table.unnamed_at));
        let named: BTreeSet<_> = named.map(|(id, _)| *id).collect();
        // A head of format 1 has no clock, and does not count the tables.
        (head.clock != Clock::default() && named.len() == head.tables as usize).then_some(named)
    }
}

impl TableRecords {
    /// The newest definition that survives.
    pub fn newest_schema(&self) -> Option<&Arc<TableSchema>> {
        self.schemas.values().rev().min_by_key(|schema| schema.has_origins())
    }

    fn note_change(&mut self, version: Version) {
        if version != Version::LIVE {
            self.changed = self.changed.max(version);
        }
    }

    /// The entries that seem live, and whether they are exactly those of the table's newest state.
    /// `exists` says whether a payload's file is still there.
    pub fn entries(&self, exists: impl Fn(Location) -> bool) -> (BTreeMap<EntryId, &EntryBody>, bool) {
        let unretired = self.once_live.iter().filter(|(id, _)| !self.retired.contains(id.0));
        let mut entries: BTreeMap<_, _> = unretired.map(|(id, entry)| (*id, &entry.body)).collect();
        let Some(state) = self.state.as_ref().filter(|state| state.from >= self.changed) else {
            return (entries, false);
        };
        let surplus = |entries: &BTreeMap<EntryId, &EntryBody>| {
            let mut digest = EntryDigest::default();
            entries.keys().for_each(|id| digest.add(EntryDigest::of(*id)));
            digest.remove(state.entries);
            digest
        };
        // A vacuum removes the proof that an entry was retired, and in time its payload too.
        if surplus(&entries) != EntryDigest::default() {
            entries.retain(|_, body| exists(body.location()));
        }
        let extra = surplus(&entries);
        entries.retain(|id, _| EntryDigest::of(*id) != extra);
        let exact = surplus(&entries) == EntryDigest::default();
        (entries, exact)
    }
}
