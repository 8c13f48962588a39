//! Preparing rows for a commit, with no lock held.

mod input;
mod keys;
mod stage;

pub use input::Input;
pub(crate) use input::{Intake, row_by_row};
pub(crate) use keys::{common_key, first_key, key_filter, rows_with_keys};
pub(crate) use stage::{Stager, Staging, is_staged_row, number_staged, piece_fill};
