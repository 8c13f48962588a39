//! Making and changing the definition of a table.

mod builder;
mod evolve;
mod partitioning;
mod table_def;

pub(crate) use builder::DefinitionBuilder;
pub(crate) use partitioning::{parse_sort_order, partition_text, sort_text};
pub use table_def::TableDef;
pub(crate) use table_def::owned;
