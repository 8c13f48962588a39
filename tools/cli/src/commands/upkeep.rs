//! `config`, `compact` and `vacuum`.

use std::time::Duration;

use bergy::VacuumOptions;
use clap::Args;
use serde_json::json;

use crate::arguments::StorePath;
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::output::report::TEXT;
use crate::output::{OutputFlags, print};
use crate::progress::Bar;
use crate::terminal::say;
use crate::wording::{counted, size};

/// Show or change the stored settings
#[derive(Args)]
#[command(after_help = "Example:\n  bergy config plant retention.age 30d\n  bergy config plant")]
pub struct Config {
    #[command(flatten)]
    store: StorePath,
    /// retention.age, retention.commits or retention.commit-keys [default: list them all]
    #[arg(conflicts_with = "OutputFlags")]
    key: Option<String>,
    /// The new value, such as 30d, forever or 100 [default: print the present one]
    value: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Config {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = open.open(&self.store)?;
        match (self.key, self.value) {
            (Some(key), Some(value)) => {
                store.set_config(&key, &value)?;
                say(format!("set {key} to {value}"));
                Ok(())
            }
            (Some(key), None) => match store.config()?.into_iter().find(|(name, _)| *name == key) {
                Some((_, value)) => print(value),
                None => {
                    Err(Failure::Error(format!("there is no setting {key:?}: leave it out to list them")))
                }
            },
            (None, _) => {
                let rows =
                    store.config()?.into_iter().map(|(key, value)| Ok(json!({"key": key, "value": value})));
                output.report(&[("key", TEXT), ("value", TEXT)], rows)
            }
        }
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
            (done.held_by_readers, "open readers and transactions"),
            (done.held_by_retention, "retention (see --older-than and --keep)"),
        ];
        for (bytes, holder) in holders.into_iter().filter(|(bytes, _)| *bytes > 0) {
            say(format!("{} is held by {holder}", size(bytes)));
        }
        Ok(())
    }
}
