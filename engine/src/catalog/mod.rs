//! The catalog: the only code that knows redb.
//!
//! A transaction here is brief and never spans a scan or user code, since redb cannot reuse pages while an
//! older read transaction lives.

mod backend;
mod create;
mod edit;
mod header;
mod inventory;
mod leaves;
mod open;
mod pages;
mod queries;
mod records;
mod transaction;
mod upgrade;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bergy_format::{FORMAT_VERSION, keys};
use parking_lot::Mutex;
use redb::{CompactionMode, ReadableDatabase, TableDefinition, TransactionError};

use create::make_durable;
pub(crate) use create::{ensure_store, fill_new_store};
pub(crate) use edit::{Edit, RecordId};
pub(crate) use inventory::{Content, Item, Names, walk};
pub(crate) use leaves::{Finding, scan_leaves};
use open::{ANOTHER_WRITER, Attempt, Handle, Opener, Shared, redb_error};
pub(crate) use queries::Entries;
pub(crate) use records::Reader;
use records::Writer;
pub(crate) use transaction::WriteTransaction;

use crate::call::{CallContext, Wait};
use crate::disk::{LockId, Locks, StoreDir};
use crate::log::{Log, LogWriter};
use crate::options::Tuning;
use crate::process::Process;
use crate::{Error, ErrorKind, Options, Result};

/// One table holds every record, since a commit pays for each table that it touches.
const RECORDS: TableDefinition<'_, &[u8], &[u8]> = TableDefinition::new("bergy");

pub(crate) struct Catalog {
    opener: Opener,
    path: PathBuf,
    locks: Arc<Locks>,
    log: Arc<Log>,
    tuning: Tuning,
    timeout: Duration,
    process: Process,
    slot: Mutex<Slot>,
    /// Held to open the file, so that threads do not each open it.
    opening: Mutex<()>,
    /// Held to write.
    writing: Mutex<()>,
}

/// The right to change the catalog.
pub(crate) struct CatalogWriter(Arc<Catalog>);

impl CatalogWriter {
    pub fn write<T>(
        &self,
        wait: Wait<'_>,
        work: impl FnOnce(&mut WriteTransaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.0.write(wait, work)
    }

    pub fn checkpoint(&self, wait: Wait<'_>) -> Result<()> {
        self.0.write(wait, |_| Ok(()))
    }

    pub fn compact(&self) -> Result<()> {
        self.0.compact()
    }

    pub fn close(&self) {
        self.0.close();
    }
}

#[derive(Default)]
struct Slot {
    /// Empty after a failure, which leaves a redb handle useless.
    handle: Option<Arc<Shared>>,
    closed: bool,
}

impl Catalog {
    pub fn open(
        dir: &StoreDir,
        locks: Arc<Locks>,
        log: Arc<Log>,
        options: &Options,
        tuning: Tuning,
    ) -> Result<(Arc<Self>, CatalogWriter)> {
        let opener = Opener {
            dir: dir.clone(),
            exclusive: options.exclusive,
            read_only: options.read_only,
            cache_bytes: (options.memory_limit / 16).min(32 << 20),
        };
        let catalog = Arc::new(Self {
            log,
            tuning,
            path: opener.path(),
            opener,
            locks,
            timeout: options.lock_timeout,
            process: Process::current(),
            slot: Mutex::default(),
            opening: Mutex::default(),
            writing: Mutex::default(),
        });
        match catalog.read(|reader| reader.require::<u32>(keys::FORMAT))? {
            ..=FORMAT_VERSION => Ok((catalog.clone(), CatalogWriter(catalog))),
            newer => Err(Error::newer(&catalog.path, &format!("it has format {newer}"))),
        }
    }

    pub fn path(&self) -> &PathBuf {
        &self.path
    }

    fn current(&self) -> Result<Option<Arc<Shared>>> {
        self.process.check()?;
        let slot = self.slot.lock();
        if slot.closed { Err(Error::invalid("the store is closed")) } else { Ok(slot.handle.clone()) }
    }

    fn install(&self, handle: Handle) -> Arc<Shared> {
        let handle = Arc::new(Shared(handle));
        let mut slot = self.slot.lock();
        let old = if slot.closed { None } else { slot.handle.replace(handle.clone()) };
        drop(slot);
        drop(old);
        handle
    }

