//! Walks a query scope by scope: opens its tables, respells its names as they were defined, and puts
//! the parameters in. DataFusion then matches all names exactly.
//!
//! Scopes matter for more than comfort. In `id IN (SELECT id FROM u)`, with a column `u."ID"`, an exact
//! match would be the outer table's column, and true of every row.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, ExprWithAlias, Ident, ObjectNamePart, OrderBy, OrderByKind, PipeOperator, Query,
    Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, WildcardAdditionalOptions,
};

use super::names::{self, Relation, Scopes};
use super::relations::aliased;
use super::{Planner, calls, fractions, literals, repeats, using};
use crate::fault::{Fault, Result};

/// What ON CONFLICT calls the row that was to be inserted.
pub const EXCLUDED: &str = "excluded";

pub struct Binder<'a> {
    pub planner: &'a Planner<'a>,
    pub scopes: Scopes,
    /// Innermost first.
    pub ctes: Vec<Relation>,
}

impl<'a> Binder<'a> {
    /// With the columns of `outer` in scope.
    pub fn new(planner: &'a Planner<'a>, outer: &DFSchema) -> Self {
        let mut relations: Vec<Relation> = Vec::new();
        for (qualifier, field) in outer.iter() {
            let name = qualifier.map_or("", |qualifier| qualifier.table());
            match relations.iter_mut().find(|relation| relation.name == name) {
                Some(relation) => relation.columns.push(field.clone()),
                None => relations.push(Relation::new(name, vec![field.clone()])),
            }
        }
        Self { planner, scopes: Scopes(vec![relations]), ctes: planner.defined_relations() }
    }

