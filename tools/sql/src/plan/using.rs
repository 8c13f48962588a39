//! `USING` and `NATURAL` joins, rewritten with `ON`.
//!
//! DataFusion takes the column that both sides share from one of them, whatever the kind of join, and so
//! gives null for the key of an unmatched row.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, ReplaceSelectElement,
    ReplaceSelectItem, SelectItem, SelectItemQualifiedWildcardKind, Spanned, Value,
    WildcardAdditionalOptions,
};

use super::names::{Relation, find};
use crate::fault::{Fault, Result};

/// A relation's name, and a column's.
type Path = [Ident; 2];

/// One column as a query sees it, which joins may have made from several.
#[derive(Clone)]
pub struct Shared {
    /// All those columns. `*` shows the first.
    members: Vec<Path>,
    /// The ones that give its value: the first that is not null.
    sources: Vec<Path>,
}

impl Shared {
    /// What `name` means among these relations, if it means one thing.
    pub fn find(name: &Ident, relations: &[Relation]) -> Result<Option<Self>> {
        let mut members = Vec::new();
        for relation in relations {
            if let Some(index) = find(name, relation.columns.iter().map(|column| column.name().as_str()))? {
                let path = [&relation.name, relation.columns[index].name()];
                members.push(path.map(|part| Ident::with_quote_and_span('"', name.span, part)));
            }
        }
        let mut joined = relations.iter().flat_map(|relation| &relation.shared);
        Ok(match members.len() {
            1 => Some(Self { sources: members.clone(), members }),
            _ => joined.find(|shared| shared.members == members).cloned(),
        })
    }

    pub fn is_joined(&self) -> bool {
        self.members.len() > 1
    }

    /// Whether its value is no one column's.
    pub fn is_computed(&self) -> bool {
        self.sources.len() > 1
    }

    pub fn value(&self) -> Expr {
        let column = |path: &Path| Expr::CompoundIdentifier(path.to_vec());
        if let [only] = self.sources.as_slice() {
            return column(only);
        }
        let args = self.sources.iter().map(|path| FunctionArg::Unnamed(FunctionArgExpr::Expr(column(path))));
        let args =
            FunctionArgumentList { duplicate_treatment: None, args: args.collect(), clauses: Vec::new() };
        Expr::Function(Function {
            name: ObjectName::from(vec![Ident::new("coalesce")]),
            uses_odbc_syntax: false,
            parameters: FunctionArguments::None,
            args: FunctionArguments::List(args),
            filter: None,
            null_treatment: None,
            over: None,
            within_group: Vec::new(),
        })
    }
}

/// Rewrites the join of `left` with `right`, and gives the columns that they then share.
pub fn rewrite(operator: &mut JoinOperator, left: &[Relation], right: &[Relation]) -> Result<Vec<Shared>> {
    use JoinOperator::*;
    let (constraint, from_left, from_right) = match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | LeftSemi(on) | LeftAnti(on) => (on, true, false),
        Right(on) | RightOuter(on) | RightSemi(on) | RightAnti(on) => (on, false, true),
        FullOuter(on) => (on, true, true),
        _ => return Ok(Vec::new()),
    };
    let names = match constraint {
        JoinConstraint::Using(names) => names.iter().map(bare).collect::<Result<_>>()?,
        JoinConstraint::Natural => common_names(left, right)?,
        _ => return Ok(Vec::new()),
    };
    let (mut all, mut condition) = (Vec::new(), Expr::value(Value::Boolean(true)));
    for name in &names {
        let (ours, theirs) = (side(name, left, "left")?, side(name, right, "right")?);
        condition =
            binary(condition, BinaryOperator::And, binary(ours.value(), BinaryOperator::Eq, theirs.value()));
        let sources = [(from_left, ours.sources), (from_right, theirs.sources)];
        all.push(Shared {
            members: [ours.members, theirs.members].concat(),
            sources: sources.into_iter().filter(|(used, _)| *used).flat_map(|(_, paths)| paths).collect(),
        });
    }
    *constraint = JoinConstraint::On(condition);
    Ok(all)
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn bare(name: &ObjectName) -> Result<Ident> {
    match name.0.as_slice() {
        [ObjectNamePart::Identifier(name)] => Ok(name.clone()),
        _ => Err(Fault::invalid(name.span(), "the bare name of a column is needed here")),
    }
}

