//! Filters and update expressions. They go from text (`parse`) to an [`Expr`], then against a schema (`bind`)
//! to a typed `Node`, which is run on rows (`eval`) or on statistics (`prune`).

mod bind;
mod calendar;
mod compare;
mod describe;
mod eval;
mod functions;
mod key_set;
mod lexicon;
mod like;
mod literal;
mod membership;
mod node;
mod parse;
mod parse_conditions;
mod predicate;
mod prune;
mod scope;
#[cfg(test)]
mod tests;
mod tokens;
mod typing;
mod value;

use std::ops;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy_format::Type;

pub(crate) use bind::Binder;
pub(crate) use describe::row_text;
pub(crate) use eval::Frame;
pub(crate) use key_set::{KeySet, PartitionSet};
pub use lexicon::Lexicon;
pub(crate) use literal::parse_timestamp;
pub(crate) use node::Node;
use node::{Arithmetic, Comparison};
pub use parse::parse_assignment;
pub(crate) use predicate::Predicate;
pub(crate) use prune::Outcomes;
pub(crate) use scope::{Relations, Scope};
pub use value::{Key, Value};

const MAX_DEPTH: usize = 64;
const MAX_SIZE: usize = 100_000;

/// A filter or a computed value.
///
/// Text converts to one as SQL. Build one, or use parameters, so as never to paste a value into text:
///
/// ```
/// use bergy::{Expr, col};
///
/// let name = "O'Brien";
/// let built = col("name").eq(name).and(col("age").ge(18));
/// let with_parameters = Expr::sql("name = ? AND age >= ?", [name.into(), 18.into()]);
/// ```
#[derive(Clone, Debug)]
pub struct Expr {
    ast: Arc<Ast>,
    depth: usize,
    size: usize,
}

#[derive(Debug)]
enum Ast {
    Sql(String, Vec<Value>),
    Column {
        path: Vec<String>,
        quoted: bool,
    },
    Literal(Value),
    Compare(Expr, Comparison, Expr),
    Compute(Expr, Arithmetic, Expr),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Expr),
    IsNull(Expr),
    In(Expr, Vec<Value>),
    /// Each tuple has one value for each expression.
    InTuples(Vec<Expr>, Vec<Vec<Value>>),
    KeyIn(RecordBatch),
    Like {
        value: Expr,
        pattern: Expr,
        ignore_case: bool,
    },
    Case(Vec<(Expr, Expr)>, Expr),
    Cast(Expr, Type),
    Call(String, Vec<Expr>),
    Interval(String),
    /// Takes the place of an expression that is past the limits, so that nothing recurses through one.
    TooLarge,
}

impl Ast {
    fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Compare(a, _, b) | Self::Compute(a, _, b) | Self::Like { value: a, pattern: b, .. } => {
                vec![a, b]
            }
            Self::And(all) | Self::Or(all) | Self::Call(_, all) | Self::InTuples(all, _) => {
                all.iter().collect()
            }
            Self::Not(one) | Self::IsNull(one) | Self::In(one, _) | Self::Cast(one, _) => vec![one],
            Self::Case(arms, otherwise) => {
                arms.iter().flat_map(|(when, then)| [when, then]).chain([otherwise]).collect()
            }
            _ => Vec::new(),
        }
    }

    fn expr(self) -> Expr {
        let children = self.children();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let size = children.iter().fold(1, |size: usize, child| size.saturating_add(child.size));
        Expr {
            ast: Arc::new(if depth > MAX_DEPTH || size > MAX_SIZE { Self::TooLarge } else { self }),
            depth,
            size,
        }
    }
}

/// A column, by its exact name, or else in any case if only one column matches.
pub fn col(name: impl Into<String>) -> Expr {
    Ast::Column { path: vec![name.into()], quoted: false }.expr()
}

/// A value. `lit(true)` is the filter that matches every row.
pub fn lit(value: impl Into<Value>) -> Expr {
    Ast::Literal(value.into()).expr()
}

/// One side of a comparison or a sum: an [`Expr`], or a value. Text is a value here, never SQL.
#[derive(Clone, Debug)]
pub struct Operand(Expr);

impl From<Expr> for Operand {
    fn from(expr: Expr) -> Self {
        Self(expr)
    }
}

impl<T: Into<Value>> From<T> for Operand {
    fn from(value: T) -> Self {
        Self(lit(value))
    }
}

macro_rules! comparisons {
    ($($name:ident $variant:ident $doc:literal)*) => {$(
        #[doc = $doc]
        pub fn $name(self, other: impl Into<Operand>) -> Self {
            Ast::Compare(self, Comparison::$variant, other.into().0).expr()
        }
    )*};
}

impl Expr {
    /// SQL text in which each `?` stands for the next parameter. `IN ?` takes a [`Value::list`].
    pub fn sql(text: impl Into<String>, parameters: impl IntoIterator<Item = Value>) -> Self {
        Ast::Sql(text.into(), parameters.into_iter().collect()).expr()
    }

    /// Matches the rows that equal some row of `keys` in the columns that it has.
    pub fn key_in(keys: RecordBatch) -> Self {
        Ast::KeyIn(keys).expr()
    }

    comparisons! {
        eq Equal "`=`"
        ne NotEqual "`<>`"
        lt Less "`<`"
        le LessOrEqual "`<=`"
        gt Greater "`>`"
        ge GreaterOrEqual "`>=`"
    }

    /// `BETWEEN`, with both ends included.
    pub fn between(self, low: impl Into<Operand>, high: impl Into<Operand>) -> Self {
        self.clone().ge(low).and(self.le(high))
    }

    /// `IN`
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Ast::In(self, values.into_iter().map(Into::into).collect()).expr()
    }

    /// Whether this list has an element that equals `item`.
    pub fn contains(self, item: impl Into<Operand>) -> Self {
        Ast::Call("list_contains".to_owned(), vec![self, item.into().0]).expr()
    }

    /// `IS NULL`
    pub fn is_null(self) -> Self {
        Ast::IsNull(self).expr()
    }

    /// `IS NOT NULL`
    pub fn is_not_null(self) -> Self {
        !self.is_null()
    }

    /// `LIKE`: `%` is any text, `_` any one character, and `\` takes the next as it is.
    pub fn like(self, pattern: impl Into<String>) -> Self {
        Ast::Like { value: self, pattern: lit(pattern.into()), ignore_case: false }.expr()
    }

    /// `AND`
    pub fn and(self, other: impl Into<Self>) -> Self {
        Ast::And(self.chain(other.into(), |ast| if let Ast::And(all) = ast { Some(all) } else { None }))
            .expr()
    }

    /// `OR`
    pub fn or(self, other: impl Into<Self>) -> Self {
        Ast::Or(self.chain(other.into(), |ast| if let Ast::Or(all) = ast { Some(all) } else { None })).expr()
    }

    /// Keeps a long chain of one operator flat.
    fn chain(self, other: Self, operands: fn(&Ast) -> Option<&Vec<Self>>) -> Vec<Self> {
        [self, other]
            .into_iter()
            .flat_map(|expr| operands(&expr.ast).cloned().unwrap_or_else(|| vec![expr]))
            .collect()
    }
}

macro_rules! from_text {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Expr {
            fn from(sql: $ty) -> Self {
                Self::sql(sql, [])
            }
        }
    )*};
}
from_text!(&str, String, &String);

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Ast::Not(self).expr()
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Operand>> ops::$name<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                Ast::Compute(self, Arithmetic::$name, other.into().0).expr()
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div, Rem rem);
