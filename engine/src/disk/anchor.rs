//! Noticing that a store has been moved, removed or replaced under an open handle.
//!
//! A handle reaches most files by their paths. It may commit or remove a file only while those paths still lead to
//! the store that it opened.

use std::path::Path;

use super::{File, StoreDir};
use crate::{Error, ErrorKind, Result};

/// The error for a file that is not the one that this handle knew.
pub(crate) fn changed_error(path: &Path) -> Error {
    let message = format!(
        "{} was moved, removed or replaced while the store was open. Open the store again",
        path.display()
    );
    Error::in_file(ErrorKind::Io, path, message)
}

/// A file that stays open, so that no other can get its id.
#[derive(Debug)]
pub(super) struct Anchor {
    file: File,
    id: (u64, u64),
}

impl StoreDir {
    /// From now on, the file at this path must stay the same one.
    pub fn anchor(&self, file: File) -> Result<()> {
        let id = file.status()?.id;
        self.anchors.write().push(Anchor { file, id });
        Ok(())
    }

    pub fn release_anchors(&self) {
        self.anchors.write().clear();
    }

    /// Fails unless the path still leads to the file with this id.
    pub fn check_same(&self, path: &Path, id: (u64, u64)) -> Result<()> {
        match self.status(path)? {
            Some(status) if status.id == id => Ok(()),
            _ => Err(changed_error(path)),
        }
    }

    /// Fails unless the catalog and the lock file are those that the handle opened.
    pub fn check_anchors(&self) -> Result<()> {
        self.anchors.read().iter().try_for_each(|anchor| self.check_same(anchor.file.path(), anchor.id))
    }

    /// The same for the catalog alone, which is enough to read.
    pub fn check_catalog(&self) -> Result<()> {
        let anchors = self.anchors.read();
        let mut catalog = anchors.iter().filter(|anchor| anchor.file.path().ends_with(super::CATALOG));
        catalog.try_for_each(|anchor| self.check_same(anchor.file.path(), anchor.id))
    }
}
