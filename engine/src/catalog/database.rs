//! An open redb database, whose errors and panics become the store's errors.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use redb::{
    CompactionMode, ReadOnlyDatabase, ReadOnlyTable, ReadableDatabase, TableDefinition, WriteTransaction,
};

use super::backend::BackendState;
use crate::error::no_panic;
use crate::{Error, ErrorKind, Result};

pub(super) type Bytes = &'static [u8];

/// One table holds every record, since a commit pays for each table that it touches.
pub(super) const RECORDS: TableDefinition<'_, &[u8], &[u8]> = TableDefinition::new("bergy");

pub(super) enum Handle {
    ReadOnly(ReadOnlyDatabase),
    /// The lock is taken for writing only to compact or check the file.
    ReadWrite(RwLock<redb::Database>),
    /// Only while it is being dropped.
    Closed,
}

pub(super) struct Database {
    handle: Handle,
    pub path: PathBuf,
    pub backend: Arc<BackendState>,
}

/// The records of one commit of a database.
pub(super) struct ReadTable {
    pub table: ReadOnlyTable<Bytes, Bytes>,
    /// Last, since the table is of no use once this is closed.
    pub database: Arc<Database>,
}

/// Sorts redb's errors into the store's kinds.
pub(super) fn redb_error(path: &Path, error: impl Into<redb::Error>) -> Error {
    match error.into() {
        redb::Error::Io(cause) if cause.kind() != io::ErrorKind::Unsupported => {
            match cause.downcast::<Error>() {
                Ok(own) => own,
                Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Error::corrupt(path, cause),
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Error::reading(path, cause),
                Err(cause) => Error::io(path, "use", cause),
            }
        }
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

/// redb may panic on a file that is wrong in a way that no checksum shows.
pub(super) fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    no_panic(work, |why| Error::corrupt(path, why))
}

impl Database {
    pub fn new(handle: Handle, path: PathBuf, backend: Arc<BackendState>) -> Arc<Self> {
        Arc::new(Self { handle, path, backend })
    }

    pub fn error(&self, error: impl Into<redb::Error>) -> Error {
        redb_error(&self.path, error)
    }

    pub fn is_writable(&self) -> bool {
        matches!(self.handle, Handle::ReadWrite(_))
    }

    fn writable(&self) -> Result<&RwLock<redb::Database>> {
        match &self.handle {
            Handle::ReadWrite(database) => Ok(database),
            _ => Err(Error::internal("the catalog is not open for writing")),
        }
    }

    pub fn begin_read(self: &Arc<Self>) -> Result<ReadTable> {
        guarded(&self.path, || {
            let transaction = match &self.handle {
                Handle::ReadOnly(database) => database.begin_read(),
                _ => self.writable()?.read().begin_read(),
            };
            let transaction = transaction.map_err(|error| self.error(error))?;
            let table = transaction.open_table(RECORDS).map_err(|error| self.error(error))?;
            Ok(ReadTable { table, database: self.clone() })
        })
    }

    pub fn begin_write(&self) -> Result<WriteTransaction> {
        guarded(&self.path, || self.writable()?.read().begin_write().map_err(|error| self.error(error)))
    }

    pub fn commit(&self, transaction: WriteTransaction) -> Result<()> {
        self.backend.begin_commit();
        guarded(&self.path, || transaction.commit().map_err(|error| self.error(error)))
    }

    /// Checks every page of a writable database, unless it is in use just now.
    pub fn check_pages(&self) -> Result<()> {
        guarded(&self.path, || match self.writable()?.write().check_integrity() {
            Ok(true) | Err(redb::DatabaseError::TransactionInProgress) => Ok(()),
            Ok(false) => Err(Error::corrupt(&self.path, "some pages failed their checksums")),
            Err(error) => Err(self.error(error)),
        })
    }

    /// Shrinks the file, unless some thread or process is reading it just now.
    pub fn compact(&self) -> Result<()> {
        let Some(mut database) = self.writable()?.try_write() else { return Ok(()) };
        guarded(&self.path, || match database.compact(CompactionMode::Maximum) {
            Err(redb::CompactionError::Storage(error)) => Err(self.error(error)),
            _ => Ok(()),
        })
    }
}

impl Drop for Database {
    /// redb writes to the file as it closes, and may panic there if the file is damaged.
    fn drop(&mut self) {
        let handle = std::mem::replace(&mut self.handle, Handle::Closed);
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || drop(handle)));
    }
}
