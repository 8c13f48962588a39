//! Reading the recent records laid over those of the checkpoint. A recent record with no bytes hides an older one.

use std::cmp::Ordering;
use std::ops::Range;
use std::path::Path;

use redb::{AccessGuard, ReadableTable};

use super::database::{Bytes, redb_error};
use crate::{Error, Result};

pub(super) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Ascending,
    Descending,
}

/// Records by key, whichever databases and transactions they come from.
pub(super) trait RecordSource {
    fn visit_one(&self, key: &[u8], visit: Visit<'_>) -> Result<()>;
    fn visit_range(&self, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()>;
    /// The records of the last checkpoint alone.
    fn checkpoint(&self) -> &dyn RecordSource;
}

/// One database's records.
pub(super) struct Layer<'a, T> {
    pub table: &'a T,
    pub path: &'a Path,
}

pub(super) struct Layers<'a, T, U> {
    pub top: Option<Layer<'a, T>>,
    pub bottom: Option<Layer<'a, U>>,
}

type Record<'a> = (AccessGuard<'a, Bytes>, AccessGuard<'a, Bytes>);

/// A layer's records in a range, with the next one at hand.
struct Cursor<'a> {
    records: Option<redb::Range<'a, Bytes, Bytes>>,
    next: Option<Record<'a>>,
    range: Range<&'a [u8]>,
    order: Order,
    path: &'a Path,
}

impl<'a> Cursor<'a> {
    fn open<T: ReadableTable<Bytes, Bytes>>(
        layer: Option<&Layer<'a, T>>,
        range: Range<&'a [u8]>,
        order: Order,
    ) -> Result<Self> {
        let mut cursor = Self { records: None, next: None, range: range.clone(), order, path: Path::new("") };
        if let Some(Layer { table, path }) = layer {
            cursor.records = Some(table.range(range).map_err(|error| redb_error(path, error))?);
            cursor.path = path;
            cursor.advance()?;
        }
        Ok(cursor)
    }

    fn advance(&mut self) -> Result<()> {
        let Some(records) = &mut self.records else { return Ok(()) };
        let next = if self.order == Order::Ascending { records.next() } else { records.next_back() };
        let next = next.transpose().map_err(|error| redb_error(self.path, error))?;
        if let Some((key, _)) = &next {
            // A damaged page can lead anywhere, in circles too.
            let follows =
                |(last, _): &Record<'_>| self.order.compare(last.value(), key.value()) == Ordering::Less;
            if !self.next.as_ref().is_none_or(follows) || !self.range.contains(&key.value()) {
                return Err(Error::corrupt(self.path, "its keys are out of order"));
            }
        }
        self.next = next;
        Ok(())
    }
}

impl Order {
    /// `Less` if `first` is visited before `second`.
    fn compare(self, first: &[u8], second: &[u8]) -> Ordering {
        if self == Self::Ascending { first.cmp(second) } else { second.cmp(first) }
    }
}

impl<T: ReadableTable<Bytes, Bytes>> Layer<'_, T> {
    fn get(&self, key: &[u8]) -> Result<Option<AccessGuard<'_, Bytes>>> {
        self.table.get(key).map_err(|error| redb_error(self.path, error))
    }
}

impl<T: ReadableTable<Bytes, Bytes>, U: ReadableTable<Bytes, Bytes>> Layers<'_, T, U> {
    pub fn visit_one(&self, key: &[u8], visit: Visit<'_>) -> Result<()> {
        let found = match self.top.as_ref().map_or(Ok(None), |top| top.get(key))? {
            Some(stored) if stored.value().is_empty() => None,
            Some(stored) => Some(stored),
            None => self.bottom.as_ref().map_or(Ok(None), |bottom| bottom.get(key))?,
        };
        found.map_or(Ok(()), |stored| visit(key, stored.value()).map(drop))
    }

    pub fn visit_range(&self, range: Range<&[u8]>, order: Order, visit: Visit<'_>) -> Result<()> {
        let mut top = Cursor::open(self.top.as_ref(), range.clone(), order)?;
        let mut bottom = Cursor::open(self.bottom.as_ref(), range, order)?;
        loop {
            let first = match (&top.next, &bottom.next) {
                (None, None) => return Ok(()),
                (Some((upper, _)), Some((lower, _))) => order.compare(upper.value(), lower.value()),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let shown = match first {
                Ordering::Greater => bottom.next.as_ref(),
                _ => top.next.as_ref().filter(|(_, stored)| !stored.value().is_empty()),
            };
            if let Some((key, stored)) = shown
                && !visit(key.value(), stored.value())?
            {
                return Ok(());
            }
            if first != Ordering::Greater {
                top.advance()?;
            }
            if first != Ordering::Less {
                bottom.advance()?;
            }
        }
    }
}
