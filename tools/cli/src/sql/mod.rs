//! `bergy sql`: statements from an argument, from standard input, or from a shell.

mod completion;
mod dot;
mod session;
mod shell;

use std::io::{self, IsTerminal};

use bergy_sql::{Script, Statement, StatementKind};

use self::dot::DotCommand;
use self::session::Session;
use crate::commands::sql::Sql;
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;

pub fn run(command: Sql, open: &OpenFlags) -> Result {
    let keyed = command.commit.commit_key.is_some();
    let mut session = Session::open(open, command.store, command.commit, command.output.resolve()?)?;
    match command.statements.filter(|text| text != "-") {
        Some(text) => run_whole(&mut session, &text, keyed)?,
        None if io::stdin().is_terminal() && keyed => {
            return Err(Failure::Usage("--commit-key is for one commit, not for a shell".into()));
        }
        None if io::stdin().is_terminal() => return shell::run(session),
        None if keyed => {
            run_whole(&mut session, &io::read_to_string(io::stdin()).map_err(unreadable)?, keyed)?
        }
        None => run_lines(&mut session)?,
    }
    match session.in_transaction() {
        true => Err(Failure::Error("the transaction has no COMMIT, so it was rolled back".into())),
        false => Ok(()),
    }
}

/// Parses all the statements before it runs the first.
fn run_whole(session: &mut Session, text: &str, keyed: bool) -> Result {
    if let Some(command) = DotCommand::parse(text) {
        return session.obey(command?);
    }
    let statements = Statement::parse_all(text)?;
    // The second commit would count as a repeat of the first, and write nothing.
    if keyed && commits(&statements) > 1 {
        let problem = "--commit-key is for one commit: put the statements between BEGIN and COMMIT";
        return Err(Failure::Usage(problem.into()));
    }
    session.run(&statements)
}

/// Runs each statement as soon as its line has come, so that a program can converse through pipes.
fn run_lines(session: &mut Session) -> Result {
    let mut script = Script::default();
    let mut waiting = Vec::new();
    // The lines since the last whole statement.
    let mut begun = String::new();
    for line in io::stdin().lines() {
        let mut line = line.map_err(unreadable)?;
        if let Some(command) = DotCommand::parse(&line).filter(|_| !Script::is_unfinished(&begun)) {
            match command? {
                DotCommand::Quit => break,
                command => session.obey(command)?,
            }
            // The script still counts the line.
            line.clear();
        }
        let whole = script.push(&line)?;
        if whole.is_empty() {
            begun.extend([&line, "\n"]);
        } else {
            begun.clear();
        }
        waiting.extend(whole);
        // A script may begin a transaction, or drop old tables, before the statement that makes its store.
        if !waiting.is_empty() && session.can_run(&waiting) {
            session.run(&std::mem::take(&mut waiting))?;
        }
    }
    waiting.extend(script.finish()?);
    session.run(&waiting)
}

fn commits(statements: &[Statement]) -> usize {
    let mut open = false;
    let commits = |statement: &&Statement| match statement.kind() {
        StatementKind::Read => false,
        StatementKind::Begin | StatementKind::Commit | StatementKind::Rollback => {
            open = statement.kind() == StatementKind::Begin;
            statement.kind() == StatementKind::Commit
        }
        _ => !open,
    };
    statements.iter().filter(commits).count()
}

fn unreadable(error: io::Error) -> Failure {
    Failure::Error(format!("cannot read the statements from standard input: {error}"))
}
