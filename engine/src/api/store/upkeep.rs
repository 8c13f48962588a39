//! Maintenance and checks, on request.

use std::path::Path;

use bergy_format::Version;

use super::Store;
use crate::admin::{backup, verify};
use crate::maintenance::{compact, vacuum};
use crate::{Compacted, Result, VacuumOptions, Vacuumed, Verified};

impl Store {
    /// Flushes the log, and rewrites each partition as few files with no deleted rows, in the table's sort order.
    /// No version reads any differently. The old files go when their versions expire.
    pub fn compact(&self) -> Result<Compacted> {
        compact(self.committer()?, &self.call, None)
    }

    /// Expires versions by the stored retention rule, and removes what nothing needs any more.
    pub fn vacuum(&self) -> Result<Vacuumed> {
        self.vacuum_with(VacuumOptions::new())
    }

    /// [`Self::vacuum`] with another rule, or as a dry run.
    pub fn vacuum_with(&self, options: VacuumOptions) -> Result<Vacuumed> {
        vacuum(self.committer()?, &self.call, &options)
    }

    /// Checks every checksum, count and reference of every retained version.
    pub fn verify(&self) -> Result<Verified> {
        verify(self.versions()?, &self.call)
    }

    /// Copies the store, with its history, into a new or empty directory while others write.
    /// Returns the newest version in the copy.
    pub fn backup(&self, directory: impl AsRef<Path>) -> Result<Version> {
        backup(self.versions()?, &self.call, self.committer()?.wait(&self.call), directory.as_ref())
    }
}
