//! Plans the parts of one statement, against one snapshot or transaction.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bergy::{Error, ErrorKind, Snapshot, Store, Table, Transaction, Value};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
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
use datafusion::sql::sqlparser::ast::{
    self, Ident, ObjectName, Query, SetExpr, Spanned, TableFactor, TableWithJoins, With,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::binder::Binder;
use super::names::Relation;
use super::types::TableTypes;
use crate::fault::{Blame, Fault, Result, invalid};
use crate::files::Files;
use crate::run::{Rows, Runner};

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

/// One run of a statement, which may be planned several times.
pub struct Call<'a> {
    pub parameters: &'a [Value],
    pub warnings: RefCell<Vec<String>>,
    pub files: RefCell<Files>,
}

impl Call<'_> {
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

pub struct Planner<'a> {
    pub view: View<'a>,
    pub call: &'a Call<'a>,
    pub state: SessionState,
    pub runner: &'a Runner,
    pub(super) store: &'a Store,
    /// The tables that the binder has opened.
    pub(super) tables: RefCell<HashMap<TableReference, Arc<dyn TableProvider>>>,
    /// The queries of a WITH before a write, by name.
    defined: RefCell<Vec<(String, LogicalPlan)>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        store: &'a Store,
        runner: &'a Runner,
        session: &SessionState,
        view: View<'a>,
        call: &'a Call<'a>,
    ) -> Self {
        let mut state = session.clone();
        state.mark_start_execution();
        Self { view, call, state, runner, store, tables: RefCell::default(), defined: RefCell::default() }
    }

    pub fn run(&self, plan: LogicalPlan) -> Result<Rows<'static>> {
        self.runner.start(&self.state, plan)
    }

    pub fn query(&self, query: &Query) -> Result<LogicalPlan> {
        let mut query = Box::new(query.clone());
        Binder::new(self, &DFSchema::empty()).walk(&mut query)?;
        Ok(SqlToRel::new(self)
            .sql_statement_to_plan_with_context(ast::Statement::Query(query), &mut self.context())?)
    }

    /// Lets all that is planned from here on read the queries of a WITH by their names.
    pub fn define(&self, with: &With) -> Result<()> {
        for cte in &with.cte_tables {
            let mut query = template("SELECT * FROM t")?;
            query.with = Some(With { cte_tables: vec![cte.clone()], ..with.clone() });
            if let SetExpr::Select(select) = &mut *query.body
                && let [TableWithJoins { relation: TableFactor::Table { name, .. }, .. }] =
                    select.from.as_mut_slice()
            {
                *name = ObjectName::from(vec![cte.alias.name.clone()]);
            }
            let name = cte.alias.name.value.as_str();
            let plan =
                LogicalPlanBuilder::from(self.query(&query)?).alias(TableReference::bare(name))?.build()?;
            self.defined.borrow_mut().push((name.to_owned(), plan));
        }
        Ok(())
    }

    pub(super) fn defined_relations(&self) -> Vec<Relation> {
        let relation =
            |(name, plan): &(String, LogicalPlan)| Relation::new(name, plan.schema().fields().to_vec());
        self.defined.borrow().iter().map(relation).collect()
    }

    fn context(&self) -> PlannerContext {
        let mut context = PlannerContext::new();
        for (name, plan) in self.defined.borrow().iter() {
            context.insert_cte(name, plan.clone());
        }
        context
    }

    /// The rows of a FROM clause, with the qualifiers of their columns.
    pub fn relations(&self, from: Vec<TableWithJoins>) -> Result<LogicalPlan> {
        let mut query = template("SELECT 1")?;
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
        let planned = SqlToRel::new(self).sql_to_expr(bound, schema, &mut self.context());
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
}

/// A query whose parts are then replaced.
fn template(text: &str) -> Result<Box<Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql(text)?.parse_query()?)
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
