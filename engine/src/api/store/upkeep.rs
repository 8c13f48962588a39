//! Maintenance and checks, on request.

use std::path::Path;

use bergy_format::Version;

use super::Store;
use crate::admin::{backup, verify};
use crate::maintenance::{compact, disk_usage, expire_all, vacuum};
use crate::{Compacted, DiskUsage, Result, VacuumOptions, Vacuumed, Verified};

impl Store {
    /// Flushes the log, and rewrites each partition as few files with no deleted rows, in the table's sort order.
    /// No version reads any differently. The old files go when their versions expire.
    pub fn compact(&self) -> Result<Compacted> {
        compact(self.committer()?, &self.call, None)
    }

    /// Deletes the rows that have expired, expires versions by the stored retention rules, and removes what nothing needs any more.
    pub fn vacuum(&self) -> Result<Vacuumed> {
        self.vacuum_with(VacuumOptions::new())
    }

    /// [`Self::vacuum`] with another rule, or as a dry run.
    pub fn vacuum_with(&self, options: VacuumOptions) -> Result<Vacuumed> {
        let committer = self.committer()?;
        let expired = if options.is_dry_run() { Ok(()) } else { expire_all(committer, &self.call) };
        let vacuumed = vacuum(committer, &self.call, &options)?;
        // On a full disk the vacuum is what makes room for the deletes.
        expired.or_else(|_| expire_all(committer, &self.call))?;
        Ok(vacuumed)
    }

    /// What the store takes on the disk, and what holds those bytes. It reads the whole catalog.
    pub fn disk_usage(&self) -> Result<DiskUsage> {
        disk_usage(self.versions()?)
    }

    /// Checks every checksum, count and reference of every retained version.
    pub fn verify(&self) -> Result<Verified> {
        verify(self.versions()?, &self.call)
    }

    /// Copies the store, with its history, into a new or empty directory while others write.
    /// It has every branch. Returns main's newest version in the copy.
    pub fn backup(&self, directory: impl AsRef<Path>) -> Result<Version> {
        backup(self.versions()?, &self.call, self.committer()?.wait(&self.call), directory.as_ref())
    }
}
