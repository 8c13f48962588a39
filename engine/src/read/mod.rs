//! Reading a version.
//!
//! `pinned` keeps a version from vacuums, and `state` loads a table's pieces. In a scan, `plan` rules out partitions
//! and pieces, `chunks` rules out row groups and pages and spreads the rest over threads, and `task` reads and filters
//! one chunk. `diff` compares two states, `keys` matches the keys of two sets of rows, and `join` pairs the rows.

mod at;
mod batches;
mod changes;
mod chunks;
mod constraints;
mod diff;
mod directory;
mod feed_range;
mod find;
mod indexing;
mod join;
mod keys;
mod line;
mod order;
mod origins;
mod parts;
mod pinned;
mod plan;
mod resolve;
mod state;
mod task;

pub use at::At;
pub(crate) use at::system_time;
pub use batches::Batches;
pub(crate) use changes::{CHANGE_TYPE, COMMIT_VERSION, Changes, INSERT, widen};
pub(crate) use chunks::{Chunks, ScanLimits};
pub(crate) use constraints::{Cause, Constraint, Violation};
pub(crate) use diff::Diff;
pub(crate) use directory::Directory;
pub(crate) use feed_range::{FeedRange, Gaps, Resumption, cursor_at, resume};
pub(crate) use find::{count, find, ids_of, locate, without_moved_rows};
pub(crate) use indexing::{add_indexes, reindexed};
pub(crate) use join::{KeyJoin, Places};
use keys::{Clash, first_clash};
pub(crate) use keys::{common_key, first_key, key_filter, rows_with_keys};
pub(crate) use line::{Branch, Line, MAIN};
pub(crate) use order::{OrderedScan, Sorter, skip_rows};
pub(crate) use origins::{origin_fields, origins};
pub(crate) use parts::{Group, Part, Parts};
pub(crate) use pinned::{Hold, PinnedVersion, Versions};
pub(crate) use plan::{Candidate, plan, skip_pieces};
pub(crate) use resolve::expired_error;
pub(crate) use state::{TableState, load_schema};
pub(crate) use task::Chunk;
