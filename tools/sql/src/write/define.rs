//! CREATE TABLE, ALTER TABLE and DROP TABLE.

use bergy::{ErrorKind, Field, Input, Table, TableDef, Transaction, Type, Value};
use datafusion::arrow::datatypes::{DataType, Field as ArrowField, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::sql::sqlparser::ast::{self, Ident, Spanned};

use super::assign::assign;
use super::target::Target;
use super::{Counts, constraints, insert};
use crate::fault::{Blame, Fault, Result};
use crate::plan::{Planner, find, position};
use crate::syntax::{Alteration, ColumnDefinition, Create};
use crate::values;

pub fn create(planner: &Planner, transaction: &Transaction, create: &Create) -> Result<Counts> {
    if create.if_not_exists && existing(planner, &create.table)?.is_some() {
        return Ok(Counts::default());
    }
    let mut columns: Vec<Field> = create.columns.iter().map(field).collect();
    let mut planned = None;
    if let (Some(query), true) = (&create.rows, columns.is_empty()) {
        let plan = planned.insert(planner.query(query)?);
        columns = columns_of(planner, plan).map_err(|fault| fault.at(query.span()))?;
    }
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let schema = Schema::new(columns.iter().map(Field::to_arrow).collect::<Vec<_>>());
    let mut definition = TableDef::new(&create.table.value, schema).sort_by(texts(&create.sort_by));
    definition = constraints::define(definition, &names, &create.constraints)?;
    definition = texts(&create.partition_by).into_iter().fold(definition, TableDef::partition_by);
    for column in &create.columns {
        if column.is_auto_id {
            definition = definition.auto_id(&column.name.value);
        }
        if let Some(value) = default(planner, column)? {
            definition = definition.default_value(&column.name.value, value);
        }
    }
    let rows_for = |target: &Target| match &create.rows {
        Some(query) => Ok(Input::stream(planner.run(insert::rows(
            planner,
            target,
            &target.filled(&[])?,
            query,
            planned,
        )?)?)),
        None => Ok::<_, Fault>(Input::from(Vec::new())),
    };
    if create.or_replace && existing(planner, &create.table)?.is_some() {
        // The query may read the table as it is, so its rows are made for columns that the table does not have yet.
        let target = Target { columns, ..Target::open(planner, &create.table, None)? };
        return Ok(target.table.replace_as(&definition, rows_for(&target)?)?.into());
    }
    bergy::unstable::atomically(transaction, || {
        let table = transaction.create_table(definition).at(create.table.span)?;
        Ok(table.append(rows_for(&Target::open(planner, &create.table, None)?)?)?.into())
    })
}

/// The columns that hold a query's rows.
fn columns_of(planner: &Planner, plan: &LogicalPlan) -> Result<Vec<Field>> {
    // The types of a UNION are only known once they have been coerced.
    let analyzer = planner.state.analyzer();
    let plan = analyzer.execute_and_check(plan.clone(), planner.state.config_options(), |_, _| {})?;
    let column = |field: &ArrowField| {
        let ty = match field.data_type() {
            // The type of row_number() and rank().
            DataType::UInt64 => Type::Long,
            _ => Type::from_arrow(field).map_err(bergy::Error::from)?,
        };
        Ok(Field::new(field.name(), ty))
    };
    plan.schema().fields().iter().map(|field| column(field)).collect()
}

fn field(column: &ColumnDefinition) -> Field {
    let mut field = Field::new(&column.name.value, column.ty.clone());
    field.required = column.required;
    field
}

fn default(planner: &Planner, column: &ColumnDefinition) -> Result<Option<Value>> {
    column.default.as_ref().map_or(Ok(None), |default| constant(planner, default, &field(column)))
}

/// The value of a default, unless it is null.
fn constant(planner: &Planner, default: &ast::Expr, column: &Field) -> Result<Option<Value>> {
    let expr = planner.expr(default, &DFSchema::empty())?;
    let varies = expr.exists(|part| {
        Ok(matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
    })?;
    if varies {
        return Err(Fault::invalid(
            default.span(),
            "a default must be a constant. Give such a value in each INSERT",
        ));
    }
    match values::to_engine(&planner.constant(assign(expr, column)).at(default.span())?) {
        Some(Value::Null) => Ok(None),
        Some(value) => Ok(Some(value)),
        None => Err(Fault::unsupported(default.span(), "a default for a nested column")),
    }
}

pub fn alter(
    planner: &Planner,
    transaction: &Transaction,
    name: &Ident,
    alteration: &Alteration,
) -> Result<Counts> {
    let table = planner.view.table(name)?;
    let schema = table.schema()?;
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let known = |column: &Ident| position(column, names()).map(|index| schema.field(index).name().as_str());
    let (staged, span) = match alteration {
        Alteration::Rename(new) => (transaction.rename_table(table.name(), &new.value), new.span),
        Alteration::AddColumn { column, if_not_exists: true } if find(&column.name, names())?.is_some() => {
            return Ok(Counts::default());
        }
        Alteration::AddColumn { column, .. } => {
            let (name, ty) = (&column.name.value, column.ty.clone());
            let staged = match default(planner, column)? {
                Some(value) => table.add_column_with_default(name, ty, value),
                None => table.add_column(name, ty),
            };
            (staged, column.name.span)
        }
        Alteration::DropColumn { column, if_exists: true } if find(column, names())?.is_none() => {
            return Ok(Counts::default());
        }
        Alteration::DropColumn { column, .. } => (table.drop_column(known(column)?), column.span),
        Alteration::RenameColumn(old, new) => (table.rename_column(known(old)?, &new.value), new.span),
        Alteration::ChangeType { column, ty, using } => {
            let using = using.as_ref().map(|using| using.to_string().into());
            (table.change_type(known(column)?, ty.clone(), using), column.span)
        }
        Alteration::MakeOptional(column) => (table.make_optional(known(column)?), column.span),
        Alteration::MakeRequired(column) => (table.make_required(known(column)?), column.span),
        Alteration::SetDefault(column, default) => {
            let own = schema.field(position(column, names())?);
            let field = Field::new(own.name(), Type::from_arrow(own).map_err(bergy::Error::from)?);
            let value = default.as_ref().map_or(Ok(None), |default| constant(planner, default, &field))?;
            (table.set_default(own.name(), value.unwrap_or(Value::Null)), column.span)
        }
        Alteration::AddConstraint(constraint) => return constraints::add(&table, constraint, false),
        Alteration::CreateIndex { index, if_not_exists } => {
            return constraints::add(&table, index, *if_not_exists);
        }
        Alteration::DropConstraint { name, if_exists } => return constraints::drop(&table, name, *if_exists),
        Alteration::PartitionBy(terms) => {
            (table.set_partitioning(texts(terms)), terms.first().unwrap_or(name).span)
        }
        Alteration::SortBy(terms) => (table.set_sort_order(texts(terms)), terms.first().unwrap_or(name).span),
    };
    Ok(staged.at(span)?.into())
}

pub fn drop(planner: &Planner, transaction: &Transaction, name: &Ident, if_exists: bool) -> Result<Counts> {
    let table = if if_exists { existing(planner, name)? } else { Some(planner.view.table(name)?) };
    let staged = table.map(|table| transaction.drop_table(table.name())).transpose()?;
    Ok(staged.map(Counts::from).unwrap_or_default())
}

fn existing(planner: &Planner, name: &Ident) -> Result<Option<Table>> {
    match planner.view.table(name) {
        Err(fault) if fault.error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

fn texts(terms: &[Ident]) -> Vec<&str> {
    terms.iter().map(|term| term.value.as_str()).collect()
}
