//! The commands that are not SQL, such as `.tables`. Each is a line of its own.

use crate::failure::{Failure, Result};

pub const HELP: &str = "\
End a statement with a semicolon. Tab completes, Up recalls, Ctrl-C stops a statement, Ctrl-D leaves.
  SHOW TABLES;   DESCRIBE t;   DESCRIBE HISTORY t;   SELECT … FROM t VERSION AS OF 3;
  CREATE TABLE, ALTER TABLE, DROP TABLE, INSERT, UPDATE, DELETE, MERGE, BEGIN, COMMIT, ROLLBACK
  .tables          list the tables
  .schema [TABLE]  print CREATE TABLE statements
  .timer on|off    say how long each statement takes
  .maxrows N|off   shorten a result on the terminal to N rows
  .quit            leave";

pub enum DotCommand {
    Help,
    Quit,
    Tables,
    Schema(Option<String>),
    Timer(bool),
    MaxRows(Option<usize>),
}

impl DotCommand {
    /// `None` if the text is SQL, which never begins with a point.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        let line = text.trim().strip_prefix('.')?.trim_end_matches(';');
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        Some(Self::named(name, argument.trim()))
    }

    /// At a prompt, `help`, `quit` and `exit` are also known bare, and as psql spells them.
    pub fn parse_typed(text: &str) -> Option<Result<Self>> {
        let word = text.trim().trim_start_matches('\\').trim_end_matches(';');
        match Self::named(word, "") {
            Ok(command @ (Self::Help | Self::Quit)) => Some(Ok(command)),
            _ => Self::parse(text),
        }
    }

    fn named(name: &str, argument: &str) -> Result<Self> {
        let wrong = |usage: &str| Failure::Error(format!("write {usage}"));
        let name = name.to_ascii_lowercase();
        Ok(match (name.as_str(), argument.to_ascii_lowercase().as_str()) {
            ("help" | "?", _) => Self::Help,
            ("quit" | "exit" | "q", "") => Self::Quit,
            ("tables", "") => Self::Tables,
            ("quit" | "exit" | "q" | "tables", _) => return Err(wrong(&format!(".{name} by itself"))),
            ("schema", "") => Self::Schema(None),
            ("schema", _) => Self::Schema(Some(unquoted(argument).to_owned())),
            ("timer", "on") => Self::Timer(true),
            ("timer", "off") => Self::Timer(false),
            ("timer", _) => return Err(wrong(".timer on or .timer off")),
            ("maxrows", "off") => Self::MaxRows(None),
            ("maxrows", rows) => Self::MaxRows(Some(
                rows.parse().map_err(|_| wrong(".maxrows and a number, or .maxrows off"))?,
            )),
            _ => return Err(Failure::Error(format!("there is no command .{name}. .help lists them"))),
        })
    }
}

fn unquoted(name: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| name.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(name)
}
