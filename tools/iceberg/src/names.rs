//! The names of an export's files, relative to its directory.
//!
//! A name says which snapshot wrote the file, so a listing is enough to tell what may be removed.

use serde::{Deserialize, Serialize};

pub const DATA: &str = "data";
pub const METADATA: &str = "metadata";
/// Holds the number of the newest metadata file, which lets a reader open the table by its directory.
pub const VERSION_HINT: &str = "metadata/version-hint.text";
pub const LOCK: &str = "metadata/bergy.lock";

/// One snapshot of an export.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotId {
    /// Counts from 1. It is also the number of the snapshot's metadata file.
    pub sequence: i64,
    /// Random, so that two attempts at one sequence number never give a name two contents.
    pub id: i64,
}

impl SnapshotId {
    pub fn file(self, folder: &str, ending: &str) -> String {
        format!("{folder}/bergy-{}-{:016x}-{ending}", self.sequence, self.id)
    }
}

pub fn metadata(sequence: i64) -> String {
    format!("{METADATA}/v{sequence}.metadata.json")
}

pub fn inventory(sequence: i64) -> String {
    format!("{METADATA}/bergy-{sequence}-inventory.json")
}

/// Whether this is a table's metadata file, under any engine's name for one.
pub fn is_metadata(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// The inverse of [`metadata`].
pub fn metadata_sequence(name: &str) -> Option<i64> {
    number(name.strip_prefix("metadata/v")?.strip_suffix(".metadata.json")?)
}

/// The sequence number of the snapshot that wrote a file, unless Bergy did not name it.
pub fn written_by(name: &str) -> Option<i64> {
    let (_, file) = name.split_once('/')?;
    match file.strip_prefix("bergy-") {
        Some(rest) => number(rest.split_once('-')?.0),
        None => metadata_sequence(name),
    }
}

/// Whether an export by Bergy 0.1.0, which has one snapshot and no inventory, would name a file so.
pub fn is_unnumbered(name: &str) -> bool {
    const FORMS: [(&str, &str); 5] = [
        ("data/", ".parquet"),
        ("data/", "-deletes.parquet"),
        ("metadata/data-", ".avro"),
        ("metadata/deletes-", ".avro"),
        ("metadata/snap-", ".avro"),
    ];
    FORMS.iter().filter_map(|(start, end)| name.strip_prefix(start)?.strip_suffix(end)).any(is_digits)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn number(text: &str) -> Option<i64> {
    text.parse::<u32>().ok().filter(|_| is_digits(text)).map(i64::from)
}
