//! One table at one version, with its columns, filters and limit pushed into the engine's scan.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bergy::{Scan, Table, col};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::logical_expr::{Expr, SortExpr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::exec::ScanExec;
use super::{pushdown, statistics};
use crate::fault::external;

/// The column by which a change names its rows.
pub const ROW_ID: &str = "_row_id";

/// A smaller scan is not worth sharing out, and keeps its order.
const PARALLEL_ROWS: u64 = 32 * 1024;

#[derive(Clone)]
pub struct Provider {
    table: Table,
    scan: Scan,
    schema: SchemaRef,
    /// Whether [`Self::within`] hides rows, which the table's bounds then say little about.
    narrowed: bool,
    /// The rows that [`Self::page`] keeps.
    page: Option<usize>,
    /// The whole table's estimates with bounds, which take a pass over all its pieces.
    bounded: OnceLock<Statistics>,
}

/// DataFusion compares metadata, and would pass the field ids on to results.
pub fn plain_schema(schema: &Schema) -> SchemaRef {
    let plain = |field: &Arc<Field>| {
        let mut field = Field::clone(field);
        field.metadata_mut().remove("PARQUET:field_id");
        field
    };
    Arc::new(Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>()))
}

impl Provider {
    /// The table is a snapshot's or a transaction's, so that all parts of a scan see one version.
    pub fn new(table: Table) -> bergy::Result<Self> {
        let schema = plain_schema(&*table.schema()?);
        Ok(Self { scan: table.scan(), table, schema, narrowed: false, page: None, bounded: OnceLock::new() })
    }

    /// Adds [`ROW_ID`] as the last column.
    pub fn with_row_ids(self) -> Self {
        let id = Arc::new(Field::new(ROW_ID, DataType::Int64, false));
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain([id]).collect();
        Self { schema: Arc::new(Schema::new(fields)), ..self }
    }

    /// Hides the rows that do not match.
    pub fn within(self, filter: bergy::Expr) -> Self {
        Self { scan: self.scan.filter(filter), narrowed: true, ..self }
    }

    /// Keeps only the first rows in this order, of those that pass the filters. `None` if the engine may order them
    /// otherwise than DataFusion, or if it is a page already.
    pub fn page(&self, order: &[SortExpr], rows: usize) -> Option<Self> {
        let term = |key: &SortExpr| {
            let name = &key.expr.try_as_col()?.name;
            let ty = self.schema.column_with_name(name)?.1.data_type();
            // The engine puts nulls last, and takes -0.0 for 0.0.
            let has_no_nulls =
                || self.scan.clone().filter(col(name).is_null()).estimate().is_ok_and(|it| it.rows == 0);
            let is_alike = name != ROW_ID
                && !ty.is_nested()
                && !ty.is_floating()
                && (!key.nulls_first || has_no_nulls());
            let direction = if key.asc { "ASC" } else { "DESC" };
            is_alike.then(|| format!("\"{}\" {direction}", name.replace('"', "\"\"")))
        };
        let is_distinct =
            |(at, key): (usize, &SortExpr)| order[..at].iter().all(|earlier| earlier.expr != key.expr);
        if self.page.is_some() || !order.iter().enumerate().all(is_distinct) {
            return None;
        }
        let terms = order.iter().map(term).collect::<Option<Vec<_>>>()?;
        Some(Self { scan: self.scan.clone().order_by(terms), page: Some(rows), ..self.clone() })
    }

    fn bounded(&self) -> bergy::Result<Statistics> {
        if let Some(known) = self.bounded.get() {
            return Ok(known.clone());
        }
        let found = statistics::with_bounds(&self.table, &self.schema)?;
        Ok(self.bounded.get_or_init(|| found).clone())
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {:?}", self.table.name())
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match pushdown::translate(filter, &self.schema) {
            Some(pushed) if pushed.exact => TableProviderFilterPushDown::Exact,
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut scan = self.scan.clone();
        if let Some(filter) = pushdown::all(filters, &self.schema) {
            scan = scan.filter(filter);
        }
        let rows = scan.estimate().map_err(external)?.rows;
        let rows = self.page.map_or(rows, |page| rows.min(page as u64));
        let parts = if rows < PARALLEL_ROWS { 1 } else { session.config().target_partitions() };

        let schema = project_schema(&self.schema, projection.as_ref())?;
        let names = schema.fields().iter().map(|field| field.name().as_str());
        scan = scan.select(names.filter(|name| *name != ROW_ID));
        if schema.column_with_name(ROW_ID).is_some() {
            scan = scan.with_row_ids();
        }
        if let Some(limit) = self.page.or(limit) {
            scan = scan.limit(limit as u64);
        }

        let filtered = if self.narrowed || self.page.is_some() || !statistics::may_join(session) {
            statistics::of_rows(rows, &self.schema)
        } else {
            statistics::filtered(session, self.bounded().map_err(external)?, &self.schema, filters, rows)
        };
        let statistics = statistics::projected(filtered, projection);
        let page = self.page.map(|rows| format!(", page={rows}")).unwrap_or_default();
        let label = format!("table={}, filters={}{page}", self.table.name(), filters.len());
        Ok(Arc::new(ScanExec::new(label, Some(scan), schema, parts, statistics)))
    }
}
