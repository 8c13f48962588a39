//! Preparing rows for a commit, with no lock held.

mod data_files;
mod input;
mod partitions;
mod provisional;
mod stage;

pub(crate) use data_files::piece_fill;
pub use input::Input;
pub(crate) use input::{Intake, row_by_row};
pub(crate) use partitions::split_parts;
pub(crate) use provisional::{is_staged_row, number_staged};
pub(crate) use stage::{LEAST_MIXED_PARTITIONS, Stager, StagerOptions, TINY_BYTES, log_piece};
