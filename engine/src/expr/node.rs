//! An expression that is bound to field ids and types.
//!
//! A node never depends on a column's width, so it stays right when another writer widens the column.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bergy_format::{Datum, FieldId, Type};

use super::calendar::Calendar;
use super::functions::Function;
use super::{KeySet, PartitionSet};

#[derive(Clone, Debug)]
pub(crate) enum Node {
    /// An array of one value.
    Constant(ArrayRef),
    Column(FieldId),
    /// A field of a struct, by position.
    Member(Box<Node>, usize),
    /// A comparison with a value, which statistics can often decide.
    Against(Box<Node>, Comparison, Datum),
    /// Whether these values together are one of the keys.
    In(Vec<Node>, Arc<KeySet>),
    InPartitions(Arc<PartitionSet>),
    Compare(Box<[Node; 2]>, Comparison),
    Compute(Box<[Node; 2]>, Arithmetic),
    /// Whether a list has an element that equals a value, when both are of this type.
    Contains(Box<[Node; 2]>, Type),
    /// A value, a pattern, and whether to ignore case.
    Like(Box<[Node; 2]>, bool),
    IsNull(Box<Node>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Case(Vec<[Node; 2]>, Box<Node>),
    Coalesce(Vec<Node>),
    /// SQL's `CAST`, which may round.
    Cast(Box<Node>, Type),
    /// The conversion into a column that an update makes.
    Assign(Box<Node>, Type),
    Call(Function, Vec<Node>),
    Calendar(Box<Node>, Calendar),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
}

impl Comparison {
    #[inline]
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    /// The same test with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    pub fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">="][self as usize]
    }
}

impl Node {
    /// Calls `visit` for every column that the node reads.
    pub fn columns(&self, visit: &mut impl FnMut(FieldId)) {
        let children: &[Self] = match self {
            Self::Constant(_) => &[],
            Self::Column(id) => return visit(*id),
            Self::InPartitions(set) => return set.spec.fields.iter().for_each(|field| visit(field.source)),
            Self::Member(one, _)
            | Self::Against(one, ..)
            | Self::IsNull(one)
            | Self::Not(one)
            | Self::Calendar(one, _)
            | Self::Cast(one, _)
            | Self::Assign(one, _) => std::slice::from_ref(one),
            Self::Compare(pair, _)
            | Self::Compute(pair, _)
            | Self::Like(pair, _)
            | Self::Contains(pair, _) => &pair[..],
            Self::In(all, _) | Self::And(all) | Self::Or(all) | Self::Coalesce(all) | Self::Call(_, all) => {
                all
            }
            Self::Case(arms, otherwise) => {
                otherwise.columns(visit);
                arms.as_flattened()
            }
        };
        children.iter().for_each(|child| child.columns(visit));
    }

    /// The tests that every row passes for which this node is true.
    pub(super) fn conjuncts(&self) -> Vec<&Self> {
        let mut found = Vec::new();
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            match node {
                Self::And(all) => pending.extend(all),
                other => found.push(other),
            }
        }
        found
    }

    pub(super) fn column(&self) -> Option<FieldId> {
        if let Self::Column(id) = self { Some(*id) } else { None }
    }
}
