//! Other systems' tables and databases. Only their own libraries know which of their rows are live, so an
//! import refuses them, and gives the line of Python that moves them in.

use std::fs;
use std::path::{Path, PathBuf};

use super::file::extension;
use crate::error::Error;
use crate::options::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Foreign {
    Delta,
    Iceberg,
    Lance,
    Hudi,
    Bergy,
    Sqlite,
    DuckDb,
}

impl Foreign {
    /// The format of the table whose top folder this is.
    pub fn of_folder(folder: &Path) -> Option<Self> {
        if folder.join("_delta_log").is_dir() {
            Some(Self::Delta)
        } else if newest_iceberg_metadata(folder).is_some() {
            Some(Self::Iceberg)
        } else if folder.join("_versions").is_dir() && folder.join("data").is_dir() {
            Some(Self::Lance)
        } else if folder.join(".hoodie").is_dir() {
            Some(Self::Hudi)
        } else {
            folder.join("catalog.redb").is_file().then_some(Self::Bergy)
        }
    }

    /// The format of the table that a member of an archive shows.
    pub fn of_member(name: &str) -> Option<Self> {
        let is_under = |folder| name.split('/').rev().skip(1).any(|part| part == folder);
        if is_under("_delta_log") {
            Some(Self::Delta)
        } else if is_under("metadata") && name.ends_with(".metadata.json") {
            Some(Self::Iceberg)
        } else if is_under("_versions") && name.ends_with(".manifest") {
            Some(Self::Lance)
        } else {
            is_under(".hoodie").then_some(Self::Hudi)
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Delta => "a Delta table",
            Self::Iceberg => "an Iceberg table",
            Self::Lance => "a Lance dataset",
            Self::Hudi => "a Hudi table",
            Self::Bergy => "the folder of a Bergy store",
            Self::Sqlite => "a SQLite database",
            Self::DuckDb => "a DuckDB database",
        }
    }

    /// For `named`, which is the table or database at `root`, or a part of it.
    pub fn refusal(self, named: &Path, root: &Path, table: &str, options: &Options) -> Error {
        let relation = if named == root { "is" } else { "is part of" };
        let mut cause = format!("{} {relation} {}", named.display(), self.noun());
        if !matches!(self, Self::Sqlite | Self::DuckDb) {
            cause += ", whose files also hold deleted rows";
        }
        let path = literal(&root.to_string_lossy());
        let query = literal(&format!("SELECT * FROM \"{}\"", table.replace('"', "\"\"")));
        let (setup, rows) = match self {
            Self::Delta => ("deltalake".into(), format!("deltalake.DeltaTable({path})")),
            Self::Iceberg => {
                let metadata = newest_iceberg_metadata(root).unwrap_or_default();
                let metadata = literal(&metadata.to_string_lossy());
                ("pyiceberg.table".into(), format!("pyiceberg.table.StaticTable.from_metadata({metadata})"))
            }
            Self::Lance => ("lance".into(), format!("lance.dataset({path})")),
            Self::Sqlite => (
                format!("sqlite3; old = sqlite3.connect({path}); old.row_factory = sqlite3.Row"),
                format!("map(dict, old.execute({query}))"),
            ),
            Self::DuckDb => {
                (format!("duckdb; old = duckdb.connect({path}, read_only=True)"), format!("old.sql({query})"))
            }
            Self::Hudi => {
                return Error::input(format!("{cause}. Export it as Parquet with an engine that reads Hudi"));
            }
            Self::Bergy => {
                return Error::input(format!(
                    "{cause}. Write a table to a file with `bergy scan -o`, and import that"
                ));
            }
        };
        let store = options.store_path.as_deref().map_or("STORE".into(), Path::to_string_lossy);
        let branch =
            options.branch.as_ref().map(|name| format!(".branch({})", literal(name))).unwrap_or_default();
        let what = match self {
            Self::Sqlite | Self::DuckDb => "its table of this name",
            _ => "it",
        };
        Error::input(format!(
            "{cause}. Move {what} in with Python: import bergy, {setup}; bergy.open({}){branch}.create_table({}, {rows})",
            literal(&store),
            literal(table)
        ))
    }

    /// For one that has no path of its own.
    pub fn packed_refusal(self, name: &str) -> Error {
        Error::input(format!("{name} holds {}. Unpack it or save it, and name that", self.noun()))
    }
}

/// The table that this data file or partition folder belongs to, and its top folder.
pub(super) fn table_around(path: &Path) -> Option<(Foreign, PathBuf)> {
    let is_table_data = ["parquet", "lance"].contains(&&*extension(&path.to_string_lossy()));
    let is_partition =
        |part: &Path| part.file_name().is_some_and(|name| name.to_string_lossy().contains('='));
    let path = path.canonicalize().ok()?;
    let is_folder = path.is_dir();
    if !is_table_data && !is_folder {
        return None;
    }
    let mut folders = path.ancestors().skip(usize::from(!is_folder)).skip_while(|part| is_partition(part));
    let innermost = folders.next()?;
    // Iceberg and Lance keep their files under data/, and Delta may spread them over two-letter folders.
    let is_inner = innermost.file_name().is_some_and(|name| name == "data" || name.len() == 2);
    let roots = [Some(innermost).filter(|root| *root != path), folders.next().filter(|_| is_inner)];
    let found =
        roots.into_iter().flatten().find_map(|root| Some((Foreign::of_folder(root)?, root.to_owned())));
    // One of a store's own files may be all that is left to recover rows from.
    found.filter(|(format, _)| *format != Foreign::Bergy || is_folder)
}

/// They are named `v3.metadata.json` or `00003-<uuid>.metadata.json`.
fn newest_iceberg_metadata(root: &Path) -> Option<PathBuf> {
    let numbered = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.ok()?.path();
        let stem = path.file_name()?.to_str()?.strip_suffix(".metadata.json")?;
        let number: u64 = stem.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()?;
        Some((number, path))
    };
    fs::read_dir(root.join("metadata")).ok()?.filter_map(numbered).max().map(|(_, path)| path)
}

/// A JSON string is a Python string too.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
