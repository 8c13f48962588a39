//! The commands. Each one's arguments and work are in the module that its line here names.

mod alter;
mod backup;
mod branch;
mod change;
mod diff;
mod export;
mod feed;
mod import;
mod inspect;
mod read;
mod recover;
pub mod sql;
mod upkeep;
mod versions;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::failure::Result;
use crate::open::OpenFlags;
use crate::output;

/// Transactional tables in a directory, with no server
#[derive(Parser)]
#[command(name = "bergy", bin_name = "bergy", version, max_term_width = 110)]
#[command(after_help = "Example:
  bergy import plant readings readings.csv
  bergy scan plant readings --where \"value > 20\"

Exit status: 0 done, 1 error, 2 wrong usage, 3 conflict with another writer, 130 interrupted.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    open: OpenFlags,
}

#[derive(Subcommand)]
enum Command {
    Import(Box<import::Import>),
    Scan(read::Scan),
    Count(read::Count),
    Delete(change::Delete),
    Update(change::Update),
    Sql(sql::Sql),
    Tables(inspect::Tables),
    Describe(inspect::Describe),
    History(versions::History),
    Changes(feed::Changes),
    Cursor(feed::Cursors),
    Diff(diff::Diff),
    Restore(versions::Restore),
    Revert(branch::Revert),
    Tag(versions::Tag),
    Branch(branch::Branch),
    Merge(branch::Merge),
    Clone(branch::CloneTable),
    Alter(alter::Alter),
    Drop(change::DropTable),
    Config(upkeep::Config),
    Usage(upkeep::Usage),
    Compact(upkeep::Compact),
    Vacuum(upkeep::Vacuum),
    Verify(recover::Verify),
    Backup(backup::Backup),
    Rescue(recover::Rescue),
    ExportIceberg(export::ExportIceberg),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  bergy completions bash > bergy.bash")]
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

impl Cli {
    pub fn run(self) -> Result {
        let open = &self.open;
        match self.command {
            Command::Import(command) => command.run(open),
            Command::Scan(command) => command.run(open),
            Command::Count(command) => command.run(open),
            Command::Delete(command) => command.run(open),
            Command::Update(command) => command.run(open),
            Command::Sql(command) => command.run(open),
            Command::Tables(command) => command.run(open),
            Command::Describe(command) => command.run(open),
            Command::History(command) => command.run(open),
            Command::Changes(command) => command.run(open),
            Command::Cursor(command) => command.run(open),
            Command::Diff(command) => command.run(open),
            Command::Restore(command) => command.run(open),
            Command::Revert(command) => command.run(open),
            Command::Tag(command) => command.run(open),
            Command::Branch(command) => command.run(open),
            Command::Merge(command) => command.run(open),
            Command::Clone(command) => command.run(open),
            Command::Alter(command) => command.run(open),
            Command::Drop(command) => command.run(open),
            Command::Config(command) => command.run(open),
            Command::Usage(command) => command.run(open),
            Command::Compact(command) => command.run(open),
            Command::Vacuum(command) => command.run(open),
            Command::Verify(command) => command.run(open),
            Command::Backup(command) => command.run(open),
            Command::Rescue(command) => command.run(open),
            Command::ExportIceberg(command) => command.run(open),
            Command::Completions { shell } => completions(shell),
        }
    }
}

fn completions(shell: Shell) -> Result {
    // Into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bergy", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}
