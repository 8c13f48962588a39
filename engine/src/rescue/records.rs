//! The newest state of each table, pieced together from whatever records survive. Freed pages hold old copies,
//! which fill gaps, and which must not be taken for current.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{
    Directory, Entry, EntryBody, Extent, Head, Location, TableRecord, Tally, VersionRecord,
};
use bergy_format::{DefinitionId, EntryId, FileKey, TableId, Version, seal};
use roaring::RoaringTreemap;

use crate::catalog::Leaf;
use crate::schema::TableSchema;

#[derive(Default)]
pub(super) struct Records {
    head: Option<Head>,
    directory: Option<(Version, Directory)>,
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
    pub schemas: BTreeMap<DefinitionId, Arc<TableSchema>>,
    pub state: Option<TableRecord>,
    /// The newest version that any record says changed the table.
    changed: Version,
    once_live: BTreeMap<EntryId, Entry>,
    retired: RoaringTreemap,
}

impl Records {
    pub fn add(&mut self, leaf: &Leaf<'_>) {
        for (key, stored) in leaf.iter().flatten() {
            self.add_record(key, stored);
        }
        // Ids are given out in order and never come back, so those between two live neighbours are retired.
        let live = |record: &Option<(&[u8], &[u8])>| {
            TableKey::parse((*record)?.0).filter(|key| key.until == Version::LIVE)
        };
        for pair in leaf.windows(2) {
            if let Some((first, next)) =
                live(&pair[0]).zip(live(&pair[1])).filter(|(a, b)| a.table == b.table)
            {
                self.table(first.table).retired.insert_range(first.entry.0.saturating_add(1)..next.entry.0);
            }
        }
    }

    pub fn table(&mut self, table: TableId) -> &mut TableRecords {
        self.tables.entry(table).or_default()
    }

    fn add_record(&mut self, key: &[u8], stored: &[u8]) -> Option<()> {
        match *key.first()? {
            _ if key == keys::HEAD => {
                let head: Head = seal::open(key, stored).ok()?;
                self.directory_wanted = self.directory_wanted.max(head.directory);
                self.head = self.head.take().filter(|known| known.version > head.version).or(Some(head));
            }
            keys::DIRECTORY => {
                let directory = (keys::version_in(key)?, seal::open(key, stored).ok()?);
                self.directory = self.directory.take().max(Some(directory));
            }
            keys::DEFINITION => {
                let id = DefinitionId(u32::from_be_bytes(*key.last_chunk()?));
                let schema = TableSchema::new(id, seal::open(key, stored).ok()?);
                self.table(keys::table_in(key)?).schemas.insert(id, schema);
            }
            keys::VERSION => {
                let (version, record) =
                    (keys::version_in(key)?, seal::open::<VersionRecord>(key, stored).ok()?);
                self.directory_wanted = self.directory_wanted.max(record.directory);
                for change in record.changes {
                    let table = self.table(change.table);
                    table.changed = table.changed.max(version);
                    table.name = table.name.take().max(Some((version, change.name)));
                }
            }
            _ => self.add_table_record(TableKey::parse(key)?, key, stored)?,
        }
        Some(())
    }

    fn add_table_record(&mut self, parts: TableKey, key: &[u8], stored: &[u8]) -> Option<()> {
        let table = self.tables.entry(parts.table).or_default();
        if parts.until != Version::LIVE {
            table.changed = table.changed.max(parts.until);
        }
        if parts.entry == TableKey::STATE {
            let state: TableRecord = seal::open(key, stored).ok()?;
            table.state = table.state.take().filter(|known| known.from > state.from).or(Some(state));
            return Some(());
        }
        let entry: Entry = seal::open(key, stored).ok()?;
        table.changed = table.changed.max(entry.from);
        match entry.body.location() {
            Location::Log(extent) => self.extents.insert(extent),
            Location::File(file) => self.data_files.insert(file.key),
        };
        if parts.until != Version::LIVE {
            table.retired.insert(parts.entry.0);
        } else if table.once_live.get(&parts.entry).is_none_or(|known| known.from < entry.from) {
            table.once_live.insert(parts.entry, entry);
        }
        Some(())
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
        tail.is_none_or(|tail| (tail.segment.origin, tail.len) <= (extent.segment.origin, extent.offset))
    }

    /// The best name there is for a table.
    pub fn name(&self, table: TableId) -> String {
        let listed = self.directory.as_ref().and_then(|(version, names)| {
            names.iter().find(|(_, id)| **id == table).map(|(name, _)| (*version, name.clone()))
        });
        let recorded = self.tables.get(&table).and_then(|table| table.name.clone());
        listed.max(recorded).map_or_else(|| format!("table_{table}"), |(_, name)| name)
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
    pub fn directory(&self) -> Option<&Directory> {
        let is_current = self.head.as_ref().is_some_and(|head| head.version == self.version());
        self.directory
            .as_ref()
            .filter(|(version, _)| is_current && *version == self.directory_wanted)
            .map(|(_, names)| names)
    }
}

impl TableRecords {
    /// The entries that seem live, and whether they are exactly those of the table's newest state.
    /// `exists` says whether a payload's file is still there.
    pub fn entries(&self, exists: impl Fn(Location) -> bool) -> (BTreeMap<EntryId, &EntryBody>, bool) {
        let unretired = self.once_live.iter().filter(|(id, _)| !self.retired.contains(id.0));
        let mut entries: BTreeMap<_, _> = unretired.map(|(id, entry)| (*id, &entry.body)).collect();
        let Some(state) = self.state.as_ref().filter(|state| state.from >= self.changed) else {
            return (entries, false);
        };
        let surplus = |entries: &BTreeMap<EntryId, &EntryBody>| {
            let mut tally = Tally::default();
            entries.keys().for_each(|id| tally.add(Tally::of(*id)));
            tally.remove(state.entries);
            tally
        };
        // A vacuum removes the proof that an entry was retired, and in time its payload too.
        if surplus(&entries) != Tally::default() {
            entries.retain(|_, body| exists(body.location()));
        }
        let extra = surplus(&entries);
        entries.retain(|id, _| Tally::of(*id) != extra);
        let exact = surplus(&entries) == Tally::default();
        (entries, exact)
    }
}