    fn discard(&self, handle: &Arc<Shared>) {
        self.slot.lock().handle.take_if(|current| Arc::ptr_eq(current, handle));
    }

    fn for_reading(&self) -> Result<Arc<Shared>> {
        if let Some(handle) = self.current()? {
            // A recovery in memory is right only until a process that can write has recovered the file.
            return match handle.0 {
                Handle::Recovered(_) => match self.opener.try_read_only(false)? {
                    Attempt::Open(newer) => Ok(self.install(newer)),
                    Attempt::NeedsRecovery => Ok(handle),
                },
                _ => Ok(handle),
            };
        }
        let _opening = self.opening.lock();
        match self.current()? {
            Some(handle) => Ok(handle),
            None => Ok(self.install(self.opener.for_reading(CallContext::default().wait(self.timeout))?)),
        }
    }

    fn for_writing(&self, wait: Wait<'_>) -> Result<Arc<Shared>> {
        let _opening = self.opening.lock();
        match self.current()? {
            Some(handle) if matches!(handle.0, Handle::ReadWrite(..)) => return Ok(handle),
            Some(handle) if self.opener.exclusive => self.discard(&handle),
            _ => {}
        }
        Ok(self.install(self.opener.for_writing(wait, false)?))
    }

    /// Runs `work` on the newest commit. It may run again, if the catalog had to be reopened under it.
    pub fn read<T>(&self, mut work: impl FnMut(Reader<'_>) -> Result<T>) -> Result<T> {
        let begin = || {
            let handle = self.for_reading()?;
            let table = self.opener.guarded(|| {
                let transaction = match &handle.0 {
                    Handle::ReadOnly(database) => database.begin_read(),
                    Handle::ReadWrite(database, _) => database.read().begin_read(),
                    Handle::Recovered(database) => database.begin_read(),
                    Handle::Closed => Err(redb::StorageError::DatabaseClosed.into()),
                };
                let transaction = transaction.map_err(|error| redb_error(&self.path, error))?;
                transaction.open_table(RECORDS).map_err(|error| redb_error(&self.path, error))
            });
            Ok((self.watch(&handle, table)?, handle))
        };
        // Another thread's failed commit may have just poisoned the handle.
        let (table, handle) = begin()
            .or_else(|error: Error| if error.kind() == ErrorKind::Io { begin() } else { Err(error) })?;
        let path = &self.path;
        self.watch(
            &handle,
            self.opener.guarded(move || work(Reader { source: &table, path, committed: true })),
        )
    }

    /// Drops a handle on which redb has met a failure, so that the next use reopens the file.
    fn watch<T>(&self, handle: &Arc<Shared>, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if error.file() == Some(&self.path) {
                self.discard(handle);
            }
        })
    }

