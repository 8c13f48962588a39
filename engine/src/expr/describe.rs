//! Expressions and rows in words, for messages.

use arrow_array::ArrayRef;
use bergy_format::{Column, Field};

use super::literal::{Literal, value_text};
use super::{Ast, Expr};
use crate::error::excerpt;

/// The primitive columns of one row, as `id = 7, name = 'x'`.
pub(crate) fn row_text(fields: &[Field], arrays: &[ArrayRef], row: usize) -> String {
    const MOST: usize = 8;
    let cell = |(field, array): (&Field, &ArrayRef)| {
        Some(format!("{} = {}", field.name, value_text(Column::of(array).ok()?.get(row), &field.ty)))
    };
    fields.iter().zip(arrays).filter_map(cell).take(MOST).collect::<Vec<_>>().join(", ")
}

impl Expr {
    pub(crate) fn describe(&self) -> String {
        const MOST: usize = 8;
        let join =
            |all: &[Expr], word| all.iter().take(MOST).map(Self::describe).collect::<Vec<_>>().join(word);
        excerpt(&match &*self.ast {
            Ast::Sql(text, _) => excerpt(text),
            Ast::Column { path, .. } => path.join("."),
            Ast::Literal(value) => Literal(value).to_string(),
            Ast::Compare(a, comparison, b) => {
                format!("{} {} {}", a.describe(), comparison.symbol(), b.describe())
            }
            Ast::And(all) => join(all, " AND "),
            Ast::Or(all) => format!("({})", join(all, " OR ")),
            Ast::Not(inner) => format!("NOT ({})", inner.describe()),
            Ast::IsNull(inner) => format!("{} IS NULL", inner.describe()),
            Ast::In(inner, _) => format!("{} IN (…)", inner.describe()),
            Ast::InTuples(values, _) => format!("({}) IN (…)", join(values, ", ")),
            Ast::Like { value, pattern, .. } => format!("{} LIKE {}", value.describe(), pattern.describe()),
            Ast::KeyIn(keys) => format!("one of {} keys", keys.num_rows()),
            _ => "…".to_owned(),
        })
    }
}
