//! Plans the parts of one statement, against one snapshot or transaction.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bergy::{At, Error, ErrorKind, Snapshot, Store, Table, Transaction, Value, Version};
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{self, DFSchema, ScalarValue, TableReference, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, SetExpr, Spanned, TableVersion};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::binder::Binder;
use super::names::Relation;
use super::types::TableTypes;
use crate::fault::{Blame, Fault, Result, invalid};
use crate::run::{Rows, Runner};
use crate::scan::Provider;

/// What a statement sees.
#[derive(Clone, Copy)]
pub enum View<'a> {
    Snapshot(&'a Snapshot),
    Transaction(&'a Transaction),
}

impl View<'_> {
    pub fn table(self, name: &Ident) -> Result<Table> {
        let table = match self {
            Self::Snapshot(snapshot) => snapshot.table(&name.value),
            Self::Transaction(transaction) => transaction.table(&name.value),
        };
        let table = table.at(name.span)?;
        if name.quote_style.is_some() && table.name() != name.value {
            let problem = format!("there is no table {name}, but there is {:?}", table.name());
            return Err(Error::new(ErrorKind::NotFound, problem)).at(name.span);
        }
        Ok(table)
    }

    pub fn table_names(self) -> bergy::Result<Vec<String>> {
        match self {
            Self::Snapshot(snapshot) => snapshot.table_names(),
            Self::Transaction(transaction) => transaction.table_names(),
        }
    }
}

pub struct Planner<'a> {
    pub view: View<'a>,
    pub parameters: &'a [Value],
    pub state: SessionState,
    pub runner: &'a Runner,
    store: &'a Store,
    /// The tables that the binder has opened.
    tables: RefCell<HashMap<TableReference, Arc<dyn TableProvider>>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        store: &'a Store,
        runner: &'a Runner,
        session: &SessionState,
        view: View<'a>,
        parameters: &'a [Value],
    ) -> Self {
        let mut state = session.clone();
        state.mark_start_execution();
        Self { view, parameters, state, runner, store, tables: RefCell::default() }
    }

    pub fn run(&self, plan: LogicalPlan) -> Result<Rows<'static>> {
        self.runner.start(&self.state, plan)
    }

    pub fn query(&self, query: &Query) -> Result<LogicalPlan> {
        let mut query = Box::new(query.clone());
        Binder::new(self, &DFSchema::empty()).walk(&mut query)?;
        Ok(SqlToRel::new(self).sql_statement_to_plan(ast::Statement::Query(query))?)
    }

    /// The rows of a FROM clause, with the qualifiers of their columns.
    pub fn relations(&self, from: Vec<ast::TableWithJoins>) -> Result<LogicalPlan> {
        let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT 1")?.parse_query()?;
        if let SetExpr::Select(select) = &mut *query.body {
            select.from = from;
        }
        match self.query(&query)? {
            LogicalPlan::Projection(projection) => Ok(Arc::unwrap_or_clone(projection.input)),
            _ => Err(invalid("DataFusion planned this FROM clause in an unknown way").into()),
        }
    }

    /// An expression on one row of `schema`.
    pub fn expr(&self, expr: &ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let mut bound = expr.clone();
        Binder::new(self, schema).walk(&mut bound)?;
        let planned = SqlToRel::new(self).sql_to_expr(bound, schema, &mut PlannerContext::new());
        let planned = planned.map_err(|error| Fault::from(error).at(expr.span()))?;
        if !find_aggregate_exprs([&planned]).is_empty() || !find_window_exprs([&planned]).is_empty() {
            return Err(Fault::invalid(
                expr.span(),
                "an aggregate or a window function must be in a subquery here",
            ));
        }
        Ok(planned)
    }

    /// The value of an expression that reads no columns.
    pub fn constant(&self, expr: Expr) -> Result<ScalarValue> {
        let row = self.run(LogicalPlanBuilder::empty(true).project([expr])?.build()?)?.next().transpose()?;
        let value =
            row.filter(|row| row.num_rows() == 1).ok_or_else(|| invalid("one value is needed here"))?;
        Ok(ScalarValue::try_from_array(value.column(0), 0)?)
    }

    /// Opens a table, and gives the name under which DataFusion will find it.
    pub(super) fn open(
        &self,
        name: &Ident,
        version: Option<&TableVersion>,
    ) -> Result<(ObjectName, Relation)> {
        let (table, key) = match version {
            None => {
                let table = self.view.table(name)?;
                let key = TableReference::bare(table.name());
                (table, key)
            }
            Some(version) => {
                let snapshot = self.store.snapshot_at(self.moment(version).at(name.span)?).at(name.span)?;
                let table = View::Snapshot(&snapshot).table(name)?;
                let key = TableReference::partial(format!("version {}", snapshot.version()), table.name());
                (table, key)
            }
        };
        let parts = key.to_vec().into_iter().map(|part| Ident::with_quote_and_span('"', name.span, part));
        let spelled = ObjectName::from(parts.collect::<Vec<_>>());
        let provider = Arc::new(Provider::new(table)?);
        let relation = Relation::new(key.table(), provider.schema().fields().to_vec());
        self.tables.borrow_mut().insert(key, provider);
        Ok((spelled, relation))
    }

    fn moment(&self, version: &TableVersion) -> Result<At> {
        let value = |expr| self.constant(self.expr(expr, &DFSchema::empty())?);
        match version {
            TableVersion::VersionAsOf(expr) => match value(expr)? {
                ScalarValue::Int64(Some(number @ 0..)) => Ok(At::Version(Version(number as u64))),
                ScalarValue::UInt64(Some(number)) => Ok(At::Version(Version(number))),
                ScalarValue::Utf8(Some(text)) => Ok(At::from(text)),
                _ => {
                    Err(Fault::invalid(expr.span(), "a version is a whole number, or a tag in single quotes"))
                }
            },
            TableVersion::TimestampAsOf(expr) => {
                let time = Some(value(expr)?).filter(|value| !value.data_type().is_numeric());
                let time = time.and_then(|value| instant(&value)).map(At::Time);
                time.ok_or_else(|| {
                    Fault::invalid(expr.span(), "this is not a time, such as '2026-01-05 14:30:00'")
                })
            }
            _ => Err(invalid("this kind of time travel is not supported").into()),
        }
    }
}

fn instant(value: &ScalarValue) -> Option<SystemTime> {
    let value = value.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))).ok()?;
    let ScalarValue::TimestampMicrosecond(Some(micros), _) = value else { return None };
    let distance = Duration::from_micros(micros.unsigned_abs());
    if micros < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(distance)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(distance)
    }
}

impl ContextProvider for Planner<'_> {
    fn get_table_source(&self, name: TableReference) -> common::Result<Arc<dyn TableSource>> {
        let provider = self.tables.borrow().get(&name).cloned();
        provider.map(provider_as_source).ok_or_else(|| plan_datafusion_err!("there is no table {name}"))
    }

    fn get_table_function_source(&self, name: &str, args: Vec<Expr>) -> common::Result<Arc<dyn TableSource>> {
        let function = self.state.table_functions().get(&name.to_lowercase());
        let function = function.ok_or_else(|| plan_datafusion_err!("there is no table function {name}"))?;
        let context = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        let fold = |arg| simplifier.simplify(simplifier.coerce(arg, &DFSchema::empty())?);
        let args = args.into_iter().map(fold).collect::<common::Result<Vec<_>>>()?;
        function
            .create_table_provider_with_args(TableFunctionArgs::new(&args, &self.state))
            .map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> common::Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(TableTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.state.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
