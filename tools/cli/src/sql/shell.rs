//! The interactive shell.

use std::io::{self, IsTerminal};

use bergy_sql::Statement;
use rustyline::config::{Behavior, CompletionType, Config};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Editor, Result as Edited};

use super::completion::Words;
use super::dot::DotCommand;
use super::session::Session;
use crate::failure::{Failure, Result};
use crate::{interrupt, terminal};

const HISTORY_FILE: &str = ".bergy_history";
const HISTORY_ENTRIES: usize = 1000;

/// The rows of a result that the terminal shows, until `.maxrows` says otherwise.
const MAX_ROWS: usize = 40;

pub fn run(mut session: Session) -> Result {
    let unusable = |error: ReadlineError| Failure::Error(format!("cannot use the terminal: {error}"));
    let mut editor = editor().map_err(unusable)?;
    let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    // The shell works without a history, so a file that cannot be read or written is no error.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    terminal::say("End a statement with a semicolon. Type help for help, and Ctrl-D to leave.");
    if session.store().is_none() {
        terminal::say("There is no store here yet. CREATE TABLE makes it.");
    }
    session.obey(DotCommand::MaxRows(Some(MAX_ROWS)))?;
    interrupt::catch();
    loop {
        editor.set_helper(Some(Words { store: session.store().cloned() }));
        let text = match editor.readline(if session.in_transaction() { "bergy*> " } else { "bergy> " }) {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(unusable(error)),
        };
        // A recalled entry is shown as it is, so one that could steer the terminal is not kept.
        if !text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
            let _ = editor.add_history_entry(&text);
            let _ = history.as_ref().map(|file| editor.append_history(file));
        }
        let ran = match DotCommand::parse_typed(&text) {
            Some(Ok(DotCommand::Quit)) => break,
            Some(command) => command.and_then(|command| session.obey(command)),
            None => Statement::parse_all(&text)
                .map_err(Failure::from)
                .and_then(|all| if all.is_empty() { Ok(()) } else { session.run(&all) }),
        };
        let _ = ran.map_err(Failure::report);
        interrupt::clear();
    }
    if session.in_transaction() {
        terminal::say("warning: the open transaction was rolled back");
    }
    Ok(())
}

fn editor() -> Edited<Editor<Words, FileHistory>> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .completion_type(CompletionType::List)
        // The prompt stays on the terminal when the rows go to a file.
        .behavior(if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm });
    Editor::with_config(config.build())
}
