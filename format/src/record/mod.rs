//! The records of the catalog. Fixed fields are stored in the order declared, so the order is part of the format.

mod branch;
mod clock;
mod cursor;
mod definition;
mod entry;
mod expired;
mod history;
mod properties;
mod store;
mod table;

pub use branch::{BranchRecord, SharedIds, origin_field};
pub use clock::Clock;
pub use cursor::Cursor;
pub use definition::{AutoId, Check, Counters, Definition, Index, Sequence, SortField};
pub use entry::{
    BLOCK_BYTES, BitmapInfo, DataFile, Entry, EntryBody, EntryStart, Extent, IndexInfo, Location, PieceInfo,
    RowIds,
};
pub use expired::{Expirations, Expired, TableVersions};
pub use history::{Change, KeyedCommit, Operation, VersionRecord};
pub use properties::{Expiry, Properties};
pub use store::{Head, Retention, StoreRecord, Tag, TagList, Tail};
pub use table::{EntryDigest, TableList, TableName, TableRecord};

/// No store counts so far, so there is room to add to them.
pub(crate) fn are_counts(numbers: impl IntoIterator<Item = u64>) -> bool {
    numbers.into_iter().all(|number| number < 1 << 56)
}

fn are_ids(numbers: impl IntoIterator<Item = u32>) -> bool {
    numbers.into_iter().all(|number| number < crate::FieldId::ROW_ID.0)
}
