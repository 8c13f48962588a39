//! Checked records by key, within one transaction.

use std::ops::Range;
use std::path::Path;

use bergy_format::edit::{LogPosition, Step};
use bergy_format::keys;
use bergy_format::seal::{self, Record};
use redb::{ReadOnlyTable, ReadableTable, Table};

use super::database::{Bytes, Database, RECORDS, ReadTable, redb_error};
pub(super) use super::layers::Order;
use super::layers::{Layer, Layers, RecordSource, Visit};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(super) source: &'a dyn RecordSource,
    pub(super) path: &'a Path,
    /// False inside a write transaction, whose records must not be cached: it may yet fail.
    pub committed: bool,
}

impl Reader<'_> {
    pub fn corrupt(&self, problem: impl std::fmt::Display) -> Error {
        Error::corrupt(self.path, problem)
    }

    pub(super) fn decode<T: Record>(&self, key: &[u8], stored: &[u8]) -> Result<T> {
        seal::open(key, stored).map_err(|error| Error::decoding(self.path, error))
    }

    /// Checks a record that is not decoded, and returns all but its checksum.
    pub(super) fn check<'s>(&self, key: &[u8], stored: &'s [u8]) -> Result<&'s [u8]> {
        seal::check(key, stored).map_err(|error| Error::decoding(self.path, error))
    }

    fn find<T>(&self, key: &[u8], read: impl Fn(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let mut found = None;
        self.source.visit_one(key, &mut |_, stored| {
            found = Some(read(stored)?);
            Ok(true)
        })?;
        Ok(found)
    }

    /// A record that may be absent. No damaged key can hide it, since every page is checked as it is read.
    pub(super) fn get<T: Record>(&self, key: &[u8]) -> Result<Option<T>> {
        self.find(key, |stored| self.decode(key, stored))
    }

    /// A record that another record, or the format, says is there.
    pub(super) fn require<T: Record>(&self, key: &[u8]) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.corrupt("a record is missing"))
    }

    /// Visits keys and their unchecked bytes for as long as `visit` returns true.
    pub(super) fn scan(
        &self,
        range: Range<Vec<u8>>,
        order: Order,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        self.source.visit_range(&range.start[..]..&range.end[..], order, &mut visit)
    }

    /// The end of the log as of these records. A store of format 1 has none.
    pub fn log_position(&self) -> Result<Option<LogPosition>> {
        self.get(keys::POSITION)
    }

    /// The number of the segment that takes the next commit.
    pub fn tail_segment(&self) -> Result<u64> {
        match self.log_position()? {
            Some(position) => Ok(position.segment.origin),
            None => self.head().map(|head| head.segments + u64::from(head.tail.is_none())),
        }
    }

    /// The number of the oldest segment that recovery may need, even if no entry names it.
    pub fn first_needed_segment(&self) -> Result<u64> {
        Self { source: self.source.checkpoint(), ..*self }.tail_segment()
    }
}

type StoredTable = ReadOnlyTable<Bytes, Bytes>;

impl ReadTable {
    pub(super) fn layer(&self) -> Layer<'_, StoredTable> {
        Layer { table: &self.table, path: &self.database.path }
    }

    fn alone(&self) -> Layers<'_, StoredTable, StoredTable> {
        Layers { top: None, bottom: Some(self.layer()) }
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { source: self, path: &self.database.path, committed: true }
    }
}

impl RecordSource for ReadTable {
    fn visit_one(&self, key: &[u8], visit: Visit<'_>) -> Result<()> {
        self.alone().visit_one(key, visit)
    }

    fn visit_range(&self, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()> {
        self.alone().visit_range(range, order, visit)
    }

    fn checkpoint(&self) -> &dyn RecordSource {
        self
    }
}

/// The records of one moment: a checkpoint, and those that changed after it.
pub(super) struct ReadTransaction {
    pub recent: Option<ReadTable>,
    pub base: ReadTable,
}

impl ReadTransaction {
    fn layers(&self) -> Layers<'_, StoredTable, StoredTable> {
        Layers { top: self.recent.as_ref().map(ReadTable::layer), bottom: Some(self.base.layer()) }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { source: self, ..self.base.reader() }
    }
}

impl RecordSource for ReadTransaction {
    fn visit_one(&self, key: &[u8], visit: Visit<'_>) -> Result<()> {
        self.layers().visit_one(key, visit)
    }

