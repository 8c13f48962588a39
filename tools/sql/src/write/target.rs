//! The table that a statement writes, and the rows that the statement makes for it.

use std::sync::Arc;

use bergy::{Field, Table};
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, Spanned};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::assign::assign;
use crate::fault::{Fault, Result};
use crate::plan::{Planner, find, position};
use crate::scan::Provider;
use crate::syntax::Assignment;
use crate::values;

/// One value for each column of the table, in its type.
pub type Row = Vec<Expr>;

pub struct Target {
    pub table: Table,
    pub columns: Vec<Field>,
    pub primary_key: Vec<String>,
    /// The columns of each unique index.
    pub unique: Vec<Vec<String>>,
    pub partitioned: bool,
    /// What the statement calls it.
    pub qualifier: TableReference,
}

impl Target {
    pub fn open(planner: &Planner, name: &Ident, alias: Option<&Ident>) -> Result<Self> {
        let table = planner.view.table(name)?;
        let qualifier = TableReference::bare(alias.map_or(table.name(), |alias| &alias.value));
        let outline = table.outline()?;
        let partitioned = !outline.partition_by.is_empty();
        let unique =
            outline.indexes.into_iter().filter(|index| index.unique).map(|index| index.columns).collect();
        Ok(Self {
            table,
            columns: outline.columns,
            primary_key: outline.primary_key,
            unique,
            partitioned,
            qualifier,
        })
    }

    /// Its rows with their ids; if there is a filter, only those that match.
    pub fn scan(&self, filter: Option<bergy::Expr>) -> Result<LogicalPlanBuilder> {
        let provider =
            filter.into_iter().fold(Provider::new(self.table.clone())?.with_row_ids(), Provider::within);
        Ok(LogicalPlanBuilder::scan(self.qualifier.clone(), provider_as_source(Arc::new(provider)), None)?)
    }

    pub fn column(&self, name: &str) -> Expr {
        Expr::Column(Column::new(Some(self.qualifier.clone()), name))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// Where the listed columns are.
    pub fn positions<'a>(&self, listed: impl IntoIterator<Item = &'a Ident>) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for name in listed {
            let index = position(name, self.names())?;
            if positions.contains(&index) {
                return Err(Fault::invalid(name.span, format!("the column {name} is named twice")));
            }
            positions.push(index);
        }
        Ok(positions)
    }

    /// Where the namesakes of a query's columns are.
    pub fn namesakes(&self, query: &DFSchema, span: Span) -> Result<Vec<usize>> {
        let names: Vec<_> = query.fields().iter().map(|field| Ident::with_span(span, field.name())).collect();
        self.positions(&names)
    }

    /// The columns that an INSERT fills: those that it lists, or all.
    pub fn filled(&self, listed: &[Ident]) -> Result<Vec<usize>> {
        if listed.is_empty() { Ok((0..self.columns.len()).collect()) } else { self.positions(listed) }
    }

    pub fn defaults(&self) -> Result<Row> {
        self.columns.iter().map(default).collect()
    }

    pub fn unchanged(&self) -> Row {
        self.names().map(|name| self.column(name)).collect()
    }

    /// The row of `VALUES (…)`, whose expressions see the columns of `schema`.
    pub fn inserted(
        &self,
        planner: &Planner,
        filled: &[usize],
        values: &[ast::Expr],
        schema: &DFSchema,
    ) -> Result<Row> {
        if filled.len() != values.len() {
            let span = values.first().map_or_else(Span::empty, Spanned::span);
            return Err(Fault::invalid(span, self.miscount(filled.len(), values.len())));
        }
        let mut row = self.defaults()?;
        for (&index, value) in filled.iter().zip(values) {
            row[index] = self.value(planner, index, value, schema)?;
        }
        Ok(row)
    }

    /// The row after `SET …`, whose expressions see the columns of `schema`.
    pub fn updated(&self, planner: &Planner, assignments: &[Assignment], schema: &DFSchema) -> Result<Row> {
        let positions = self.positions(assignments.iter().map(|assignment| &assignment.column))?;
        let mut row = self.unchanged();
        for (index, assignment) in positions.into_iter().zip(assignments) {
            if let Some(qualifier) = &assignment.qualifier
                && find(qualifier, [self.qualifier.table()].into_iter())?.is_none()
            {
                return Err(Fault::invalid(
                    qualifier.span,
                    format!("only a column of {} can be set", self.qualifier),
                ));
            }
            row[index] = self.value(planner, index, &assignment.value, schema)?;
        }
        Ok(row)
    }

    pub fn miscount(&self, columns: usize, values: usize) -> String {
        format!(
            "the number of values ({values}) is not that of the columns ({columns}) of {:?}",
            self.table.name()
        )
    }

    fn value(&self, planner: &Planner, index: usize, value: &ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let column = &self.columns[index];
        match value {
            ast::Expr::Identifier(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
            {
                default(column)
            }
            _ => Ok(assign(planner.expr(value, schema)?, column)),
        }
    }
}

fn default(column: &Field) -> Result<Expr> {
    let field = column.to_arrow();
    match column.default.as_ref().and_then(|datum| values::from_datum(datum, field.data_type())) {
        Some(value) => Ok(lit(value)),
        None => Ok(lit(ScalarValue::try_from(field.data_type())?)),
    }
}
