//! Running a bound expression on rows.

use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, is_null, not, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Scalar, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::{filter::filter, nullif::nullif, take::take, zip::zip};
use arrow_string::like::{ilike, like};
use bergy_format::values::{Policy, convert};
use bergy_format::{Column, Field, FieldId};

use super::Node;
use super::functions::{HAS_FUNCTIONS, cast, compute, not_built};
use super::like::Wildcards;
use crate::{Error, Result};

/// Some columns of some rows.
pub(crate) struct Frame<'a> {
    fields: &'a [Field],
    pub arrays: Vec<ArrayRef>,
    rows: usize,
}

impl<'a> Frame<'a> {
    pub fn new(fields: &'a [Field], arrays: Vec<ArrayRef>, rows: usize) -> Self {
        Self { fields, arrays, rows }
    }

    fn column(&self, id: FieldId) -> Result<ArrayRef> {
        let at = self.fields.iter().position(|field| field.id == id);
        at.map(|at| self.arrays[at].clone()).ok_or_else(|| Error::invalid(format!("field {id} was not read")))
    }
}

/// The rows that are true, and not false or null.
pub(super) fn truth(array: &BooleanArray) -> BooleanBuffer {
    array.nulls().map_or_else(|| array.values().clone(), |nulls| array.values() & nulls.inner())
}

impl Node {
    pub fn evaluate(&self, frame: &Frame<'_>) -> Result<ArrayRef> {
        let all = |nodes: &[Self]| nodes.iter().map(|node| node.evaluate(frame)).collect::<Result<Vec<_>>>();
        match self {
            Self::Constant(value) => Ok(take(value, &UInt32Array::from_value(0, frame.rows), None)?),
            Self::Column(id) => frame.column(*id),
            Self::Member(parent, at) => {
                let parent = parent.evaluate(frame)?;
                Ok(nullif(parent.as_struct().column(*at), &is_null(&parent)?)?)
            }
            Self::Compute(pair, operator) => {
                compute(&pair[0].evaluate(frame)?, *operator, &pair[1].evaluate(frame)?)
            }
            Self::Cast(value, ty) => cast(&value.evaluate(frame)?, ty),
            Self::Assign(value, ty) => Ok(convert(&value.evaluate(frame)?, ty, Policy::Assign)?),
            Self::Call(function, arguments) => function.apply(&all(arguments)?),
            Self::Calendar(time, function) => function.apply(&time.evaluate(frame)?),
            Self::Case(arms, otherwise) => {
                let mut open = BooleanBuffer::new_set(frame.rows);
                let mut chosen = Vec::new();
                for [when, then] in arms {
                    let taken = &truth(when.evaluate_where(frame, &open)?.as_boolean()) & &open;
                    open = &open & &!&taken;
                    chosen.push((then.evaluate_where(frame, &taken)?, taken));
                }
                let rest = otherwise.evaluate_where(frame, &open)?;
                chosen
                    .into_iter()
                    .try_fold(rest, |rest, (values, taken)| Ok(zip(&taken.into(), &values, &rest)?))
            }
            Self::Coalesce(nodes) => nodes[1..].iter().try_fold(nodes[0].evaluate(frame)?, |so_far, next| {
                let missing = is_null(&so_far)?;
                Ok(zip(&missing, &next.evaluate_where(frame, missing.values())?, &so_far)?)
            }),
            _ => Ok(Arc::new(self.test(frame)?)),
        }
    }

