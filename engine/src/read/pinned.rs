//! A pinned version, which no vacuum removes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bergy_format::record::{Head, TableRecord, TableVersions};
use bergy_format::{TableId, Version};
use parking_lot::Mutex;

use super::plan::PartitionRange;
use super::{At, Branch, Directory, Parts, TableState, expired_error, load_schema};
use crate::cache::CacheKey;
use crate::catalog::{Catalog, Reader};
use crate::disk::{Lock, LockId};
use crate::expr::Predicate;
use crate::piece::Files;
use crate::schema::TableSchema;
use crate::{ErrorKind, Result};

/// What a pin keeps from a vacuum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Version,
    /// Also the later ones that are still retained.
    AndLater,
    /// The base of a commit, which is checked against every later version, so none of those may have expired.
    Base,
}

/// All that it takes to read main or one branch. Nothing can be committed through it.
pub(crate) struct Versions {
    pub catalog: Arc<Catalog>,
    pub files: Arc<Files>,
    pub branch: Branch,
    /// The newest version of the line that this process knows of. Pinning it on a guess saves a read of the catalog.
    newest_known: AtomicU64,
}

pub(crate) struct PinnedVersion {
    pub versions: Arc<Versions>,
    pub files: Arc<Files>,
    pub version: Version,
    pub directory: Arc<Directory>,
    /// Whether the store had any branch when it was pinned.
    pub(super) has_branches: bool,
    /// What had expired for single tables by the time that the pin was in place. Nothing has for the newest version.
    expired_early: TableVersions,
    hold: Hold,
    /// The cache keeps a table's newest state. These are the older ones that were wound back from it, and they share
    /// most of their memory with it.
    older_states: Mutex<BTreeMap<TableId, TableState>>,
    _pin: Lock,
}

/// What the catalog says of a version once its pin is in place.
#[derive(Default)]
struct Found {
    directory: Arc<Directory>,
    expired_early: TableVersions,
    has_branches: bool,
}

impl Versions {
    pub fn new(catalog: Arc<Catalog>, files: Arc<Files>) -> Arc<Self> {
        Arc::new(Self { catalog, files, branch: Branch::main(), newest_known: AtomicU64::new(0) })
    }

    /// The same store, on another line.
    pub fn on_branch(self: &Arc<Self>, branch: Branch) -> Arc<Self> {
        if branch.id == self.branch.id {
            return self.clone();
        }
        let newest_known = AtomicU64::new(branch.id.first_version().0);
        Arc::new(Self { catalog: self.catalog.clone(), files: self.files.clone(), branch, newest_known })
    }

    pub fn head(&self) -> Result<Head> {
        self.catalog.read(|reader| reader.head())
    }

    pub fn note_newest(&self, version: Version) {
        self.newest_known.fetch_max(version.0, Relaxed);
    }

    /// Pins `at`, or the line's newest version.
    pub fn pin(self: &Arc<Self>, at: Option<&At>, hold: Hold) -> Result<Arc<PinnedVersion>> {
        const TRIES: u32 = 100;
        if at.is_some() {
            let version = self.catalog.read(|reader| self.branch.resolve(reader, &reader.head()?, at))?;
            return self.pin_if_retained(version, hold);
        }
        let guess = Version(self.newest_known.load(Relaxed));
        let pin = self.lock(guess, hold)?;
        let (mut newest, found) = self.catalog.read(|reader| {
            let head = reader.head()?;
            self.files.meter.room.set_cap(head.max_size.filter(|_| !self.files.read_only));
            let newest = self.branch.line(reader, &head)?.newest;
            Ok((newest, (newest == guess).then(|| self.find_newest(reader, &head)).transpose()?))
        })?;
        if let Some(found) = found {
            return Ok(self.pinned(guess, found, hold, pin));
        }
        for _ in 1..TRIES {
            self.note_newest(newest);
            match self.pin_if_retained(newest, hold) {
                // The head has moved on, and a vacuum has been quick.
                Err(error) if error.kind() == ErrorKind::Expired => newest = self.line()?.newest,
                result => return result,
            }
        }
        self.pin_if_retained(newest, hold)
    }

    fn find_newest(&self, reader: Reader<'_>, head: &Head) -> Result<Found> {
        let directory = Directory::of_line(&self.files, reader, head.directory, self.branch.id)?;
        Ok(Found { directory, expired_early: TableVersions::default(), has_branches: head.branches > 0 })
    }

    fn lock(&self, version: Version, hold: Hold) -> Result<Lock> {
        let id = if hold == Hold::Version { LockId::Reader(version) } else { LockId::Since(version) };
        self.files.locks.share(id)
    }

    fn pinned(self: &Arc<Self>, version: Version, found: Found, hold: Hold, pin: Lock) -> Arc<PinnedVersion> {
        Arc::new(PinnedVersion {
            versions: self.clone(),
            files: self.files.clone(),
            version,
            directory: found.directory,
            has_branches: found.has_branches,
            expired_early: found.expired_early,
            hold,
            older_states: Mutex::default(),
            _pin: pin,
        })
    }

