//! The manifests, each with files of one spec and one kind of content, and the list of them.

use std::collections::{BTreeMap, HashMap};

use apache_avro::types::Value;
use bergy::Result;
use serde_json::json;

use crate::avro::{self, Column, record, record_schema};
use crate::data::{Content, ContentFile};
use crate::draft::Draft;
use crate::entry::{self, long};
use crate::inventory::{Inventory, ListedManifest, Stored};
use crate::metrics;
use crate::names::METADATA;
use crate::partition::Specs;
use crate::schema::Schema;

/// An update keeps a manifest that is this full, if it still has all its files, and packs the rest anew.
const FILES_PER_MANIFEST: usize = 200;

pub struct Manifest<'a> {
    stored: Stored,
    spec: usize,
    content: Content,
    files: Vec<&'a ContentFile>,
}

impl Manifest<'_> {
    pub fn listed(&self, schema: &Schema, specs: &Specs) -> ListedManifest {
        ListedManifest {
            stored: self.stored.clone(),
            schema_id: schema.id,
            spec_id: specs.id(self.spec),
            files: self.files.iter().map(|file| file.stored.name.clone()).collect(),
        }
    }

    fn added(&self) -> impl Iterator<Item = &&ContentFile> {
        self.files.iter().filter(|file| file.stored.added == self.stored.added)
    }

    fn existing(&self) -> impl Iterator<Item = &&ContentFile> {
        self.files.iter().filter(|file| file.stored.added != self.stored.added)
    }

    fn lowest_sequence(&self) -> i64 {
        self.files.iter().map(|file| file.stored.added.sequence).fold(self.stored.added.sequence, i64::min)
    }
}

/// Manifests that list each of `files` once.
pub fn write_all<'a>(
    files: &'a [ContentFile],
    schema: &Schema,
    specs: &Specs,
    previous: &Inventory,
    draft: &mut Draft,
) -> Result<Vec<Manifest<'a>>> {
    let mut manifests = Vec::new();
    let mut unlisted: HashMap<_, _> = files.iter().map(|file| (&file.stored.name, file)).collect();
    for old in previous.manifests.iter().filter(|old| old.schema_id == schema.id) {
        let found = old.files.iter().filter_map(|name| unlisted.get(name).copied());
        let files: Vec<_> = found.filter(|file| specs.id(file.partition.spec) == old.spec_id).collect();
        if files.len() == FILES_PER_MANIFEST && draft.still_has(&old.stored) {
            for name in &old.files {
                unlisted.remove(name);
            }
            let stored = old.stored.clone();
            manifests.push(Manifest {
                stored,
                spec: files[0].partition.spec,
                content: files[0].content,
                files,
            });
        }
    }
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for file in files.iter().filter(|file| unlisted.contains_key(&file.stored.name)) {
        kinds.entry((file.content, file.partition.spec)).or_default().push(file);
    }
    for ((content, spec), mut files) in kinds {
        // Old files are the least likely to change, so they fill manifests together.
        files.sort_by_key(|file| file.stored.added.sequence);
        for files in files.chunks(FILES_PER_MANIFEST) {
            let name = draft.next_name(METADATA, ".avro");
            let bytes = encode(files, content, spec, schema, specs, draft)?;
            draft.folder.write(&name, &bytes)?;
            manifests.push(Manifest { stored: draft.stored(name)?, spec, content, files: files.to_vec() });
        }
    }
    Ok(manifests)
}

fn encode(
    files: &[&ContentFile],
    content: Content,
    spec: usize,
    schema: &Schema,
    specs: &Specs,
    draft: &Draft,
) -> Result<Vec<u8>> {
    let header = [
        ("schema", schema.to_json().to_string()),
        ("schema-id", schema.id.to_string()),
        ("partition-spec", json!(specs.record(spec).fields).to_string()),
        ("partition-spec-id", specs.id(spec).to_string()),
        ("format-version", "2".into()),
        ("content", if content == Content::Data { "data" } else { "deletes" }.into()),
    ];
    let columns = entry::columns(specs, spec, draft);
    let entries = files.iter().map(|file| record(&columns, *file));
    avro::file(&record_schema("manifest_entry", &columns), &header, entries)
}

