use arrow_schema::{Schema, SchemaRef};
use bergy_format::record::Counters;
use bergy_format::{Field, Type};
use serde::de::DeserializeOwned;

use super::builder::{check_columns, position};
use super::{DefinitionBuilder, Index};
use crate::{Result, Value, rows};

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
    pub(crate) evolves: bool,
    schema: SchemaRef,
    /// Types that replace the schema's, or add to it.
    types: Vec<(String, Type)>,
    partition_by: Vec<String>,
    primary_key: Vec<String>,
    sort_by: Vec<String>,
    defaults: Vec<(String, Value)>,
    auto_id: Option<String>,
    indexes: Vec<Index>,
    checks: Vec<(String, String)>,
}

impl TableDef {
    /// A table with the columns of an Arrow schema. Those that are not nullable are required.
    pub fn new(name: impl Into<String>, schema: impl Into<SchemaRef>) -> Self {
        Self {
            name: name.into(),
            exist_ok: false,
            evolves: false,
            schema: schema.into(),
            types: Vec::new(),
            partition_by: Vec::new(),
            primary_key: Vec::new(),
            sort_by: Vec::new(),
            defaults: Vec::new(),
            auto_id: None,
            indexes: Vec::new(),
            checks: Vec::new(),
        }
    }

    /// A table with a column for each field of a struct. One that is not an `Option`, and has no `#[serde(default)]`,
    /// is required.
    ///
    /// | Rust | column |
    /// |---|---|
    /// | `bool`, `f32`, `f64`, `String` | `boolean`, `float`, `double`, `string` |
    /// | `i8`, `i16`, `i32`, `u8`, `u16` | `int` |
    /// | `i64`, `u32`, `char` | `long` |
    /// | `u64`, `usize`; `i128`, `u128` | `decimal(20,0)`; `decimal(38,0)` |
    /// | `rust_decimal::Decimal` | `decimal(38,18)` |
    /// | `Uuid` | `uuid` |
    /// | chrono's `DateTime`, `NaiveDateTime` | `timestamptz_ns`, `timestamp_ns`, which hold the years 1678 to 2261 |
    /// | chrono's `NaiveDate`, `NaiveTime` | `date`, `time` |
    /// | `Vec<u8>`; `[u8; N]` | `binary`; `fixed(N)` |
    /// | other sequences; maps; structs and tuples | `list`; `map`; `struct` |
    /// | an enum | `string`: a variant's name, or JSON for one with data |
    /// | `serde_json::Value`, an enum with `tag` or `untagged`, a type inside itself | JSON text in a `struct<_json: string>`, which filters compare as text |
    /// | other types that serde shows as text | `string` |
    ///
    /// [`Self::column`] gives a column another type. A value is stored only if it does not change, except that a time
    /// loses its nanoseconds in a column of microseconds that is not in the key.
    ///
    /// Serde hides two things. In a struct that uses `flatten`, it names only the required fields, so the others are
    /// kept in a JSON column `_rest` until [`Self::column`] gives them their own. And the fields after one that takes
    /// no made-up value, such as an IP address, cannot be found required.
    pub fn of<T: DeserializeOwned>(name: impl Into<String>) -> Result<Self> {
        Ok(Self::new(name, Schema::new(rows::fields_of::<T>()?)))
    }

    /// Gives a column this type. If there is none of that name, it adds an optional one.
    ///
    /// ```
    /// # use bergy::{TableDef, Type};
    /// #[derive(serde::Deserialize)]
    /// struct Sale {
    ///     price: rust_decimal::Decimal,
    /// }
    ///
    /// let definition = TableDef::of::<Sale>("sales")?.column("price", Type::Decimal { precision: 10, scale: 2 });
    /// # Ok::<(), bergy::Error>(())
    /// ```
    pub fn column(mut self, name: impl Into<String>, ty: Type) -> Self {
        self.types.push((name.into(), ty));
        self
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

    /// Numbers the rows that are written with null in this int or long column, or without it.
    ///
    /// Ids start at 1, rise, are never reused, and may have gaps. One write's are consecutive, from
    /// [`Commit::first_id`](crate::Commit::first_id). An id that a row comes with is kept, and later ones exceed it.
    pub fn auto_id(self, column: impl Into<String>) -> Self {
        Self { auto_id: Some(column.into()), ..self }
    }

    /// Adds an index.
    pub fn index(mut self, index: Index) -> Self {
        self.indexes.push(index);
        self
    }

    /// Adds a condition, in the SQL of filters, that no row may make false. Null passes.
    pub fn check(mut self, name: impl Into<String>, sql: impl Into<String>) -> Self {
        self.checks.push((name.into(), sql.into()));
        self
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

    /// If a table of this name exists, it gains the columns and nested fields that it lacks, in one commit. A column is
    /// also widened, or made optional, where this definition's is. Its other columns, partitioning and sort order stay.
    /// It also gains the indexes and checks that it lacks, and a check of the same name is replaced.
    ///
    /// Old rows have a new column's [default](Self::default_value), or else null, which a field with
    /// `#[serde(default)]` reads as its default. What cannot be done, such as a new required field with no default or
    /// a change of type or key, is named in the error, and nothing changes.
    pub fn evolve(self) -> Self {
        Self { evolves: true, ..self }
    }

    fn columns(&self) -> Result<Vec<Field>> {
        let mut columns = Vec::new();
        for column in self.schema.fields() {
            let mut field = Field::new(column.name(), Type::from_arrow(column)?);
            field.required = !column.is_nullable();
            columns.push(field);
        }
        for (name, ty) in &self.types {
            match position(&columns, name) {
                Some(at) => columns[at].ty = ty.clone(),
                None => columns.push(Field::new(name, ty.clone())),
            }
        }
        Ok(columns)
    }

    pub(crate) fn builder(&self) -> Result<DefinitionBuilder> {
        let columns = self.columns()?;
        check_columns(&columns)?;
        let mut builder = DefinitionBuilder::new(Default::default(), Counters::default());
        for field in columns {
            builder.push_column(field)?;
        }
        for (column, value) in &self.defaults {
            builder.set_default(column, value)?;
        }
        builder.set_primary_key(&self.primary_key)?;
        builder.set_partitioning(&self.partition_by)?;
        builder.set_sort_order(&self.sort_by)?;
        self.auto_id.iter().try_for_each(|column| builder.set_auto_id(column))?;
        self.indexes.iter().try_for_each(|index| builder.add_index(index))?;
        self.checks.iter().try_for_each(|(name, sql)| builder.add_check(name, sql))?;
        Ok(builder)
    }
}

pub(crate) fn owned(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
}
