//! `delete`, `update` and `drop`.

use bergy::{Commit, Store, Transaction};
use clap::Args;

use crate::arguments::{CommitFlags, Selection, StorePath};
use crate::failure::Result;
use crate::interrupt;
use crate::open::OpenFlags;
use crate::terminal::say;
use crate::wording::{committed, counted};

/// The flag that tries a change out.
#[derive(Args)]
pub struct DryRun {
    /// Say how many rows would change, and change nothing
    #[arg(id = "dry_run", long = "dry-run")]
    pub is_wanted: bool,
}

/// Runs `statement` in a transaction that is never committed, so that it meets every check of the real one.
/// `action` words what it would do.
pub fn try_out(
    store: &Store,
    flags: &CommitFlags,
    statement: impl FnOnce(&Transaction) -> bergy::Result<Commit>,
    action: impl FnOnce(&Commit) -> String,
) -> Result {
    match flags.earlier(store)? {
        Some(commit) => say(format!("dry run: version {} already has this commit key", commit.version)),
        None => say(format!("dry run: would {}; nothing written", action(&statement(&store.begin()?)?))),
    }
    Ok(())
}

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
    dry_run: DryRun,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Delete {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        if self.dry_run.is_wanted {
            let delete = |tx: &Transaction| tx.table(&self.table)?.delete(self.rows.filter());
            return try_out(&store, &self.commit, delete, |it| {
                format!("delete {}", counted(it.rows_deleted, "row"))
            });
        }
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
    dry_run: DryRun,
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
        if self.dry_run.is_wanted {
            let update = |tx: &Transaction| tx.table(&self.table)?.update(assignments, self.rows.filter());
            return try_out(&store, &self.commit, update, |it| {
                format!("update {}", counted(it.rows_added, "row"))
            });
        }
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
