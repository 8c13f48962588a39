//! Structs to batches, one row at a time.

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use bergy_format::{Field, FieldId, Type, arrow_schema_of, limits};
use serde::Serialize;

use super::columns::Members;
use super::is_json;
use super::item::Item;
use super::scalar::wrong_kind;
use crate::schema::TableSchema;
use crate::{Error, Result};

/// Gathers structs into a batch that has exactly a table's columns and types.
///
/// A row that is refused leaves no trace, so the earlier ones can still be written. It checks types, required columns
/// and a row's size. Unique keys and partitions are for the write to check.
pub(crate) struct RowBuilder {
    schema: SchemaRef,
    columns: Members,
    bytes: usize,
}

impl RowBuilder {
    pub fn new(schema: &TableSchema) -> Self {
        Self::of_fields(schema.input().columns(), &schema.definition.primary_key)
    }

    /// For columns that differ from a table's, such as with one made optional for the write to fill.
    pub fn of_fields(fields: &[Field], key: &[FieldId]) -> Self {
        Self { schema: arrow_schema_of(fields), columns: Members::new(fields, key), bytes: 0 }
    }

    /// Fields match columns by name. A column that the row lacks gets its default, or null.
    pub fn push<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<()> {
        self.push_item(&Item::of(row)?)
    }

    /// The same for a row that has been taken apart already.
    pub fn push_item(&mut self, row: &Item) -> Result<()> {
        let rows = self.rows();
        let pushed = match self.columns.push(row) {
            Some(Ok(bytes)) if bytes > limits::ROW_BYTES => {
                Err(Error::invalid(format!("the row takes {bytes} bytes, and the limit is 64 MiB")))
            }
            Some(pushed) => pushed,
            None => Err(wrong_kind(row, &Type::Struct(self.columns.fields()))),
        };
        self.bytes += pushed.inspect_err(|_| self.columns.truncate(rows))?;
        Ok(())
    }

    /// The rows pushed since the last [`Self::finish`].
    pub fn rows(&self) -> usize {
        self.columns.rows()
    }

    /// About how much memory those rows take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes the rows, and leaves the builder ready for more.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows()));
        self.bytes = 0;
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), self.columns.finish()?, &options)?)
    }
}

/// The rows, as the input of a write. They have only the columns that some row gives, and may have nulls anywhere,
/// so the write treats a missing or null column as it does for any other input.
pub(crate) fn to_batches<T: Serialize>(schema: &TableSchema, rows: &[T]) -> Result<Vec<RecordBatch>> {
    const BATCH_ROWS: usize = 8192;
    const BATCH_BYTES: usize = 16 << 20;
    let mut fields = schema.columns().to_vec();
    // In a required JSON column, nothing is the text `null`.
    fields.iter_mut().for_each(|field| field.required &= is_json(&field.ty));
    let mut builder = RowBuilder::of_fields(&fields, &schema.definition.primary_key);
    let mut batches = Vec::new();
    for (number, row) in (1..).zip(rows) {
        builder.push(row).map_err(|error| error.at_row(number))?;
        if builder.rows() == BATCH_ROWS || builder.bytes() >= BATCH_BYTES || number == rows.len() {
            batches.push(builder.finish()?);
        }
    }
    let given = builder.columns.ever_given();
    batches.iter().map(|batch| Ok(batch.project(&given)?)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rows::from_batch;

    #[test]
    fn a_refused_row_leaves_the_others_as_they_were() {
        let types = ["string", "list<struct<a: string, b: uuid>>", "map<string, long>", "int"];
        let mut fields: Vec<_> = ["s", "l", "m", "n"]
            .iter()
            .zip(types)
            .map(|(name, ty)| Field::new(*name, ty.parse().unwrap()))
            .collect();
        fields[3].required = true;
        let good = |n| json!({"s": "é", "l": [{"a": "x", "b": null}, null], "m": {"k": n}, "n": n});
        let mut builder = RowBuilder::of_fields(&fields, &[]);
        for n in 0..2 {
            builder.push(&good(n)).unwrap();
            for (name, value) in [
                ("l", json!([{"a": "y"}, {"a": "z", "b": "no uuid"}])),
                ("m", json!({"i": 1, "j": 0.5})),
                ("n", json!(null)),
                ("other", json!(1)),
                ("S", json!("twice")),
            ] {
                let mut bad = good(9);
                bad[name] = value;
                builder.push(&bad).unwrap_err();
            }
            builder.push(&json!({"s": "no n"})).unwrap_err();
            builder.push(&good(n + 1)).unwrap();
            assert_eq!(from_batch::<Value>(&builder.finish().unwrap()).unwrap(), [good(n), good(n + 1)]);
        }
    }
}
