//! Keeping a store small and sound. A flush, a compaction and a fold are ordinary commits.

mod background;
mod backup;
mod compact;
mod inventory;
mod plan;
mod retention;
mod rewrite;
mod sort;
mod vacuum;
mod verify;

pub(crate) use background::{Background, Due, maintain_all, vacuum_allowance};
pub(crate) use backup::backup;
pub use compact::Compacted;
pub(crate) use compact::compact;
pub(crate) use plan::Planner;
pub use plan::Task;
pub(crate) use rewrite::prepare;
pub(crate) use vacuum::vacuum;
pub use vacuum::{VacuumOptions, Vacuumed};
pub(crate) use verify::verify;
pub use verify::{Damage, DamagedTable, Verified};
