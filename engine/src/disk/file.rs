//! An open file whose errors carry its name.

use std::io;
use std::path::{Path, PathBuf};

use redb::{BackendError, StorageBackend};

use super::note_sync_site;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct File {
    pub(super) backend: Box<dyn StorageBackend>,
    pub(super) path: PathBuf,
}

pub(crate) fn io_of(error: BackendError) -> io::Error {
    match error {
        BackendError::Io(error) => error,
        BackendError::Unsupported => io::ErrorKind::Unsupported.into(),
        other => io::Error::other(other.to_string()),
    }
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn into_backend(self) -> Box<dyn StorageBackend> {
        self.backend
    }

    pub fn len(&self) -> Result<u64> {
        self.backend.len().map_err(|error| Error::io(&self.path, "measure", io_of(error)))
    }

    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        // A wrong length in a record must not become a huge allocation.
        const SMALL: usize = 1 << 20;
        if len > SMALL && offset.saturating_add(len as u64) > self.len()? {
            return Err(Error::reading(&self.path, io::ErrorKind::UnexpectedEof.into()));
        }
        let mut bytes = vec![0; len];
        self.backend.read(offset, &mut bytes).map_err(|error| Error::reading(&self.path, io_of(error)))?;
        Ok(bytes)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.backend.write(offset, bytes).map_err(|error| Error::io(&self.path, "write", io_of(error)))
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.backend.set_len(len).map_err(|error| Error::io(&self.path, "resize", io_of(error)))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        note_sync_site();
        self.backend.sync_data().map_err(|error| Error::io(&self.path, "sync", io_of(error)))
    }
}
