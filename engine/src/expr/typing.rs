//! Binding what computes a value: which type each operand is brought to, and which type results.

use std::sync::Arc;

use arrow_array::{IntervalMonthDayNanoArray, new_empty_array};
use arrow_cast::parse::parse_interval_month_day_nano;
use bergy_format::{Field, Type};

use super::bind::Typed;
use super::calendar::{part_named, unit_of};
use super::functions::{Function, compute};
use super::{Arithmetic, Ast, Binder, Expr, Frame, Node, Value, lit};
use crate::{Error, Result};

fn is_whole(ty: &Type) -> bool {
    matches!(ty, Type::Int | Type::Long)
}

fn is_float(ty: &Type) -> bool {
    matches!(ty, Type::Float | Type::Double)
}

fn is_number(ty: &Type) -> bool {
    is_whole(ty) || is_float(ty) || matches!(ty, Type::Decimal { .. })
}

fn scale_of(ty: &Type) -> u8 {
    if let Type::Decimal { scale, .. } = ty { *scale } else { 0 }
}

fn decimal(scale: u8) -> Type {
    Type::Decimal { precision: 38, scale }
}

/// The type that holds the values of both.
pub(super) fn common(a: &Type, b: &Type) -> Result<Type> {
    let either = |types: &[Type]| types.contains(a) || types.contains(b);
    Ok(match (a, b) {
        _ if a == b => Typed::widest(a),
        _ if is_whole(a) && is_whole(b) => Type::Long,
        _ if is_number(a) && is_number(b) && (is_float(a) || is_float(b)) => Type::Double,
        _ if is_number(a) && is_number(b) => decimal(scale_of(a).max(scale_of(b))),
        _ if a.tick_nanos().is_some() && b.tick_nanos().is_some() => {
            match (
                either(&[Type::Timestamptz, Type::TimestamptzNs]),
                either(&[Type::TimestampNs, Type::TimestamptzNs]),
            ) {
                (false, false) => Type::Timestamp,
                (true, false) => Type::Timestamptz,
                (false, true) => Type::TimestampNs,
                (true, true) => Type::TimestamptzNs,
            }
        }
        (Type::Binary | Type::Fixed(_), Type::Binary | Type::Fixed(_)) => Type::Binary,
        _ => {
            return Err(Error::invalid(format!(
                "{} and {} do not mix. Cast one of them",
                a.with_article(),
                b.with_article()
            )));
        }
    })
}

impl Typed {
    pub fn literal(value: &Value, hint: Option<&Type>) -> Result<Self> {
        if let Value::List(_) = value {
            return Err(Error::invalid("a list cannot stand for one value. Write x IN ? to test against it"));
        }
        // A number keeps its own type, so that `n * 1.5` is not held to the type of `n`.
        let ty = hint.filter(|_| !value.is_number()).filter(|ty| value.exactly(ty).is_ok());
        let ty = ty.cloned().unwrap_or_else(|| value.own_type());
        Ok(Self { node: Node::Constant(value.to_array(&ty)?), ty })
    }

    /// The type that every widening of `ty` fits in.
    pub fn widest(ty: &Type) -> Type {
        match ty {
            Type::Int => Type::Long,
            Type::Float => Type::Double,
            Type::Decimal { scale, .. } => decimal(*scale),
            other => other.clone(),
        }
    }

    pub(super) fn cast(self, ty: &Type) -> Self {
        Self { node: Node::Cast(self.node.into(), ty.clone()), ty: ty.clone() }
    }

    pub fn unify([a, b]: [Self; 2]) -> Result<[Self; 2]> {
        let ty = common(&a.ty, &b.ty)?;
        Ok([a.cast(&ty), b.cast(&ty)])
    }
}

