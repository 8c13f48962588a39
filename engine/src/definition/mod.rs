//! Making and changing the definition of a table.

mod builder;
mod checks;
mod evolve;
mod index;
mod partitioning;
mod redefine;
mod table_def;

pub(crate) use builder::DefinitionBuilder;
pub(crate) use checks::broken_by;
pub use index::Index;
pub(crate) use partitioning::{parse_sort_order, partition_text, sort_text};
pub(crate) use redefine::{columns_of_input, with_type};
pub use table_def::TableDef;
pub(crate) use table_def::owned;
