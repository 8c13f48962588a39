//! The catalog: the only code that knows redb and the layout of keys.
//!
//! Its records lie in two databases. `catalog.redb` holds the last checkpoint, and `recent.redb` all that changed
//! since. A commit makes its edit durable in the log, and then publishes it in `recent.redb` with no sync.
//!
//! A transaction here is brief and never spans a scan or user code, since redb cannot reuse pages while an
//! older read transaction lives.

mod backend;
mod checkpoint;
mod checkpoint_file;
mod copy_on_write;
mod create;
mod database;
mod edit;
mod header;
mod inventory;
mod layers;
mod leaves;
mod membership;
mod mirror;
mod pages;
mod queries;
mod reading;
mod recent;
mod records;
mod transaction;
mod upgrade;
mod write_lock;
mod writing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bergy_format::edit::LogPosition;
use bergy_format::{FORMAT_VERSION, keys};
use parking_lot::{Mutex, MutexGuard};

use checkpoint_file::{Base, CheckpointFile};
pub(crate) use create::{check_unused, discard_unfinished, ensure_store, fill_new_store, make_durable};
use database::Database;
pub(crate) use edit::{Edit, RecordId};
pub(crate) use inventory::{Content, Item, Names, walk};
pub(crate) use leaves::{Finding, salvage};
use membership::Membership;
pub(crate) use queries::{Entries, StoredEntry};
use reading::Replayed;
use recent::{FileId, RecentFile};
pub(crate) use records::Reader;
pub(crate) use transaction::WriteTransaction;
use write_lock::WriterState;
pub(crate) use writing::CatalogWriter;

use crate::call::CallContext;
use crate::disk::{Locks, Mode, Stamp, StoreDir};
use crate::options::Tuning;
use crate::process::Process;
use crate::{Error, Options, Result};

pub(crate) struct Catalog {
    dir: StoreDir,
    locks: Arc<Locks>,
    checkpoint_file: CheckpointFile,
    recent_file: RecentFile,
    tuning: Tuning,
    timeout: Duration,
    process: Process,
    state: Mutex<State>,
    /// Held to open the checkpoint file, so that threads do not each open it.
    opening: Mutex<()>,
    /// Held to write.
    writer: Mutex<WriterState>,
}

/// What is open. A failure leaves a redb handle useless, so it is taken out, and the next use opens the file again.
#[derive(Default)]
struct State {
    base: Option<Base>,
    /// The checkpoint file as it was when that was opened, or last wrote it.
    base_stamp: Option<Stamp>,
    /// `recent.redb`, open for reading.
    followed: Option<(FileId, Arc<Database>)>,
    replayed: Option<Arc<Replayed>>,
    /// Present from this handle's first write on.
    membership: Option<Arc<Membership>>,
    /// The furthest that this handle has seen the log reach.
    seen: Option<LogPosition>,
    /// The weight of the log below which no checkpoint is tried again after a commit.
    next_checkpoint: u64,
    is_closed: bool,
}

impl Catalog {
    pub fn open(
        dir: &StoreDir,
        locks: Arc<Locks>,
        options: &Options,
        tuning: Tuning,
    ) -> Result<(Arc<Self>, CatalogWriter)> {
        let path = CheckpointFile::path_in(dir);
        dir.anchor(dir.open(path.clone(), Mode::Read)?)?;
        let cache_bytes = (options.memory_limit / 16).min(32 << 20);
        let timeout = options.lock_timeout;
        let catalog = Arc::new(Self {
            dir: dir.clone(),
            checkpoint_file: CheckpointFile {
                dir: dir.clone(),
                path,
                exclusive: options.exclusive,
                read_only: options.read_only,
                cache_bytes,
                timeout,
            },
            recent_file: RecentFile {
                dir: dir.clone(),
                path: RecentFile::path_in(dir),
                locks: locks.clone(),
                cache_bytes: cache_bytes / 4,
                timeout,
            },
            locks,
            tuning,
            timeout,
            process: Process::current(),
            state: Mutex::default(),
            opening: Mutex::default(),
            writer: Mutex::new(WriterState::new()),
        });
        // The checkpoint says this first, since a newer format may keep its log in another way.
        let base = catalog.base()?.database().begin_read()?;
        let format = database::guarded(catalog.path(), || base.reader().require::<u32>(keys::FORMAT))?;
        drop(base);
        if format > FORMAT_VERSION {
            return Err(Error::newer(catalog.path(), &format!("it has format {format}")));
        }
        catalog.read(|reader| reader.head())?;
        Ok((catalog.clone(), CatalogWriter(catalog)))
    }

    pub fn path(&self) -> &PathBuf {
        &self.checkpoint_file.path
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.is_closed { Err(Error::invalid("the store is closed")) } else { Ok(state) }
    }

    /// The checkpoint file, open for reading.
    fn base(&self) -> Result<Base> {
        if let Some(base @ Base::Open(_)) = self.state()?.base.clone() {
            return Ok(base);
        }
        let _opening = self.opening.lock();
        let known = self.state()?.base.clone();
        let base = match known {
            Some(Base::RepairedInMemory(old)) if !self.checkpoint_file.exclusive => {
                self.checkpoint_file.try_read_only(false)?.map_or(Base::RepairedInMemory(old), Base::Open)
            }
            Some(base) => return Ok(base),
            None => self.checkpoint_file.for_reading(CallContext::of_this_thread().wait(self.timeout))?,
        };
        self.note_base_stamp()?;
        self.state()?.base = Some(base.clone());
        Ok(base)
    }

    fn note_base_stamp(&self) -> Result<()> {
        let stamp = self.dir.stamp(self.path())?;
        self.state()?.base_stamp = stamp;
        Ok(())
    }

    /// Makes a writer read the checkpoint file afresh if another has written to it. redb notices only the commits of
    /// its own kind, and would go on from its cache if a backup had been copied over the file.
    fn reopen_base_if_written(&self) -> Result<()> {
        let stamp = self.dir.stamp(self.path())?;
        let state = self.state()?;
        if state.base_stamp != stamp {
            let writable = state.base.iter().map(Base::database).filter(|database| database.is_writable());
            writable.for_each(|database| database.backend.abandon());
            self.forget_handles(state);
        }
        Ok(())
    }

    /// Drops the handles that a failure may have spoilt, and says whether it was one of theirs.
    fn forget_failed(&self, error: &Error) -> bool {
        let is_own = [self.path(), &self.recent_file.path].iter().any(|path| error.file() == Some(path));
        if is_own {
            self.forget_handles(self.state.lock());
        }
        is_own
    }

    fn forget_handles(&self, mut state: MutexGuard<'_, State>) {
        // With the checkpoint file closed, other processes can commit, which exclusive mode must then read.
        let membership = state.membership.take_if(|_| self.checkpoint_file.exclusive);
        let handles = (membership, state.followed.take(), state.replayed.take(), state.base.take());
        // Closing a file can take a while.
        drop(state);
        drop(handles);
    }

    /// Checks every page of the checkpoint file against its checksum.
    pub fn check_pages(&self, call: &CallContext) -> Result<()> {
        let result = match self.base()? {
            Base::Open(database) if self.checkpoint_file.exclusive && database.is_writable() => {
                let _writing = self.lock_against_threads(call.wait(self.timeout))?;
                database.check_pages().and_then(|()| self.note_base_stamp())
            }
            _ => self.checkpoint_file.try_read_only(true).map(drop),
        };
        result.inspect_err(|error| _ = self.forget_failed(error))
    }
}
