//! Arguments that several commands share, and the parsers of their values.

use std::path::PathBuf;

use bergy::{Commit, Expr, Store};
use clap::{Args, ValueHint};

use crate::interrupt;

#[derive(Args)]
pub struct StorePath {
    /// The store's directory
    #[arg(id = "store", value_name = "STORE", value_hint = ValueHint::DirPath)]
    pub path: PathBuf,
}

/// What a write records beside its changes.
#[derive(Args)]
pub struct CommitFlags {
    /// A note for the history
    #[arg(short, long, global = true, allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Commit at most once for this key, however often the command is run
    #[arg(long, global = true, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub commit_key: Option<String>,
}

impl CommitFlags {
    /// A handle whose writes carry these flags and stop at Ctrl-C.
    pub fn apply(&self, store: &Store) -> Store {
        let mut store = store.with_monitor(|_| interrupt::go_on());
        if let Some(message) = &self.message {
            store = store.with_message(message.as_str());
        }
        if let Some(key) = &self.commit_key {
            store = store.with_commit_key(key.as_str());
        }
        store
    }

    /// The commit that already has the commit key.
    pub fn earlier(&self, store: &Store) -> bergy::Result<Option<Commit>> {
        self.commit_key.as_ref().map_or(Ok(None), |key| store.find_commit(key))
    }
}

/// The rows to change. There is no default, so that a forgotten filter cannot empty a table.
#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Selection {
    /// The rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Every row
    #[arg(long)]
    all: bool,
}

impl Selection {
    pub fn filter(self) -> Expr {
        self.filter.map_or_else(|| bergy::lit(true), Expr::from)
    }
}

/// The items of comma-separated lists. A comma in brackets or double quotes separates nothing.
pub fn expressions(lists: &[String]) -> Vec<String> {
    let mut items = Vec::new();
    for list in lists {
        let (mut depth, mut quoted) = (0_usize, false);
        let separates = |c| {
            match c {
                '"' => quoted = !quoted,
                '(' if !quoted => depth += 1,
                ')' if !quoted => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == ',' && depth == 0 && !quoted
        };
        items.extend(list.split(separates).map(|item| item.trim().to_owned()));
    }
    items
}

/// The column names in comma-separated lists, with their quotes taken off.
pub fn names(lists: &[String]) -> Vec<String> {
    let unquote = |item: String| match item.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(name) => name.replace("\"\"", "\""),
        None => item,
    };
    expressions(lists).into_iter().map(unquote).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_split_only_at_bare_commas() {
        let lists = ["bucket(16, id), day(ts)".to_owned(), r#""a,""b""",Price (USD, net)"#.to_owned()];
        assert_eq!(expressions(&lists), ["bucket(16, id)", "day(ts)", r#""a,""b""""#, "Price (USD, net)"]);
        assert_eq!(names(&lists[1..]), [r#"a,"b""#, "Price (USD, net)"]);
    }
}
