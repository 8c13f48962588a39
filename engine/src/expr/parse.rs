//! SQL text to an [`Expr`].

use bergy_format::{Datum, Type};
use sqlparser::ast::{self as sql, BinaryOperator as Binary, Expr as Sql, UnaryOperator as Unary};

use super::literal::parse_number;
use super::tokens::{syntax_tree, too_large, unreadable};
use super::{Ast, Expr, MAX_DEPTH, Value, lit};
use crate::error::excerpt;
use crate::{Error, Result};

/// Splits `COLUMN = EXPRESSION`, where the column may be in double quotes.
pub fn parse_assignment(text: &str) -> Result<(String, Expr)> {
    let mut quoted = false;
    let split = text.split_once(|c| {
        quoted ^= c == '"';
        c == '=' && !quoted
    });
    let (column, value) = split.filter(|(column, _)| !column.trim().is_empty()).ok_or_else(|| {
        Error::invalid(format!("{:?} is not an assignment. Write COLUMN = EXPRESSION", excerpt(text)))
    })?;
    let column = column.trim();
    let unquoted = column
        .strip_prefix('"')
        .and_then(|name| name.strip_suffix('"'))
        .map(|name| name.replace("\"\"", "\""));
    Ok((unquoted.unwrap_or_else(|| column.to_owned()), value.trim().into()))
}

pub(super) fn parse(text: &str, parameters: &[Value]) -> Result<Expr> {
    if !cfg!(feature = "sql-text") {
        return Err(Error::invalid(format!(
            "{:?} is SQL text, which this program cannot read. Build bergy with its feature sql-text, or write the expression with col()",
            excerpt(text)
        )));
    }
    let tree = syntax_tree(text, parameters.len())?;
    Converter { parameters }.convert(&tree, 0).map_err(|error| unreadable(text, error))
}

pub(super) struct Converter<'a> {
    parameters: &'a [Value],
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::invalid(format!("{what} is not supported here"))
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    Ast::Call(name.to_owned(), arguments).expr()
}

/// `DATE '2026-01-05'` stays a literal, so that a comparison with it prunes.
fn cast(value: Expr, ty: Type) -> Expr {
    match (value.literal().and_then(|value| value.exactly(&ty).ok()), ty.tick_nanos()) {
        (Some(Some(Datum::Int(days))), _) if ty == Type::Date && i32::try_from(days).is_ok() => {
            lit(Value::Date(days as i32))
        }
        (Some(Some(Datum::Int(ticks))), Some(nanos)) => {
            lit(Value::Timestamp(i128::from(ticks) * i128::from(nanos)))
        }
        _ => Ast::Cast(value, ty).expr(),
    }
}

fn type_of(data_type: &sql::DataType) -> Result<Type> {
    match data_type {
        sql::DataType::Array(_) | sql::DataType::Struct(..) | sql::DataType::Map(..) => {
            Err(unsupported("a nested type"))
        }
        _ => Ok(data_type.to_string().parse()?),
    }
}

