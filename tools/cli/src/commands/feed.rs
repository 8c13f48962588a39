//! `changes` and `cursor`.

use bergy::{Cursor, ErrorKind, Table, Version};
use clap::Args;
use serde_json::json;

use crate::arguments::{StorePath, names};
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::output::report::{NUMBER, TEXT};
use crate::output::{OutputFlags, print};
use crate::terminal::say;

/// Print the rows inserted and deleted between two versions, in commit order
#[derive(Args)]
#[command(after_help = "Example:
  bergy changes plant readings --from 1 --format jsonl
  bergy cursor plant readings uplink
  bergy changes plant readings --cursor uplink --advance --where \"_change_type = 'insert'\"")]
pub struct Changes {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// Start after this version
    #[arg(long, value_name = "VERSION|TAG|TIME", default_value = "0")]
    from: String,
    /// Start after this cursor, which `bergy cursor` makes
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    cursor: Option<String>,
    /// Move the cursor to the end, once every row has been written out
    #[arg(long, requires = "cursor")]
    advance: bool,
    /// End with this version [default: the newest]
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    to: Option<String>,
    /// Only these columns, in this order
    #[arg(long, value_name = "COLS")]
    columns: Vec<String>,
    /// Only the rows that match this SQL condition, which may name _change_type and _commit_version
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Changes {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        let end = match &self.to {
            Some(to) => store.snapshot_at(to.as_str())?,
            None => store.snapshot()?,
        };
        let cursor =
            self.cursor.as_ref().map(|name| existing(&store.table(&self.table)?, name)).transpose()?;
        if self.advance && store.is_read_only() {
            return Err(Failure::Error(
                "--advance writes to the store, so it cannot go with --read-only".into(),
            ));
        }
        let mut feed = match &cursor {
            Some(cursor) => cursor.changes().until(end.version()),
            None => store.table_at(&self.table, end.version())?.feed(self.from),
        };
        if !self.columns.is_empty() {
            feed = feed.select(names(&self.columns));
        }
        if let Some(filter) = self.filter {
            feed = feed.filter(filter);
        }
        let batches = feed.run().map_err(|error| match (error.kind(), &cursor) {
            (ErrorKind::Expired, None) => {
                Failure::Error(format!("{error}. --from sets where the changes start"))
            }
            (ErrorKind::Expired, Some(_)) => {
                Failure::Error(format!("{error}: `bergy cursor --to` does that"))
            }
            _ => error.into(),
        })?;
        match (output.rows(batches.schema(), batches), cursor.filter(|_| self.advance)) {
            (Ok(_), Some(cursor)) => Ok(cursor.advance(end.version())?),
            (Err(Failure::ClosedPipe), Some(_)) => Err(Failure::Error(
                "the reader of the output stopped early, so the cursor was not moved".into(),
            )),
            (written, _) => written.map(drop),
        }
    }
}

/// A mistyped name must not make a cursor, which would hold history for ever.
fn existing(table: &Table, name: &str) -> Result<Cursor> {
    if table.cursors()?.iter().all(|(known, _)| known != name) {
        let table = table.name();
        return Err(Failure::Error(format!(
            "table {table:?} has no cursor {name:?}. Make it with `bergy cursor STORE TABLE NAME`"
        )));
    }
    Ok(table.cursor(name)?)
}

/// List a table's cursors, or make, move or delete one. A cursor keeps every later change readable
#[derive(Args)]
#[command(after_help = "Example:
  bergy cursor plant readings archive
  bergy cursor plant readings
  bergy cursor plant readings archive --delete")]
pub struct Cursors {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// Print this cursor's version. If it is new, it is made at the newest
    #[arg(conflicts_with = "OutputFlags")]
    name: Option<String>,
    /// Move it forward to this version
    #[arg(long, value_name = "VERSION", requires = "name")]
    to: Option<u64>,
    /// Remove it, so that what it holds can expire
    #[arg(long, requires = "name", conflicts_with = "to")]
    delete: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Cursors {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        let table = store.table(&self.table)?;
        let Some(name) = self.name else {
            let rows = table
                .cursors()?
                .into_iter()
                .map(|(name, version)| Ok(json!({"name": name, "version": version.0})));
            return output.report(&[("name", TEXT), ("version", NUMBER)], rows);
        };
        if self.delete {
            existing(&table, &name)?.delete()?;
            say(format!("deleted the cursor {name:?}"));
            return Ok(());
        }
        if let Some(version) = self.to {
            existing(&table, &name)?.advance(Version(version))?;
        }
        print(table.cursor(&name)?.version()?)
    }
}