/// Gives the list's name.
pub fn write_list(
    manifests: &[Manifest],
    specs: &Specs,
    parent: Option<i64>,
    draft: &mut Draft,
) -> Result<String> {
    let header = [
        ("snapshot-id", draft.snapshot.id.to_string()),
        ("parent-snapshot-id", json!(parent).to_string()),
        ("sequence-number", draft.snapshot.sequence.to_string()),
        ("format-version", "2".into()),
    ];
    let bytes = {
        let columns = list_columns(specs, draft);
        let entries = manifests.iter().map(|manifest| record(&columns, manifest));
        avro::file(&record_schema("manifest_file", &columns), &header, entries)?
    };
    let name = draft.next_name(METADATA, "-list.avro");
    draft.folder.write(&name, &bytes)?;
    Ok(name)
}

/// The values that one partition field takes in a manifest.
struct Summary {
    contains_null: bool,
    lower: Option<Vec<u8>>,
    upper: Option<Vec<u8>>,
}

fn summaries<'a>(specs: &'a Specs, manifest: &'a Manifest) -> impl Iterator<Item = Summary> + 'a {
    specs.keys(manifest.spec).enumerate().map(|(position, key)| {
        let values = || manifest.files.iter().filter_map(move |file| file.partition.values.get(position));
        let encode = |datum| metrics::encode(&key.ty, datum);
        Summary {
            contains_null: values().any(Option::is_none),
            lower: values().flatten().min().and_then(encode),
            upper: values().flatten().max().and_then(encode),
        }
    })
}

fn list_columns<'a, 'b>(specs: &'a Specs, draft: &'a Draft) -> Vec<Column<'a, Manifest<'b>>> {
    let summary = [
        Column::required(509, "contains_null", "boolean", |s: &Summary| Value::Boolean(s.contains_null)),
        // No float is a partition value here.
        Column::optional(518, "contains_nan", "boolean", |_| Some(Value::Boolean(false))),
        Column::optional(510, "lower_bound", "bytes", |s: &Summary| s.lower.clone().map(Value::Bytes)),
        Column::optional(511, "upper_bound", "bytes", |s: &Summary| s.upper.clone().map(Value::Bytes)),
    ];
    let partitions = json!({"type": "array", "element-id": 508, "items": record_schema("r508", &summary)});
    vec![
        Column::required(500, "manifest_path", "string", |m: &Manifest| draft.uri(&m.stored.name).into()),
        Column::required(501, "manifest_length", "long", |m: &Manifest| long(m.stored.bytes)),
        Column::required(502, "partition_spec_id", "int", |m: &Manifest| Value::Int(specs.id(m.spec) as i32)),
        Column::required(517, "content", "int", |m: &Manifest| Value::Int(m.content as i32)),
        Column::required(515, "sequence_number", "long", |m: &Manifest| m.stored.added.sequence.into()),
        Column::required(516, "min_sequence_number", "long", |m: &Manifest| m.lowest_sequence().into()),
        Column::required(503, "added_snapshot_id", "long", |m: &Manifest| m.stored.added.id.into()),
        Column::required(
            504,
            "added_files_count",
            "int",
            |m: &Manifest| Value::Int(m.added().count() as i32),
        ),
        Column::required(505, "existing_files_count", "int", |m: &Manifest| {
            Value::Int(m.existing().count() as i32)
        }),
        Column::required(506, "deleted_files_count", "int", |_| Value::Int(0)),
        Column::required(512, "added_rows_count", "long", |m: &Manifest| {
            long(m.added().map(|f| f.rows).sum())
        }),
        Column::required(513, "existing_rows_count", "long", |m: &Manifest| {
            long(m.existing().map(|f| f.rows).sum())
        }),
        Column::required(514, "deleted_rows_count", "long", |_| long(0)),
        Column::optional(507, "partitions", partitions, move |m: &Manifest| {
            Some(Value::Array(summaries(specs, m).map(|field| record(&summary, &field)).collect()))
        }),
    ]
}
