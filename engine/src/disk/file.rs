//! An open file whose errors carry its name.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Mode, RawFile, Sharing, Status, WHOLE_FILE, note_sync_site};
use crate::{Error, Result};

/// Clones are the same open.
#[derive(Clone, Debug)]
pub(crate) struct File {
    pub raw: Arc<dyn RawFile>,
    pub(super) path: PathBuf,
    pub(super) mode: Mode,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_writable(&self) -> bool {
        self.mode != Mode::Read
    }

    pub fn status(&self) -> Result<Status> {
        self.raw.status().map_err(|error| Error::io(&self.path, "measure", error))
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.status()?.len)
    }

    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        // A wrong length in a record must not become a huge allocation.
        const SMALL: usize = 1 << 20;
        if len > SMALL && offset.saturating_add(len as u64) > self.len()? {
            return Err(Error::reading(&self.path, io::ErrorKind::UnexpectedEof.into()));
        }
        let mut bytes = vec![0; len];
        self.raw.read(offset, &mut bytes).map_err(|error| Error::reading(&self.path, error))?;
        Ok(bytes)
    }

    /// Like [`Self::read`], where the file may rightly end before that.
    pub fn read_if_there(&self, offset: u64, len: usize) -> Result<Option<Vec<u8>>> {
        match self.read(offset, len) {
            Err(error) if error.kind() == crate::ErrorKind::Corrupt => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.raw.write(offset, bytes).map_err(|error| Error::io(&self.path, "write", error))
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.raw.set_len(len).map_err(|error| Error::io(&self.path, "resize", error))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        note_sync_site();
        self.raw.sync_data().map_err(|error| Error::io(&self.path, "sync", error))
    }

    pub fn try_lock(&self, range: Range<u64>, sharing: Sharing) -> Result<bool> {
        self.raw.try_lock(range, sharing).map_err(|error| self.lock_error(error))
    }

    /// A lock on the whole file serves where there are no others.
    pub fn try_lock_or_whole(&self, range: Range<u64>, sharing: Sharing) -> Result<bool> {
        match self.try_lock(range, sharing) {
            Err(error) if error.io_kind() == Some(io::ErrorKind::Unsupported) => {
                self.try_lock(WHOLE_FILE, sharing)
            }
            result => result,
        }
    }

    pub(super) fn is_locked(&self, range: Range<u64>) -> Result<bool> {
        self.raw.is_locked(range).map_err(|error| self.lock_error(error))
    }

    fn lock_error(&self, error: io::Error) -> Error {
        Error::io(&self.path, "lock", error)
    }
}
