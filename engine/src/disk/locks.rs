//! Locks on single bytes of the empty file `lock`. The operating system frees those of a dead process, so a
//! held byte means a live owner.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bergy_format::{TableId, Version};
use parking_lot::Mutex;

use super::{File, LOCK, Mode, Sharing, StoreDir};
use crate::call::CallContext;
use crate::process::Process;
use crate::{Error, Result};

/// Each kind of lock has this many bytes.
const SPACE: u64 = 1 << 56;

/// Nobody holds a shared byte alone, but on Windows a query of one does for a moment.
const QUERY_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub(crate) enum LockId {
    /// Held by the process that creates the store.
    Creation,
    /// Held by the writer that is next for the write lock.
    Queue,
    /// Held by the process that is compacting.
    Maintenance,
    /// Held by work that is using room which it took from the reserve.
    Reserve,
    /// The write lock: held to commit, to recover and to checkpoint.
    Write,
    /// Held to take automatic ids.
    Sequences,
    /// Held by a statement that other writers of the table wait for.
    Turn(TableId),
    /// Pins one version.
    Reader(Version),
    /// Pins a version and all later ones.
    Since(Version),
    /// Held while data files with this origin are staged.
    Stager(u64),
    /// Held by each writer of the `recent.redb` that has this number in the file system.
    Recent(u64),
}

impl LockId {
    fn offset(self) -> u64 {
        let (space, number) = match self {
            Self::Creation => (0, 0),
            Self::Queue => (0, 1),
            Self::Maintenance => (0, 2),
            Self::Reserve => (0, 3),
            Self::Write => (0, 4),
            Self::Sequences => (0, 5),
            Self::Turn(table) => (1, table.0.into()),
            Self::Reader(version) => (2, version.0),
            Self::Since(version) => (3, version.0),
            Self::Stager(origin) => (4, origin),
            Self::Recent(file) => (5, file),
        };
        space * SPACE + number % SPACE
    }
}

fn byte(offset: u64) -> Range<u64> {
    offset..offset + 1
}

#[derive(Debug)]
pub(crate) struct Locks {
    dir: StoreDir,
    /// In exclusive mode no other process is there, so locks are only counted.
    is_private: bool,
    /// A handle that cannot make the file goes without, until a writer has made it.
    file: OnceLock<File>,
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
    /// Takes the creation lock until the file is dropped.
    pub fn try_lock_creation(&self) -> Result<bool> {
        self.try_lock_or_whole(byte(LockId::Creation.offset()), Sharing::Exclusive)
    }
}

impl Locks {
    pub fn open(dir: &StoreDir, exclusive: bool, read_only: bool) -> Result<Arc<Self>> {
        let locks = Self {
            dir: dir.clone(),
            is_private: exclusive,
            file: OnceLock::new(),
            holders: Mutex::default(),
            process: Process::current(),
        };
        if !exclusive && !read_only {
            match dir.create_file(dir.root.join(LOCK)) {
                Err(error) if cannot_write(&error) => {}
                created => drop(locks.adopt(created?)?),
            }
        }
        locks.file()?;
        Ok(Arc::new(locks))
    }

    fn adopt(&self, file: File) -> Result<&File> {
        self.dir.anchor(file.clone())?;
        Ok(self.file.get_or_init(|| file))
    }

    fn file(&self) -> Result<Option<&File>> {
        if self.is_private || self.file.get().is_some() {
            return Ok(self.file.get());
        }
        // A reader needs no right to write: a shared lock takes only a file that is open for reading.
        self.dir.open_if_there(self.dir.root.join(LOCK), Mode::Read)?.map(|file| self.adopt(file)).transpose()
    }

    /// Whether every process that uses the store sees this one's pins.
    pub fn are_visible(&self) -> bool {
        self.is_private || self.file.get().is_some()
    }

    /// Fails where other processes would not see this one's locks.
    pub fn check_visible(&self) -> Result<()> {
        if self.is_private || self.file.get().is_some_and(File::is_writable) {
            return Ok(());
        }
        // It gives the reason why the file could not be made or written.
        let path = self.dir.root.join(LOCK);
        self.dir.create_file(path.clone()).and(Err(super::changed_error(&path)))
    }

    /// Holds a byte beside any others who do.
    pub fn share(self: &Arc<Self>, id: LockId) -> Result<Lock> {
        self.process.check()?;
        let offset = id.offset();
        let mut holders = self.holders.lock();
        if let (false, Some(file)) = (holders.contains_key(&offset), self.file()?) {
            let take = || Ok(file.try_lock(byte(offset), Sharing::Shared)?.then_some(()));
            CallContext::default().wait(QUERY_TIME).poll("a lock", take)?;
        }
        *holders.entry(offset).or_default() += 1;
        Ok(Lock { locks: self.clone(), offset })
    }

    /// Holds a byte alone, if it is free.
    pub fn try_take(self: &Arc<Self>, id: LockId) -> Result<Option<Lock>> {
        self.check_visible()?;
        let offset = id.offset();
        let mut holders = self.holders.lock();
        let take = |file: &File| file.try_lock(byte(offset), Sharing::Exclusive);
        if holders.contains_key(&offset) || !self.file.get().map_or(Ok(true), take)? {
            return Ok(None);
        }
        holders.insert(offset, 1);
        Ok(Some(Lock { locks: self.clone(), offset }))
    }

    /// Whether anyone, in any process, holds the byte.
    pub fn is_held(&self, id: LockId) -> Result<bool> {
        let offset = id.offset();
        let holders = self.holders.lock();
        Ok(holders.contains_key(&offset)
            || self.file()?.map_or(Ok(false), |file| file.is_locked(byte(offset)))?)
    }

    /// Whether another handle holds a byte that this one holds too.
    pub fn is_held_elsewhere(&self, id: LockId) -> Result<bool> {
        let Some(file) = self.file()? else { return Ok(false) };
        if cfg!(not(windows)) {
            return file.is_locked(byte(id.offset()));
        }
        // There an open's own lock is in the way of its query. The write lock keeps other writers from looking.
        let _holders = self.holders.lock();
        file.raw.unlock(byte(id.offset())).map_err(|error| Error::io(file.path(), "unlock", error))?;
        let is_held = file.is_locked(byte(id.offset()));
        let take = || Ok(file.try_lock(byte(id.offset()), Sharing::Shared)?.then_some(()));
        CallContext::default().wait(QUERY_TIME).poll("a lock", take).and(is_held)
    }

    /// The versions below `end` that anyone, in any process, holds a pin of this kind on.
    pub fn pins(&self, kind: fn(Version) -> LockId, end: Version) -> Result<Vec<Version>> {
        let all = kind(Version(0)).offset()..kind(end).offset();
        let version = |offset| Version(offset % SPACE);
        if self.file()?.is_none() {
            return Ok(self.holders.lock().range(all).map(|(offset, _)| version(*offset)).collect());
        }
        // Another open sees this process's locks too.
        let file = self.dir.open(self.dir.root.join(LOCK), Mode::Read)?;
        let mut pins = Vec::new();
        let mut ranges = vec![all];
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
            if let Some(file) = self.locks.file.get() {
                // If this fails, the byte stays held until the store is closed.
                let _ = file.raw.unlock(byte(self.offset));
            }
        }
    }
}
