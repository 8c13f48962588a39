//! Looking at commits.

use std::collections::VecDeque;
use std::fmt;
use std::time::SystemTime;

use bergy_format::record::{Operation, VersionRecord};
use bergy_format::{TableId, Version};

use super::{Snapshot, Store};
use crate::commit::Claim;
use crate::error::excerpt;
use crate::read::system_time;
use crate::{Commit, Error, Result, Table};

/// The versions that are read at once.
const PAGE: usize = 256;

/// One version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// Its number, which alone gives the order: clocks can be wrong.
    pub version: Version,
    /// The clock as the writer read it.
    pub time: SystemTime,
    /// The writer's message.
    pub message: Option<String>,
    /// The writer's commit key.
    pub commit_key: Option<String>,
    /// What it did to each table, or to the one whose history this is.
    pub changes: Vec<TableChange>,
}

/// What a version did to one table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableChange {
    /// The table's name then.
    pub table: String,
    /// The kind of change.
    pub operation: Operation,
    /// Rows added.
    pub rows_added: u64,
    /// Rows deleted.
    pub rows_deleted: u64,
}

impl HistoryEntry {
    /// Whether it left every row as it was.
    pub fn is_maintenance(&self) -> bool {
        self.changes.iter().all(|change| change.operation.is_maintenance())
    }

    fn of(version: Version, record: VersionRecord, table: Option<TableId>) -> Option<Self> {
        let changes =
            record.changes.into_iter().filter(|change| table.is_none_or(|table| table == change.table));
        let changes: Vec<_> = changes
            .map(|c| TableChange {
                table: c.name,
                operation: c.operation,
                rows_added: c.rows_added,
                rows_deleted: c.rows_deleted,
            })
            .collect();
        let (message, commit_key) = (record.message, record.commit_key);
        (!changes.is_empty()).then(|| Self {
            version,
            time: system_time(record.time),
            message,
            commit_key,
            changes,
        })
    }
}

/// The retained versions, newest first, maintenance included. They are read as they are asked for.
pub struct History {
    store: Store,
    table: Option<TableId>,
    next: Version,
    page: VecDeque<HistoryEntry>,
}

impl History {
    fn read_page(&mut self) -> Result<()> {
        let newest = std::mem::take(&mut self.next);
        let branch = self.store.line().id;
        self.store.versions()?.catalog.read(|reader| {
            let mut seen = 0;
            self.page.clear();
            reader.scan_versions(newest, &reader.expired()?, |version, record| {
                if record.branch == branch {
                    self.page.extend(HistoryEntry::of(version, record, self.table));
                }
                seen += 1;
                let has_older = version > branch.first_version();
                self.next = Version(if seen == PAGE && has_older { version.0 - 1 } else { 0 });
                Ok(seen < PAGE && has_older)
            })
        })
    }
}

impl Iterator for History {
    type Item = Result<HistoryEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.page.is_empty() && self.next.0 > 0 {
            if let Err(error) = self.read_page() {
                self.page.clear();
                return Some(Err(error));
            }
        }
        self.page.pop_front().map(Ok)
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History").finish_non_exhaustive()
    }
}

impl Table {
    /// The versions that changed this table, up to the one that the handle reads.
    pub fn history(&self) -> Result<History> {
        Ok(History {
            store: self.store.clone(),
            table: Some(self.id),
            next: self.view()?.version,
            page: VecDeque::new(),
        })
    }
}

impl Snapshot {
    /// The error for a table that a restore can bring back. Only recent versions are searched, to keep a miss cheap.
    pub(super) fn dropped(&self, name: &str) -> Option<Error> {
        let mut recent =
            History { store: self.store.clone(), table: None, next: self.version(), page: VecDeque::new() };
        recent.read_page().ok()?;
        let drops = |change: &TableChange| change.operation == Operation::Drop && change.table == name;
        let version = recent.page.iter().find(|entry| entry.changes.iter().any(drops))?.version;
        let before = self.store.snapshot_at(version.0.checked_sub(1)?).ok()?.version();
        Some(Error::not_found(format!(
            "there is no table {name:?}: version {version} dropped it. To bring it back, restore it to version {before}"
        )))
    }
}

impl Store {
    /// The versions of main, or of the branch that the handle is on.
    pub fn history(&self) -> Result<History> {
        Ok(History { store: self.clone(), table: None, next: self.version()?, page: VecDeque::new() })
    }

    /// What the commit with this key did, if there was one.
    pub fn find_commit(&self, key: &str) -> Result<Option<Commit>> {
        let found = self.versions()?.catalog.read(|reader| self.line().keyed_commit(reader, key))?;
        Ok(found.map(|first| Commit::new(first.version, first.rows_added, first.rows_deleted)))
    }

    /// Lets a commit key be used again, as after its commit has been undone. A branch forgets only its own keys.
    pub fn forget_commit_key(&self, key: &str) -> Result<()> {
        self.committer()?.edit(&self.call, Claim::Drop, |reader, edit| {
            let missing = || Error::not_found(format!("no commit has the key {:?}", excerpt(key)));
            reader.keyed_commit_on(self.line().id, key)?.ok_or_else(missing)?;
            edit.forget_commit_key(self.line().id, key);
            Ok(())
        })
    }
}
