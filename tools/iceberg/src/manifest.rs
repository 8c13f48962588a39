//! The manifests, one for each spec and kind of content, and the list of them.

use apache_avro::types::Value;
use bergy::layout::Datum;
use bergy::{Result, Type};
use serde_json::{Value as Json, json};

use crate::avro::{self, Column, record, record_schema};
use crate::data::{Content, ContentFile};
use crate::folder::{Folder, Stored};
use crate::metrics::{self, Metrics};
use crate::partition::{Key, Specs};
use crate::schema::Schema;

/// Everything is added by one snapshot. Position deletes apply to data of their own sequence number.
pub const SEQUENCE_NUMBER: i64 = 1;

const STATUS_ADDED: i32 = 1;

struct Manifest<'a> {
    stored: Stored,
    spec: usize,
    content: Content,
    files: Vec<&'a ContentFile>,
}

/// Gives the manifest list.
pub fn write_all(
    files: &[ContentFile],
    schema: &Schema,
    specs: &Specs,
    snapshot: i64,
    folder: &mut Folder,
) -> Result<Stored> {
    let mut manifests = Vec::new();
    for (content, word) in [(Content::Data, "data"), (Content::PositionDeletes, "deletes")] {
        for spec in specs.ids() {
            let files: Vec<_> =
                files.iter().filter(|f| f.content == content && f.partition.spec == spec).collect();
            if files.is_empty() {
                continue;
            }
            let header = [
                ("schema", schema.to_json().to_string()),
                ("schema-id", "0".into()),
                ("partition-spec", specs.fields_json(spec).to_string()),
                ("partition-spec-id", spec.to_string()),
                ("format-version", "2".into()),
                ("content", word.into()),
            ];
            let columns = entry_columns(specs, spec, snapshot);
            let entries = files.iter().map(|file| record(&columns, *file));
            let bytes = avro::file(&record_schema("manifest_entry", &columns), &header, entries)?;
            let stored = folder.write(&format!("metadata/{word}-{spec}.avro"), &bytes)?;
            manifests.push(Manifest { stored, spec, content, files });
        }
    }
    let header = [
        ("snapshot-id", snapshot.to_string()),
        ("parent-snapshot-id", "null".into()),
        ("sequence-number", SEQUENCE_NUMBER.to_string()),
        ("format-version", "2".into()),
    ];
    let columns = list_columns(specs, snapshot);
    let entries = manifests.iter().map(|manifest| record(&columns, manifest));
    let bytes = avro::file(&record_schema("manifest_file", &columns), &header, entries)?;
    folder.write(&format!("metadata/snap-{snapshot}.avro"), &bytes)
}

fn long(count: u64) -> Value {
    Value::Long(count as i64)
}

fn entry_columns(specs: &Specs, spec: usize, snapshot: i64) -> Vec<Column<'_, ContentFile>> {
    let partition: Vec<_> = specs.keys(spec).enumerate().map(|(at, key)| partition_column(at, key)).collect();
    let file: Vec<Column<ContentFile>> = vec![
        Column::required(134, "content", "int", |f: &ContentFile| Value::Int(f.content as i32)),
        Column::required(100, "file_path", "string", |f: &ContentFile| f.stored.uri.as_str().into()),
        Column::required(101, "file_format", "string", |_| "PARQUET".into()),
        Column::required(102, "partition", record_schema("r102", &partition), move |f| record(&partition, f)),
        Column::required(103, "record_count", "long", |f: &ContentFile| long(f.rows)),
        Column::required(104, "file_size_in_bytes", "long", |f: &ContentFile| long(f.stored.bytes)),
        by_field(109, "value_counts", 119, "long", |file, _| Some(long(file.rows))),
        by_field(110, "null_value_counts", 121, "long", |_, column| Some(long(column.nulls))),
        by_field(137, "nan_value_counts", 138, "long", |_, column| column.nans.map(long)),
        by_field(125, "lower_bounds", 126, "bytes", |_, column| column.lower.clone().map(Value::Bytes)),
        by_field(128, "upper_bounds", 129, "bytes", |_, column| column.upper.clone().map(Value::Bytes)),
    ];
    vec![
        Column::required(0, "status", "int", |_| Value::Int(STATUS_ADDED)),
        Column::optional(1, "snapshot_id", "long", move |_| Some(Value::Long(snapshot))),
        Column::optional(3, "sequence_number", "long", |_| Some(Value::Long(SEQUENCE_NUMBER))),
        Column::optional(4, "file_sequence_number", "long", |_| Some(Value::Long(SEQUENCE_NUMBER))),
        Column::required(2, "data_file", record_schema("r2", &file), move |f| record(&file, f)),
    ]
}

