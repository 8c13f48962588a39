//! Resolving the names in an [`Expr`], and binding its tests. `typing` binds what computes a value.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::{Column, Datum, Field, Type, text_successor};

use super::literal::Fit;
use super::parse::{parse, too_large};
use super::{Ast, Comparison, Expr, KeySet, Node, Predicate, Value};
use crate::schema::{TableSchema, conform_array, find_column};
use crate::{Error, Result};

pub(crate) struct Binder<'a> {
    pub schema: &'a TableSchema,
    /// What `now()` gives, in microseconds since 1970.
    pub now: i64,
}

pub(super) struct Typed {
    pub node: Node,
    pub ty: Type,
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

fn in_set(value: Node, values: Vec<Datum>) -> Node {
    Node::In(vec![value], Arc::new(KeySet::new(1, values)))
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

    pub(super) fn condition(&self, expr: &Expr) -> Result<Node> {
        match self.bind(expr, Some(&Type::Boolean))? {
            Typed { node, ty: Type::Boolean } => Ok(node),
            Typed { ty, .. } => Err(Error::invalid(format!(
                "{} is {}, where a condition is needed",
                expr.describe(),
                ty.one()
            ))),
        }
    }

    /// `hint` is the type that the result will meet, which a literal takes if it can.
    pub(super) fn bind(&self, expr: &Expr, hint: Option<&Type>) -> Result<Typed> {
        let conditions = |all: &[Expr]| all.iter().map(|expr| self.condition(expr)).collect::<Result<_>>();
        let node = match &*expr.ast {
            Ast::TooLarge => return Err(too_large()),
            Ast::Sql(..) => return self.bind(&expr.parsed()?, hint),
            Ast::Column { path, quoted } => return self.column(path, *quoted),
            Ast::Literal(value) => return Typed::literal(value, hint),
            Ast::Compute(a, operator, b) => return self.compute(&a.parsed()?, *operator, &b.parsed()?, hint),
            Ast::Case(arms, otherwise) => return self.case(arms, otherwise, hint),
            Ast::Cast(value, ty) => return self.cast(value, ty),
            Ast::Call(name, arguments) => return self.call(name, arguments, hint),
            Ast::Interval(_) => {
                return Err(Error::invalid("an interval can only be added to a date or time"));
            }
            Ast::And(all) => Node::And(conditions(all)?),
            Ast::Or(all) => Node::Or(conditions(all)?),
            Ast::Not(inner) => Node::Not(self.condition(inner)?.into()),
            Ast::IsNull(inner) => Node::IsNull(self.bind(inner, None)?.node.into()),
            Ast::Compare(a, comparison, b) => self
                .compare(&a.parsed()?, *comparison, &b.parsed()?)
                .map_err(|error| error.context(expr.describe()))?,
            Ast::In(value, list) => {
                self.in_list(value, list).map_err(|error| error.context(expr.describe()))?
            }
            Ast::KeyIn(keys) => self.key_in(keys)?,
            Ast::Like { value, pattern, ignore_case } => self.like(value, pattern, *ignore_case)?,
        };
        Ok(Typed { node, ty: Type::Boolean })
    }

    /// `a.b` is the column of that name if there is one, and otherwise the field `b` of the struct `a`.
    fn column(&self, path: &[String], quoted: bool) -> Result<Typed> {
        let columns = self.schema.columns();
        let typed = |field: &Field| Typed { node: Node::Column(field.id), ty: field.ty.clone() };
        let whole = find_column(columns, &path.join("."), quoted).map(|at| typed(&columns[at]));
        let (Err(_), [first, rest @ ..]) = (&whole, path) else { return whole };
        let Ok(at) = find_column(columns, first, quoted) else { return whole };
        rest.iter().try_fold(typed(&columns[at]), |Typed { node, ty }, name| {
            let Type::Struct(fields) = ty else {
                return Err(Error::invalid(format!("{} has no field {name:?}", ty.one())));
            };
            let at = find_column(&fields, name, quoted)?;
            Ok(Typed { node: Node::Member(node.into(), at), ty: fields[at].ty.clone() })
        })
    }

    fn comparable(&self, expr: &Expr) -> Result<Typed> {
        let value = self.bind(expr, None)?;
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
        let (below, above) = (comparison.accepts(Less), comparison.accepts(Greater));
        Ok(match literal.fit(&ty)? {
            Fit::Null => Typed::literal(&Value::Null, Some(&Type::Boolean))?.node,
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

    fn in_list(&self, value: &Expr, list: &[Value]) -> Result<Node> {
        let Typed { node, ty } = self.comparable(value)?;
        let mut values = Vec::with_capacity(list.len());
        for literal in list {
            if let Fit::Exact(value) = literal.fit(&ty)? {
                values.push(value);
            }
        }
        let test = in_set(node, values);
        match list.contains(&Value::Null) {
            true => Ok(Node::Or(vec![test, Typed::literal(&Value::Null, Some(&Type::Boolean))?.node])),
            false => Ok(test),
        }
    }

    fn key_in(&self, keys: &RecordBatch) -> Result<Node> {
        let (mut nodes, mut arrays) = (Vec::new(), Vec::new());
        for (given, array) in keys.schema_ref().fields().iter().zip(keys.columns()) {
            let field = self.schema.column(given.name())?;
            let widest = Typed::widest(&field.ty);
            arrays.push(
                conform_array(array, &widest).map_err(|e| e.context(format!("column {:?}", field.name)))?,
            );
            nodes.push(Node::Column(field.id));
        }
        if nodes.is_empty() {
            return Err(Error::invalid("a key needs at least one column"));
        }
        let columns =
            arrays.iter().map(|array| Column::of(array)).collect::<std::result::Result<Vec<_>, _>>()?;
        let key =
            |row| columns.iter().map(|column| Some(column.get(row)?.to_datum())).collect::<Option<Vec<_>>>();
        let values = (0..keys.num_rows()).filter_map(key).flatten().collect();
        Ok(Node::In(nodes, Arc::new(KeySet::new(columns.len(), values))))
    }

    fn like(&self, value: &Expr, pattern: &Expr, ignore_case: bool) -> Result<Node> {
        let text = |expr: &Expr| match self.bind(expr, Some(&Type::String))? {
            Typed { node, ty: Type::String } => Ok(node),
            Typed { ty, .. } => {
                Err(Error::invalid(format!("LIKE takes text, and {} is {}", expr.describe(), ty.one())))
            }
        };
        let value = text(value)?;
        let mut tests = Vec::new();
        // A fixed start also bounds the value, and bounds prune.
        if let (Some(Value::Text(pattern)), Some(_), false) = (pattern.literal(), value.column(), ignore_case)
        {
            let start = pattern.split(['%', '_', '\\']).next().unwrap_or_default();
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
