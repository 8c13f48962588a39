//! Saying what holds a store's bytes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use bergy_format::TableId;

use super::survey::Survey;
use crate::Result;
use crate::maintenance::census::Holder;
use crate::read::{Hold, Versions};

/// What a store takes on the disk, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiskUsage {
    /// All files in its directory: the next three, and a small reserve for a full disk.
    pub total: u64,
    /// The rows of main's newest version, as stored, with their indexes.
    pub live: u64,
    /// The rest of the data files and the log: older versions, branches, and what the next vacuum will remove.
    pub history: u64,
    /// The catalog.
    pub catalog: u64,
    /// What the newest version of each table takes, sorted by name: on a branch, the branch's. Tables may share files.
    pub tables: Vec<(String, u64)>,
    /// The part of the history that tags keep.
    pub held_by_tags: u64,
    /// The part that branches keep: their own rows, and main's as they were where each began.
    pub held_by_branches: u64,
    /// The part that open scans, snapshots and transactions keep, beyond those.
    pub held_by_readers: u64,
    /// The part that cursors keep, beyond those.
    pub held_by_cursors: u64,
}

pub(crate) fn disk_usage(versions: &Arc<Versions>) -> Result<DiskUsage> {
    let directory = versions.pin(None, Hold::Version)?.directory.clone();
    let survey = Survey::take(versions)?;
    let mut by_table: BTreeMap<TableId, u64> = BTreeMap::new();
    for (location, tables) in &survey.live {
        tables.iter().for_each(|table| *by_table.entry(*table).or_default() += location.bytes());
    }
    let bytes_of = |(name, table): (&String, _)| (name.clone(), by_table.get(&table).copied().unwrap_or(0));
    let live = survey.live_bytes(|table| !survey.on_branches.contains(table));
    Ok(DiskUsage {
        total: survey.space.total,
        live,
        // Others may have committed since the files were measured.
        history: survey.space.payloads.values().sum::<u64>().saturating_sub(live),
        catalog: survey.space.catalog + survey.space.recent,
        tables: directory.tables().into_iter().map(bytes_of).collect(),
        held_by_tags: survey.held_by(Holder::Tag),
        held_by_branches: survey.held_by(Holder::Branch) + survey.held_by(Holder::Fork),
        held_by_readers: survey.held_by(Holder::Reader),
        held_by_cursors: survey.held_by(Holder::Cursor),
    })
}

impl DiskUsage {
    /// A sentence for an error.
    pub(super) fn explanation(&self) -> String {
        let mut text = format!("Of its {} bytes, live rows hold {}", self.total, self.live);
        if let Some((name, bytes)) = self.tables.iter().max_by_key(|(_, bytes)| *bytes) {
            let _ = write!(text, " ({bytes} in table {name:?})");
        }
        let others = [
            ("tags", self.held_by_tags),
            ("branches", self.held_by_branches),
            ("open readers and transactions", self.held_by_readers),
            ("cursors", self.held_by_cursors),
            ("the catalog", self.catalog),
        ];
        for (holder, bytes) in others.into_iter().filter(|(_, bytes)| *bytes > 0) {
            let _ = write!(text, ", {holder} {bytes}");
        }
        text
    }
}
