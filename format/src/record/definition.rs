//! A table's columns and the rules over them.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};

use super::are_ids;
use crate::seal::Record;
use crate::tagged::record;
use crate::{Datum, Field, FieldId, PartitionSpec, Type};

record! {
    /// One schema of a table. It never changes: a change makes another.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Definition {
        /// The columns, in order.
        pub columns: Vec<Field>,
        /// How new rows are partitioned.
        pub spec: PartitionSpec,
        /// The columns of the primary key, if there is one.
        pub primary_key: Vec<FieldId>,
        /// The order that compaction leaves rows in.
        pub sort_order: Vec<SortField>,
    }
    tagged {
        /// Its secondary and unique indexes.
        1 => pub indexes: Vec<Index>,
        /// Conditions that no row may make false.
        2 => pub checks: Vec<Check>,
        /// The column that is numbered where a write leaves it out.
        3 => pub auto_id: Option<AutoId>,
        /// What a write gives a column that it leaves out, where that is not the column's own default.
        /// That one stays as it is, since it is what rows that are older than the column read as.
        4 => pub write_defaults: Vec<(FieldId, Option<Datum>)>,
        /// Each column whose type was changed, with an id that it had before. It is listed once for each such id.
        5 => pub former_ids: Vec<(FieldId, FieldId)>,
    }
}

impl Definition {
    /// The column that has this id, or that had it with another type.
    pub fn column_once(&self, id: FieldId) -> Option<&Field> {
        let present = self.former_ids.iter().find(|(_, former)| *former == id).map_or(id, |(own, _)| *own);
        self.columns.iter().find(|field| field.id == present)
    }
}

/// An index over one or more columns.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Index {
    /// Only SQL needs one.
    pub name: Option<String>,
    /// In the order in which their values are hashed.
    pub columns: Vec<FieldId>,
    /// No two rows are equal in these columns, unless one of them is null.
    pub unique: bool,
}

/// A named condition.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Check {
    /// Its name.
    pub name: String,
    /// A filter over the definition's columns.
    pub sql: String,
}

/// A column of automatic ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct AutoId {
    /// A required int or long.
    pub column: FieldId,
    /// Names the counter. It is random, and tables that were cloned from one another share it.
    pub sequence: u64,
}

record! {
    /// The counter of a column of automatic ids.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Sequence {
        /// The highest id that a commit has written.
        pub last: i64,
    }
    tagged {}
}

impl Record for Sequence {}

/// Each has a valid type, and an id that is not yet in `seen`.
fn are_sound<'a>(fields: impl IntoIterator<Item = &'a Field>, seen: &mut BTreeSet<FieldId>) -> bool {
    fields.into_iter().all(|field| {
        are_ids([field.id.0])
            && seen.insert(field.id)
            && field.ty.is_valid()
            && are_sound(field.ty.children(), seen)
    })
}

impl Record for Definition {
    fn is_sound(&self) -> bool {
        let plain = |id: FieldId| self.columns.iter().find(|field| field.id == id && !field.ty.is_nested());
        let sorted = self.sort_order.iter().map(|field| field.source);
        !self.columns.is_empty()
            && are_sound(&self.columns, &mut BTreeSet::new())
            && are_ids([self.spec.id])
            && self.primary_key.iter().copied().chain(sorted).all(|id| plain(id).is_some())
            && self
                .indexes
                .iter()
                .all(|index| !index.columns.is_empty() && index.columns.iter().all(|id| plain(*id).is_some()))
            && self.auto_id.is_none_or(|auto| {
                plain(auto.column).is_some_and(|field| matches!(field.ty, Type::Int | Type::Long))
            })
            && self
                .spec
                .fields
                .iter()
                .all(|part| plain(part.source).is_some_and(|field| part.transform.accepts(&field.ty)))
    }
}

/// One column of a sort order. Nulls come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SortField {
    /// The column.
    pub source: FieldId,
    /// Whether the highest value comes first.
    pub descending: bool,
}

/// The ids that a table's definitions have used. A restore rewinds none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Counters {
    /// The last definition id.
    pub definitions: u32,
    /// The last field id.
    pub fields: u32,
    /// How many ids of partition fields.
    pub partition_fields: u32,
}