fn common_names(left: &[Relation], right: &[Relation]) -> Result<Vec<Ident>> {
    let mut names = Vec::new();
    for column in right.iter().flat_map(|relation| &relation.columns) {
        let name = Ident::new(column.name());
        let theirs = left.iter().flat_map(|relation| &relation.columns).map(|column| column.name().as_str());
        if !names.contains(&name) && find(&name, theirs)?.is_some() {
            if name.value.is_empty() {
                return Err(Fault::invalid(
                    name.span,
                    "a NATURAL join needs an alias for each computed column",
                ));
            }
            names.push(name);
        }
    }
    Ok(names)
}

fn side(name: &Ident, relations: &[Relation], which: &str) -> Result<Shared> {
    let problem = match Shared::find(name, relations)? {
        Some(found) if found.members.iter().all(|[relation, _]| !relation.value.is_empty()) => {
            return Ok(found);
        }
        Some(_) => format!("the {which} side of the join on {name} needs an alias"),
        None => format!("the {which} side of the join must have exactly one column {name}"),
    };
    Err(Fault::invalid(name.span, problem))
}

/// A `*` becomes one for each relation, so that it shows each shared column once, with its value.
pub fn expand(item: SelectItem, relations: &[Relation]) -> Result<Vec<SelectItem>> {
    // Latest first, since a later join takes in the columns of an earlier one.
    let all: Vec<_> = relations.iter().flat_map(|relation| &relation.shared).rev().collect();
    let options = match item {
        SelectItem::Wildcard(options) if !all.is_empty() => options,
        other => return Ok(vec![other]),
    };
    let span = options.wildcard_token.0.span;
    let mut hidden = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![bare(name)?],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(bare).collect::<Result<_>>()?,
        None => Vec::new(),
    };
    if let Some(except) = &options.opt_except {
        hidden.extend(std::iter::once(&except.first_element).chain(&except.additional_elements).cloned());
    }
    let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items);
    let star = |relation: &Relation| {
        if relation.name.is_empty() {
            return Err(Fault::invalid(span, "with USING or NATURAL, * needs an alias for each subquery"));
        }
        let (mut excluded, mut items) = (Vec::new(), Vec::new());
        for column in &relation.columns {
            let path =
                [&relation.name, column.name()].map(|part| Ident::with_quote_and_span('"', span, part));
            let shared = all.iter().find(|shared| shared.members.contains(&path));
            let members = shared.map_or(std::slice::from_ref(&path), |shared| &shared.members);
            let is_named = |name: &Ident| members.iter().any(|[_, member]| member.value == name.value);
            let given =
                replaced.clone().find(|item| is_named(&item.column_name)).map(|item| item.expr.clone());
            let joined = shared.filter(|shared| shared.sources != members[..1]).map(|shared| shared.value());
            if members[0] != path || hidden.iter().any(is_named) {
                let name = ObjectName::from(vec![path[1].clone()]);
                excluded.extend((!excluded.contains(&name)).then_some(name));
            } else if let Some(expr) = given.or(joined) {
                items.push(Box::new(ReplaceSelectElement {
                    expr,
                    column_name: path[1].clone(),
                    as_keyword: true,
                }));
            }
        }
        let name = ObjectName::from(vec![Ident::with_quote_and_span('"', span, &relation.name)]);
        let own = WildcardAdditionalOptions {
            opt_exclude: Some(ExcludeSelectItem::Multiple(excluded)),
            opt_except: None,
            opt_replace: Some(ReplaceSelectItem { items }),
            ..options.clone()
        };
        Ok(SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), own))
    };
    relations.iter().map(star).collect()
}
