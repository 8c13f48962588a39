//! Resolving the names in an [`Expr`], and binding its tests. `typing` binds what computes a value.

use std::sync::Arc;

use arrow_array::BooleanArray;
use bergy_format::{Datum, Type, text_successor};

use super::functions::{HAS_FUNCTIONS, not_built};
use super::literal::Fit;
use super::membership::{any_of, in_set};
use super::parse::parse;
use super::tokens::too_large;
use super::{Ast, Comparison, Expr, Node, Predicate, Scope, Value};
use crate::rows::is_json;
use crate::{Error, Result};

/// Turns an [`Expr`] into a [`Node`], against a table's schema or other [`Relations`](super::Relations).
pub(crate) struct Binder<'a> {
    pub schema: &'a dyn Scope,
    /// What `now()` gives, in microseconds since 1970.
    pub now: i64,
}

/// A bound expression, and the type of its values.
pub(crate) struct Typed {
    pub node: Node,
    pub ty: Type,
}

impl Typed {
    /// A JSON column is compared and matched as its text.
    fn json_as_text(self) -> Self {
        if is_json(&self.ty) {
            Self { node: Node::Member(self.node.into(), 0), ty: Type::String }
        } else {
            self
        }
    }
}

impl Expr {
    /// With any text parsed.
    pub(super) fn parsed(&self) -> Result<Self> {
        match &*self.ast {
            Ast::Sql(text, parameters) => parse(text, parameters),
            _ => Ok(self.clone()),
        }
    }

    pub(super) fn literal(&self) -> Option<&Value> {
        if let Ast::Literal(value) = &*self.ast { Some(value) } else { None }
    }
}

/// The condition that is null for every row.
pub(super) fn unknown() -> Node {
    Node::Constant(Arc::new(BooleanArray::new_null(1)))
}

/// `answer` for every row, except that null stays null.
fn always(value: Node, answer: bool) -> Node {
    let never = in_set(value, Vec::new());
    if answer { Node::Not(never.into()) } else { never }
}

