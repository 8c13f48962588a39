//! Maintenance and checks, on request.

use std::path::Path;
use std::time::Duration;

use bergy_format::Version;

use super::Store;
use crate::admin::{backup, verify};
use crate::api::table::Scope;
use crate::maintenance::{compact, expire_all, vacuum};
use crate::transaction::{Rerun, Session};
use crate::{Commit, Compacted, Error, Result, Table, VacuumOptions, Vacuumed, Verified};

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

impl Table {
    /// Has the store delete the rows whose time in `column`, a date or a timestamp, is older than `age`.
    ///
    /// Age is measured from the clock or from the table's newest time, whichever is earlier. Nulls never expire.
    /// Rows may stay for a tenth of the age longer.
    ///
    /// ```
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Reading { ts: chrono::DateTime<chrono::Utc> }
    /// # let dir = tempfile::tempdir()?;
    /// # let store = bergy::Store::open(dir.path())?;
    /// let readings = store.create_table(bergy::TableDef::of::<Reading>("readings")?)?;
    /// readings.set_expiry("ts", bergy::parse_duration("30d")?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_expiry(&self, column: &str, age: Duration) -> Result<Commit> {
        self.change_expiry(Some((column, age)))
    }

    /// Stops the table's rows from expiring.
    pub fn remove_expiry(&self) -> Result<Commit> {
        self.change_expiry(None)
    }

    fn change_expiry(&self, rule: Option<(&str, Duration)>) -> Result<Commit> {
        let statement = |session: &Session| session.set_expiry(self.id, self.name(), rule);
        match &self.scope {
            Scope::Newest => self.store.single(Rerun::Never, |session| statement(session).map(drop)),
            Scope::Transaction(session) => statement(session),
            Scope::Snapshot(_) => {
                Err(Error::invalid("a snapshot cannot be written. Get the table from the store"))
            }
        }
    }
}
