//! Opens what a FROM clause names: a table at some version, its changes, or a file.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bergy::{At, ErrorKind, Version};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Spanned, TableVersion,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::names::Relation;
use super::{Planner, View};
use crate::fault::{Blame, Fault, Result, invalid};
use crate::scan::{Provider, stream};

/// The table function that reads the change feed.
pub const TABLE_CHANGES: &str = "table_changes";

/// A source of rows that the planner has opened.
pub struct Opened {
    /// The name under which DataFusion finds it. Unless that is a table's own, an alias must hide it.
    pub key: ObjectName,
    pub relation: Relation,
}

impl Planner<'_> {
    /// A name in single quotes is a file's, unless a table has it.
    pub(super) fn open(&self, name: &Ident, version: Option<&TableVersion>) -> Result<Opened> {
        let Some(version) = version else {
            return match self.view.table(name) {
                Err(fault) if name.quote_style == Some('\'') && fault.error.kind() == ErrorKind::NotFound => {
                    self.open_file(name)
                }
                found => {
                    let table = found?;
                    let key = TableReference::bare(table.name());
                    Ok(self.register(key, Arc::new(Provider::new(table)?), name.span))
                }
            };
        };
        let snapshot = self.store.snapshot_at(self.moment(version).at(name.span)?).at(name.span)?;
        let table = View::Snapshot(&snapshot).table(name)?;
        let key = TableReference::partial(format!("version {}", snapshot.version()), table.name());
        Ok(self.register(key, Arc::new(Provider::new(table)?), name.span))
    }

    fn open_file(&self, path: &Ident) -> Result<Opened> {
        let read = self.call.files.borrow_mut().read(&path.value, self.store, &self.runner.go_on);
        let (table, warnings) = read.at(path.span)?;
        if !warnings.is_empty() {
            warnings.into_iter().for_each(|warning| self.call.warn(warning));
            self.call.warn("a file in FROM takes no options. To give some, use `bergy import`".to_owned());
        }
        let name = Path::new(&path.value).file_prefix().unwrap_or_default().to_string_lossy();
        let key = TableReference::partial(table.name(), name);
        Ok(self.register(key, Arc::new(Provider::new(table)?), path.span))
    }

    /// `table_changes('t', from, to)`.
    pub(super) fn open_changes(&self, arguments: &[FunctionArg], span: Span) -> Result<Opened> {
        let usage =
            || Fault::invalid(span, "write table_changes('table', from) or table_changes('table', from, to)");
        let plain = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
            _ => Err(usage()),
        });
        let (name, from, to) = match *plain.collect::<Result<Vec<_>>>()? {
            [name, from] => (name, from, None),
            [name, from, to] => (name, from, Some(to)),
            _ => return Err(usage()),
        };
        let ScalarValue::Utf8(Some(text)) = self.evaluate(name)? else { return Err(usage()) };
        let table = self.view.table(&Ident::with_span(name.span(), text))?;
        let feed = stream::changes(table, self.bound(from)?, to.map(|to| self.bound(to)).transpose()?);
        let key = TableReference::partial(format!("changes {}", self.tables.borrow().len()), TABLE_CHANGES);
        Ok(self.register(key, feed.at(span)?, span))
    }

    fn register(&self, key: TableReference, provider: Arc<dyn TableProvider>, span: Span) -> Opened {
        let parts = key.to_vec().into_iter().map(|part| Ident::with_quote_and_span('"', span, part));
        let spelled = ObjectName::from(parts.collect::<Vec<_>>());
        let relation = Relation::new(key.table(), provider.schema().fields().to_vec());
        self.tables.borrow_mut().insert(key, provider);
        Opened { key: spelled, relation }
    }

    fn evaluate(&self, expr: &Expr) -> Result<ScalarValue> {
        self.constant(self.expr(expr, &DFSchema::empty())?)
    }

    /// One end of a range of changes.
    fn bound(&self, expr: &Expr) -> Result<At> {
        let value = self.evaluate(expr)?;
        version(&value).or_else(|| instant(&value)).ok_or_else(|| {
            Fault::invalid(expr.span(), "this is not a version, a tag in single quotes, or a time")
        })
    }

    fn moment(&self, clause: &TableVersion) -> Result<At> {
        match clause {
            TableVersion::VersionAsOf(expr) => version(&self.evaluate(expr)?).ok_or_else(|| {
                Fault::invalid(expr.span(), "a version is a whole number, or a tag in single quotes")
            }),
            TableVersion::TimestampAsOf(expr) => instant(&self.evaluate(expr)?).ok_or_else(|| {
                Fault::invalid(expr.span(), "this is not a time, such as '2026-01-05 14:30:00'")
            }),
            _ => Err(invalid("this kind of time travel is not supported").into()),
        }
    }
}

fn version(value: &ScalarValue) -> Option<At> {
    match value {
        ScalarValue::Int32(Some(number)) => Some(At::Version(Version((*number).try_into().ok()?))),
        ScalarValue::Int64(Some(number)) => Some(At::Version(Version((*number).try_into().ok()?))),
        ScalarValue::UInt64(Some(number)) => Some(At::Version(Version(*number))),
        ScalarValue::Utf8(Some(text)) => Some(At::from(text.clone())),
        _ => None,
    }
}

fn instant(value: &ScalarValue) -> Option<At> {
    if value.data_type().is_numeric() {
        return None;
    }
    let value = value.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))).ok()?;
    let ScalarValue::TimestampMicrosecond(Some(micros), _) = value else { return None };
    let distance = Duration::from_micros(micros.unsigned_abs());
    let time = if micros < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(distance)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(distance)
    };
    time.map(At::Time)
}
