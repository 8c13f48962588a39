use arrow_schema::{Schema, SchemaRef};
use bergy_format::record::Counters;
use bergy_format::{Field, Type};
use serde::de::DeserializeOwned;

use super::DefinitionBuilder;
use crate::{Error, Result, Value, rows};

/// A table to create.
///
/// ```
/// use bergy::{TableDef, Type};
/// use bergy::arrow_schema::Schema;
///
/// let schema = Schema::new(vec![Type::Timestamptz.to_arrow("ts"), Type::Double.to_arrow("value")]);
/// let definition = TableDef::new("readings", schema).partition_by("day(ts)").sort_by(["ts"]);
/// ```
#[derive(Clone, Debug)]
pub struct TableDef {
    pub(crate) name: String,
    pub(crate) exist_ok: bool,
    schema: SchemaRef,
    partition_by: Vec<String>,
    primary_key: Vec<String>,
    sort_by: Vec<String>,
    defaults: Vec<(String, Value)>,
}

impl TableDef {
    /// A table with the columns of an Arrow schema. Those that are not nullable are required.
    pub fn new(name: impl Into<String>, schema: impl Into<SchemaRef>) -> Self {
        Self {
            name: name.into(),
            exist_ok: false,
            schema: schema.into(),
            partition_by: Vec::new(),
            primary_key: Vec::new(),
            sort_by: Vec::new(),
            defaults: Vec::new(),
        }
    }

    /// A table with a column for each field of a struct. Those that are not an `Option` are required.
    pub fn of<T: DeserializeOwned>(name: impl Into<String>) -> Result<Self> {
        Ok(Self::new(name, Schema::new(rows::fields_of::<T>()?)))
    }

    /// Adds to the partitioning a column, `year(c)`, `month(c)`, `day(c)`, `hour(c)`, `bucket(N, c)` or
    /// `truncate(N, c)`, or several with commas between.
    pub fn partition_by(mut self, expressions: impl Into<String>) -> Self {
        self.partition_by.push(expressions.into());
        self
    }

    /// Makes these columns required, and unique together on every write.
    pub fn primary_key(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { primary_key: owned(columns), ..self }
    }

    /// The order that compaction leaves rows in. `DESC` may follow a column's name.
    pub fn sort_by(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { sort_by: owned(columns), ..self }
    }

    /// The value of a column in rows that are written without it.
    pub fn default_value(mut self, column: impl Into<String>, value: impl Into<Value>) -> Self {
        self.defaults.push((column.into(), value.into()));
        self
    }

    /// If a table of this name exists, it is returned as it is.
    pub fn exist_ok(self) -> Self {
        Self { exist_ok: true, ..self }
    }

    pub(crate) fn builder(&self) -> Result<DefinitionBuilder> {
        if self.schema.fields().is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        let mut builder = DefinitionBuilder::new(Default::default(), Counters::default());
        for column in self.schema.fields() {
            let mut field = Field::new(column.name(), Type::from_arrow(column)?);
            field.required = !column.is_nullable();
            builder.push_column(field)?;
        }
        for (column, value) in &self.defaults {
            builder.set_default(column, value)?;
        }
        builder.set_primary_key(&self.primary_key)?;
        builder.set_partitioning(&self.partition_by)?;
        builder.set_sort_order(&self.sort_by)?;
        Ok(builder)
    }
}

pub(crate) fn owned(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
}
