//! The types and encodings of a Bergy store, as SPEC.md defines them. Nothing here does I/O.
//!
//! Applications use the `bergy` crate. Only what that crate re-exports is a stable API.

mod arrow;
mod column;
mod datum;
pub mod edit;
mod error;
pub mod frame;
mod ids;
pub mod key_index;
pub mod keys;
pub mod limits;
pub mod record;
pub mod seal;
mod stats;
mod tagged;
mod text;
mod transform;
mod type_text;
mod types;
pub mod values;

pub use arrow::{MAP_ENTRIES, UTC, arrow_schema_of, is_uuid};
pub use column::{Column, Values};
pub use datum::{Cell, Datum};
pub use error::FormatError;
pub use ids::{BranchId, DefinitionId, EntryId, FieldId, FileKey, TableId, Version};
pub use stats::{ColumnStats, text_successor};
pub use text::{datum_text, parse_decimal, parse_uuid};
pub use transform::{Partition, PartitionField, PartitionSpec, Transform};
pub use types::{Field, Type};

/// The format version that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// The optional features that this release knows. A store lists those that it uses in its head.
pub const FEATURES: &[&str] = &[];
