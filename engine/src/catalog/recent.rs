//! `recent.redb`: the records that changed since the last checkpoint. Its commits publish, and are never synced.
//!
//! The page cache carries them to other processes. A power cut may leave the file in any state, so it counts only
//! while a live writer holds its lock, [`LockId::Recent`]. Otherwise the log has the same edits.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use redb::backends::InMemoryBackend;
use redb::{Builder, ConcurrencyMode};

use super::backend::Backend;
use super::database::{Database, Handle, guarded, redb_error};
use super::records::Writer;
use crate::Result;
use crate::disk::{File, LockId, Locks, Mode, RECENT, StoreDir};
use crate::log::Replay;

/// Tells one `recent.redb` from the next.
pub(super) type FileId = (u64, u64);

pub(super) fn lock_of((_, number): FileId) -> LockId {
    LockId::Recent(number)
}

pub(super) struct RecentFile {
    pub dir: StoreDir,
    pub path: PathBuf,
    pub locks: Arc<Locks>,
    pub cache_bytes: usize,
    pub timeout: Duration,
}

impl RecentFile {
    pub fn path_in(dir: &StoreDir) -> PathBuf {
        dir.root.join(RECENT)
    }

    /// The file that is there now, if a live writer vouches for it.
    pub fn live(&self) -> Result<Option<FileId>> {
        let Some(status) = self.dir.status(&self.path)? else { return Ok(None) };
        Ok(self.locks.is_held(lock_of(status.id))?.then_some(status.id))
    }

    fn builder(&self) -> Builder {
        let mut builder = Builder::new();
        builder.set_cache_size(self.cache_bytes);
        builder
    }

    fn backend(&self, file: File) -> Backend {
        Backend::new(file.raw, self.path.clone(), self.timeout).without_syncs()
    }

    /// `None` if the name has gone to another file.
    pub fn open(&self, id: FileId, mode: Mode) -> Result<Option<File>> {
        let Some(file) = self.dir.open_if_there(self.path.clone(), mode)? else { return Ok(None) };
        Ok((file.status()?.id == id).then_some(file))
    }

    /// `None` if its writers have just gone.
    pub fn for_reading(&self, id: FileId) -> Result<Option<Arc<Database>>> {
        let Some(file) = self.open(id, Mode::Read)? else { return Ok(None) };
        let backend = self.backend(file);
        let state = backend.state.clone();
        let mut builder = self.builder();
        builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
        guarded(&self.path, || match builder.open_read_only_with_backend(backend) {
            Ok(database) => Ok(Some(Database::new(Handle::ReadOnly(database), self.path.clone(), state))),
            Err(redb::DatabaseError::RepairAborted) => Ok(None),
            Err(error) => Err(redb_error(&self.path, error)),
        })
    }

    /// An empty file becomes a new database.
    pub fn for_writing(&self, file: File) -> Result<Arc<Database>> {
        let backend = self.backend(file);
        let state = backend.state.clone();
        let mut builder = self.builder();
        builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
        let open = || builder.create_with_backend(backend).map_err(|error| redb_error(&self.path, error));
        let handle = Handle::ReadWrite(RwLock::new(guarded(&self.path, open)?));
        Ok(Database::new(handle, self.path.clone(), state))
    }

    /// One that no other process sees: for exclusive mode, and for a handle that recovers without writing.
    pub fn in_memory(&self) -> Result<Arc<Database>> {
        let database = self.builder().create_with_backend(InMemoryBackend::new());
        let handle = Handle::ReadWrite(RwLock::new(database.map_err(|error| redb_error(&self.path, error))?));
        Ok(Database::new(handle, self.path.clone(), Arc::default()))
    }
}

/// Fills a new database with the edits that follow the checkpoint in `base`.
pub(super) fn apply_replay(
    recent: &Database,
    base: &super::database::ReadTable,
    replay: &Replay,
) -> Result<()> {
    let transaction = recent.begin_write()?;
    guarded(&base.database.path, || {
        let mut writer = Writer::over(&transaction, recent, base)?;
        replay.edits.iter().try_for_each(|edit| writer.apply(&edit.steps))?;
        if replay.edits.is_empty() { Ok(()) } else { writer.set_position(&replay.end) }
    })?;
    recent.commit(transaction)
}
