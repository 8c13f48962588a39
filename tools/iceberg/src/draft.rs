//! The snapshot being written: it names new files, and says how readers find them.

use std::path::PathBuf;

use bergy::Result;
use uuid::Uuid;

use crate::folder::{Folder, failed};
use crate::inventory::Stored;
use crate::names::SnapshotId;

pub struct Draft<'a> {
    pub folder: &'a mut Folder,
    pub snapshot: SnapshotId,
    pub target: Target,
    files_named: usize,
}

/// Where an export is read, and what it may hold. No update changes this.
pub struct Target {
    /// The URI under which readers will find the directory.
    pub location: String,
    /// Whether the caller gave that.
    pub has_location: bool,
    /// Whether it is a copy, which shares no bytes with the store and holds no deleted row.
    pub stands_alone: bool,
}

impl<'a> Draft<'a> {
    pub fn new(folder: &'a mut Folder, sequence: i64, target: Target) -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let snapshot = SnapshotId { sequence, id: ((high ^ low) >> 1) as i64 };
        Self { folder, snapshot, target, files_named: 0 }
    }

    pub fn next_name(&mut self, subfolder: &str, ending: &str) -> String {
        self.files_named += 1;
        self.snapshot.file(subfolder, &format!("{:05}{ending}", self.files_named))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }

    pub fn uri(&self, name: &str) -> String {
        format!("{}/{name}", self.target.location)
    }

    /// A new file, once it is whole.
    pub fn stored(&self, name: String) -> Result<Stored> {
        let path = self.path(&name);
        let bytes = path.metadata().map_err(failed(&path))?.len();
        Ok(Stored { name, bytes, added: self.snapshot })
    }

    /// Whether an earlier snapshot's file is still there. One that somebody removed is written again.
    pub fn still_has(&self, file: &Stored) -> bool {
        self.path(&file.name).metadata().is_ok_and(|found| found.len() == file.bytes)
    }
}
