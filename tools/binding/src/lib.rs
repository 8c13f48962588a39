//! What the Python and C interfaces share, so that they take and refuse the same input.
//!
//! It is for those two alone, and may change in any release.

mod create;
mod input;
mod panic;
mod validate;

pub use create::{create_with_rows, lost_race_for_name};
pub use input::{accept, replacement};
pub use panic::catch_panic;
