//! The `bergy` command. Rows go to standard output; summaries, progress and errors to standard error.

mod arguments;
mod commands;
mod failure;
mod interrupt;
mod open;
mod output;
mod progress;
#[cfg(feature = "sql")]
mod sql;
mod terminal;
mod wording;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // A library's panic over a damaged file may quote the file.
    if io::stderr().is_terminal() {
        std::panic::set_hook(Box::new(|panic| panic.to_string().lines().for_each(terminal::say)));
    }
    match commands::Cli::try_parse() {
        Ok(cli) => cli.run().map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS),
        // The message quotes the user's arguments, so clap may not print it raw.
        Err(wrong) if wrong.use_stderr() => {
            wrong.to_string().lines().for_each(terminal::say);
            ExitCode::from(failure::USAGE)
        }
        Err(help) => {
            // A reader that has gone wants no more help.
            let _ = help.print();
            ExitCode::SUCCESS
        }
    }
}
