//! The export that an update finds in its directory, and the reasons to refuse it.

use std::fs;

use bergy::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::Options;
use crate::draft::Target;
use crate::folder::{Folder, failed};
use crate::inventory::Inventory;
use crate::location::local_uri;
use crate::names;
use crate::partition::SpecRecord;

/// The newest snapshot of an export.
pub struct Previous {
    pub metadata: Metadata,
    /// Empty if the snapshot has none.
    pub inventory: Inventory,
}

/// What an update needs of a metadata file.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub table_uuid: String,
    location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: u64,
    pub last_column_id: u32,
    pub current_schema_id: u32,
    schemas: Vec<Value>,
    pub default_spec_id: u32,
    pub partition_specs: Vec<SpecRecord>,
    pub last_partition_id: u32,
    properties: Value,
    pub current_snapshot_id: i64,
    snapshots: Vec<Value>,
}

impl Metadata {
    pub fn schema(&self) -> &Value {
        let current = self.schemas.iter().find(|schema| schema["schema-id"] == self.current_schema_id);
        current.unwrap_or(&Value::Null)
    }

    pub fn snapshot(&self) -> &Value {
        let current = self.snapshots.iter().find(|found| found["snapshot-id"] == self.current_snapshot_id);
        current.unwrap_or(&Value::Null)
    }

    /// Another engine's commit adds a metadata file with a snapshot that lacks Bergy's mark, or with none.
    fn is_bergys(&self, sequence: i64) -> bool {
        self.last_sequence_number == sequence
            && self.snapshot()["sequence-number"] == sequence
            && self.snapshot()["summary"]["bergy.version"].is_string()
    }
}

impl Previous {
    pub fn find(folder: &Folder, table: &str) -> Result<Option<Self>> {
        let foreign = |name: &str| refusal(folder, &format!("another engine has committed to it ({name:?})"));
        let mut newest = None;
        for name in folder.files()?.iter().filter(|name| names::is_metadata(name)) {
            newest = newest.max(Some(names::metadata_sequence(name).ok_or_else(|| foreign(name))?));
        }
        let Some(sequence) = newest else { return Ok(None) };

        let name = names::metadata(sequence);
        let path = folder.path(&name);
        let json: Value = serde_json::from_slice(&fs::read(&path).map_err(failed(&path))?)
            .map_err(|error| refusal(folder, &format!("{name:?} is damaged: {error}")))?;
        let metadata = Metadata::deserialize(json).ok().filter(|metadata| metadata.is_bergys(sequence));
        let metadata = metadata.ok_or_else(|| foreign(&name))?;

        let inventory = Inventory::read(folder, sequence)?.unwrap_or_default();
        if let Some(other) = inventory.table.as_ref().filter(|other| *other != table) {
            return Err(refusal(folder, &format!("it is an export of the table {other:?}")));
        }
        Ok(Some(Self { metadata, inventory }))
    }

    pub fn sequence(&self) -> i64 {
        self.metadata.last_sequence_number
    }

    /// The export's own target. The options may leave it out, but not contradict it.
    pub fn target(&self, folder: &Folder, options: &Options, location: Option<String>) -> Result<Target> {
        let recorded = &self.metadata.location;
        let has_location = location.is_some() || self.inventory.has_location;
        let location = match location {
            Some(location) => location,
            None if has_location => recorded.clone(),
            None => local_uri(folder.root())?,
        };
        if location != *recorded {
            return Err(refusal(folder, &format!("it was written for {recorded:?}, and not {location:?}")));
        }
        let stands_alone = self.metadata.properties["gc.enabled"] != "false";
        if options.stands_alone() && !stands_alone {
            return Err(refusal(folder, "it shares files with the store, and cannot become a copy"));
        }
        Ok(Target { location, has_location, stands_alone })
    }
}

fn refusal(folder: &Folder, cause: &str) -> Error {
    let message = format!("cannot update {:?}: {cause}. Export to a new directory", folder.root());
    Error::new(ErrorKind::InvalidInput, message)
}
