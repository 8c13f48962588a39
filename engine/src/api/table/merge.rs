//! Merge.

use std::fmt;

use super::Table;
use crate::definition::owned;
use crate::transaction::{Action, Clause, MergeInput, Rerun};
use crate::{Commit, Error, Expr, Input, Result};

/// Changes to a table by the keys of a source, which [`Self::execute`] makes in one commit.
///
/// Each row takes the first clause that fits it, and is left alone if none does. A condition or a value calls the
/// table's row `target` and the source's `source`. `lit(true)` fits every row.
///
/// ```
/// use bergy::{Store, TableDef, lit};
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Price {
///     item: String,
///     day: i32,
///     cents: i64,
/// }
///
/// # let dir = tempfile::tempdir()?;
/// # let store = Store::open(dir.path())?;
/// let price = |item: &str, day, cents| Price { item: item.into(), day, cents };
/// let prices = store.create_table(TableDef::of::<Price>("prices")?.primary_key(["item"]))?;
/// let news = store.create_table(TableDef::of::<Price>("news")?)?;
/// prices.append_rows(&[price("tea", 5, 250)])?;
/// news.append_rows(&[price("tea", 4, 240), price("jam", 4, 300)])?;
///
/// prices
///     .merge(news.scan().run()?)
///     .when_matched_update("source.day > target.day")
///     .when_not_matched_insert(lit(true))
///     .execute()?;
/// assert_eq!(prices.get("tea")?, Some(price("tea", 5, 250)));
/// assert_eq!(prices.get("jam")?, Some(price("jam", 4, 300)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing happens until it is executed"]
pub struct Merge<'a> {
    table: Table,
    source: Input<'a>,
    key: Option<Vec<String>>,
    clauses: Vec<Clause>,
}

impl Table {
    /// Begins a merge of `source`, which has the key's columns and any others. No key may be null or there twice.
    ///
    /// A batch may leave out columns that the first one has. Its rows then do not set those.
    pub fn merge<'a>(&self, source: impl Into<Input<'a>>) -> Merge<'a> {
        Merge { table: self.clone(), source: source.into(), key: None, clauses: Vec::new() }
    }
}

type Values = Vec<(String, Expr)>;

fn assignments(values: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Expr>)>) -> Values {
    values.into_iter().map(|(name, value)| (name.as_ref().to_owned(), value.into())).collect()
}

impl Merge<'_> {
    /// Matches on these columns, in place of the primary key. A row of the source may then match several of the table.
    pub fn on(self, key: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { key: Some(owned(key)), ..self }
    }

    fn clause(mut self, action: Action, values: Option<Values>, condition: impl Into<Expr>) -> Self {
        self.clauses.push(Clause { action, condition: condition.into(), values });
        self
    }

    /// Sets the columns that the source has, and keeps the others. A row that would not change is not written.
    pub fn when_matched_update(self, condition: impl Into<Expr>) -> Self {
        self.clause(Action::Update, None, condition)
    }

    /// Sets only these columns, as [`Table::update`] does. A row that would not change is not written.
    pub fn when_matched_update_values(
        self,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Expr>)>,
        condition: impl Into<Expr>,
    ) -> Self {
        self.clause(Action::Update, Some(assignments(values)), condition)
    }

    /// Deletes the table's row.
    pub fn when_matched_delete(self, condition: impl Into<Expr>) -> Self {
        self.clause(Action::Delete, None, condition)
    }

    /// Adds a row of the source whose key the table lacks. The columns that the source lacks take their defaults.
    pub fn when_not_matched_insert(self, condition: impl Into<Expr>) -> Self {
        self.clause(Action::Insert, None, condition)
    }

    /// Adds a row with the source's key and these values. The other columns take their defaults.
    pub fn when_not_matched_insert_values(
        self,
        values: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Expr>)>,
        condition: impl Into<Expr>,
    ) -> Self {
        self.clause(Action::Insert, Some(assignments(values)), condition)
    }

    /// Deletes a row of the table whose key the source lacks.
    pub fn when_not_matched_by_source_delete(self, condition: impl Into<Expr>) -> Self {
        self.clause(Action::DeleteUnmatched, None, condition)
    }

    /// Runs the merge.
    ///
    /// It conflicts only with a write of one of the source's keys, or of a row that a
    /// [by-source clause](Self::when_not_matched_by_source_delete) fits. Outside a transaction it then runs again.
    pub fn execute(self) -> Result<Commit> {
        let Self { table, source, key, clauses } = self;
        let mut input = Some(MergeInput::Unread(source));
        table.write(Rerun::InTurn(table.id), |session| {
            let statement = table.statement(session)?;
            let key = statement.match_key("a merge", key.as_deref())?;
            let given = input.take().ok_or_else(|| Error::invalid("the input has been read already"))?;
            let source = statement.merge_source(given, &key, &clauses)?;
            let outcome = statement.merge(&key, &source, &clauses);
            input = Some(MergeInput::Kept(Box::new(source)));
            outcome
        })
    }
}

impl fmt::Debug for Merge<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Merge").field("table", &self.table).field("key", &self.key).finish_non_exhaustive()
    }
}
