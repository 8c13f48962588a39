//! Checked records by key, within one redb transaction.

use std::ops::Range;
use std::path::Path;

use bergy_format::edit::Step;
use bergy_format::seal::{self, Record};
use redb::{ReadableTable, Table};

use super::open::redb_error;
use crate::{Error, Result};

type Bytes = &'static [u8];
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Ascending,
    Descending,
}

/// Hides whether the transaction reads or writes.
pub(super) trait Source {
    fn visit_one(&self, path: &Path, key: &[u8], visit: Visit<'_>) -> Result<()>;
    fn visit_range(&self, path: &Path, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()>;
}

impl<T: ReadableTable<Bytes, Bytes>> Source for T {
    fn visit_one(&self, path: &Path, key: &[u8], visit: Visit<'_>) -> Result<()> {
        let found = self.get(key).map_err(|error| redb_error(path, error))?;
        found.map_or(Ok(()), |stored| visit(key, stored.value()).map(drop))
    }

    fn visit_range(&self, path: &Path, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()> {
        let mut records = self.range(range.clone()).map_err(|error| redb_error(path, error))?;
        let ascending = order == Order::Ascending;
        let mut previous = Vec::new();
        while let Some(record) = if ascending { records.next() } else { records.next_back() } {
            let (key, stored) = record.map_err(|error| redb_error(path, error))?;
            let key = key.value();
            // A damaged page can lead anywhere, in circles too.
            let in_order = previous.is_empty() || key != previous && (key > &previous[..]) == ascending;
            if !in_order || !range.contains(&key) {
                return Err(Error::corrupt(path, "its keys are out of order"));
            }
            key.clone_into(&mut previous);
            if !visit(key, stored.value())? {
                break;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(super) source: &'a dyn Source,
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
        self.source.visit_one(self.path, key, &mut |_, stored| {
            found = Some(read(stored)?);
            Ok(true)
        })?;
        Ok(found)
    }

    /// A record that may be absent. A damaged key would sit beside the gap, so the neighbours are checked.
    pub(super) fn get<T: Record>(&self, key: &[u8]) -> Result<Option<T>> {
        let found = self.find(key, |stored| self.decode(key, stored))?;
        if found.is_none() {
            for (range, order) in
                [(Vec::new()..key.to_vec(), Order::Descending), (key.to_vec()..vec![0xff], Order::Ascending)]
            {
                self.scan(range, order, |key, stored| self.check(key, stored).map(|_| false))?;
            }
        }
        Ok(found)
    }

    /// A record that another record, or the format, says is there.
    pub(super) fn require<T: Record>(&self, key: &[u8]) -> Result<T> {
        self.find(key, |stored| self.decode(key, stored))?.ok_or_else(|| self.corrupt("a record is missing"))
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
        self.source.visit_range(self.path, &range.start[..]..&range.end[..], order, &mut visit)
    }
}

pub(super) struct Writer<'a> {
    table: Table<'a, Bytes, Bytes>,
    path: &'a Path,
    pub(super) changed: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(table: Table<'a, Bytes, Bytes>, path: &'a Path) -> Self {
        Self { table, path, changed: false }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { source: &self.table, path: self.path, committed: false }
    }

    /// The one function that changes records, for a commit and for recovery alike.
    pub fn apply(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| match step {
            Step::Put { key, body } => self.put_sealed(key, &seal::seal_body(key, body)),
            Step::Remove { key } => self.remove(key),
            Step::Move { from, to } => self.shift(from, to),
        })
    }

    pub fn put_sealed(&mut self, key: &[u8], stored: &[u8]) -> Result<()> {
        self.changed = true;
        self.table.insert(key, stored).map(drop).map_err(|error| redb_error(self.path, error))
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.changed = true;
        self.table.remove(key).map(drop).map_err(|error| redb_error(self.path, error))
    }

    /// Gives a record another key.
    fn shift(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        let reader = self.reader();
        let moved = reader.find(from, |stored| Ok(seal::seal_body(to, reader.check(from, stored)?)))?;
        let moved = moved.ok_or_else(|| reader.corrupt("a record is missing"))?;
        self.remove(from)?;
        self.put_sealed(to, &moved)
    }
}
