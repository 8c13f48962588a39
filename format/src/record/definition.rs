//! A table's columns and the rules over them.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};

use super::are_ids;
use crate::seal::Record;
use crate::tagged::record;
use crate::{Field, FieldId, PartitionSpec};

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
    tagged {}
}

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
                .spec
                .fields
                .iter()
                .all(|part| plain(part.source).is_some_and(|field| part.transform.accepts(&field.ty)))
    }
}

/// One column of a sort order. Nulls come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct SortField {
    pub source: FieldId,
    pub descending: bool,
}

/// The ids that a table's definitions have used. A restore rewinds none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct Counters {
    pub definitions: u32,
    pub fields: u32,
    pub partition_fields: u32,
}