impl Binder<'_> {
    pub fn predicate(&self, filter: &Expr) -> Result<Predicate> {
        Ok(Predicate::new(self.condition(filter)?, self.schema.columns(), filter.describe()))
    }

    /// A node that gives booleans.
    pub fn condition(&self, expr: &Expr) -> Result<Node> {
        match self.bind(expr, Some(&Type::Boolean))? {
            Typed { node, ty: Type::Boolean } => Ok(node),
            Typed { ty, .. } => Err(Error::invalid(format!(
                "{} is {}, where a condition is needed",
                expr.describe(),
                ty.with_article()
            ))),
        }
    }

    /// `hint` is the type that the result will meet, which a literal takes if it can.
    pub fn bind(&self, expr: &Expr, hint: Option<&Type>) -> Result<Typed> {
        let conditions = |all: &[Expr]| all.iter().map(|expr| self.condition(expr)).collect::<Result<_>>();
        let node = match &*expr.ast {
            Ast::TooLarge => return Err(too_large()),
            Ast::Sql(..) => return self.bind(&expr.parsed()?, hint),
            Ast::Column { path, quoted } => return self.schema.find(path, *quoted),
            Ast::Literal(value) => return Typed::literal(value, hint),
            Ast::Compute(..) | Ast::Like { .. } if !HAS_FUNCTIONS => return Err(not_built()),
            Ast::Compute(a, operator, b) => return self.compute(&a.parsed()?, *operator, &b.parsed()?, hint),
            Ast::Case(arms, otherwise) => return self.case(arms, otherwise, hint),
            Ast::Cast(value, ty) => return self.cast(value, ty),
            Ast::Call(name, arguments) => return self.call(name, arguments, hint),
            Ast::Interval(_) => {
                return Err(Error::invalid("an interval can only be added to a date or time"));
            }
            Ast::And(all) => Node::And(conditions(all)?),
            Ast::Or(all) => any_of(conditions(all)?),
            Ast::Not(inner) => Node::Not(self.condition(inner)?.into()),
            Ast::IsNull(inner) => Node::IsNull(self.bind(inner, None)?.node.into()),
            Ast::Compare(a, comparison, b) => self
                .compare(&a.parsed()?, *comparison, &b.parsed()?)
                .map_err(|error| error.context(expr.describe()))?,
            Ast::In(value, list) => {
                self.in_list(value, list).map_err(|error| error.context(expr.describe()))?
            }
            Ast::InTuples(values, tuples) => {
                self.in_tuples(values, tuples).map_err(|error| error.context(expr.describe()))?
            }
            Ast::KeyIn(keys) => self.key_in(keys)?,
            Ast::Like { value, pattern, ignore_case } => self.like(value, pattern, *ignore_case)?,
        };
        Ok(Typed { node, ty: Type::Boolean })
    }

    pub(super) fn comparable(&self, expr: &Expr) -> Result<Typed> {
        let value = self.bind(expr, None)?.json_as_text();
        if value.ty.is_nested() {
            Err(Error::invalid(format!("a {} cannot be compared", value.ty)))
        } else {
            Ok(value)
        }
    }

    fn compare(&self, a: &Expr, comparison: Comparison, b: &Expr) -> Result<Node> {
        use std::cmp::Ordering::{Greater, Less};
        let typeless = |value: &Value| matches!(value, Value::Text(_) | Value::Null);
        let literal = match (a.literal(), b.literal()) {
            (Some(left), right) if right.is_none_or(|right| typeless(left) && !typeless(right)) => {
                return self.compare(b, comparison.mirrored(), a);
            }
            (Some(Value::Null), Some(_)) => &Value::Null,
            (_, Some(literal)) => literal,
            (_, None) => {
                let [a, b] = Typed::unify([self.comparable(a)?, self.comparable(b)?])?;
                return Ok(Node::Compare(Box::new([a.node, b.node]), comparison));
            }
        };
        let Typed { node, ty } = self.comparable(a)?;
        let below = comparison.accepts(Less);
        let above = comparison.accepts(Greater);
        Ok(match literal.fit(&ty)? {
            Fit::Null => unknown(),
            Fit::Exact(value) => match comparison {
                Comparison::Equal => in_set(node, vec![value]),
                Comparison::NotEqual => Node::Not(in_set(node, vec![value]).into()),
                _ => Node::Against(node.into(), comparison, value),
            },
            Fit::JustAbove(_) if below == above => always(node, below),
            Fit::JustAbove(floor) if below => Node::Against(node.into(), Comparison::LessOrEqual, floor),
            Fit::JustAbove(floor) => Node::Against(node.into(), Comparison::Greater, floor),
            Fit::BelowAll => always(node, above),
            Fit::AboveAll => always(node, below),
        })
    }

    fn like(&self, value: &Expr, pattern: &Expr, ignore_case: bool) -> Result<Node> {
        let text = |expr: &Expr| match self.bind(expr, Some(&Type::String))?.json_as_text() {
            Typed { node, ty: Type::String } => Ok(node),
            Typed { ty, .. } => Err(Error::invalid(format!(
                "LIKE takes text, and {} is {}",
                expr.describe(),
                ty.with_article()
            ))),
        };
        let value = text(value)?;
        let mut tests = Vec::new();
        // A fixed start also bounds the value, and bounds prune.
        if let (Some(Value::Text(pattern)), Some(_), false) = (pattern.literal(), value.column(), ignore_case)
            && let Some(start) = pattern.split(['%', '_', '\\']).next().filter(|start| !start.is_empty())
        {
            let bound = |comparison, text: String| {
                Node::Against(value.clone().into(), comparison, Datum::Bytes(text.into()))
            };
            tests.push(bound(Comparison::GreaterOrEqual, start.to_owned()));
            tests.extend(text_successor(start).map(|end| bound(Comparison::Less, end)));
        }
        tests.push(Node::Like(Box::new([value, text(pattern)?]), ignore_case));
        Ok(Node::And(tests))
    }
}
