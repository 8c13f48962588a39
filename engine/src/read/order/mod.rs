//! Rows in order. `top` finds the few rows that can be on a page, and `sorter` sorts, with `merge` for what spills.

mod encoding;
mod merge;
mod page;
mod sorter;
mod top;

pub(crate) use page::{OrderedScan, skip_rows};
pub(crate) use sorter::Sorter;
