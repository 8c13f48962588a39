//! A manifest's entry, which describes one data or delete file.

use apache_avro::types::Value;
use bergy::Type;
use bergy::layout::Datum;
use serde_json::{Value as Json, json};

use crate::avro::{self, Column, record, record_schema};
use crate::data::ContentFile;
use crate::draft::Draft;
use crate::metrics::{self, Metrics};
use crate::partition::{Key, Specs};

const STATUS_EXISTING: i32 = 0;
const STATUS_ADDED: i32 = 1;

pub fn long(count: u64) -> Value {
    Value::Long(count as i64)
}

/// An entry keeps the snapshot that added its file. A delete file is never older than its data file.
pub fn columns<'a>(specs: &'a Specs, spec: usize, draft: &'a Draft) -> Vec<Column<'a, ContentFile>> {
    let partition: Vec<_> = specs.keys(spec).enumerate().map(|(at, key)| partition_column(at, key)).collect();
    let file: Vec<Column<ContentFile>> = vec![
        Column::required(134, "content", "int", |f: &ContentFile| Value::Int(f.content as i32)),
        Column::required(100, "file_path", "string", |f: &ContentFile| draft.uri(&f.stored.name).into()),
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
    let sequence = |f: &ContentFile| Some(Value::Long(f.stored.added.sequence));
    vec![
        Column::required(0, "status", "int", |f: &ContentFile| {
            Value::Int(if f.stored.added == draft.snapshot { STATUS_ADDED } else { STATUS_EXISTING })
        }),
        Column::optional(1, "snapshot_id", "long", |f: &ContentFile| Some(Value::Long(f.stored.added.id))),
        Column::optional(3, "sequence_number", "long", sequence),
        Column::optional(4, "file_sequence_number", "long", sequence),
        Column::required(2, "data_file", record_schema("r2", &file), move |f| record(&file, f)),
    ]
}

/// A map from field ids, which Iceberg keeps as an array of pairs. The values' id follows the keys'.
fn by_field(
    id: u32,
    name: &str,
    key_id: u32,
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
