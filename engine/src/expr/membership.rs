//! Binding tests of membership: `IN` for values and for tuples, a batch of keys, and what a list contains.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::{Column, Datum, FieldId, Type};

use super::bind::{Typed, unknown};
use super::literal::Fit;
use super::typing::common;
use super::{Ast, Binder, Expr, KeySet, Node, Value};
use crate::schema::{conform_array, constant, find_column};
use crate::{Error, Result};

pub(super) fn in_set(value: Node, values: Vec<Datum>) -> Node {
    Node::In(vec![value], Arc::new(KeySet::new(1, values)))
}

impl Binder<'_> {
    pub(super) fn in_list(&self, value: &Expr, list: &[Value]) -> Result<Node> {
        let Typed { node, ty } = self.comparable(value)?;
        let mut values = Vec::with_capacity(list.len());
        for literal in list {
            if let Fit::Exact(value) = literal.fit(&ty)? {
                values.push(value);
            }
        }
        let test = in_set(node, values);
        Ok(if list.contains(&Value::Null) { Node::Or(vec![test, unknown()]) } else { test })
    }

    /// `(a, b) IN ((1, 2), …)`, which means `(a = 1 AND b = 2) OR …`. Each tuple is as long as `values`.
    pub(super) fn in_tuples(&self, values: &[Expr], tuples: &[Vec<Value>]) -> Result<Node> {
        let typed = values.iter().map(|value| self.comparable(value)).collect::<Result<Vec<_>>>()?;
        let mut keys = Vec::with_capacity(tuples.len() * values.len());
        let mut others = Vec::new();
        for tuple in tuples {
            let start = keys.len();
            for (literal, value) in tuple.iter().zip(&typed) {
                if let Fit::Exact(datum) = literal.fit(&value.ty)? {
                    keys.push(datum);
                }
            }
            // A tuple with a null, or with a value that no row can have, never matches, but may give null.
            if keys.len() - start < values.len() {
                keys.truncate(start);
                let tests =
                    values.iter().zip(tuple).map(|(value, literal)| value.clone().eq(literal.clone()));
                others.push(self.condition(&Ast::And(tests.collect()).expr())?);
            }
        }
        let nodes = typed.into_iter().map(|value| value.node).collect();
        let test = Node::In(nodes, Arc::new(KeySet::of_tuples(values.len(), keys)));
        if others.is_empty() {
            return Ok(test);
        }
        others.push(test);
        Ok(Node::Or(others))
    }

    pub(super) fn key_in(&self, keys: &RecordBatch) -> Result<Node> {
        let fields = self.schema.columns();
        let mut nodes = Vec::new();
        let mut arrays = Vec::new();
        for (given, array) in keys.schema_ref().fields().iter().zip(keys.columns()) {
            let field = &fields[find_column(fields, given.name(), false)?];
            let widened = conform_array(array, &Typed::widest(&field.ty));
            arrays.push(widened.map_err(|error| error.context(format!("column {:?}", field.name)))?);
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

    /// Whether `item` is an element of `list`. It is null if either is.
    pub(super) fn contains(&self, list: &Expr, item: &Expr) -> Result<Node> {
        if let Some(Value::List(values)) = list.literal() {
            return self.in_list(item, values);
        }
        let Typed { node, ty } = self.bind(list, None)?;
        let element = match &ty {
            Type::List(element) if !element.ty.is_nested() => Typed::widest(&element.ty),
            _ => {
                let list = list.describe();
                let ty = ty.with_article();
                return Err(Error::invalid(format!(
                    "{list} is {ty}, where a list of single values is needed"
                )));
            }
        };
        let (item, common) = match item.literal().map(|literal| literal.fit(&element)).transpose()? {
            Some(Fit::Null) => return Ok(unknown()),
            Some(Fit::Exact(_)) => {
                // The element's own type reads 0.1 as the float that was stored.
                let own = ty.children()[0].ty.clone();
                let datum = item.literal().map_or(Ok(None), |literal| literal.exactly(&own))?;
                (Node::Constant(constant(datum.as_ref(), &element, 1)?), element)
            }
            _ => {
                let item = self.comparable(item)?;
                let common = common(&element, &item.ty)?;
                (item.cast(&common).node, common)
            }
        };
        Ok(Node::Contains(Box::new([node, item]), common))
    }
}

/// An `OR` of these tests. Branches that each give one value to the same columns become one set of keys, which
/// costs a row one probe however many there are.
pub(super) fn any_of(branches: Vec<Node>) -> Node {
    let keys: Option<Vec<_>> = branches.iter().map(equalities).collect();
    let Some(keys @ [first, _, ..]) = keys.as_deref() else { return Node::Or(branches) };
    let ids = |key: &[(FieldId, &Datum)]| key.iter().map(|(id, _)| *id).collect::<Vec<_>>();
    let columns = ids(first);
    if columns.is_empty() || keys.iter().any(|key| ids(key) != columns) {
        return Node::Or(branches);
    }
    let values = keys.iter().flatten().map(|(_, value)| (*value).clone()).collect();
    let set = KeySet::of_tuples(columns.len(), values);
    Node::In(columns.into_iter().map(Node::Column).collect(), Arc::new(set))
}

/// The columns and values of a test of the form `a = 1 AND b = 2`, in the order of the columns' ids.
fn equalities(test: &Node) -> Option<Vec<(FieldId, &Datum)>> {
    let mut pairs = Vec::new();
    for conjunct in test.conjuncts() {
        let Node::In(values, keys) = conjunct else { return None };
        let ([value], [only]) = (values.as_slice(), keys.columns[0].values()) else { return None };
        pairs.push((value.column()?, only));
    }
    pairs.sort_by_key(|(id, _)| id.0);
    Some(pairs)
}
