//! `verify` and `rescue`.

use std::path::PathBuf;

use bergy::Damage;
use clap::{Args, ValueHint};

use crate::arguments::StorePath;
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::progress::Bar;
use crate::terminal::say;
use crate::wording::{counted, size};

/// Check every checksum, count and reference. Exits 1 if anything is damaged
#[derive(Args)]
#[command(after_help = "Example:\n  bergy verify plant")]
pub struct Verify {
    #[command(flatten)]
    store: StorePath,
}

impl Verify {
    pub fn run(self, open: &OpenFlags) -> Result {
        let bar = Bar::new("verifying");
        let verified = bar.watch(&open.open(&self.store)?).verify()?;
        drop(bar);
        if verified.damage.is_empty() {
            say(format!("verified {}, {}: no damage", counted(verified.files, "file"), size(verified.bytes)));
            return Ok(());
        }
        verified.damage.iter().for_each(tell);
        Err(Failure::Error(
            "the store is damaged. Go back to a backup, or save what is intact with `bergy rescue STORE DIR`"
                .into(),
        ))
    }
}

fn tell(damage: &Damage) {
    say(&damage.problem);
    for table in &damage.tables {
        let (name, first, last) = (&table.name, table.first, table.last);
        let versions =
            if first == last { format!("version {first}") } else { format!("versions {first} to {last}") };
        say(format!("  touches table {name:?}, {versions}"));
    }
}

/// Save the intact rows of a damaged store in a new one. Exits 1 if anything was lost
#[derive(Args)]
#[command(after_help = "Example:\n  bergy rescue plant plant-rescued")]
pub struct Rescue {
    #[command(flatten)]
    store: StorePath,
    /// Where the new store goes: a new or empty directory
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
}

impl Rescue {
    pub fn run(self, open: &OpenFlags) -> Result {
        let rescued = open.options().rescue(&self.store.path, &self.dir)?;
        rescued.problems.iter().for_each(|problem| say(format!("damaged: {problem}")));
        for table in &rescued.tables {
            let (saved, lost) = (counted(table.rows_saved, "row"), counted(table.rows_lost, "row"));
            say(format!("table {:?}: {saved} saved, {lost} lost", table.name));
        }
        if rescued.problems.is_empty() && rescued.tables.iter().all(|table| table.rows_lost == 0) {
            say(format!("rescued every row into {:?}", self.dir));
            return Ok(());
        }
        Err(Failure::Error(format!(
            "some data could not be read. All that is intact is now in {:?}",
            self.dir
        )))
    }
}
