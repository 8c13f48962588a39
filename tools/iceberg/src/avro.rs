//! Avro files whose header has the schema exactly as given.
//!
//! Iceberg needs attributes, such as `adjust-to-utc`, that the Avro library drops when it parses a
//! schema and prints it again. So the header is written here, and the library encodes the rest.

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroResult, Schema, Writer};
use bergy::{Error, Result};
use serde_json::{Value as Json, json};
use uuid::Uuid;

const MAGIC: &[u8] = b"Obj\x01";

pub fn file(
    schema: &Json,
    header: &[(&str, String)],
    records: impl Iterator<Item = Value>,
) -> Result<Vec<u8>> {
    let encode = || -> AvroResult<Vec<u8>> {
        let own = [("avro.schema", schema.to_string()), ("avro.codec", "null".into())];
        let header = own
            .iter()
            .chain(header)
            .map(|(key, value)| (key.to_string(), Value::Bytes(value.clone().into())));
        let header = GenericDatumWriter::builder(&Schema::map(Schema::Bytes).build())
            .build()?
            .write_value_to_vec(Value::Map(header.collect()))?;
        let marker = Uuid::new_v4().into_bytes();
        let physical = Schema::parse(without_logical_types(schema.clone()))?;
        let mut writer = Writer::append_to(&physical, [MAGIC, &header, &marker].concat(), marker)?;
        writer.extend(records)?;
        writer.into_inner()
    };
    encode().map_err(Error::external)
}

/// A logical type changes no byte of a value, so plain values will do for all of them.
fn without_logical_types(schema: Json) -> Json {
    match schema {
        Json::Array(items) => items.into_iter().map(without_logical_types).collect(),
        Json::Object(entries) => {
            let kept = entries.into_iter().filter(|(key, _)| key != "logicalType");
            kept.map(|(key, value)| (key, without_logical_types(value))).collect()
        }
        other => other,
    }
}

/// A record's schema and its value come from one list of these, so that they cannot disagree.
pub struct Column<'a, T> {
    schema: Json,
    name: String,
    value: Box<dyn Fn(&T) -> Value + 'a>,
}

impl<'a, T> Column<'a, T> {
    pub fn required(id: u32, name: &str, ty: impl Into<Json>, value: impl Fn(&T) -> Value + 'a) -> Self {
        let schema = json!({"name": name, "type": ty.into(), "field-id": id});
        Self { schema, name: name.to_owned(), value: Box::new(value) }
    }

    pub fn optional(
        id: u32,
        name: &str,
        ty: impl Into<Json>,
        value: impl Fn(&T) -> Option<Value> + 'a,
    ) -> Self {
        let mut column =
            Self::required(id, name, json!(["null", ty.into()]), move |item| match value(item) {
                Some(value) => Value::Union(1, Box::new(value)),
                None => Value::Union(0, Box::new(Value::Null)),
            });
        column.schema["default"] = Json::Null;
        column
    }
}

pub fn record_schema<T>(name: &str, columns: &[Column<T>]) -> Json {
    json!({"type": "record", "name": name, "fields": Vec::from_iter(columns.iter().map(|column| &column.schema))})
}

pub fn record<T>(columns: &[Column<T>], item: &T) -> Value {
    Value::Record(columns.iter().map(|column| (column.name.clone(), (column.value)(item))).collect())
}

/// `name` with all that Avro forbids in one spelled out, as Iceberg's own writers do it.
pub fn legal_name(name: &str) -> String {
    let spell = |(position, c): (usize, char)| match c {
        '0'..='9' if position == 0 => format!("_{c}"),
        c if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        c => format!("_x{:X}", u32::from(c)),
    };
    name.char_indices().map(spell).collect()
}
