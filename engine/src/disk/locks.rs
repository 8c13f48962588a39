//! Locks on single bytes of the empty file `lock`. The operating system frees those of a dead process, so a
//! held byte means a live owner.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use bergy_format::{TableId, Version};
use parking_lot::Mutex;
use redb::BackendError;

use super::{File, LOCK, Mode, StoreDir, io_of};
use crate::process::Process;
use crate::{Error, Result};

/// Each kind of lock has this many bytes.
const SPACE: u64 = 1 << 56;

#[derive(Clone, Copy, Debug)]
pub(crate) enum LockId {
    /// Held by the process that creates the store.
    Creation,
    /// Held by the writer that is next for the catalog.
    Queue,
    /// Held by the process that is compacting.
    Maintenance,
    /// Held by work that is using room which it took from the reserve.
    Reserve,
    /// Held by a statement that other writers of the table wait for.
    Turn(TableId),
    /// Pins one version.
    Reader(Version),
    /// Pins a version and all later ones.
    Since(Version),
    /// Held while data files with this origin are staged.
    Stager(u64),
}

impl LockId {
    fn offset(self) -> u64 {
        let (space, number) = match self {
            Self::Creation => (0, 0),
            Self::Queue => (0, 1),
            Self::Maintenance => (0, 2),
            Self::Reserve => (0, 3),
            Self::Turn(table) => (1, table.0.into()),
            Self::Reader(version) => (2, version.0),
            Self::Since(version) => (3, version.0),
            Self::Stager(origin) => (4, origin),
        };
        space * SPACE + number % SPACE
    }
}

#[derive(Debug)]
pub(crate) struct Locks {
    dir: StoreDir,
    /// Absent in exclusive mode, and on read-only media that lack the file.
    file: Option<File>,
    /// The system does not count the holders within one open file, so this does.
    holders: Mutex<BTreeMap<u64, usize>>,
    process: Process,
}

/// A held byte.
#[derive(Debug)]
pub(crate) struct Lock {
    locks: Arc<Locks>,
    offset: u64,
}

impl File {
    fn lock_error(&self, error: BackendError) -> Error {
        Error::io(&self.path, "lock", io_of(error))
    }

    fn is_locked(&self, range: Range<u64>) -> Result<bool> {
        self.backend
            .query_lock_range(Included(range.start), Excluded(range.end))
            .map_err(|e| self.lock_error(e))
    }

    /// Takes the creation lock until the file is dropped. Whole-file locks serve where there are no others.
    pub fn try_lock_creation(&self) -> Result<bool> {
        let byte = Included(LockId::Creation.offset());
        match self.backend.try_lock_range(byte, byte).map_err(io_of) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.backend.try_lock_range(Unbounded, Unbounded).map_err(|error| self.lock_error(error))
            }
            result => result.map_err(|error| Error::io(&self.path, "lock", error)),
        }
    }

    /// Frees this open's locks, also where a forked child shares it.
    pub fn unlock_all(self) {
        let _ = self.backend.close();
    }
}

impl Locks {
    pub fn open(dir: &StoreDir, exclusive: bool, read_only: bool) -> Result<Arc<Self>> {
        let path = dir.root.join(LOCK);
        let file = match exclusive {
            true => None,
            // A reader needs no right to write: a shared lock takes only a file that is open for reading.
            false if read_only && dir.len(path.clone())?.is_some() => Some(dir.open(path, Mode::Read)?),
            false => match dir.open(path.clone(), Mode::Create) {
                Err(error) if cannot_write(&error) => {
                    dir.len(path.clone())?.map(|_| dir.open(path, Mode::Read)).transpose()?
                }
                result => Some(result?),
            },
        };
        Ok(Arc::new(Self { dir: dir.clone(), file, holders: Mutex::default(), process: Process::current() }))
    }

    /// Holds a byte beside any others who do.
    pub fn share(self: &Arc<Self>, byte: LockId) -> Result<Lock> {
        self.process.check()?;
        let offset = byte.offset();
        let mut holders = self.holders.lock();
        if let (false, Some(file)) = (holders.contains_key(&offset), &self.file) {
            file.backend
                .lock_shared_range(Included(offset), Included(offset))
                .map_err(|e| file.lock_error(e))?;
        }
        *holders.entry(offset).or_default() += 1;
        Ok(Lock { locks: self.clone(), offset })
    }

    /// Holds a byte alone, if it is free.
    pub fn try_take(self: &Arc<Self>, byte: LockId) -> Result<Option<Lock>> {
        let offset = byte.offset();
        let mut holders = self.holders.lock();
        let take = |file: &File| {
            file.backend.try_lock_range(Included(offset), Included(offset)).map_err(|e| file.lock_error(e))
        };
        if holders.contains_key(&offset) || !self.file.as_ref().map_or(Ok(true), take)? {
            return Ok(None);
        }
        holders.insert(offset, 1);
        Ok(Some(Lock { locks: self.clone(), offset }))
    }

    /// Blocks until it has the byte alone, and runs `work` with it.
    pub fn holding<T>(&self, byte: LockId, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // An open of its own, so that the wait holds up none of this process's other locks.
        let file = self.dir.open(self.dir.root.join(LOCK), Mode::Write)?;
        let byte = Included(byte.offset());
        file.backend.lock_range(byte, byte).map_err(|error| file.lock_error(error))?;
        let result = work();
        file.unlock_all();
        result
    }

    /// Whether anyone, in any process, holds the byte.
    pub fn is_held(&self, byte: LockId) -> Result<bool> {
        let offset = byte.offset();
        let holders = self.holders.lock();
        Ok(holders.contains_key(&offset)
            || self.file.as_ref().map_or(Ok(false), |file| file.is_locked(offset..offset + 1))?)
    }

    /// The versions below `end` that anyone, in any process, holds a pin of this kind on.
    pub fn pins(&self, kind: fn(Version) -> LockId, end: Version) -> Result<Vec<Version>> {
        let all = kind(Version(0)).offset()..kind(end).offset();
        let version = |offset| Version(offset % SPACE);
        if self.file.is_none() {
            return Ok(self.holders.lock().range(all).map(|(offset, _)| version(*offset)).collect());
        }
        // Another open sees this process's locks too.
        let file = self.dir.open(self.dir.root.join(LOCK), Mode::Read)?;
        let (mut pins, mut ranges) = (Vec::new(), vec![all]);
        while let Some(range) = ranges.pop() {
            if !range.is_empty() && file.is_locked(range.clone())? {
                let middle = range.start.midpoint(range.end);
                match range.end - range.start {
                    1 => pins.push(version(range.start)),
                    _ => ranges.extend([middle..range.end, range.start..middle]),
                }
            }
        }
        Ok(pins)
    }
}

/// Whether the error says that this process may not, or has no room to, write there.
pub(crate) fn cannot_write(error: &Error) -> bool {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.io_kind(), Some(PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded))
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.locks.process.is_current() {
            return;
        }
        let mut holders = self.locks.holders.lock();
        let count = holders.entry(self.offset).or_insert(1);
        *count -= 1;
        if *count == 0 {
            holders.remove(&self.offset);
            if let Some(file) = &self.locks.file {
                // If this fails, the byte stays held until the store is closed.
                let _ = file.backend.unlock_range(Included(self.offset), Included(self.offset));
            }
        }
    }
}
