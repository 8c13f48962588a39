//! The clauses that sqlparser accepts and DataFusion would ignore.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DataType, ExactNumberInfo, Expr, FunctionArg, FunctionArguments, GroupByExpr, JoinConstraint,
    JoinOperator, PipeOperator, Query, Select, SelectFlavor, SelectItem, SetExpr, SetOperator, SetQuantifier,
    Spanned, Statement, TableAlias, TableFactor, VisitorMut, With,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::tokens::Travel;
use crate::fault::Fault;

/// Refuses those clauses, and puts each time travel clause back on its table.
pub struct Clauses<'a> {
    pub travels: &'a mut Vec<Travel>,
    pub warnings: &'a mut Vec<String>,
}

fn refuse(clauses: &[(bool, &str)], span: impl FnOnce() -> Span) -> ControlFlow<Fault> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => ControlFlow::Break(Fault::unsupported(span(), clause)),
        None => ControlFlow::Continue(()),
    }
}

fn check_alias(alias: Option<&TableAlias>) -> ControlFlow<Fault> {
    let Some(alias) = alias else { return ControlFlow::Continue(()) };
    let typed = alias.columns.iter().any(|column| column.data_type.is_some());
    refuse(&[(typed, "a type in an alias"), (alias.at.is_some(), "AT in an alias")], || alias.name.span)
}

pub fn check_with(with: &With) -> ControlFlow<Fault> {
    with.cte_tables.iter().try_for_each(|cte| {
        check_alias(Some(&cte.alias))?;
        refuse(&[(cte.from.is_some(), "FROM after a WITH query")], || cte.alias.name.span)
    })
}

/// DataFusion does not count the repeats that `INTERSECT ALL` and `EXCEPT ALL` must keep.
fn counts_repeats(body: &SetExpr) -> bool {
    let SetExpr::SetOperation { op, set_quantifier, left, right } = body else { return false };
    *op != SetOperator::Union && is_all(*set_quantifier) || counts_repeats(left) || counts_repeats(right)
}

fn is_all(quantifier: SetQuantifier) -> bool {
    matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName)
}

fn orders_groups(operator: &PipeOperator) -> bool {
    let PipeOperator::Aggregate { full_table_exprs, group_by_expr } = operator else { return false };
    let mut orders = full_table_exprs.iter().chain(group_by_expr).map(|item| &item.order_by);
    orders.any(|order| order.sort.is_some() || order.nulls_first.is_some())
}

/// The binder rewrites the joins of a FROM clause only.
fn shares_outer_columns(operator: &PipeOperator) -> bool {
    use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
    let PipeOperator::Join(join) = operator else { return false };
    let (Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)) = &join.join_operator else {
        return false;
    };
    matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
}

impl VisitorMut for Clauses<'_> {
    type Break = Fault;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Fault> {
        let problem = "a change cannot stand inside a query. Make it a statement of its own";
        ControlFlow::Break(Fault::invalid(statement.span(), problem))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        query.with.iter().try_for_each(check_with)?;
        let clauses = [
            (!query.locks.is_empty(), "a query with FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "a query with FOR XML, JSON or BROWSE"),
            (query.settings.is_some(), "a query with SETTINGS"),
            (query.format_clause.is_some(), "a query with FORMAT"),
            (matches!(*query.body, SetExpr::Table(_)), "TABLE as a query"),
            (counts_repeats(&query.body), "INTERSECT ALL or EXCEPT ALL"),
            (query.pipe_operators.iter().any(orders_groups), "an order in AGGREGATE (add |> ORDER BY)"),
            (query.pipe_operators.iter().any(shares_outer_columns), "an outer |> JOIN without ON"),
        ];
        refuse(&clauses, || query.span())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        // DataFusion would select no columns for a bare `FROM t`.
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
        let ilike = select.projection.iter().any(|item| match item {
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                options.opt_ilike.is_some()
            }
            _ => false,
        });
        let global = select.from.iter().flat_map(|from| &from.joins).any(|join| join.global);
        let clauses = [
            (select.into.is_some(), "SELECT INTO (write CREATE TABLE … AS SELECT)"),
            (select.projection.is_empty(), "SELECT without columns"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY or START WITH"),
            (select.exclude.is_some(), "EXCLUDE after a list of columns"),
            (select.value_table_mode.is_some(), "SELECT AS STRUCT or VALUE"),
            (select.select_modifiers.is_some(), "a modifier of SELECT"),
            (!modifiers.is_empty(), "a modifier after GROUP BY (write GROUP BY ROLLUP (…) or CUBE (…))"),
            (ilike, "* ILIKE"),
            (global, "GLOBAL JOIN"),
        ];
        refuse(&clauses, || select.select_token.0.span)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Fault> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                let span = name.span();
                let own =
                    self.travels.iter().position(|travel| travel.after.end == span.end && args.is_none());
                *version = own.map(|index| self.travels.remove(index).version);
                check_alias(alias.as_ref())?;
                let clauses = [
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION after a table (filter with WHERE)"),
                    (json_path.is_some(), "a path after a table"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                ];
                refuse(&clauses, || span)
            }
            TableFactor::Derived { alias, sample, subquery, .. } => {
                check_alias(alias.as_ref())?;
                refuse(&[(sample.is_some(), "TABLESAMPLE")], || subquery.span())
            }
            TableFactor::Function { name, args, alias, with_ordinality, .. } => {
                check_alias(alias.as_ref())?;
                let named = args.iter().any(|arg| !matches!(arg, FunctionArg::Unnamed(_)));
                refuse(&[(*with_ordinality, "WITH ORDINALITY"), (named, "a named argument")], || name.span())
            }
            TableFactor::NestedJoin { alias, .. } | TableFactor::UNNEST { alias, .. } => {
                check_alias(alias.as_ref())
            }
            other => refuse(&[(true, "this kind of relation")], || other.span()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        let clause = match &*expr {
            Expr::Function(call) => {
                (call.parameters != FunctionArguments::None, "a second list of arguments")
            }
            Expr::Collate { .. } => (true, "COLLATE"),
            Expr::Cast { data_type: ty @ (DataType::Char(Some(_)) | DataType::Varchar(Some(_))), .. } => {
                self.warnings.push(format!("a cast to {ty} gives text of any length"));
                return ControlFlow::Continue(());
            }
            Expr::Cast { data_type: DataType::Float(digits), .. } => {
                (*digits != ExactNumberInfo::None, "a precision after FLOAT (write FLOAT or DOUBLE)")
            }
            _ => return ControlFlow::Continue(()),
        };
        refuse(&[clause], || expr.span())
    }
}
