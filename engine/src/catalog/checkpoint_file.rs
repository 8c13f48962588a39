//! The ways to open `catalog.redb`, which holds the last checkpoint. Every commit to it is synced.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use redb::{Builder, ConcurrencyMode};

use super::backend::Backend;
use super::copy_on_write::CopyOnWrite;
use super::database::{Database, Handle, guarded, redb_error};
use super::header::{SIZES_END, expected_len};
use crate::call::Wait;
use crate::disk::{CATALOG, File, Mode, Sharing, StoreDir, cannot_write};
use crate::{Error, ErrorKind, Result};

const ANOTHER_MODE: &str = "a process to close the store: an exclusive open shares it with nobody";

/// Each writer of a shared store locks one of these bytes. redb uses none of them, but an exclusive open locks them all.
const WRITER_BYTES: Range<u64> = 1 << 61..1 << 62;

pub(super) struct CheckpointFile {
    pub dir: StoreDir,
    pub path: PathBuf,
    pub exclusive: bool,
    pub read_only: bool,
    pub cache_bytes: usize,
    pub timeout: Duration,
}

/// The file, open for reading.
#[derive(Clone)]
pub(super) enum Base {
    Open(Arc<Database>),
    /// A crash left it in need of a repair, which was done in memory. That does not keep another process from
    /// repairing the file, and is right only until then.
    RepairedInMemory(Arc<Database>),
}

impl Base {
    pub fn database(&self) -> &Arc<Database> {
        let (Self::Open(database) | Self::RepairedInMemory(database)) = self;
        database
    }
}

enum Attempt {
    Open(Arc<Database>),
    NeedsRepair,
}

impl CheckpointFile {
    pub fn path_in(dir: &StoreDir) -> PathBuf {
        dir.root.join(CATALOG)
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

    fn file(&self, mode: Mode) -> Result<File> {
        let file = self.dir.open(self.path.clone(), mode)?;
        // Only now is it known that the open found the store's own file.
        self.dir.check_catalog()?;
        match file.len()? {
            // redb would take this for a new database.
            0 => Err(Error::corrupt(file.path(), "it is empty")),
            _ => Ok(file),
        }
    }

    /// Waits for nothing and writes nothing. `None` if the file needs a repair.
    pub fn try_read_only(&self, checks_pages: bool) -> Result<Option<Arc<Database>>> {
        let backend = Backend::new(self.file(Mode::Read)?.raw, self.path.clone(), self.timeout);
        let state = backend.state.clone();
        let mut builder = self.builder(!self.exclusive);
        builder.set_check_integrity_on_open(checks_pages);
        guarded(&self.path, || match builder.open_read_only_with_backend(backend) {
            Ok(database) => Ok(Some(Database::new(Handle::ReadOnly(database), self.path.clone(), state))),
            Err(redb::DatabaseError::RepairAborted) => Ok(None),
            Err(error) => Err(redb_error(&self.path, error)),
        })
    }

    fn attempt_read_only(&self, wait: Wait<'_>) -> Result<Attempt> {
        // A healthy writer that is just opening or closing also looks like a crash, for a moment.
        const TRIES: u32 = 4;
        let mut tries = 0;
        wait.poll(ANOTHER_MODE, || {
            let Some(opened) = unless_busy(self.try_read_only(false))? else { return Ok(None) };
            tries += 1;
            let gives_up = self.exclusive || tries == TRIES || wait.slice().is_zero();
            Ok(opened.map(Attempt::Open).or(gives_up.then_some(Attempt::NeedsRepair)))
        })
    }

    /// In exclusive mode the handle is writable, which is what keeps other processes out.
    pub fn for_reading(&self, wait: Wait<'_>) -> Result<Base> {
        let needs_repair = match self.attempt_read_only(wait)? {
            Attempt::Open(database) if self.read_only || !self.exclusive => return Ok(Base::Open(database)),
            attempt => matches!(attempt, Attempt::NeedsRepair),
        };
        if self.read_only {
            return self.repair_in_memory(wait);
        }
        let patience = if self.exclusive { self.timeout } else { Duration::ZERO };
        match self.for_writing(wait, patience, needs_repair) {
            Ok(database) if self.exclusive => Ok(Base::Open(database)),
            Ok(repaired) => {
                let reopened = self.try_read_only(false)?;
                Ok(Base::Open(reopened.unwrap_or(repaired)))
            }
            Err(error) if cannot_write(&error) => self.repair_in_memory(wait),
            // A writer is slow or stopped as it opens or closes the file, and no reader waits for a writer.
            Err(error) if error.is_time_out() && !self.exclusive => self.repair_in_memory(wait),
            Err(error) => Err(error),
        }
    }

    /// Keeps out exclusive readers, whose pins no writer could see, until the file is dropped. redb does that only
    /// while the checkpoint is open for writing.
    pub fn lock_as_writer(&self, wait: Wait<'_>) -> Result<File> {
        let file = self.file(Mode::Write)?;
        wait.poll(ANOTHER_MODE, || {
            let byte = WRITER_BYTES.start + self.dir.disk.random() % (WRITER_BYTES.end - WRITER_BYTES.start);
            Ok(file.try_lock(byte..byte + 1, Sharing::Exclusive)?.then_some(()))
        })?;
        Ok(file)
    }

    /// `patience` bounds each wait for redb's own locks.
    pub fn for_writing(
        &self,
        wait: Wait<'_>,
        patience: Duration,
        needs_repair: bool,
    ) -> Result<Arc<Database>> {
        wait.poll(ANOTHER_MODE, || {
            let backend = Backend::new(self.file(Mode::Write)?.raw, self.path.clone(), patience);
            unless_busy(self.read_write(backend, !self.exclusive, needs_repair))
        })
    }

    fn read_write(&self, backend: Backend, shared: bool, needs_repair: bool) -> Result<Arc<Database>> {
        let state = backend.state.clone();
        let mut builder = self.builder(shared);
        builder.set_check_integrity_on_open(needs_repair && self.is_short()?);
        let open = || builder.create_with_backend(backend).map_err(|error| redb_error(&self.path, error));
        let handle = Handle::ReadWrite(RwLock::new(guarded(&self.path, open)?));
        Ok(Database::new(handle, self.path.clone(), state))
    }

    /// Whether the file is shorter than its header says. A crash can leave it so, and so can damage, on which redb's
    /// quick repair panics. Its full one reports it.
    fn is_short(&self) -> Result<bool> {
        let file = self.file(Mode::Read)?;
        let expected = expected_len(&file.read(0, SIZES_END)?);
        Ok(expected.unwrap_or(u64::MAX) > file.len()?)
    }

    fn repair_in_memory(&self, wait: Wait<'_>) -> Result<Base> {
        let file = self.file(Mode::Read)?;
        // redb locks only the copy, so this keeps writers out in its place.
        if self.exclusive {
            wait.poll(ANOTHER_MODE, || {
                Ok(file.try_lock_or_whole(WRITER_BYTES, Sharing::Shared)?.then_some(()))
            })?;
        }
        let copy = Arc::new(CopyOnWrite::new(file.raw.clone(), file.len()?));
        self.read_write(Backend::new(copy, self.path.clone(), self.timeout), false, true)
            .map(Base::RepairedInMemory)
    }
}

/// `None` if another process has the file open in a mode that shuts this one out. A wait that ran out is an error.
fn unless_busy<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Busy && !error.is_time_out() => Ok(None),
        result => result.map(Some),
    }
}
