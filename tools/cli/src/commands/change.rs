//! `delete`, `update` and `drop`.

use clap::Args;

use crate::arguments::{CommitFlags, Selection, StorePath};
use crate::failure::Result;
use crate::interrupt;
use crate::open::OpenFlags;
use crate::terminal::say;
use crate::wording::{committed, counted};

/// Delete rows
#[derive(Args)]
#[command(after_help = "Example:\n  bergy delete plant readings --where \"value < 0\" -m \"faulty sensor\"")]
pub struct Delete {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    #[command(flatten)]
    rows: Selection,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Delete {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        let commit = store.table(&self.table)?.delete(self.rows.filter())?;
        say(committed(&commit, &format!("deleted {}", counted(commit.rows_deleted, "row"))));
        Ok(())
    }
}

/// Change values in rows
#[derive(Args)]
#[command(after_help = "Example:
  bergy update plant readings --set \"value = value + 0.5\" --where \"sensor = 's1'\"")]
pub struct Update {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// A column and the SQL expression for its new value (repeatable)
    #[arg(long, value_name = "COL = EXPR", required = true)]
    set: Vec<String>,
    #[command(flatten)]
    rows: Selection,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Update {
    pub fn run(self, open: &OpenFlags) -> Result {
        let assignments = self.set.iter().map(|text| bergy::parse_assignment(text));
        let assignments = assignments.collect::<bergy::Result<Vec<_>>>()?;
        let store = self.commit.apply(&open.open(&self.store)?);
        // An update stages files, which Ctrl-C should not leave behind.
        interrupt::catch();
        let commit = store.table(&self.table)?.update(assignments, self.rows.filter())?;
        say(committed(&commit, &format!("updated {}", counted(commit.rows_added, "row"))));
        Ok(())
    }
}

/// Drop a table. `restore` brings it back for as long as its versions are retained
#[derive(Args)]
#[command(after_help = "Example:\n  bergy drop plant readings")]
pub struct DropTable {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    #[command(flatten)]
    commit: CommitFlags,
}

impl DropTable {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        let commit = store.drop_table(&self.table)?;
        say(committed(&commit, &format!("dropped {:?}", self.table)));
        Ok(())
    }
}
