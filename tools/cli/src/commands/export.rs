//! `export-iceberg`.

use std::path::PathBuf;
use std::time::Duration;

use bergy::Store;
use bergy_iceberg::{Exported, Options};
use clap::{Args, ValueHint};

use crate::arguments::StorePath;
use crate::failure::Result;
use crate::interrupt;
use crate::open::OpenFlags;
use crate::output::print;
use crate::progress::Bar;
use crate::terminal::say;
use crate::wording::counted;

/// The least time between two updates under `--follow`, so that a burst of commits makes one snapshot.
const FOLLOW_PAUSE: Duration = Duration::from_secs(1);
const FOLLOW_GRACE: Duration = Duration::from_secs(60);

/// Write a table as an Apache Iceberg table, and print the path of its metadata file
#[derive(Args)]
#[command(after_help = "Example:
  bergy export-iceberg plant readings shared
  bergy export-iceberg plant readings current --update
  bergy export-iceberg plant readings upload --location s3://lake/readings")]
pub struct ExportIceberg {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// Where the export goes: a new or empty directory, or with --update an earlier export
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// Export the table as it was then
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    at: Option<String>,
    /// Copy the data too. Otherwise the export has hard links to the store's files
    #[arg(long)]
    copy: bool,
    /// Where DIR will be uploaded to. Implies --copy
    #[arg(long, value_name = "URI")]
    location: Option<String>,
    /// Add a snapshot to the export in DIR, or begin one. Writes only what changed, and makes no tag
    #[arg(long)]
    update: bool,
    /// Keep updating after each commit, until Ctrl-C. Implies --update
    #[arg(long, conflicts_with = "at")]
    follow: bool,
    /// Keep a replaced snapshot this long, for queries that have begun [default: 0s, or 1m with --follow]
    #[arg(long, value_name = "DURATION", value_parser = bergy::parse_duration)]
    grace: Option<Duration>,
}

impl ExportIceberg {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = open.open(&self.store)?;
        let mut exported = self.export(&store)?;
        announce(&exported)?;
        if !self.follow {
            return Ok(());
        }
        let watched = store.with_monitor(|_| interrupt::go_on());
        loop {
            std::thread::sleep(FOLLOW_PAUSE);
            // An update after the time-out removes the snapshots whose grace has run out.
            watched.wait_for_commit(exported.version, Some(self.grace()))?;
            let next = self.export(&store)?;
            if next.metadata != exported.metadata {
                announce(&next)?;
            }
            exported = next;
        }
    }

    fn grace(&self) -> Duration {
        self.grace.unwrap_or(if self.follow { FOLLOW_GRACE } else { Duration::ZERO })
    }

    fn export(&self, store: &Store) -> Result<Exported> {
        let bar = Bar::new("exporting");
        let report = bar.reporter();
        let mut options =
            Options::new().copy(self.copy).update(self.update || self.follow).grace(self.grace());
        options = options.monitor(move |done, total| {
            report(done, total);
            interrupt::go_on()
        });
        if let Some(at) = &self.at {
            options = options.at(at.as_str());
        }
        if let Some(location) = &self.location {
            options = options.location(location);
        }
        Ok(bergy_iceberg::export(store, &self.table, &self.dir, &options)?)
    }
}

fn announce(exported: &Exported) -> Result {
    say(format!("exported {} of version {}", counted(exported.rows, "row"), exported.version));
    if let Some(tag) = &exported.tag {
        say(format!("the tag {tag:?} keeps that version: delete the tag with the export"));
    }
    print(exported.metadata.display())
}
