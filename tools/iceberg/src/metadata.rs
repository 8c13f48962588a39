//! The table's metadata file, which has the new snapshot and the one before it.

use std::time::{SystemTime, UNIX_EPOCH};

use bergy::Version;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::data::{Content, ContentFile};
use crate::draft::Draft;
use crate::names;
use crate::partition::{FieldRecord, Specs};
use crate::previous::Metadata;
use crate::schema::Schema;

pub struct Snapshot<'a> {
    pub version: Version,
    pub schema: &'a Schema,
    pub specs: &'a Specs,
    pub files: &'a [ContentFile],
    /// Whether it has every file of the previous snapshot.
    pub only_adds: bool,
}

impl Snapshot<'_> {
    /// The rows that a reader will find.
    pub fn rows(&self) -> u64 {
        let counts = Counts::of(self.files.iter());
        counts.records - counts.position_deletes
    }

    fn summary(&self, draft: &Draft) -> Value {
        let added = Counts::of(self.files.iter().filter(|file| file.stored.added == draft.snapshot));
        let mut summary = json!({
            "operation": if self.only_adds && added.delete_files == 0 { "append" } else { "overwrite" },
            "total-equality-deletes": "0",
            "bergy.version": self.version.to_string(),
        });
        added.add_to(&mut summary, "added");
        Counts::of(self.files.iter()).add_to(&mut summary, "total");
        summary
    }

    pub fn metadata(&self, manifest_list: &str, previous: Option<&Metadata>, draft: &Draft) -> Value {
        let clock = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        // Readers refuse a history whose times go back.
        let now = previous.map_or(clock, |previous| clock.max(previous.last_updated_ms.saturating_add(1)));
        let id = draft.snapshot.id;
        let mut snapshot = json!({
            "snapshot-id": id,
            "sequence-number": draft.snapshot.sequence,
            "timestamp-ms": now,
            "summary": self.summary(draft),
            "manifest-list": draft.uri(manifest_list),
            "schema-id": self.schema.id,
        });
        let mut schemas = vec![self.schema.to_json()];
        let mut specs = self.specs.records();
        let mut snapshots = Vec::new();
        let mut metadata_log = Vec::new();
        if let Some(previous) = previous {
            snapshot["parent-snapshot-id"] = previous.current_snapshot_id.into();
            let file = draft.uri(&names::metadata(previous.last_sequence_number));
            metadata_log.push(json!({"metadata-file": file, "timestamp-ms": previous.last_updated_ms}));
        }
        if let Some(previous) = previous.filter(|previous| self.can_list(previous)) {
            snapshots.push(previous.snapshot().clone());
            if previous.current_schema_id != self.schema.id {
                schemas.insert(0, previous.schema().clone());
            }
            for old in &previous.partition_specs {
                if specs.iter().all(|spec| spec.spec_id != old.spec_id) {
                    specs.push(old.clone());
                }
            }
        }
        specs.sort_by_key(|spec| spec.spec_id);
        snapshots.push(snapshot);
        let log = snapshots
            .iter()
            .map(|each| json!({"snapshot-id": each["snapshot-id"], "timestamp-ms": each["timestamp-ms"]}));
        json!({
            "format-version": 2,
            "table-uuid": previous.map_or_else(|| Uuid::new_v4().to_string(), |old| old.table_uuid.clone()),
            "location": draft.target.location,
            "last-sequence-number": draft.snapshot.sequence,
            "last-updated-ms": now,
            "last-column-id": self.schema.last_column_id().max(previous.map_or(0, |old| old.last_column_id)),
            "current-schema-id": self.schema.id,
            "schemas": schemas,
            "default-spec-id": self.specs.id(0),
            "partition-specs": specs,
            "last-partition-id": self.specs.last_field_id,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": properties(draft),
            "current-snapshot-id": id,
            "refs": {"main": {"snapshot-id": id, "type": "branch"}},
            "snapshots": snapshots,
            "snapshot-log": Vec::from_iter(log),
            "metadata-log": metadata_log,
        })
    }

    /// Readers bind every spec to the current schema, and fail on one whose columns have changed. The
    /// previous snapshot is then left to its own metadata file.
    fn can_list(&self, previous: &Metadata) -> bool {
        let schema = self.schema.to_json();
        let still_binds = |field: &FieldRecord| {
            let old = column(previous.schema(), field.source_id);
            let new = column(&schema, field.source_id);
            let name_is_taken =
                self.schema.columns.iter().any(|c| c.name == field.name && c.id.0 != field.source_id);
            old["name"] == new["name"] && old["type"] == new["type"] && !name_is_taken
        };
        previous.partition_specs.iter().flat_map(|spec| &spec.fields).all(still_binds)
    }
}

fn column(schema: &Value, id: u32) -> &Value {
    schema["fields"].as_array().into_iter().flatten().find(|field| field["id"] == id).unwrap_or(&Value::Null)
}

fn properties(draft: &Draft) -> Value {
    // Spark's vectorized reader has long lacked the delta encodings that the store's files use.
    let mut properties = json!({"read.parquet.vectorization.enabled": "false"});
    if !draft.target.stands_alone {
        // Asks other engines to leave the files to Bergy. It is also how an update tells this from a copy.
        properties["gc.enabled"] = "false".into();
    }
    properties
}

#[derive(Default)]
struct Counts {
    data_files: u64,
    records: u64,
    delete_files: u64,
    position_deletes: u64,
    bytes: u64,
}

impl Counts {
    fn of<'a>(files: impl Iterator<Item = &'a ContentFile>) -> Self {
        let mut counts = Self::default();
        for file in files {
            counts.bytes += file.stored.bytes;
            if file.content == Content::Data {
                counts.data_files += 1;
                counts.records += file.rows;
            } else {
                counts.delete_files += 1;
                counts.position_deletes += file.rows;
            }
        }
        counts
    }

    fn add_to(&self, summary: &mut Value, prefix: &str) {
        let named = [
            ("data-files", self.data_files),
            ("records", self.records),
            ("delete-files", self.delete_files),
            ("position-deletes", self.position_deletes),
            ("files-size", self.bytes),
        ];
        for (name, count) in named {
            summary[format!("{prefix}-{name}")] = count.to_string().into();
        }
    }
}
