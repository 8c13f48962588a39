//! A small notes application: automatic ids, a unique title, a check, an index and pages.
//!
//! ```text
//! cargo run --example notes -- STORE add FOLDER TITLE TEXT
//! cargo run --example notes -- STORE list FOLDER [PAGE]
//! cargo run --example notes -- STORE move ID FOLDER
//! cargo run --example notes -- STORE remove ID
//! ```
#![allow(clippy::disallowed_methods, reason = "an application may read the clock; the engine may not")]

use std::error::Error;
use std::process::ExitCode;
use std::time::SystemTime;

use bergy::{Index, Store, Table, TableDef, col, lit};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

const PAGE_ROWS: u64 = 20;
const USAGE: &str =
    "give a store, then: add FOLDER TITLE TEXT, list FOLDER [PAGE], move ID FOLDER, or remove ID";

#[derive(Serialize, Deserialize)]
struct Note {
    /// Absent until the table has numbered the note.
    id: Option<i64>,
    folder: String,
    title: String,
    text: String,
    written: DateTime<Utc>,
}

/// Runs at every start, so a later release may add fields, indexes and checks.
fn notes(store: &Store) -> bergy::Result<Table> {
    let definition = TableDef::of::<Note>("notes")?
        .primary_key(["id"])
        .auto_id("id")
        .index(Index::unique(["folder", "title"]))
        .index(Index::on(["folder"]))
        .check("has_title", "trim(title) <> ''");
    store.create_table(definition.evolve())
}

/// Returns the lines to print.
fn run(arguments: &[&str]) -> Result<Vec<String>, Box<dyn Error>> {
    let [path, command @ ..] = arguments else { return Err(USAGE.into()) };
    let notes = notes(&Store::open(path)?)?;
    let changed = match *command {
        ["add", folder, title, text] => {
            let written = SystemTime::now().into();
            let note =
                Note { id: None, folder: folder.into(), title: title.into(), text: text.into(), written };
            return Ok(notes.append_rows(&[note])?.first_id.iter().map(|id| format!("added {id}")).collect());
        }
        ["list", folder] => return list(&notes, folder, 1),
        ["list", folder, page] => return list(&notes, folder, page.parse()?),
        ["move", id, folder] => notes.update([("folder", lit(folder))], col("id").eq(id.parse::<i64>()?))?,
        ["remove", id] => notes.delete(col("id").eq(id.parse::<i64>()?))?,
        _ => return Err(USAGE.into()),
    };
    if changed.rows_deleted == 0 { Err("there is no such note".into()) } else { Ok(Vec::new()) }
}

/// One page of a folder, newest first. Pages count from 1.
fn list(notes: &Table, folder: &str, page: u64) -> Result<Vec<String>, Box<dyn Error>> {
    let newest_first = notes.scan().filter(col("folder").eq(folder)).order_by(["id DESC"]);
    let page = newest_first.offset(page.saturating_sub(1).saturating_mul(PAGE_ROWS)).limit(PAGE_ROWS);
    let line = |note: &Note| format!("{} {:?}: {:?}", note.id.unwrap_or_default(), note.title, note.text);
    Ok(page.rows()?.iter().map(line).collect())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(lines) => {
            lines.iter().for_each(|line| println!("{line}"));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn notes_are_numbered_checked_and_listed() {
    let dir = tempfile::tempdir().unwrap();
    let notes = |command: &[&str]| match run(&[&[dir.path().to_str().unwrap()], command].concat()) {
        Ok(lines) => lines.join("; "),
        Err(error) => format!("error: {error}"),
    };
    assert_eq!(notes(&["add", "home", "Milk", "2 l"]), "added 1");
    assert_eq!(notes(&["add", "work", "Milk", "oat"]), "added 2");
    assert!(notes(&["move", "2", "home"]).contains("the unique index on (folder, title)"));
    assert_eq!(notes(&["remove", "2"]), "");
    assert_eq!(notes(&["add", "home", "Bread", "rye"]), "added 3");
    assert!(notes(&["add", "home", " ", ""]).contains("has_title"));
    assert_eq!(notes(&["list", "home"]), r#"3 "Bread": "rye"; 1 "Milk": "2 l""#);
    assert_eq!(notes(&["list", "home", "2"]), "");
}
