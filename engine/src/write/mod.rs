//! Preparing rows for a commit, with no lock held.

mod input;
mod stage;

pub use input::Input;
pub(crate) use input::{Intake, row_by_row};
pub(crate) use stage::{Stager, Staging, is_staged_row, number_staged, piece_fill};
