//! The syntax of SQL's tests (`IS`, `BETWEEN`, `IN` and `LIKE`) to an [`Expr`].

use sqlparser::ast::{BinaryOperator as Binary, Expr as Sql};

use super::parse::{Converter, call, unsupported};
use super::{Ast, Expr, Value, lit};
use crate::{Error, Result};

impl Converter<'_> {
    pub fn convert_test(&self, tree: &Sql, depth: usize) -> Result<Expr> {
        let sub = |tree: &Sql| self.convert(tree, depth + 1);
        let same = |a: Expr, b: Expr| is_true(a.clone().eq(b.clone())).or(a.is_null().and(b.is_null()));
        Ok(match tree {
            Sql::IsNull(inner) => sub(inner)?.is_null(),
            Sql::IsNotNull(inner) => sub(inner)?.is_not_null(),
            Sql::IsTrue(inner) => is_true(sub(inner)?),
            Sql::IsNotTrue(inner) => !is_true(sub(inner)?),
            Sql::IsFalse(inner) => is_true(!sub(inner)?),
            Sql::IsNotFalse(inner) => !is_true(!sub(inner)?),
            Sql::IsNotDistinctFrom(a, b) => same(sub(a)?, sub(b)?),
            Sql::IsDistinctFrom(a, b) => !same(sub(a)?, sub(b)?),
            Sql::Between { expr, negated, low, high } => {
                negate_if(*negated, sub(expr)?.between(sub(low)?, sub(high)?))
            }
            Sql::InList { expr, list, negated } => negate_if(
                *negated,
                match &**expr {
                    Sql::Tuple(values) => self.in_tuples(values, list, depth)?,
                    value => self.in_list(value, list, depth)?,
                },
            ),
            Sql::BinaryOp { left, op: op @ (Binary::Eq | Binary::NotEq), right }
                if let Sql::Tuple(values) = &**left =>
            {
                negate_if(*op == Binary::NotEq, self.in_tuples(values, std::slice::from_ref(right), depth)?)
            }
            Sql::AnyOp { left, compare_op: Binary::Eq, right, .. } => sub(right)?.contains(sub(left)?),
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let pattern = match escape_char {
                    Some(escape) => escaped(&sub(pattern)?, &sub(escape)?)?,
                    None => sub(pattern)?,
                };
                let ignore_case = matches!(tree, Sql::ILike { .. });
                negate_if(*negated, Ast::Like { value: sub(expr)?, pattern, ignore_case }.expr())
            }
            _ => self.convert_value(tree, depth)?,
        })
    }

    fn in_list(&self, value: &Sql, list: &[Sql], depth: usize) -> Result<Expr> {
        let value = self.convert(value, depth + 1)?;
        let mut literals = Vec::new();
        let mut tests = Vec::new();
        for item in list {
            let item = self.convert(item, depth + 1)?;
            match item.literal() {
                Some(Value::List(items)) => literals.extend_from_slice(items),
                Some(literal) => literals.push(literal.clone()),
                None => tests.push(value.clone().eq(item)),
            }
        }
        Ok(tests.into_iter().fold(value.is_in(literals), Expr::or))
    }

    fn in_tuples(&self, values: &[Sql], list: &[Sql], depth: usize) -> Result<Expr> {
        let all = |trees: &[Sql]| {
            trees.iter().map(|tree| self.convert(tree, depth + 1)).collect::<Result<Vec<_>>>()
        };
        let values = all(values)?;
        let misfit =
            || Error::invalid(format!("a tuple of {0} values needs others of {0} values", values.len()));
        let mut tuples = Vec::new();
        let mut tests = Vec::new();
        for item in list {
            if let Sql::Tuple(parts) = item {
                let parts =
                    Some(all(parts)?).filter(|parts| parts.len() == values.len()).ok_or_else(misfit)?;
                match parts.iter().map(|part| part.literal().cloned()).collect() {
                    Some(literals) => tuples.push(literals),
                    None => tests.push(
                        Ast::And(values.iter().cloned().zip(parts).map(|(a, b)| a.eq(b)).collect()).expr(),
                    ),
                }
                continue;
            }
            // A parameter is one tuple, or a list of them.
            let parameter = self.convert(item, depth + 1)?;
            let given = match parameter.literal() {
                Some(Value::List(items)) if items.iter().all(|item| matches!(item, Value::List(_))) => items,
                other => other.map(std::slice::from_ref).ok_or_else(misfit)?,
            };
            for tuple in given {
                match tuple {
                    Value::List(parts) if parts.len() == values.len() => tuples.push(parts.clone()),
                    _ => return Err(misfit()),
                }
            }
        }
        Ok(tests.into_iter().fold(Ast::InTuples(values, tuples).expr(), Expr::or))
    }
}

fn negate_if(negated: bool, expr: Expr) -> Expr {
    if negated { !expr } else { expr }
}

/// `IS TRUE`, which is never null.
fn is_true(expr: Expr) -> Expr {
    call("coalesce", vec![expr, lit(false)])
}

/// Rewrites a pattern so that a backslash is its escape character.
fn escaped(pattern: &Expr, escape: &Expr) -> Result<Expr> {
    let (Ast::Literal(Value::Text(pattern)), Ast::Literal(Value::Text(escape))) =
        (&*pattern.ast, &*escape.ast)
    else {
        return Err(unsupported("ESCAPE with anything but text literals"));
    };
    let mut rewritten = String::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if escape.chars().eq([c]) => rewritten.extend(['\\', chars.next().unwrap_or(c)]),
            '\\' => rewritten.push_str("\\\\"),
            _ => rewritten.push(c),
        }
    }
    Ok(lit(rewritten))
}
