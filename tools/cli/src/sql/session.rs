//! Runs statements and reports what they did.

use std::io::{self, IsTerminal};
use std::time::Instant;

use bergy::Store;
use bergy_sql::{Connection, Outcome, Rows, Statement, StatementKind};

use super::dot::{self, DotCommand};
use crate::arguments::{CommitFlags, StorePath};
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::output::{self, Output};
use crate::wording::{committed, counted, row_changes};
use crate::{interrupt, terminal};

pub struct Session<'a> {
    flags: &'a OpenFlags,
    path: StorePath,
    commit: CommitFlags,
    output: Output,
    /// `None` until the store exists.
    opened: Option<(Connection, Store)>,
    has_printed: bool,
    timed: bool,
    /// How many rows of a table on the terminal are shown.
    max_rows: Option<usize>,
}

impl<'a> Session<'a> {
    pub fn open(flags: &'a OpenFlags, path: StorePath, commit: CommitFlags, output: Output) -> Result<Self> {
        let opened = flags.find(&path)?.map(|store| connect(&commit, store)).transpose()?;
        Ok(Self { flags, path, commit, output, opened, has_printed: false, timed: false, max_rows: None })
    }

    pub fn store(&self) -> Option<&Store> {
        self.opened.as_ref().map(|(_, store)| store)
    }

    pub fn in_transaction(&self) -> bool {
        self.opened.as_ref().is_some_and(|(connection, _)| connection.in_transaction())
    }

    /// Whether there is a store, or the statements make one.
    pub fn can_run(&self, statements: &[Statement]) -> bool {
        self.opened.is_some() || statements.iter().any(|statement| statement.kind() == StatementKind::Create)
    }

    /// Leaving is the caller's part, so `.quit` does nothing here.
    pub fn obey(&mut self, command: DotCommand) -> Result {
        match command {
            DotCommand::Quit => {}
            DotCommand::Help => dot::HELP.lines().for_each(terminal::say),
            DotCommand::Timer(on) => self.timed = on,
            DotCommand::MaxRows(rows) => self.max_rows = rows,
            DotCommand::Tables => {
                let max_rows = self.max_rows.take();
                let listed = self.run(&Statement::parse_all("SHOW TABLES")?);
                self.max_rows = max_rows;
                listed?;
            }
            DotCommand::Schema(table) => {
                // With no statements, this only opens the store.
                self.run(&[])?;
                let Some((connection, _)) = &self.opened else { return Ok(()) };
                for definition in connection.table_definitions(table.as_deref())? {
                    output::print(terminal::escape(&definition))?;
                }
            }
        }
        Ok(())
    }

    /// Stops at the first that fails.
    pub fn run(&mut self, statements: &[Statement]) -> Result {
        let (connection, _) = match (self.can_run(statements), &mut self.opened) {
            (_, Some(opened)) => opened,
            (true, none) => none.insert(connect(&self.commit, self.flags.create(&self.path)?)?),
            (false, none) => none.insert(connect(&self.commit, self.flags.open(&self.path)?)?),
        };
        for (index, statement) in statements.iter().enumerate() {
            let kind = statement.kind();
            if interrupt::pressed() {
                return Err(Failure::Interrupted);
            }
            let reads = statements[index..].iter().filter(|later| later.kind() == StatementKind::Read);
            if self.output.holds_one_result() && reads.take(2).count() + usize::from(self.has_printed) > 1 {
                return Err(Failure::Usage(
                    "a file or a Parquet stream takes the rows of one query only".into(),
                ));
            }
            let started = Instant::now();
            match connection.run(statement, &[])? {
                Outcome::Rows(rows) => {
                    match print(&self.output, rows, self.max_rows) {
                        // The reader has had enough, but the writes that follow are still wanted.
                        Ok(()) | Err(Failure::ClosedPipe) => self.has_printed = true,
                        Err(failure) => return Err(failure),
                    };
                }
                Outcome::Committed(commit) => {
                    let rows = commit.rows_added + commit.rows_deleted > 0;
                    let action = match (action(kind), rows) {
                        (Some(action), true) => format!("{action}: {}", row_changes(&commit)),
                        (Some(action), false) => action.to_owned(),
                        (None, _) => row_changes(&commit),
                    };
                    terminal::say(committed(&commit, &action));
                }
                Outcome::Staged { rows_added, rows_deleted, .. } => {
                    let rows = || {
                        format!(
                            "{} added, {} deleted",
                            counted(rows_added, "row"),
                            counted(rows_deleted, "row")
                        )
                    };
                    terminal::say(format!(
                        "{}; not yet committed",
                        action(kind).map_or_else(rows, str::to_owned)
                    ));
                }
                _ => terminal::say(action(kind).unwrap_or_default()),
            }
            connection.warnings().iter().for_each(|warning| terminal::say(format!("warning: {warning}")));
            if self.timed {
                terminal::say(format!("time: {:.3} s", started.elapsed().as_secs_f64()));
            }
        }
        Ok(())
    }
}

/// Only a table on the terminal is shortened. The rows that it leaves out are still computed, and counted.
fn print(output: &Output, rows: Rows, max_rows: Option<usize>) -> Result {
    let on_screen = output.prints_table() && io::stdout().is_terminal();
    let shown = max_rows.filter(|_| on_screen).unwrap_or(usize::MAX);
    let schema = rows.schema();
    let mut total = 0;
    let shortened = rows.map(|batch| {
        batch.map(|batch| {
            let room = shown.saturating_sub(total);
            total += batch.num_rows();
            batch.slice(0, room.min(batch.num_rows()))
        })
    });
    output.rows(schema, shortened)?;
    if total > shown {
        terminal::say(format!(
            "… the first {shown} of {}. .maxrows off shows all",
            counted(total as u64, "row")
        ));
    }
    Ok(())
}

fn connect(commit: &CommitFlags, store: Store) -> Result<(Connection, Store)> {
    Ok((Connection::new(commit.apply(&store))?.with_monitor(interrupt::go_on), store))
}

/// `None` where the rows say it all. With IF EXISTS there may have been nothing to do, so these words
/// name the statement and not an effect.
fn action(kind: StatementKind) -> Option<&'static str> {
    Some(match kind {
        StatementKind::Create => "CREATE TABLE done",
        StatementKind::Alter => "ALTER TABLE done",
        StatementKind::Drop => "DROP TABLE done",
        StatementKind::CreateIndex => "CREATE INDEX done",
        StatementKind::DropIndex => "DROP INDEX done",
        StatementKind::Begin => "transaction begun",
        StatementKind::Commit => "committed",
        StatementKind::Rollback => "rolled back",
        _ => return None,
    })
}
