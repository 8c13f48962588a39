//! Visits a part of the syntax tree for the binder.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Query, TableFactor, VisitMut, VisitorMut};

use super::binder::Binder;
use super::literals;
use crate::fault::{Fault, Result};

impl Binder<'_> {
    /// Binds all that is in `node`, in the current scope.
    pub fn walk(&mut self, node: &mut impl VisitMut) -> Result<()> {
        node.visit(&mut Walk { binder: self, inside: 0 }).break_value().map_or(Ok(()), Err)
    }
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
        join_path(expr);
        self.outermost(|binder| literals::spread_list(expr, binder.planner.call.parameters))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        self.outermost(|binder| binder.expr(expr))
    }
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
