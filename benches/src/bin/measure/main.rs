//! The measurements that take long or are not of time. They read /proc, and so need Linux.

mod appender;
mod footprint;
mod growth;
mod process;
mod years;

use std::path::PathBuf;
use std::process::ExitCode;

use bergy_benches::report::Report;
use bergy_benches::{Result, scratch};
use clap::{Parser, Subcommand};

/// Measures how a store grows and what it uses, and prints each figure beside its goal.
///
/// Build first: cargo build --release -p bergy-cli -p bergy-benches
#[derive(Parser)]
struct Arguments {
    /// Multiplies the rows and the commits. The goals are for 1
    #[arg(long, global = true, default_value_t = 1.0)]
    scale: f64,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// 100,000 small commits with maintenance on and off: files, bytes, the slowest commits, and the
    /// cost of a commit, an open and a point read against that at 100 versions
    Commits,
    /// The files left by 2,000 runs of `bergy import`
    Imports,
    /// The size of a store with short retention whose rows are updated again and again
    Updates,
    /// Planning a scan of one partition among 100,000 pieces
    Planning,
    /// Load, scan and compaction at ten times the data
    Tenfold,
    /// Peak memory for TPC-H lineitem under a limit of 32 MiB
    Memory,
    /// Rows a second through an appender, pushed singly as structs
    Appender,
    /// Whether an idle open store does anything
    Idle,
    /// The bytes that one small commit writes
    Wear,
    /// The bytes that a commit writes when it loses a race
    Retry,
    #[command(hide = true)]
    TenfoldChild { dir: PathBuf, rows: u64 },
    #[command(hide = true)]
    MemoryChild { dir: PathBuf, csv: PathBuf, rows: u64 },
}

/// What each measurement is given.
struct Run {
    dir: PathBuf,
    scale: f64,
    report: Report,
}

impl Run {
    /// A count at this run's scale.
    fn scaled(&self, full: u64) -> u64 {
        ((full as f64 * self.scale) as u64).max(10)
    }
}

fn measure(arguments: Arguments) -> Result<()> {
    let dir = scratch()?;
    let mut run = Run { dir: dir.path().to_owned(), scale: arguments.scale, report: Report::default() };
    match arguments.command {
        Command::Commits => years::commits(&mut run),
        Command::Imports => years::imports(&mut run),
        Command::Updates => years::updates(&mut run),
        Command::Planning => growth::planning(&mut run),
        Command::Tenfold => growth::tenfold(&mut run),
        Command::Memory => growth::memory(&mut run),
        Command::Appender => appender::appender(&mut run),
        Command::Idle => footprint::idle(&mut run),
        Command::Wear => footprint::wear(&mut run),
        Command::Retry => footprint::retry(&mut run),
        Command::TenfoldChild { dir, rows } => growth::tenfold_child(&dir, rows),
        Command::MemoryChild { dir, csv, rows } => growth::memory_child(&dir, csv, rows),
    }?;
    print!("{}", run.report);
    Ok(())
}

fn main() -> ExitCode {
    match measure(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
