//! `history`, `restore` and `tag`.

use bergy::{At, Commit, ErrorKind, HistoryEntry, Store, Transaction};
use clap::Args;
use serde_json::{Value, json};

use super::change::{DryRun, try_out};
use crate::arguments::{CommitFlags, StorePath};
use crate::failure::Result;
use crate::open::OpenFlags;
use crate::output::OutputFlags;
use crate::output::report::{self, NUMBER, TEXT};
use crate::terminal::say;
use crate::wording::{committed, row_changes};

/// List commits, newest first, with a row for each table that one changed
#[derive(Args)]
#[command(after_help = "Example:\n  bergy history plant readings --limit 5")]
pub struct History {
    #[command(flatten)]
    store: StorePath,
    /// Only the commits of this table, which may have been dropped
    table: Option<String>,
    /// At most N commits
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show maintenance too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: OutputFlags,
}

type Entries = Box<dyn Iterator<Item = bergy::Result<HistoryEntry>>>;

impl History {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        let entries: Entries = match self.table {
            Some(table) => history_of(&store, table)?,
            None => Box::new(store.history()?),
        };
        let rows = entries
            .filter(|entry| self.all || !entry.as_ref().is_ok_and(HistoryEntry::is_maintenance))
            .take(self.limit.unwrap_or(usize::MAX))
            .flat_map(|entry| match entry {
                Ok(entry) => rows_of(&entry).map(Ok).collect(),
                Err(error) => vec![Err(error.into())],
            });
        let columns = [
            ("version", NUMBER),
            ("time", report::time()),
            ("table", TEXT),
            ("operation", TEXT),
            ("rows_added", NUMBER),
            ("rows_deleted", NUMBER),
            ("message", TEXT),
            ("commit_key", TEXT),
        ];
        output.report(&columns, rows)
    }
}

/// Whoever wants a dropped table back needs its history, which only the store's still has.
fn history_of(store: &Store, name: String) -> bergy::Result<Entries> {
    let missing = match store.table(&name) {
        Ok(table) => return Ok(Box::new(table.history()?)),
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        Err(error) => return Err(error),
    };
    let narrow = move |mut entry: HistoryEntry| {
        entry.changes.retain(|change| change.table == name);
        (!entry.changes.is_empty()).then_some(entry)
    };
    let mut entries = store.history()?.filter_map(move |entry| entry.map(&narrow).transpose()).peekable();
    if entries.peek().is_some() { Ok(Box::new(entries)) } else { Err(missing) }
}

fn rows_of(entry: &HistoryEntry) -> impl Iterator<Item = Value> {
    entry.changes.iter().map(|change| {
        json!({
            "version": entry.version.0,
            "time": report::microseconds(entry.time),
            "table": change.table,
            "operation": change.operation.to_string(),
            "rows_added": change.rows_added,
            "rows_deleted": change.rows_deleted,
            "message": entry.message,
            "commit_key": entry.commit_key,
        })
    })
}

/// Make an earlier state of a table, or of the whole store, current again, as a new commit
#[derive(Args)]
#[command(after_help = "Example:\n  bergy restore plant readings --to 1")]
pub struct Restore {
    #[command(flatten)]
    store: StorePath,
    /// The table, which may have been dropped
    #[arg(required_unless_present = "all")]
    table: Option<String>,
    /// Restore every table, and drop those made since
    #[arg(long, conflicts_with = "table")]
    all: bool,
    /// The state to go back to
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    to: String,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Restore {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        let to = self.to.as_str();
        let what = self.table.as_ref().map_or("every table".to_owned(), |table| format!("{table:?}"));
        let outcome = |commit: &Commit| format!("{what} to {to}: {}", row_changes(commit));
        if self.dry_run.is_wanted {
            let restore = |tx: &Transaction| match &self.table {
                Some(table) => tx.restore_table(table, to),
                None => tx.restore(to),
            };
            return try_out(&store, &self.commit, restore, |commit| format!("restore {}", outcome(commit)));
        }
        let commit = match &self.table {
            Some(table) => store.restore_table(table, to)?,
            None => store.restore(to)?,
        };
        say(committed(&commit, &format!("restored {}", outcome(&commit))));
        Ok(())
    }
}

/// Name a version and keep it from expiring, or list the tags
#[derive(Args)]
#[command(after_help = "Example:\n  bergy tag plant audited --at 1\n  bergy tag plant")]
pub struct Tag {
    #[command(flatten)]
    store: StorePath,
    /// The tag, which cannot start with a digit [default: list the tags]
    #[arg(conflicts_with = "OutputFlags")]
    name: Option<String>,
    /// The version to name [default: the newest]
    #[arg(long, value_name = "VERSION|TAG|TIME", requires = "name")]
    at: Option<String>,
    /// Move the tag if it exists
    #[arg(long, requires = "name")]
    replace: bool,
    /// Delete the tag
    #[arg(long, requires = "name", conflicts_with_all = ["at", "replace"])]
    delete: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Tag {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        let Some(name) = self.name else {
            let rows = store.tags()?.into_iter().map(|(name, at)| Ok(json!({"name": name, "version": at.0})));
            return output.report(&[("name", TEXT), ("version", NUMBER)], rows);
        };
        if self.delete {
            store.delete_tag(&name)?;
            say(format!("deleted the tag {name:?}"));
        } else {
            let at = self.at.map(At::from);
            let version = if self.replace { store.replace_tag(&name, at)? } else { store.tag(&name, at)? };
            say(format!("tagged version {version} as {name:?}"));
        }
        Ok(())
    }
}
