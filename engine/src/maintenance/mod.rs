//! Keeping a store small and sound. A flush, a compaction and a fold are ordinary commits.

mod automatic;
mod bounds;
mod cap;
mod census;
mod compact;
mod expiry;
mod holds;
mod plan;
mod retention;
mod rewrite;
mod scheduler;
mod step;
mod timeline;
mod vacuum;

pub use cap::DiskUsage;
pub(crate) use cap::{Cap, disk_usage};
pub use compact::Compacted;
pub(crate) use compact::compact;
pub(crate) use expiry::expire_all;
pub(crate) use plan::Planner;
pub use plan::Task;
pub(crate) use rewrite::prepare;
pub(crate) use scheduler::Scheduler;
pub(crate) use vacuum::vacuum;
pub use vacuum::{VacuumOptions, Vacuumed};