    /// For a node whose type is boolean.
    pub(super) fn test(&self, frame: &Frame<'_>) -> Result<BooleanArray> {
        Ok(match self {
            Self::Against(value, comparison, datum) => {
                let array = value.evaluate(frame)?;
                BooleanArray::new(
                    comparison.against(&Column::of(&array)?, datum.cell()),
                    array.nulls().cloned(),
                )
            }
            Self::In(values, keys) => {
                keys.test(&values.iter().map(|v| v.evaluate(frame)).collect::<Result<Vec<_>>>()?)?
            }
            Self::InPartitions(set) => {
                let sources = set.spec.fields.iter().map(|field| frame.column(field.source));
                set.test(&sources.collect::<Result<Vec<_>>>()?, frame.rows)?
            }
            Self::Compare(pair, comparison) => {
                let a = pair[0].evaluate(frame)?;
                let b = pair[1].evaluate(frame)?;
                let a = Column::of(&a)?;
                let b = Column::of(&b)?;
                BooleanArray::new(comparison.between(&a, &b), NullBuffer::union(a.nulls, b.nulls))
            }
            Self::Contains(pair, ty) => {
                let lists = pair[0].evaluate(frame)?;
                let lists = lists.as_list::<i32>();
                let elements = cast(lists.values(), ty)?;
                let elements = Column::of(&elements)?;
                let items = pair[1].evaluate(frame)?;
                let items = Column::of(&items)?;
                let offsets = lists.value_offsets();
                let found = BooleanBuffer::collect_bool(frame.rows, |row| {
                    (offsets[row]..offsets[row + 1]).any(|at| elements.get(at as usize) == items.get(row))
                });
                BooleanArray::new(found, NullBuffer::union(lists.nulls(), items.nulls))
            }
            Self::Like(..) if !HAS_FUNCTIONS => return Err(not_built()),
            Self::Like(pair, ignore_case) => {
                let texts = pair[0].evaluate(frame)?;
                let by_arrow = if *ignore_case { ilike } else { like };
                let Self::Constant(pattern) = &pair[1] else {
                    return Ok(by_arrow(&texts, &pair[1].evaluate(frame)?)?);
                };
                let text = pattern.as_string_opt::<i32>().and_then(|pattern| pattern.iter().next()?);
                match text.filter(|_| !ignore_case).and_then(Wildcards::parse).zip(texts.as_string_opt()) {
                    Some((wildcards, texts)) => wildcards.test(texts),
                    None => by_arrow(&texts, &Scalar::new(pattern))?,
                }
            }
            Self::IsNull(value) => is_null(&value.evaluate(frame)?)?,
            Self::Not(test) => not(&test.test(frame)?)?,
            Self::And(tests) | Self::Or(tests) => {
                let is_and = matches!(self, Self::And(_));
                let mut so_far = BooleanArray::from(BooleanBuffer::collect_bool(frame.rows, |_| is_and));
                for test in tests {
                    let next = match test.test(frame) {
                        Ok(next) => next,
                        // `d <> 0 AND n / d > 1` must not fail for the rows that are already decided.
                        Err(_) => {
                            let decided = truth(&if is_and { not(&so_far)? } else { so_far.clone() });
                            test.evaluate_on(frame, &!&decided)?.as_boolean().clone()
                        }
                    };
                    so_far = (if is_and { and_kleene } else { or_kleene })(&so_far, &next)?;
                }
                so_far
            }
            _ => self.evaluate(frame)?.as_boolean().clone(),
        })
    }

    /// Right in the wanted rows. It does not fail for any other row.
    fn evaluate_where(&self, frame: &Frame<'_>, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        match self {
            Self::Constant(_) | Self::Column(_) => self.evaluate(frame),
            _ => self.evaluate_on(frame, wanted),
        }
    }

    /// Runs on the wanted rows alone, and gives null for the others.
    fn evaluate_on(&self, frame: &Frame<'_>, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        let rows = wanted.count_set_bits();
        if rows == frame.rows {
            return self.evaluate(frame);
        }
        let mask = BooleanArray::from(wanted.clone());
        let arrays = frame.arrays.iter().map(|array| Ok(filter(array, &mask)?)).collect::<Result<_>>()?;
        let values = self.evaluate(&Frame::new(frame.fields, arrays, rows))?;
        let mut next = 0..;
        let places: UInt32Array =
            wanted.iter().map(|is_wanted| is_wanted.then(|| next.next()).flatten()).collect();
        Ok(take(&values, &places, None)?)
    }
}