impl Converter<'_> {
    pub(super) fn convert(&self, tree: &Sql, depth: usize) -> Result<Expr> {
        if depth > MAX_DEPTH {
            return Err(too_large());
        }
        let sub = |tree: &Sql| self.convert(tree, depth + 1);
        Ok(match tree {
            Sql::Nested(inner) => sub(inner)?,
            Sql::Identifier(name) => column(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(path) => column(path),
            Sql::Value(value) => lit(self.value(&value.value)?),
            Sql::BinaryOp { op: op @ (Binary::And | Binary::Or), .. } => {
                let mut operands = Vec::new();
                let mut rest = tree;
                while let Sql::BinaryOp { left, op: same, right } = rest
                    && same == op
                {
                    operands.push(sub(right)?);
                    rest = left;
                }
                operands.push(sub(rest)?);
                operands.reverse();
                if *op == Binary::And { Ast::And(operands) } else { Ast::Or(operands) }.expr()
            }
            Sql::BinaryOp { left, .. } if matches!(**left, Sql::Tuple(_)) => {
                self.convert_test(tree, depth)?
            }
            Sql::BinaryOp { left, op, right } => binary(sub(left)?, op, sub(right)?)?,
            Sql::UnaryOp { op, expr } => match (op, &**expr) {
                (
                    Unary::Minus,
                    Sql::Value(sql::ValueWithSpan { value: sql::Value::Number(digits, _), .. }),
                ) => lit(number(&format!("-{digits}"))?),
                (Unary::Minus, _) => sub(expr)? * -1,
                (Unary::Plus, _) => sub(expr)? * 1,
                (Unary::Not, _) => !sub(expr)?,
                _ => return Err(unsupported(&format!("the operator {op}"))),
            },
            _ => self.convert_test(tree, depth)?,
        })
    }

    pub(super) fn convert_value(&self, tree: &Sql, depth: usize) -> Result<Expr> {
        use sql::CeilFloorKind::DateTimeField as Unit;
        let sub = |tree: &Sql| self.convert(tree, depth + 1);
        Ok(match tree {
            Sql::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_deref().map(sub).transpose()?;
                let arm = |arm: &sql::CaseWhen| {
                    let when = sub(&arm.condition)?;
                    Ok((operand.clone().map_or(when.clone(), |operand| operand.eq(when)), sub(&arm.result)?))
                };
                let otherwise = else_result.as_deref().map_or(Ok(lit(Value::Null)), sub)?;
                Ast::Case(conditions.iter().map(arm).collect::<Result<_>>()?, otherwise).expr()
            }
            Sql::Cast {
                kind: sql::CastKind::Cast | sql::CastKind::DoubleColon,
                expr,
                data_type,
                format: None,
            } => cast(sub(expr)?, type_of(data_type)?),
            Sql::TypedString(typed) => cast(lit(self.value(&typed.value.value)?), type_of(&typed.data_type)?),
            Sql::Interval(sql::Interval {
                value,
                leading_field,
                leading_precision: None,
                last_field: None,
                ..
            }) => {
                let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
                match &*sub(value)?.ast {
                    Ast::Literal(Value::Text(amount)) => Ast::Interval(format!("{amount} {unit}")).expr(),
                    Ast::Literal(Value::Int(amount)) => Ast::Interval(format!("{amount} {unit}")).expr(),
                    _ => return Err(unsupported("an interval that is not a literal")),
                }
            }
            Sql::Extract { field, expr, .. } => {
                call("date_part", vec![lit(field.to_string().replace('\'', "")), sub(expr)?])
            }
            Sql::Floor { expr, field: Unit(sql::DateTimeField::NoDateTime) } => {
                call("floor", vec![sub(expr)?])
            }
            Sql::Ceil { expr, field: Unit(sql::DateTimeField::NoDateTime) } => call("ceil", vec![sub(expr)?]),
            Sql::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
                call("trim", vec![sub(expr)?])
            }
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let from = substring_from.as_deref().map_or(Ok(lit(1)), sub);
                let arguments = [sub(expr), from].into_iter().chain(substring_for.as_deref().map(sub));
                call("substr", arguments.collect::<Result<_>>()?)
            }
            Sql::Function(function) => {
                let arguments = plain_arguments(function).ok_or_else(|| unsupported("this form of call"))?;
                call(
                    &function.name.to_string().to_lowercase(),
                    arguments.into_iter().map(sub).collect::<Result<_>>()?,
                )
            }
            _ => return Err(unsupported("part of it")),
        })
    }

    fn value(&self, value: &sql::Value) -> Result<Value> {
        match value {
            sql::Value::Null => Some(Value::Null),
            sql::Value::Boolean(value) => Some(Value::Bool(*value)),
            sql::Value::Number(digits, _) => Some(number(digits)?),
            sql::Value::SingleQuotedString(text) => Some(Value::Text(text.clone())),
            sql::Value::HexStringLiteral(digits) => {
                let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
                (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>().map(Value::Bytes)
            }
            sql::Value::Placeholder(name) => name
                .strip_prefix('?')
                .and_then(|number| self.parameters.get(number.parse::<usize>().ok()?).cloned()),
            _ => None,
        }
        .ok_or_else(|| unsupported(&format!("the literal {value}")))
    }
}

fn number(digits: &str) -> Result<Value> {
    parse_number(digits).ok_or_else(|| unsupported(&format!("the number {digits}")))
}

fn column(path: &[sql::Ident]) -> Expr {
    let quoted = path.iter().any(|name| name.quote_style.is_some());
    Ast::Column { path: path.iter().map(|name| name.value.clone()).collect(), quoted }.expr()
}

fn binary(left: Expr, op: &Binary, right: Expr) -> Result<Expr> {
    Ok(match op {
        Binary::Eq => left.eq(right),
        Binary::NotEq => left.ne(right),
        Binary::Lt => left.lt(right),
        Binary::LtEq => left.le(right),
        Binary::Gt => left.gt(right),
        Binary::GtEq => left.ge(right),
        Binary::Plus => left + right,
        Binary::Minus => left - right,
        Binary::Multiply => left * right,
        Binary::Divide => left / right,
        Binary::Modulo => left % right,
        Binary::StringConcat => call("||", vec![left, right]),
        _ => return Err(unsupported(&format!("the operator {op}"))),
    })
}

/// The arguments of a call that has no other clause.
fn plain_arguments(function: &sql::Function) -> Option<Vec<&Sql>> {
    let sql::Function {
        parameters: sql::FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        ..
    } = function
    else {
        return None;
    };
    let arguments = match &function.args {
        sql::FunctionArguments::None => &[][..],
        sql::FunctionArguments::List(list)
            if list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
        {
            &list.args
        }
        _ => return None,
    };
    let plain = arguments.iter().map(|argument| match argument {
        sql::FunctionArg::Unnamed(sql::FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect::<Option<_>>().filter(|_| function.within_group.is_empty())
}
