//! `config`, `usage`, `compact` and `vacuum`.

use std::time::Duration;

use bergy::{Table, VacuumOptions};
use clap::Args;
use serde_json::json;

use crate::arguments::StorePath;
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::output::report::{NUMBER, TEXT};
use crate::output::{OutputFlags, print};
use crate::progress::Bar;
use crate::terminal::say;
use crate::wording::{counted, size};

/// Show or change the stored settings
#[derive(Args)]
#[command(after_help = "Example:
  bergy config plant retention.age 30d
  bergy config plant retention.age 1h --table readings
  bergy config plant max-size 200MB
  bergy config plant")]
pub struct Config {
    #[command(flatten)]
    store: StorePath,
    /// retention.age, retention.commits, retention.commit-keys or max-size [default: list them all]
    #[arg(conflicts_with = "OutputFlags")]
    key: Option<String>,
    /// The new value, such as 30d, forever, 100 or 200MB [default: print the present one]
    value: Option<String>,
    /// This table's own retention, which the value `default` takes away
    #[arg(long)]
    table: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Config {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        let table = self.table.map(|name| store.table(&name)).transpose()?;
        let config = || table.as_ref().map_or_else(|| store.config(), Table::config);
        match (self.key, self.value) {
            (Some(key), Some(value)) => {
                match &table {
                    Some(table) => table.set_config(&key, &value)?,
                    None => store.set_config(&key, &value)?,
                }
                say(format!("set {key} to {value}"));
                Ok(())
            }
            (Some(key), None) => match config()?.into_iter().find(|(name, _)| *name == key) {
                Some((_, value)) => print(value),
                None if key == "max-size" && table.is_none() => print("none"),
                None => {
                    Err(Failure::Error(format!("there is no setting {key:?}: leave it out to list them")))
                }
            },
            (None, _) => {
                let rows = config()?.into_iter().map(|(key, value)| Ok(json!({"key": key, "value": value})));
                output.report(&[("key", TEXT), ("value", TEXT)], rows)
            }
        }
    }
}

/// Show what the store takes on the disk, and what holds those bytes
#[derive(Args)]
#[command(after_help = "Example:\n  bergy usage plant")]
pub struct Usage {
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    output: OutputFlags,
}

impl Usage {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let usage = open.open(&self.store)?.disk_usage()?;
        let parts = [
            ("total", usage.total),
            ("live", usage.live),
            ("history", usage.history),
            ("catalog", usage.catalog),
            ("held_by_tags", usage.held_by_tags),
            ("held_by_branches", usage.held_by_branches),
            ("held_by_readers", usage.held_by_readers),
            ("held_by_cursors", usage.held_by_cursors),
        ];
        let of_store = parts.map(|(part, bytes)| json!({"part": part, "bytes": bytes, "size": size(bytes)}));
        let of_tables = usage.tables.iter().map(
            |(table, bytes)| json!({"part": "table", "table": table, "bytes": bytes, "size": size(*bytes)}),
        );
        let columns = [("part", TEXT), ("table", TEXT), ("bytes", NUMBER), ("size", TEXT)];
        output.report(&columns, of_store.into_iter().chain(of_tables).map(Ok))
    }
}

/// Flush the log, merge small files and drop deleted rows now. This also happens by itself
#[derive(Args)]
#[command(after_help = "Example:\n  bergy compact plant readings")]
pub struct Compact {
    #[command(flatten)]
    store: StorePath,
    /// The table [default: all of them]
    table: Option<String>,
}

impl Compact {
    pub fn run(self, open: &OpenFlags) -> Result {
        let bar = Bar::new("compacting");
        let store = bar.watch(&open.open(&self.store)?);
        let done = match self.table {
            Some(table) => store.table(&table)?.compact()?,
            None => store.compact()?,
        };
        drop(bar);
        say(format!("compacted: {} before, {} now", counted(done.pieces_before, "piece"), done.pieces_after));
        Ok(())
    }
}

/// Expire old versions and free the space that only they used. This also happens by itself
#[derive(Args)]
#[command(after_help = "Example:\n  bergy vacuum plant --older-than 1d --keep 10 --dry-run")]
pub struct Vacuum {
    #[command(flatten)]
    store: StorePath,
    /// Expire only versions older than this, such as 7d or 0s [default: retention.age]
    #[arg(long, value_name = "DURATION", value_parser = bergy::parse_duration)]
    older_than: Option<Duration>,
    /// Keep each table's newest N commits, whatever their age [default: retention.commits]
    #[arg(long, value_name = "N")]
    keep: Option<u64>,
    /// Say what would be freed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Vacuum {
    pub fn run(self, open: &OpenFlags) -> Result {
        let mut options = VacuumOptions::new().dry_run(self.dry_run);
        if let Some(age) = self.older_than {
            options = options.older_than(age);
        }
        if let Some(commits) = self.keep {
            options = options.keep(commits);
        }
        let store = open.open(&self.store)?;
        let done = store.vacuum_with(options)?;
        let (versions, files) =
            (counted(done.versions_expired, "version"), counted(done.files_removed, "file"));
        let bytes = size(done.bytes_freed);
        say(if self.dry_run {
            format!("dry run: would expire {versions}, remove {files} and free {bytes}")
        } else {
            format!("expired {versions}, removed {files} and freed {bytes}")
        });
        let holders = [
            (done.held_by_tags, "tags (see `bergy tag`)"),
            (done.held_by_branches, "branches (see `bergy branch`)"),
            (done.held_by_cursors, "cursors"),
            (done.held_by_readers, "open readers and transactions"),
            (done.held_by_retention, "retention (see --older-than and --keep)"),
        ];
        for (bytes, holder) in holders.into_iter().filter(|(bytes, _)| *bytes > 0) {
            say(format!("{} is held by {holder}", size(bytes)));
        }
        Ok(())
    }
}