    /// Gives the columns of the result, as far as they are known. A computed one without an alias has no name.
    pub fn query(&mut self, query: &mut Query) -> Result<Vec<FieldRef>> {
        let outer_ctes = self.ctes.clone();
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if let (true, SetExpr::SetOperation { left, .. }) = (recursive, &*cte.query.body) {
                let mut first_term = Query { body: left.clone(), order_by: None, ..Query::clone(&cte.query) };
                let relation = aliased(Some(&cte.alias), "", self.query(&mut first_term)?);
                self.ctes.insert(0, relation);
            }
            let relation = aliased(Some(&cte.alias), "", self.query(&mut cte.query)?);
            self.ctes.insert(0, relation);
        }
        let mut columns = self.body(&mut query.body, &mut query.order_by)?;
        fractions::in_rows(&mut query.body);
        self.walk(&mut query.limit_clause)?;
        for operator in &mut query.pipe_operators {
            self.scopes.0.push(vec![Relation::new("", columns)]);
            let (added, keeps_input) = match operator {
                PipeOperator::Select { exprs } => (self.projection(exprs)?, false),
                PipeOperator::Extend { exprs } => (self.projection(exprs)?, true),
                PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
                    self.walk(full_table_exprs)?;
                    self.walk(group_by_expr)?;
                    let items = group_by_expr.iter().chain(&*full_table_exprs);
                    (items.filter_map(|item| own_name(&item.expr)).collect(), false)
                }
                other => (self.walk(other).map(|()| Vec::new())?, true),
            };
            let input = self.scopes.0.pop().filter(|_| keeps_input).into_iter().flatten();
            columns = added.into_iter().chain(input.flat_map(|relation| relation.columns)).collect();
        }
        self.ctes = outer_ctes;
        Ok(columns)
    }

    fn body(&mut self, body: &mut SetExpr, order: &mut Option<OrderBy>) -> Result<Vec<FieldRef>> {
        let columns = match body {
            SetExpr::Select(select) => return self.select(select, order),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                use SetQuantifier::{AllByName, ByName, DistinctByName};
                let mut columns = self.body(left, &mut None)?;
                let more = self.body(right, &mut None)?;
                if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    columns.extend(more);
                }
                columns
            }
            SetExpr::Values(values) => {
                self.walk(values)?;
                values.rows.iter_mut().flat_map(|row| row.iter_mut()).for_each(literals::mark_cast);
                let width = values.rows.first().map_or(0, |row| row.len());
                (1..=width).map(|number| named(&format!("column{number}"))).collect()
            }
            _ => Vec::new(),
        };
        self.scopes.0.push(vec![Relation::new("", columns.clone())]);
        self.order_by_all(order)?;
        self.walk(order)?;
        self.scopes.0.pop();
        Ok(columns)
    }

    fn select(&mut self, select: &mut Select, order: &mut Option<OrderBy>) -> Result<Vec<FieldRef>> {
        self.scopes.0.push(Vec::new());
        select.from.iter_mut().try_for_each(|from| self.joined(from))?;
        self.walk(&mut select.selection)?;
        self.walk(&mut select.named_window)?;
        let columns = self.projection(&mut select.projection)?;

        // The later clauses see the aliases too, behind the input's columns.
        let aliases = vec![Relation::new("", columns.clone())];
        self.scopes.0.insert(self.scopes.0.len() - 1, aliases);
        self.walk(&mut select.distinct)?;
        self.walk(&mut select.group_by)?;
        self.walk(&mut select.having)?;
        self.walk(&mut select.qualify)?;
        self.walk(&mut select.distribute_by)?;
        self.order_by_all(order)?;
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order {
            for key in keys {
                // A bare name in ORDER BY means the alias first.
                let is_alias = match &mut key.expr {
                    Expr::Identifier(name) => {
                        names::column(std::slice::from_mut(name), columns.iter())?.is_some()
                    }
                    _ => false,
                };
                if !is_alias {
                    self.walk(key)?;
                }
            }
        }
        self.scopes.0.truncate(self.scopes.0.len() - 2);
        Ok(columns)
    }

    /// The parser reads the ALL of `ORDER BY ALL` as a name, which it stays where a column has it.
    fn order_by_all(&self, order: &mut Option<OrderBy>) -> Result<()> {
        if let Some(OrderBy { kind, .. }) = order
            && let OrderByKind::Expressions(keys) = kind
            && let [key] = keys.as_slice()
            && let Expr::Identifier(name) = &key.expr
            && name.quote_style.is_none()
            && name.value.eq_ignore_ascii_case("all")
            && key.with_fill.is_none()
            && self.scopes.resolve(&mut [name.clone()])?.is_none()
        {
            *kind = OrderByKind::All(key.options.clone());
        }
        Ok(())
    }

    fn projection(&mut self, items: &mut Vec<SelectItem>) -> Result<Vec<FieldRef>> {
        let mut by_item = Vec::new();
        for item in items.iter_mut() {
            let mut columns = Vec::new();
            // `(a)` is a column called `a` too.
            while let SelectItem::UnnamedExpr(Expr::Nested(inner)) = item {
                *item = SelectItem::UnnamedExpr(Expr::clone(inner));
            }
            if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item
                && let Some(column) = self.scopes.resolve(&mut [name.clone()])?
                && self.scopes.shared(name)?.is_some_and(|shared| shared.is_computed())
            {
                let alias = Ident::with_span(name.span, column.name());
                *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias };
            }
            self.walk(item)?;
            match item {
                SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                    columns.extend(self.scopes.resolve(std::slice::from_mut(name))?);
                }
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => {
                    columns.extend(self.scopes.resolve(path)?)
                }
                SelectItem::UnnamedExpr(_) => columns.push(named("")),
                SelectItem::ExprWithAlias { alias, .. } => columns.push(named(&alias.value)),
                SelectItem::Wildcard(options) => {
                    columns.extend(self.wildcard(options, self.scopes.innermost())?);
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    if let [ObjectNamePart::Identifier(name)] = name.0.as_mut_slice()
                        && let Some(relation) = names::relation(name, self.scopes.innermost())?
                    {
                        columns.extend(self.wildcard(options, std::slice::from_ref(relation))?);
                    }
                }
                _ => {}
            }
            by_item.push(columns);
        }
        repeats::number(items, &mut by_item, self.scopes.innermost());
        for item in std::mem::take(items) {
            items.extend(using::expand(item, self.scopes.innermost())?);
        }
        Ok(by_item.concat())
    }

    /// Gives the columns that a `*` over these relations stands for.
    fn wildcard(
        &self,
        options: &mut WildcardAdditionalOptions,
        relations: &[Relation],
    ) -> Result<Vec<FieldRef>> {
        let columns = relations.iter().flat_map(|relation| &relation.columns);
        let excluded = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &mut [],
        };
        let excluded = excluded.iter_mut().filter_map(|name| match name.0.as_mut_slice() {
            [ObjectNamePart::Identifier(name)] => Some(name),
            _ => None,
        });
        let excepted = options.opt_except.iter_mut().flat_map(|except| {
            std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)
        });
        let replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
        let hidden = excluded.chain(excepted).map(|name| (name, true));
        let mut listed: Vec<(&Ident, bool)> = Vec::new();
        for (name, is_hidden) in hidden.chain(replaced.map(|item| (&mut item.column_name, false))) {
            if names::column(std::slice::from_mut(name), columns.clone())?.is_none() {
                return Err(Fault::invalid(name.span, format!("there is no column {:?}", name.value)));
            }
            if listed.iter().any(|(earlier, _)| earlier.value == name.value) {
                return Err(Fault::invalid(name.span, format!("the column {:?} is named twice", name.value)));
            }
            listed.push((name, is_hidden));
        }
        let is_shown =
            |column: &&FieldRef| !listed.iter().any(|(name, hidden)| *hidden && name.value == *column.name());
        Ok(columns.filter(is_shown).cloned().collect())
    }

    /// Binds one node, after its children.
    pub fn expr(&self, expr: &mut Expr) -> Result<()> {
        self.prefer_target(expr)?;
        fractions::in_expr(expr);
        if let Some(warning) = calls::surprise(expr) {
            self.planner.call.warn(warning);
        }
        match expr {
            Expr::Identifier(name) => match self.scopes.shared(name)? {
                Some(shared) => *expr = shared.value(),
                None => drop(self.scopes.resolve(std::slice::from_mut(name))?),
            },
            Expr::CompoundIdentifier(path) => drop(self.scopes.resolve(path)?),
            Expr::Function(function) => {
                calls::check(function, &self.planner.state)?;
                calls::spell_date_part(function);
            }
            Expr::Value(literal) => {
                if let Some(replacement) = literals::replace(literal, self.planner.call.parameters)? {
                    *expr = replacement;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// In ON CONFLICT, a bare name means the table's column, although the new row has one too.
    fn prefer_target(&self, expr: &mut Expr) -> Result<()> {
        let [outermost, inner @ ..] = self.scopes.0.as_slice() else { return Ok(()) };
        let [target, new_row] = outermost.as_slice() else { return Ok(()) };
        let path = match expr {
            _ if new_row.name != EXCLUDED => return Ok(()),
            Expr::Identifier(name) => std::slice::from_mut(name),
            Expr::CompoundIdentifier(path) => path.as_mut_slice(),
            _ => return Ok(()),
        };
        let relations = self.scopes.0.iter().flatten().map(|relation| relation.name.as_str());
        let is_qualified = path.len() > 1 && names::find(&path[0], relations)?.is_some();
        let inner_columns = inner.iter().flatten().flat_map(|relation| &relation.columns);
        if is_qualified || names::column(&mut path.to_vec(), inner_columns)?.is_some() {
            return Ok(());
        }
        if names::column(path, target.columns.iter())?.is_some() {
            let qualifier = Ident::with_quote_and_span('"', path[0].span, &target.name);
            *expr = Expr::CompoundIdentifier([&[qualifier], &*path].concat());
        }
        Ok(())
    }
}

pub fn named(name: &str) -> FieldRef {
    Arc::new(Field::new(name, DataType::Null, true))
}

fn own_name(item: &ExprWithAlias) -> Option<FieldRef> {
    let name = match (&item.alias, &item.expr) {
        (Some(name), _) | (None, Expr::Identifier(name)) => name,
        (None, Expr::CompoundIdentifier(path)) => path.last()?,
        _ => return None,
    };
    Some(named(&name.value))
}
