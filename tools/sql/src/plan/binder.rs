//! Walks a query scope by scope: opens its tables, respells its names as they were defined, and puts
//! the parameters in. DataFusion then matches all names exactly.
//!
//! Scopes matter for more than comfort. In `id IN (SELECT id FROM u)`, with a column `u."ID"`, an exact
//! match would be the outer table's column, and true of every row.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, ExcludeSelectItem, Expr, ExprWithAlias, Ident, JoinOperator, ObjectNamePart, OrderBy,
    OrderByKind, PipeOperator, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    SetQuantifier, Spanned, TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions,
};

use super::names::{self, Relation, Scopes};
use super::{Planner, calls, literals, using};
use crate::fault::{Fault, Result};

pub struct Binder<'a> {
    planner: &'a Planner<'a>,
    scopes: Scopes,
    /// Innermost first.
    ctes: Vec<Relation>,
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
        Self { planner, scopes: Scopes(vec![relations]), ctes: Vec::new() }
    }

    /// Binds all that is in `node`, in the current scope.
    pub fn walk(&mut self, node: &mut impl VisitMut) -> Result<()> {
        node.visit(&mut Walk { binder: self, inside: 0 }).break_value().map_or(Ok(()), Err)
    }

    /// Gives the columns of the result, as far as they are known. A computed one without an alias has no name.
    fn query(&mut self, query: &mut Query) -> Result<Vec<FieldRef>> {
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
                let width = values.rows.first().map_or(0, |row| row.len());
                (1..=width).map(|number| named(&format!("column{number}"))).collect()
            }
            _ => Vec::new(),
        };
        self.scopes.0.push(vec![Relation::new("", columns.clone())]);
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

    fn projection(&mut self, items: &mut Vec<SelectItem>) -> Result<Vec<FieldRef>> {
        let mut columns = Vec::new();
        for item in items.iter_mut() {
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
        }
        for item in std::mem::take(items) {
            items.extend(using::expand(item, self.scopes.innermost())?);
        }
        Ok(columns)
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

    fn joined(&mut self, from: &mut TableWithJoins) -> Result<()> {
        use JoinOperator::{LeftAnti, LeftSemi, RightAnti, RightSemi};
        let first = self.scopes.innermost().len();
        self.relation(&mut from.relation)?;
        for join in &mut from.joins {
            let right = self.scopes.innermost().len();
            self.relation(&mut join.relation)?;
            self.walk(&mut join.join_operator)?;
            let Some(scope) = self.scopes.0.last_mut() else { continue };
            let shared = using::rewrite(&mut join.join_operator, &scope[first..right], &scope[right..])?;
            match join.join_operator {
                LeftSemi(_) | LeftAnti(_) => scope.truncate(right),
                RightSemi(_) | RightAnti(_) => drop(scope.drain(first..right)),
                _ => scope.last_mut().into_iter().for_each(|last| last.shared.extend_from_slice(&shared)),
            }
        }
        Ok(())
    }

    /// Adds a relation to the current scope.
    fn relation(&mut self, factor: &mut TableFactor) -> Result<()> {
        let relation = match factor {
            TableFactor::Table { name, alias, args: None, version, .. } => {
                let [ObjectNamePart::Identifier(table)] = name.0.as_mut_slice() else {
                    let problem = "a table's name has one part. Put a name with a dot in double quotes";
                    return Err(Fault::invalid(name.span(), problem));
                };
                match (names::relation(table, &self.ctes)?, version.as_ref()) {
                    (Some(cte), None) => aliased(alias.as_ref(), &cte.name, cte.columns.clone()),
                    (Some(_), Some(_)) => {
                        return Err(Fault::unsupported(table.span, "AS OF on a WITH query"));
                    }
                    (None, version) => {
                        let (key, found) = self.planner.open(table, version)?;
                        let own = Ident::with_quote_and_span('"', table.span, &found.name);
                        *name = key;
                        let own = TableAlias { explicit: true, name: own, columns: Vec::new(), at: None };
                        // An older version goes by a key of its own, which an alias hides.
                        if version.is_some() {
                            alias.get_or_insert(own);
                        }
                        aliased(alias.as_ref(), &found.name, found.columns)
                    }
                }
            }
            TableFactor::Table { alias, args: Some(args), .. } => {
                self.walk(args)?;
                aliased(alias.as_ref(), "", vec![named("value")])
            }
            TableFactor::Function { alias, args, .. } => {
                self.walk(args)?;
                aliased(alias.as_ref(), "", vec![named("value")])
            }
            TableFactor::UNNEST { alias, array_exprs, .. } => {
                self.walk(array_exprs)?;
                aliased(alias.as_ref(), "", Vec::new())
            }
            TableFactor::Derived { alias, subquery, .. } => {
                aliased(alias.as_ref(), "", self.query(subquery)?)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins);
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.scopes.0.push(Vec::new());
                self.joined(table_with_joins)?;
                if self.scopes.innermost().iter().any(|relation| !relation.shared.is_empty()) {
                    let what = "an alias for a join with USING or NATURAL (write a subquery)";
                    return Err(Fault::unsupported(table_with_joins.span(), what));
                }
                let columns = self.scopes.0.pop().into_iter().flatten().flat_map(|relation| relation.columns);
                aliased(alias.as_ref(), "", columns.collect())
            }
            _ => return Ok(()),
        };
        if let Some(scope) = self.scopes.0.last_mut() {
            scope.push(relation);
        }
        Ok(())
    }

    /// Binds one node, after its children.
    fn expr(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Identifier(name) => match self.scopes.shared(name)? {
                Some(shared) => *expr = shared.value(),
                None => drop(self.scopes.resolve(std::slice::from_mut(name))?),
            },
            Expr::CompoundIdentifier(path) => drop(self.scopes.resolve(path)?),
            Expr::Function(function) => calls::check(function, &self.planner.state)?,
            Expr::Value(literal) => {
                if let Some(replacement) = literals::replace(literal, self.planner.parameters)? {
                    *expr = replacement;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `t.column[1]` is parsed as accesses to `t`. Its leading names are made one path, as they are
    /// without the subscript.
    fn join_path(expr: &mut Expr) {
        let Expr::CompoundFieldAccess { root, access_chain } = expr else { return };
        let Expr::Identifier(first) = &**root else { return };
        let names = access_chain.iter().map_while(|access| match access {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        });
        let path: Vec<_> = std::iter::once(first.clone()).chain(names).collect();
        if path.len() > 1 {
            access_chain.drain(..path.len() - 1);
            **root = Expr::CompoundIdentifier(path);
        }
    }
}

fn named(name: &str) -> FieldRef {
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

fn aliased(alias: Option<&TableAlias>, name: &str, columns: Vec<FieldRef>) -> Relation {
    let Some(alias) = alias else { return Relation::new(name, columns) };
    let renamed: Vec<_> = alias.columns.iter().map(|column| named(&column.name.value)).collect();
    Relation::new(&alias.name.value, if renamed.is_empty() { columns } else { renamed })
}

/// Hands the binder each expression, query and relation that is not inside another query or relation.
struct Walk<'w, 'a> {
    binder: &'w mut Binder<'a>,
    inside: usize,
}

impl Walk<'_, '_> {
    fn outermost<T>(&mut self, bind: impl FnOnce(&mut Binder<'_>) -> Result<T>) -> ControlFlow<Fault> {
        match (self.inside == 0).then(|| bind(self.binder)) {
            Some(Err(fault)) => ControlFlow::Break(fault),
            _ => ControlFlow::Continue(()),
        }
    }
}

impl VisitorMut for Walk<'_, '_> {
    type Break = Fault;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        self.outermost(|binder| binder.query(query))?;
        self.inside += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Fault> {
        self.inside -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Fault> {
        self.outermost(|binder| binder.relation(factor))?;
        self.inside += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Fault> {
        self.inside -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        Binder::join_path(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        self.outermost(|binder| binder.expr(expr))
    }
}