    /// Runs `work` as the store's one writer, and commits what it changed.
    fn write<T>(
        &self,
        wait: Wait<'_>,
        work: impl FnOnce(&mut WriteTransaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.process.check()?;
        let _writing = loop {
            match self.writing.try_lock_for(wait.slice()) {
                Some(guard) => break guard,
                None => wait.check(ANOTHER_WRITER)?,
            }
        };
        let handle = self.for_writing(wait)?;
        let result = self.opener.guarded(|| {
            let transaction = self.begin_write(&handle, wait)?;
            let table = transaction.open_table(RECORDS).map_err(|error| redb_error(&self.path, error))?;
            let mut writer = Writer::new(table, &self.path);
            // The creator may have died before it could do this.
            if writer.reader().head()?.version.0 == 0 {
                make_durable(&self.opener.dir)?;
            }
            if writer.reader().store()?.is_none() {
                let edit = upgrade::upgrade(writer.reader(), &self.opener.dir)?;
                writer.apply(&edit.steps)?;
            }
            let head = writer.reader().head()?;
            writer.reader().check_features(&head.write_features, "writing")?;
            let log = LogWriter::new(&self.log, &self.opener.dir, &self.tuning, &head);
            let mut writing = WriteTransaction { records: writer, log };
            let outcome = work(&mut writing)?;
            let changed = writing.finish()?;
            match changed {
                true => self.commit(&handle.0, transaction)?,
                false => transaction.abort().map_err(|error| redb_error(&self.path, error))?,
            }
            Ok(outcome)
        });
        self.watch(&handle, result)
    }

    fn begin_write(&self, handle: &Arc<Shared>, wait: Wait<'_>) -> Result<redb::WriteTransaction> {
        let path = self.path.clone();
        let handle = handle.clone();
        let begin = move |block: bool| {
            let Handle::ReadWrite(database, _) = &handle.0 else { return Ok(None) };
            match if block { database.read().begin_write() } else { database.read().try_begin_write() } {
                Err(TransactionError::WouldBlock) => Ok(None),
                result => result.map(Some).map_err(|error| redb_error(&path, error)),
            }
        };
        // Whoever waits holds the queue byte, so that a busy process cannot keep taking the lock ahead of it.
        let at_once = match self.locks.is_held(LockId::Queue)? {
            true => None,
            false => begin(self.opener.exclusive)?,
        };
        let transaction = match at_once {
            Some(transaction) => Some(transaction),
            None => {
                let (locks, opener) = (self.locks.clone(), self.opener.clone());
                wait.on_thread(ANOTHER_WRITER, move || {
                    locks.holding(LockId::Queue, || opener.guarded(|| begin(true)))
                })?
            }
        };
        transaction.ok_or_else(|| Error::invalid("the catalog is not open for writing"))
    }

    fn commit(&self, handle: &Handle, mut transaction: redb::WriteTransaction) -> Result<()> {
        let Handle::ReadWrite(_, exposure) = handle else { return Ok(()) };
        // A shared catalog does this anyway. In one phase, a failed sync leaves pages that only the cache holds,
        // the next open adopts them, and a later power cut ruins the file.
        transaction.set_two_phase_commit(true);
        exposure.reset();
        self.opener.guarded(|| transaction.commit().map_err(|error| redb_error(&self.path, error))).map_err(
            |error| {
                if matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::Corrupt)
                    && !exposure.may_have_committed()
                {
                    return error;
                }
                let message = format!(
                    "it is not known whether the commit took effect: {error}. It is whole or absent. \
                 Look at the history, or repeat it with the same commit key"
                );
                Error::in_file(ErrorKind::OutcomeUnknown, &self.path, message)
            },
        )
    }

    /// Checks every page of the file against its checksum.
    pub fn check_pages(&self) -> Result<()> {
        let handle = self.for_reading()?;
        match &handle.0 {
            Handle::ReadWrite(database, _) if self.opener.exclusive => {
                let _writing = self.writing.lock();
                let check = || match database.write().check_integrity() {
                    Ok(true) | Err(redb::DatabaseError::TransactionInProgress) => Ok(()),
                    Ok(false) => Err(Error::corrupt(&self.path, "some pages failed their checksums")),
                    Err(error) => Err(redb_error(&self.path, error)),
                };
                self.watch(&handle, self.opener.guarded(check))
            }
            _ => self.opener.try_read_only(true).map(drop),
        }
    }

    /// Shrinks the file, unless some process is using it just now.
    fn compact(&self) -> Result<()> {
        let (Some(_writing), Some(handle)) = (self.writing.try_lock(), self.current()?) else {
            return Ok(());
        };
        let Handle::ReadWrite(database, _) = &handle.0 else { return Ok(()) };
        let Some(mut database) = database.try_write() else { return Ok(()) };
        let compact = || {
            // Compaction would wait for a writer, with no time-out.
            match database.try_begin_write() {
                Err(TransactionError::WouldBlock) => return Ok(()),
                idle => drop(idle.map_err(|error| redb_error(&self.path, error))?),
            }
            match database.compact(CompactionMode::Maximum) {
                Err(redb::CompactionError::Storage(error)) => Err(redb_error(&self.path, error)),
                _ => Ok(()),
            }
        };
        self.watch(&handle, self.opener.guarded(compact))
    }

    fn close(&self) {
        let handle = std::mem::replace(&mut *self.slot.lock(), Slot { handle: None, closed: true }).handle;
        if handle.as_ref().is_some_and(|handle| matches!(handle.0, Handle::ReadWrite(..))) {
            // A clean close spares the next open a recovery, which is not worth a long wait.
            let close = move || {
                drop(handle);
                Ok(())
            };
            let _ = CallContext::default()
                .wait(self.timeout.min(Duration::from_secs(5)))
                .on_thread(ANOTHER_WRITER, close);
        }
    }
}
