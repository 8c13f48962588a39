//! Setting when a table's rows expire.

use std::time::Duration;

use super::Table;
use crate::transaction::Rerun;
use crate::{Commit, Result};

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
        self.write(Rerun::Never, |session| session.set_expiry(self.id, self.name(), Some((column, age))))
    }

    /// Stops the table's rows from expiring.
    pub fn remove_expiry(&self) -> Result<Commit> {
        self.write(Rerun::Never, |session| session.set_expiry(self.id, self.name(), None))
    }
}