    /// Pins first and checks after, while a vacuum marks first and looks for pins after: one sees the other.
    fn pin_if_retained(self: &Arc<Self>, version: Version, hold: Hold) -> Result<Arc<PinnedVersion>> {
        let pin = self.lock(version, hold)?;
        let found = self.catalog.read(|reader| {
            let head = reader.head()?;
            self.files.meter.room.set_cap(head.max_size.filter(|_| !self.files.read_only));
            if version == self.branch.line(reader, &head)?.newest {
                return self.find_newest(reader, &head);
            }
            if hold == Hold::Base {
                check_no_later_version_expired(reader, version)?;
            }
            if self.branch.resolve(reader, &head, Some(&version.into()))? == Version(0) {
                return Ok(Found::default());
            }
            let directory =
                Directory::of_line(&self.files, reader, reader.version(version)?.directory, self.branch.id)?;
            Ok(Found { directory, expired_early: reader.expired_early()?, has_branches: head.branches > 0 })
        })?;
        Ok(self.pinned(version, found, hold, pin))
    }
}

fn check_no_later_version_expired(reader: Reader<'_>, base: Version) -> Result<()> {
    match reader.expired()?.ranges.last() {
        Some((_, last)) if *last > base => {
            Err(expired_error(format!("a commit on version {base} is checked against version {last}, which")))
        }
        _ => Ok(()),
    }
}

impl PinnedVersion {
    pub fn name_of(&self, table: TableId) -> Option<&String> {
        self.directory.name_of(table)
    }

    /// A table's record and definition, which cost the same however many pieces it has.
    pub fn table(&self, table: TableId) -> Result<(TableRecord, Arc<TableSchema>)> {
        let record = self.record(table)?;
        let schema = match self.files.cache.get(CacheKey::Schema(table, record.definition)) {
            Some(schema) => schema,
            None => self
                .versions
                .catalog
                .read(|reader| load_schema(&self.files, reader, table, record.definition))?,
        };
        Ok((record, schema))
    }

    /// A table's own retention, or the size cap, may have let go of a version that other tables keep.
    fn check_retained(&self, table: TableId) -> Result<()> {
        let until = if self.hold == Hold::Base { Version::LIVE } else { Version(self.version.0 + 1) };
        if self.expired_early.of(table).meets(self.version, until)
            && !self.versions.catalog.read(|reader| reader.is_unchanged_since(table, self.version))?
        {
            let name = self.name_of(table).map_or("", String::as_str);
            return Err(expired_error(format!("version {} of table {name:?}", self.version)));
        }
        Ok(())
    }

    fn record(&self, table: TableId) -> Result<TableRecord> {
        self.check_retained(table)?;
        if let Some(known) = self.files.cache.get::<(Version, TableRecord)>(CacheKey::Record(table))
            && (known.1.from..=known.0).contains(&self.version)
        {
            return Ok(known.1.clone());
        }
        let (record, _) = self.versions.catalog.read(|reader| reader.table_record(table, self.version))?;
        self.versions.note_record(table, self.version, &record);
        Ok(record)
    }

    /// A table with all its pieces. Only what changed since this process last looked is read.
    pub fn state(&self, table: TableId) -> Result<TableState> {
        let record = self.record(table)?;
        let known = self.files.cache.get::<TableState>(CacheKey::State(table));
        if let Some(known) = known.as_deref().filter(|known| known.record.from == record.from) {
            return Ok(known.clone());
        }
        if let Some(state) = self.older_states.lock().get(&table) {
            return Ok(state.clone());
        }
        let load = |reader: Reader<'_>| {
            TableState::load(&self.files, reader, table, record.clone(), known.as_deref())
        };
        let (state, _) = self.versions.catalog.read(load)?;
        if known.is_none_or(|known| known.record.from < state.record.from) {
            self.files.cache.put(CacheKey::State(table), Arc::new(state.clone()), state.parts.memory());
        } else {
            self.older_states.lock().insert(table, state.clone());
        }
        Ok(state)
    }

    /// At least the pieces that may match. A process that reads a table only once, as a command does, loads only the
    /// partitions in question. A second read loads them all, and keeps them.
    pub fn parts_for(&self, table: TableId, predicate: &Predicate) -> Result<Parts> {
        let cache = &self.files.cache;
        if cache.get::<TableState>(CacheKey::State(table)).is_some()
            || cache.get::<()>(CacheKey::PartlyRead(table)).is_some()
        {
            return Ok(self.state(table)?.parts);
        }
        let (record, schema) = self.table(table)?;
        if PartitionRange::of(predicate, &schema).is_everything() {
            return Ok(self.state(table)?.parts);
        }
        cache.put(CacheKey::PartlyRead(table), Arc::new(()), 64);
        self.versions.catalog.read(|reader| {
            let mut ranges = BTreeMap::new();
            TableState::load_some(&self.files, reader, table, &record, |definition, partition| {
                let range = match ranges.entry(definition) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let schema = load_schema(&self.files, reader, table, definition)?;
                        new.insert(PartitionRange::of(predicate, &schema))
                    }
                };
                Ok(range.contains(partition))
            })
        })
    }
}

impl Versions {
    /// Remembers that a table still has this record at `version`.
    pub fn note_record(&self, table: TableId, version: Version, record: &TableRecord) {
        self.files.cache.put(CacheKey::Record(table), Arc::new((version, record.clone())), 256);
    }
}
