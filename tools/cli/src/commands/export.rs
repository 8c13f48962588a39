//! `export-iceberg`.

use std::path::PathBuf;

use bergy_iceberg::Options;
use clap::{Args, ValueHint};

use crate::arguments::StorePath;
use crate::failure::Result;
use crate::interrupt;
use crate::open::OpenFlags;
use crate::output::print;
use crate::progress::Bar;
use crate::terminal::say;
use crate::wording::counted;

/// Write a table as an Apache Iceberg table, and print the path of its metadata file
#[derive(Args)]
#[command(after_help = "Example:
  bergy export-iceberg plant readings shared
  bergy export-iceberg plant readings upload --location s3://lake/readings")]
pub struct ExportIceberg {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// Where the export goes: a new or empty directory
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// Export the table as it was then
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    at: Option<String>,
    /// Copy the data too. Otherwise the export shares the store's files, and a tag keeps them
    #[arg(long)]
    copy: bool,
    /// Where DIR will be uploaded to. Implies --copy
    #[arg(long, value_name = "URI")]
    location: Option<String>,
}

impl ExportIceberg {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = open.open(&self.store)?;
        let bar = Bar::new("exporting");
        let report = bar.reporter();
        let mut options = Options::new().copy(self.copy).monitor(move |done, total| {
            report(done, total);
            interrupt::go_on()
        });
        if let Some(at) = self.at {
            options = options.at(at);
        }
        if let Some(location) = self.location {
            options = options.location(location);
        }
        let exported = bergy_iceberg::export(&store, &self.table, &self.dir, &options)?;
        drop(bar);
        say(format!("exported {} of version {}", counted(exported.rows, "row"), exported.version));
        if let Some(tag) = exported.tag {
            say(format!("the tag {tag:?} keeps the files that it shares: delete the tag with the export"));
        }
        print(exported.metadata.display())
    }
}
