//! Bergy's own record of a snapshot: which file holds which pieces. An update keeps the files that still hold.

use std::collections::HashSet;
use std::{fs, io};

use bergy::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, failed};
use crate::metrics::Metrics;
use crate::names::{self, SnapshotId};

#[derive(Default, Serialize, Deserialize)]
pub struct Inventory {
    pub table: Option<String>,
    /// Whether the export's location was given, and so need not be where its directory is.
    pub has_location: bool,
    pub reused: Vec<Reused>,
    pub rewritten: Vec<Rewritten>,
    pub manifests: Vec<ListedManifest>,
}

/// A whole file of the export.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    pub bytes: u64,
    pub added: SnapshotId,
}

/// A piece, as one version has it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PieceState {
    pub id: String,
    /// A hash of the positions of its deleted rows.
    pub deleted: u64,
}

/// A data file of the store, linked or copied.
#[derive(Serialize, Deserialize)]
pub struct Reused {
    pub piece: PieceState,
    pub data: Stored,
    pub deletes: Option<Stored>,
}

/// The live rows of some pieces of one partition, written out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rewritten {
    pub pieces: Vec<PieceState>,
    /// The [`Schema::signature`](crate::schema::Schema::signature) that they were written under.
    pub columns: Vec<String>,
    pub files: Vec<WrittenFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WrittenFile {
    pub stored: Stored,
    pub rows: u64,
    pub metrics: Vec<Metrics>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedManifest {
    pub stored: Stored,
    pub schema_id: u32,
    pub spec_id: u32,
    /// The names of the files that it lists.
    pub files: Vec<String>,
}

impl Inventory {
    pub fn read(folder: &Folder, sequence: i64) -> Result<Option<Self>> {
        let path = folder.path(&names::inventory(sequence));
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(failed(&path))?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|error| {
            let message =
                format!("{path:?} is damaged: {error}. Delete it, and the update writes every file");
            Error::new(ErrorKind::Corrupt, message)
        })
    }

    pub fn write(&self, folder: &mut Folder, sequence: i64) -> Result<()> {
        folder.write(&names::inventory(sequence), &serde_json::to_vec(self).map_err(Error::external)?)
    }

    /// The names of its data and delete files.
    pub fn content(&self) -> HashSet<&str> {
        let reused =
            self.reused.iter().flat_map(|reused| std::iter::once(&reused.data).chain(&reused.deletes));
        let written = self.rewritten.iter().flat_map(|rewritten| &rewritten.files).map(|file| &file.stored);
        reused.chain(written).map(|stored| stored.name.as_str()).collect()
    }
}