impl Binder<'_> {
    /// A node that gives values of the column's own type.
    pub fn assignment(&self, field: &Field, expr: &Expr) -> Result<Node> {
        let bind = || {
            let expr = expr.parsed()?;
            if let Some(value) = expr.literal().filter(|value| !value.is_number()) {
                return Ok(Node::Constant(value.to_array(&field.ty)?));
            }
            let value = self.bind(&expr, Some(&field.ty))?;
            let node = Node::Assign(value.node.into(), field.ty.clone());
            self.dry_run(&node)?;
            Ok(node)
        };
        bind().map_err(|error: Error| error.context(format!("cannot set column {:?}", field.name)))
    }

    /// Finds a mismatch of types at once, also where no row would meet it.
    fn dry_run(&self, node: &Node) -> Result<()> {
        let mut used = Vec::new();
        node.columns(&mut |id| used.push(id));
        let fields: Vec<_> =
            self.schema.columns().iter().filter(|field| used.contains(&field.id)).cloned().collect();
        let arrays = fields.iter().map(|field| new_empty_array(&field.ty.data_type())).collect();
        node.evaluate(&Frame::new(&fields, arrays, 0)).map(drop)
    }

    pub(super) fn compute(
        &self,
        a: &Expr,
        operator: Arithmetic,
        b: &Expr,
        hint: Option<&Type>,
    ) -> Result<Typed> {
        /// Digits that a decimal division keeps after the point, at least.
        const DIVISION_SCALE: u8 = 10;
        if let Ast::Interval(text) = &*b.ast {
            return self.shift(a, operator, text, hint);
        }
        let float_hint = hint.filter(|ty| is_float(ty));
        let operand = |expr| self.bind(expr, Some(float_hint.unwrap_or(&Type::Long)));
        let a = operand(a)?;
        let b = operand(b)?;
        if a.ty == Type::Date && is_whole(&b.ty) && matches!(operator, Arithmetic::Add | Arithmetic::Sub) {
            let days = Node::Compute(Box::new([a.cast(&Type::Int).node, b.cast(&Type::Int).node]), operator);
            return Ok(Typed { node: days, ty: Type::Int }.cast(&Type::Date));
        }
        if !is_number(&a.ty) || !is_number(&b.ty) {
            return Err(Error::invalid(format!(
                "arithmetic takes numbers, not {} and {}",
                a.ty.with_article(),
                b.ty.with_article()
            )));
        }
        let (left, right) = match common(&a.ty, &b.ty)? {
            Type::Decimal { .. } if float_hint.is_some() => (Type::Double, Type::Double),
            Type::Decimal { .. } => {
                let least = if operator == Arithmetic::Div { DIVISION_SCALE } else { 0 };
                (decimal(scale_of(&a.ty).max(least)), decimal(scale_of(&b.ty)))
            }
            ty => (ty.clone(), ty),
        };
        let sample =
            compute(&new_empty_array(&left.data_type()), operator, &new_empty_array(&right.data_type()))?;
        let ty = Type::from_arrow(&arrow_schema::Field::new("", sample.data_type().clone(), true))?;
        Ok(Typed { node: Node::Compute(Box::new([a.cast(&left).node, b.cast(&right).node]), operator), ty })
    }

    fn shift(&self, time: &Expr, operator: Arithmetic, interval: &str, hint: Option<&Type>) -> Result<Typed> {
        let time = self.bind(time, hint.or(Some(&Type::Timestamp)))?;
        if time.ty.tick_nanos().is_none() || !matches!(operator, Arithmetic::Add | Arithmetic::Sub) {
            return Err(Error::invalid("an interval can only be added to a date or time, or taken from one"));
        }
        let interval = IntervalMonthDayNanoArray::from(vec![parse_interval_month_day_nano(interval.trim())?]);
        let time = if time.ty == Type::Date && interval.value(0).nanoseconds != 0 {
            time.cast(&Type::Timestamp)
        } else {
            time
        };
        Ok(Typed {
            node: Node::Compute(Box::new([time.node, Node::Constant(Arc::new(interval))]), operator),
            ty: time.ty,
        })
    }

    /// Brings alternatives to one type. Null and text literals take the type of the others.
    fn alternatives(&self, all: &[&Expr], hint: Option<&Type>) -> Result<(Vec<Node>, Type)> {
        let is_typeless = |expr: &Expr| matches!(expr.literal(), Some(Value::Null | Value::Text(_)));
        let typed = all.iter().map(|expr| (!is_typeless(expr)).then(|| self.bind(expr, hint)).transpose());
        let typed = typed.collect::<Result<Vec<_>>>()?;
        let first = typed.iter().flatten().next().map(|first| first.ty.clone());
        let ty = first.or(hint.cloned()).unwrap_or(Type::String);
        let ty = typed.iter().flatten().try_fold(ty, |ty, next| common(&ty, &next.ty))?;
        let node = |(expr, typed): (&&Expr, Option<Typed>)| match (typed, expr.literal()) {
            (Some(typed), _) => Ok(typed.cast(&ty).node),
            (None, value) => Ok(Node::Constant(value.unwrap_or(&Value::Null).to_array(&ty)?)),
        };
        Ok((all.iter().zip(typed).map(node).collect::<Result<_>>()?, ty))
    }

    pub(super) fn case(&self, arms: &[(Expr, Expr)], otherwise: &Expr, hint: Option<&Type>) -> Result<Typed> {
        let results: Vec<_> = [otherwise].into_iter().chain(arms.iter().map(|(_, then)| then)).collect();
        let (mut results, ty) = self.alternatives(&results, hint)?;
        let otherwise = results.remove(0);
        let arms = arms.iter().zip(results).map(|((when, _), then)| Ok([self.condition(when)?, then]));
        Ok(Typed { node: Node::Case(arms.collect::<Result<_>>()?, otherwise.into()), ty })
    }

    pub(super) fn cast(&self, value: &Expr, ty: &Type) -> Result<Typed> {
        let cast =
            self.bind(value, Some(ty).filter(|ty| !is_float(ty) || value.literal().is_some()))?.cast(ty);
        self.dry_run(&cast.node)?;
        Ok(cast)
    }

    pub(super) fn call(&self, name: &str, arguments: &[Expr], hint: Option<&Type>) -> Result<Typed> {
        match (name, arguments) {
            ("coalesce" | "ifnull", [_, ..]) => {
                let (nodes, ty) = self.alternatives(&arguments.iter().collect::<Vec<_>>(), hint)?;
                return Ok(Typed { node: Node::Coalesce(nodes), ty });
            }
            ("nullif", [value, other]) => {
                let arms = vec![(value.clone().eq(other.clone()), lit(Value::Null))];
                return self.bind(&Ast::Case(arms, value.clone()).expr(), hint);
            }
            ("now" | "current_timestamp", []) => {
                return Typed::literal(&Value::Timestamp(i128::from(self.now) * 1000), None);
            }
            ("current_date", []) => {
                return Typed::literal(&Value::Date(self.now.div_euclid(86_400_000_000) as i32), None);
            }
            ("date_part", [unit, time]) => return self.date_part(&unit_of(unit)?, time),
            ("date_trunc", [unit, time]) => return self.date_trunc(&unit_of(unit)?, time),
            (_, [time]) if name == "epoch" || part_named(name).is_some() => {
                return self.date_part(name, time);
            }
            ("list_contains" | "list_has" | "array_contains" | "array_has", [list, item]) => {
                return Ok(Typed {
                    node: self.contains(&list.parsed()?, &item.parsed()?)?,
                    ty: Type::Boolean,
                });
            }
            _ => {}
        }
        let function = Function::named(name, arguments.len())?;
        let argument = |(at, expr)| {
            let wanted = function.parameter(at);
            let given = self.bind(expr, wanted.as_ref().or(Some(&Type::Double)))?;
            match wanted {
                Some(Type::String)
                    if given.ty == Type::String || function.takes_any_as_text() && !given.ty.is_nested() =>
                {
                    Ok(given.cast(&Type::String))
                }
                Some(Type::Long) if is_whole(&given.ty) => Ok(given.cast(&Type::Long)),
                None if is_number(&given.ty) => {
                    let widest = Typed::widest(&given.ty);
                    Ok(given.cast(&widest))
                }
                _ => Err(Error::invalid(format!(
                    "{name} cannot take {} there. Cast it first",
                    given.ty.with_article()
                ))),
            }
        };
        let arguments = arguments.iter().enumerate().map(argument).collect::<Result<Vec<_>>>()?;
        let ty = function.result(arguments.first().map(|first| &first.ty));
        Ok(Typed {
            node: Node::Call(function, arguments.into_iter().map(|argument| argument.node).collect()),
            ty,
        })
    }
}
