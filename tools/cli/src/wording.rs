//! Numbers as summaries spell them.

use bergy::Commit;
use indicatif::{HumanBytes, HumanCount};

use crate::terminal::say;

/// `1 row`, `1,200 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// What a commit did: `action`, unless its commit key shows that it was done before. It warns of a key
/// that was spent on another table.
pub fn committed(commit: &Commit, action: &str) -> String {
    if commit.key_used_elsewhere {
        say("warning: this commit key was first used on another table. Give this write a key of its own");
    }
    if commit.repeated { repeated(commit) } else { format!("{action}; now at version {}", commit.version) }
}

/// What a write did whose commit key `first` has.
pub fn repeated(first: &Commit) -> String {
    format!("nothing written: version {} already has this commit key", first.version)
}

/// `2 rows added, 1 row deleted`.
pub fn row_changes(commit: &Commit) -> String {
    let (added, deleted) = (counted(commit.rows_added, "row"), counted(commit.rows_deleted, "row"));
    match (commit.rows_added, commit.rows_deleted) {
        (0, 0) => "no rows changed".to_owned(),
        (_, 0) => format!("{added} added"),
        (0, _) => format!("{deleted} deleted"),
        _ => format!("{added} added, {deleted} deleted"),
    }
}