    fn visit_range(&self, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()> {
        self.layers().visit_range(range, order, visit)
    }

    fn checkpoint(&self) -> &dyn RecordSource {
        &self.base
    }
}

/// Changes the records of one database.
pub(super) struct Writer<'a> {
    table: Table<'a, Bytes, Bytes>,
    path: &'a Path,
    /// The checkpoint that they lie over, if they are the recent ones.
    base: Option<&'a ReadTable>,
}

impl<'a> Writer<'a> {
    /// For the checkpoint's own file.
    pub fn new(transaction: &'a redb::WriteTransaction, path: &'a Path) -> Result<Self> {
        let table = transaction.open_table(RECORDS).map_err(|error| redb_error(path, error))?;
        Ok(Self { table, path, base: None })
    }

    pub fn over(
        transaction: &'a redb::WriteTransaction,
        recent: &'a Database,
        base: &'a ReadTable,
    ) -> Result<Self> {
        Ok(Self { base: Some(base), ..Self::new(transaction, &recent.path)? })
    }

    fn layers(&self) -> Layers<'_, Table<'a, Bytes, Bytes>, StoredTable> {
        Layers {
            top: Some(Layer { table: &self.table, path: self.path }),
            bottom: self.base.map(ReadTable::layer),
        }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader {
            source: self,
            path: self.base.map_or(self.path, |base| &base.database.path),
            committed: false,
        }
    }

    /// The one function that changes records, for a commit and for recovery alike.
    pub fn apply(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| match step {
            Step::Put { key, body } => self.put_sealed(key, &seal::seal_body(key, body)),
            Step::Remove { key } => self.remove(key),
            Step::Move { from, to } => self.shift(from, to),
        })
    }

    /// It is in no edit, since it says where that edit ends.
    pub fn set_position(&mut self, position: &LogPosition) -> Result<()> {
        self.put_sealed(keys::POSITION, &seal::seal(keys::POSITION, position))
    }

    pub fn put_sealed(&mut self, key: &[u8], stored: &[u8]) -> Result<()> {
        self.table.insert(key, stored).map(drop).map_err(|error| redb_error(self.path, error))
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<()> {
        match self.base {
            Some(_) => self.put_sealed(key, &[]),
            None => self.table.remove(key).map(drop).map_err(|error| redb_error(self.path, error)),
        }
    }

    /// Gives a record another key.
    fn shift(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        let reader = self.reader();
        let moved = reader.find(from, |stored| Ok(seal::seal_body(to, reader.check(from, stored)?)))?;
        let moved = moved.ok_or_else(|| reader.corrupt("a record is missing"))?;
        self.remove(from)?;
        self.put_sealed(to, &moved)
    }

    /// Makes in `target` every change that these recent records stand for.
    ///
    /// redb splits a full page in the middle, so records that arrive in order would leave each page half empty. They go
    /// in two passes instead: five of every nine make the pages, and the other four fill them.
    pub fn copy_into(&self, target: &mut Writer<'_>) -> Result<()> {
        let goes_first = |number: usize| (number % 9).is_multiple_of(2);
        self.copy_some_into(target, goes_first)?;
        self.copy_some_into(target, |number| !goes_first(number))
    }

    fn copy_some_into(&self, target: &mut Writer<'_>, is_taken: impl Fn(usize) -> bool) -> Result<()> {
        let records = self.table.iter().map_err(|error| redb_error(self.path, error))?;
        for (number, record) in records.enumerate() {
            let (key, stored) = record.map_err(|error| redb_error(self.path, error))?;
            match (key.value(), stored.value()) {
                _ if !is_taken(number) => {}
                (key, []) => target.remove(key)?,
                (key, stored) => {
                    seal::check(key, stored).map_err(|error| Error::decoding(self.path, error))?;
                    target.put_sealed(key, stored)?;
                }
            }
        }
        Ok(())
    }

    pub fn clear(&mut self) -> Result<()> {
        self.table.retain(|_, _| false).map_err(|error| redb_error(self.path, error))
    }
}

impl RecordSource for Writer<'_> {
    fn visit_one(&self, key: &[u8], visit: Visit<'_>) -> Result<()> {
        self.layers().visit_one(key, visit)
    }

    fn visit_range(&self, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()> {
        self.layers().visit_range(range, order, visit)
    }

    fn checkpoint(&self) -> &dyn RecordSource {
        self.base.map_or(self, |base| base)
    }
}