/// A map from field ids, which Iceberg keeps as an array of pairs. The values' id follows the keys'.
fn by_field(
    id: usize,
    name: &str,
    key_id: usize,
    ty: &str,
    value: fn(&ContentFile, &Metrics) -> Option<Value>,
) -> Column<'static, ContentFile> {
    let pair = [
        Column::required(key_id, "key", "int", |pair: &(u32, Value)| Value::Int(pair.0 as i32)),
        Column::required(key_id + 1, "value", ty, |pair: &(u32, Value)| pair.1.clone()),
    ];
    let items = record_schema(&format!("k{key_id}_v{}", key_id + 1), &pair);
    let map = json!({"type": "array", "logicalType": "map", "items": items});
    Column::optional(id, name, map, move |file: &ContentFile| {
        let pairs = file
            .metrics
            .iter()
            .filter_map(|column| Some(record(&pair, &(column.field, value(file, column)?))));
        Some(Value::Array(pairs.collect()))
    })
}

fn partition_column(position: usize, key: &Key) -> Column<'_, ContentFile> {
    let fixed = |size: usize| json!({"type": "fixed", "name": format!("fixed_{}", key.id), "size": size});
    let timestamp =
        |utc: bool| json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": utc});
    let ty: Json = match key.ty {
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp => timestamp(false),
        Type::Timestamptz => timestamp(true),
        Type::Decimal { precision, scale } => {
            let mut decimal = fixed(decimal_size(precision));
            decimal["logicalType"] = "decimal".into();
            (decimal["precision"], decimal["scale"]) = (precision.into(), scale.into());
            decimal
        }
        Type::Fixed(size) => fixed(size as usize),
        Type::Binary => "bytes".into(),
        // Avro has the same names for boolean, int, long and string.
        ref named => named.to_string().into(),
    };
    Column::optional(key.id, &avro::legal_name(&key.name), ty, move |file: &ContentFile| {
        Some(match (file.partition.values.get(position)?.clone()?, &key.ty) {
            (Datum::Bool(value), _) => Value::Boolean(value),
            (Datum::Int(value), Type::Int | Type::Date) => Value::Int(value as i32),
            (Datum::Int(value), _) => Value::Long(value),
            (Datum::Decimal(value), ty) => {
                let size =
                    if let Type::Decimal { precision, .. } = ty { decimal_size(*precision) } else { 16 };
                Value::Fixed(size, value.to_be_bytes()[16 - size..].to_vec())
            }
            (Datum::Bytes(text), Type::String) => Value::String(String::from_utf8_lossy(&text).into_owned()),
            (Datum::Bytes(bytes), Type::Fixed(_)) => Value::Fixed(bytes.len(), bytes),
            (Datum::Bytes(bytes), _) => Value::Bytes(bytes),
            // Floats are left out of the specs.
            _ => return None,
        })
    })
}

fn decimal_size(precision: u8) -> usize {
    metrics::decimal_bytes(10_i128.saturating_pow(precision.into()) - 1)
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

fn list_columns<'a, 'b>(specs: &'a Specs, snapshot: i64) -> Vec<Column<'a, Manifest<'b>>> {
    let summary = [
        Column::required(509, "contains_null", "boolean", |s: &Summary| Value::Boolean(s.contains_null)),
        // No float is a partition value here.
        Column::optional(518, "contains_nan", "boolean", |_| Some(Value::Boolean(false))),
        Column::optional(510, "lower_bound", "bytes", |s: &Summary| s.lower.clone().map(Value::Bytes)),
        Column::optional(511, "upper_bound", "bytes", |s: &Summary| s.upper.clone().map(Value::Bytes)),
    ];
    let partitions = json!({"type": "array", "element-id": 508, "items": record_schema("r508", &summary)});
    vec![
        Column::required(500, "manifest_path", "string", |m: &Manifest| m.stored.uri.as_str().into()),
        Column::required(501, "manifest_length", "long", |m: &Manifest| long(m.stored.bytes)),
        Column::required(502, "partition_spec_id", "int", |m: &Manifest| Value::Int(m.spec as i32)),
        Column::required(517, "content", "int", |m: &Manifest| Value::Int(m.content as i32)),
        Column::required(515, "sequence_number", "long", |_| Value::Long(SEQUENCE_NUMBER)),
        Column::required(516, "min_sequence_number", "long", |_| Value::Long(SEQUENCE_NUMBER)),
        Column::required(503, "added_snapshot_id", "long", move |_| Value::Long(snapshot)),
        Column::required(504, "added_files_count", "int", |m: &Manifest| Value::Int(m.files.len() as i32)),
        Column::required(505, "existing_files_count", "int", |_| Value::Int(0)),
        Column::required(506, "deleted_files_count", "int", |_| Value::Int(0)),
        Column::required(512, "added_rows_count", "long", |m: &Manifest| {
            long(m.files.iter().map(|f| f.rows).sum())
        }),
        Column::required(513, "existing_rows_count", "long", |_| long(0)),
        Column::required(514, "deleted_rows_count", "long", |_| long(0)),
        Column::optional(507, "partitions", partitions, move |m: &Manifest| {
            Some(Value::Array(summaries(specs, m).map(|field| record(&summary, &field)).collect()))
        }),
    ]
}
