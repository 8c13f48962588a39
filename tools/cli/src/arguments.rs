//! Arguments that several commands share, and the parsers of their values.

use std::path::PathBuf;
use std::time::Duration;

use bergy::{Expr, Store};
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

pub fn duration(text: &str) -> bergy::Result<Duration> {
    bergy::parse_duration(text)
}

/// Bytes, from text such as `32MiB`, `1.5 GB` or `64M`.
pub fn size(text: &str) -> Result<usize, &'static str> {
    const FORM: &str = "write a size such as 32MiB, 500MB or 2GiB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: u64 = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(FORM),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| FORM)? * unit as f64;
    if (1.0..usize::MAX as f64).contains(&bytes) { Ok(bytes as usize) } else { Err(FORM) }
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

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        let sizes = ["32MiB", "32m", "1.5 GB", "4096"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [32 << 20, 32 << 20, 1_500_000_000, 4096]);
        for wrong in ["", "0", "-1MiB", "MiB", "3 bags", "inf", "99999999999TiB"] {
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }
}
