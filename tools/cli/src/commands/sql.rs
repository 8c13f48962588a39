//! `sql`.

use clap::Args;

use crate::arguments::{CommitFlags, StorePath};
use crate::failure::Result;
use crate::open::OpenFlags;
use crate::output::OutputFlags;

/// Run SQL statements, or start a SQL shell
#[derive(Args)]
#[command(after_help = "Example:
  bergy sql plant \"SELECT sensor, avg(value) FROM readings GROUP BY sensor\"")]
pub struct Sql {
    #[command(flatten)]
    pub store: StorePath,
    /// Statements, separated by semicolons [default: standard input, or a shell on a terminal]
    pub statements: Option<String>,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub commit: CommitFlags,
}

impl Sql {
    #[cfg(feature = "sql")]
    pub fn run(self, open: &OpenFlags) -> Result {
        crate::sql::run(self, open)
    }

    #[cfg(not(feature = "sql"))]
    pub fn run(self, _open: &OpenFlags) -> Result {
        Err(crate::failure::Failure::Error(
            "this build of bergy has no SQL. Install it again with the feature: \
             cargo install --locked --path tools/cli --features sql"
                .into(),
        ))
    }
}
