//! `branch`, `merge`, `revert` and `clone`.

use bergy::{At, Commit, MergeOptions, Merged, OnConflict};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::change::{DryRun, try_out};
use crate::arguments::{CommitFlags, StorePath};
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::output::report::{NUMBER, TEXT};
use crate::output::{Output, OutputFlags};
use crate::terminal::say;
use crate::wording::{committed, repeated, row_changes};

/// Begin a branch, drop one, or list them. Other commands work on one with --branch
#[derive(Args)]
#[command(
    after_help = "Example:\n  bergy branch plant trial\n  bergy delete plant readings --all --branch trial\n  bergy branch plant"
)]
pub struct Branch {
    #[command(flatten)]
    store: StorePath,
    /// The branch, which cannot start with a digit [default: list the branches]
    #[arg(conflicts_with = "OutputFlags")]
    name: Option<String>,
    /// The version of main to begin from [default: the newest]
    #[arg(long, value_name = "VERSION|TAG|TIME", requires = "name")]
    at: Option<String>,
    /// Drop the branch, with all that was written there
    #[arg(long, requires = "name", conflicts_with = "at")]
    delete: bool,
    #[command(flatten)]
    commit: CommitFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Branch {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = self.commit.apply(&open.open(&self.store)?);
        let Some(name) = self.name else {
            let row = |it: bergy::BranchInfo| {
                Ok(json!({"name": it.name, "fork": it.fork.0, "version": it.version.0}))
            };
            let columns = [("name", TEXT), ("fork", NUMBER), ("version", NUMBER)];
            return output.report(&columns, store.branches()?.into_iter().map(row));
        };
        if let Some(first) = self.commit.earlier(&store)? {
            say(repeated(&first));
        } else if self.delete {
            store.drop_branch(&name)?;
            say(format!("dropped the branch {name:?}"));
        } else {
            let version = store.create_branch(&name, self.at.map(At::from))?.version()?;
            say(format!("the branch {name:?} is at version {version}"));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Winner {
    Fail,
    Main,
    Branch,
}

/// Apply a branch's net change to main in one commit, which ends the branch
#[derive(Args)]
#[command(
    after_help = "Example:\n  bergy branch plant load\n  bergy merge plant load --dry-run\n  bergy merge plant load"
)]
#[command(mut_group("OutputFlags", |flags| flags.requires("dry_run")))]
pub struct Merge {
    #[command(flatten)]
    store: StorePath,
    /// The branch
    #[arg(value_name = "BRANCH")]
    name: String,
    /// The side that wins a row which both have changed
    #[arg(long, value_name = "SIDE", default_value = "fail")]
    on_conflict: Winner,
    /// Print every conflicting row, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    commit: CommitFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Merge {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let store = self.commit.apply(&open.open(&self.store)?);
        if let Some(first) = self.commit.earlier(&store)? {
            say(repeated(&first));
            return Ok(());
        }
        let on_conflict = match self.on_conflict {
            Winner::Fail => OnConflict::Fail,
            Winner::Main => OnConflict::Main,
            Winner::Branch => OnConflict::Branch,
        };
        let options = MergeOptions::new().on_conflict(on_conflict).dry_run(self.dry_run);
        let merged = store.merge_branch_with(&self.name, options)?;
        let outcome = format!("{:?}: {}", self.name, row_changes(&merged.commit));
        if !self.dry_run {
            for conflict in &merged.conflicts {
                say(format!("settled in table {:?}: {}", conflict.table(), conflict.problem()));
            }
            say(committed(&merged.commit, &format!("merged {outcome}")));
            return Ok(());
        }
        print_conflicts(&merged, &output)?;
        // No side can win a conflict that is not over rows.
        if merged.conflicts.iter().any(|conflict| on_conflict == OnConflict::Fail || conflict.count() == 0) {
            let message = format!("dry run: the merge of {:?} would fail; nothing written", self.name);
            return Err(Failure::Conflict(message));
        }
        say(format!("dry run: would merge {outcome}; nothing written"));
        Ok(())
    }
}

fn print_conflicts(merged: &Merged, output: &Output) -> Result {
    if output.holds_one_result()
        && merged.conflicts.iter().filter(|conflict| conflict.count() > 0).count() > 1
    {
        let advice =
            "there are several sets of conflicting rows. Print them as table, csv or jsonl, without -o";
        return Err(Failure::Usage(advice.into()));
    }
    for conflict in &merged.conflicts {
        say(format!("conflict in table {:?}: {}", conflict.table(), conflict.problem()));
        if let Some(rows) = conflict.rows()? {
            output.rows(rows.schema(), rows)?;
        }
    }
    Ok(())
}

/// Undo one commit, in all its tables, and keep the later ones
#[derive(Args)]
#[command(after_help = "Example:\n  bergy revert plant 1 --dry-run")]
pub struct Revert {
    #[command(flatten)]
    store: StorePath,
    /// The commit, by its number or a tag
    #[arg(id = "commit_to_revert", value_name = "VERSION")]
    version: String,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    commit: CommitFlags,
}

impl Revert {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        let version = self.version.as_str();
        let outcome = |commit: &Commit| format!("{version}: {}", row_changes(commit));
        if self.dry_run.is_wanted {
            return try_out(
                &store,
                &self.commit,
                |tx| tx.revert(version),
                |it| format!("revert {}", outcome(it)),
            );
        }
        let commit = store.revert(version)?;
        say(committed(&commit, &format!("reverted {}", outcome(&commit))));
        Ok(())
    }
}

/// Copy a table at once, by sharing its files
#[derive(Args)]
#[command(after_help = "Example:\n  bergy clone plant readings scratch")]
pub struct CloneTable {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// The name of the copy
    new: String,
    /// Copy the table as it was then
    #[arg(long, value_name = "VERSION|TAG|TIME")]
    at: Option<String>,
    #[command(flatten)]
    commit: CommitFlags,
}

impl CloneTable {
    pub fn run(self, open: &OpenFlags) -> Result {
        let store = self.commit.apply(&open.open(&self.store)?);
        if let Some(first) = self.commit.earlier(&store)? {
            say(repeated(&first));
            return Ok(());
        }
        let table = match self.at {
            Some(at) => store.table_at(&self.table, at)?,
            None => store.table(&self.table)?,
        };
        table.clone_as(&self.new, None)?;
        say(format!("cloned {:?} as {:?}; now at version {}", self.table, self.new, store.version()?));
        Ok(())
    }
}
