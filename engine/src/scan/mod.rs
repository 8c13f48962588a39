//! Reading rows: `plan` rules out partitions and pieces, `chunks` rules out row groups and pages and spreads
//! the rest over threads, and `task` reads and filters one chunk.

mod batches;
mod chunks;
mod find;
mod plan;
mod task;

pub use batches::Batches;
pub(crate) use chunks::{Chunks, Pace};
pub(crate) use find::{count, find, ids_of, locate, net};
pub(crate) use plan::{Candidate, plan};
pub(crate) use task::Chunk;
