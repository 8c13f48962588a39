//! The table's metadata file, which has one schema and one snapshot.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use bergy::{Result, Version};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::data::{Content, ContentFile};
use crate::folder::{Folder, Stored};
use crate::manifest::SEQUENCE_NUMBER;
use crate::partition::Specs;
use crate::schema::Schema;

/// With the hint beside it, this name lets a reader open the table by its directory.
const METADATA: &str = "metadata/v1.metadata.json";
const VERSION_HINT: &str = "metadata/version-hint.text";

pub struct Snapshot<'a> {
    pub id: i64,
    table: Uuid,
    version: Version,
    files: &'a [ContentFile],
}

impl<'a> Snapshot<'a> {
    pub fn new(table: Uuid, version: Version, files: &'a [ContentFile]) -> Self {
        Self { id: (table.as_u64_pair().0 >> 1) as i64, table, version, files }
    }

    pub fn rows(&self) -> u64 {
        self.count(Content::Data).1 - self.count(Content::PositionDeletes).1
    }

    /// Files, and the rows in them.
    fn count(&self, content: Content) -> (u64, u64) {
        let files = self.files.iter().filter(|file| file.content == content);
        files.fold((0, 0), |(files, rows), file| (files + 1, rows + file.rows))
    }

    fn summary(&self) -> Value {
        let (data_files, records) = self.count(Content::Data);
        let (delete_files, deletes) = self.count(Content::PositionDeletes);
        let mut summary = json!({
            "operation": if deletes == 0 { "append" } else { "overwrite" },
            "total-equality-deletes": "0",
            "bergy.version": self.version.to_string(),
        });
        let counts = [
            ("data-files", data_files),
            ("records", records),
            ("delete-files", delete_files),
            ("position-deletes", deletes),
            ("files-size", self.files.iter().map(|file| file.stored.bytes).sum()),
        ];
        for (name, count) in counts {
            summary[format!("added-{name}")] = count.to_string().into();
            summary[format!("total-{name}")] = count.to_string().into();
        }
        summary
    }
}

/// Gives the file's path. `shared` says that the data files may be the store's.
pub fn write(
    snapshot: &Snapshot,
    manifest_list: &Stored,
    schema: &Schema,
    specs: &Specs,
    shared: bool,
    folder: &mut Folder,
) -> Result<PathBuf> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let specs_json = specs.ids().map(|id| json!({"spec-id": id, "fields": specs.fields_json(id)}));
    // Spark's vectorized reader has long lacked the delta encodings that the store's files use.
    let mut properties = json!({"read.parquet.vectorization.enabled": "false"});
    if shared {
        // Or an engine that expires snapshots or drops the table would delete the store's files.
        properties["gc.enabled"] = "false".into();
    }
    let metadata = json!({
        "format-version": 2,
        "table-uuid": snapshot.table.to_string(),
        "location": folder.location(),
        "last-sequence-number": SEQUENCE_NUMBER,
        "last-updated-ms": now,
        "last-column-id": schema.last_column_id(),
        "current-schema-id": 0,
        "schemas": [schema.to_json()],
        "default-spec-id": 0,
        "partition-specs": Vec::from_iter(specs_json),
        "last-partition-id": specs.last_field_id(),
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": properties,
        "current-snapshot-id": snapshot.id,
        "refs": {"main": {"snapshot-id": snapshot.id, "type": "branch"}},
        "snapshots": [{
            "snapshot-id": snapshot.id,
            "sequence-number": SEQUENCE_NUMBER,
            "timestamp-ms": now,
            "summary": snapshot.summary(),
            "manifest-list": manifest_list.uri,
            "schema-id": 0,
        }],
        "snapshot-log": [{"snapshot-id": snapshot.id, "timestamp-ms": now}],
        "metadata-log": [],
    });
    folder.write(METADATA, format!("{metadata:#}\n").as_bytes())?;
    folder.write(VERSION_HINT, b"1")?;
    Ok(folder.path(METADATA))
}
