//! The ways to open the catalog file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use redb::{Builder, ConcurrencyMode, Database, ReadOnlyDatabase, StorageBackend};

use super::backend::{Backend, CommitProgress, Overlay};
use super::header::{SIZES_END, expected_len};
use crate::call::Wait;
use crate::disk::{CATALOG, Mode, StoreDir, cannot_write};
use crate::error::no_panic;
use crate::{Error, ErrorKind, Result};

pub(super) const ANOTHER_WRITER: &str = "another writer to finish its commit";
const ANOTHER_MODE: &str = "a process to close the store: an exclusive open shares it with nobody";

pub(super) enum Handle {
    /// Waits for nothing and writes nothing, so every process starts with it.
    ReadOnly(ReadOnlyDatabase),
    /// The lock is only taken for writing to compact the file.
    ReadWrite(RwLock<Database>, Arc<CommitProgress>),
    /// Recovered in memory, since the file needs it and cannot be written.
    Recovered(Database),
    /// Only while the handle is being dropped.
    Closed,
}

/// A handle in use. redb writes to the file as it closes, and may panic there if the file is damaged.
pub(super) struct Shared(pub Handle);

impl Drop for Shared {
    fn drop(&mut self) {
        let handle = std::mem::replace(&mut self.0, Handle::Closed);
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || drop(handle)));
    }
}

#[derive(Clone)]
pub(super) struct Opener {
    pub dir: StoreDir,
    pub exclusive: bool,
    pub read_only: bool,
    pub cache_bytes: usize,
}

/// Sorts redb's errors into the store's kinds.
pub(super) fn redb_error(path: &Path, error: impl Into<redb::Error>) -> Error {
    match error.into() {
        redb::Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => Error::corrupt(path, cause),
        redb::Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Error::reading(path, cause),
        redb::Error::Io(cause) if cause.kind() != io::ErrorKind::Unsupported => Error::io(path, "use", cause),
        redb::Error::Io(_) | redb::Error::Unsupported => Error::io(
            path,
            "lock",
            io::Error::other("this file system has no byte-range locks. Open it as exclusive"),
        ),
        busy @ (redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch) => {
            Error::in_file(ErrorKind::Busy, path, format!("{}: {busy}", path.display()))
        }
        other @ (redb::Error::PreviousIo | redb::Error::DatabaseClosed | redb::Error::Backend(_)) => {
            Error::io(path, "use", io::Error::other(other.to_string()))
        }
        damage => Error::corrupt(path, damage),
    }
}

/// What came of one try at a read-only open.
pub(super) enum Attempt {
    Open(Handle),
    NeedsRecovery,
}

impl Opener {
    pub fn path(&self) -> PathBuf {
        self.dir.root.join(CATALOG)
    }

    /// redb may panic on a file that is wrong in a way that no checksum shows.
    pub fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        no_panic(work, |why| Error::corrupt(&self.path(), why))
    }

    fn builder(&self, shared: bool) -> Builder {
        let mut builder = Builder::new();
        builder.set_cache_size(self.cache_bytes);
        builder.set_concurrency_mode(if shared {
            ConcurrencyMode::MultiWriter
        } else {
            ConcurrencyMode::ExclusiveWriter
        });
        builder
    }

    fn file(&self, mode: Mode) -> Result<(Box<dyn StorageBackend>, u64)> {
        let file = self.dir.open(self.path(), mode)?;
        match file.len()? {
            // redb would take this for a new database.
            0 => Err(Error::corrupt(file.path(), "it is empty")),
            len => Ok((file.into_backend(), len)),
        }
    }

    pub fn try_read_only(&self, checked: bool) -> Result<Attempt> {
        let backend = Backend::new(self.file(Mode::Read)?.0);
        let mut builder = self.builder(!self.exclusive);
        builder.set_check_integrity_on_open(checked);
        self.guarded(|| match builder.open_read_only_with_backend(backend) {
            Ok(database) => Ok(Attempt::Open(Handle::ReadOnly(database))),
            Err(redb::DatabaseError::RepairAborted) => Ok(Attempt::NeedsRecovery),
            Err(error) => Err(redb_error(&self.path(), error)),
        })
    }

    pub fn for_reading(&self, wait: Wait<'_>) -> Result<Handle> {
        // A healthy writer that is just opening or closing also looks like a crash, for a moment.
        const TRIES: u32 = 4;
        let mut tries = 0;
        let clean = wait.poll(ANOTHER_MODE, || match unless_busy(self.try_read_only(false))? {
            Some(Attempt::Open(handle)) => Ok(Some(Some(handle))),
            Some(Attempt::NeedsRecovery) => {
                tries += 1;
                Ok((self.exclusive || tries == TRIES || wait.slice().is_zero()).then_some(None))
            }
            None => Ok(None),
        })?;
        match clean {
            Some(handle) if self.read_only || !self.exclusive => Ok(handle),
            other => {
                let recovers = other.is_none();
                drop(other);
                self.for_writing(wait, recovers)
                    .or_else(|error| if cannot_write(&error) { self.recovered() } else { Err(error) })
            }
        }
    }

    pub fn for_writing(&self, wait: Wait<'_>, recovers: bool) -> Result<Handle> {
        wait.poll(ANOTHER_MODE, || {
            let opener = self.clone();
            // The open waits for any write transaction, with no time-out of its own.
            wait.on_thread(ANOTHER_WRITER, move || unless_busy(opener.read_write(recovers)))
        })
    }

    /// Whether the file is shorter than its header says. A crash can leave it so, and so can damage, on which redb's
    /// quick recovery panics. Its full one reports it.
    fn is_short(&self) -> Result<bool> {
        let file = self.dir.open(self.path(), Mode::Read)?;
        let expected = expected_len(&file.read(0, SIZES_END)?);
        Ok(expected.unwrap_or(u64::MAX) > file.len()?)
    }

    fn read_write(&self, recovers: bool) -> Result<Handle> {
        let backend = Backend::new(self.file(Mode::Write)?.0);
        let exposure = backend.exposure.clone();
        let open = || {
            self.builder(!self.exclusive)
                .set_check_integrity_on_open(recovers && self.is_short()?)
                .create_with_backend(backend)
                .map_err(|e| redb_error(&self.path(), e))
        };
        Ok(Handle::ReadWrite(RwLock::new(self.guarded(open)?), exposure))
    }

    fn recovered(&self) -> Result<Handle> {
        let (file, len) = self.file(Mode::Read)?;
        let overlay = Backend::new(Box::new(Overlay::new(file, len)));
        let open = || {
            self.builder(false)
                .set_check_integrity_on_open(self.is_short()?)
                .create_with_backend(overlay)
                .map_err(|e| redb_error(&self.path(), e))
        };
        self.guarded(open).map(Handle::Recovered)
    }
}

fn unless_busy<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Busy => Ok(None),
        result => result.map(Some),
    }
}
