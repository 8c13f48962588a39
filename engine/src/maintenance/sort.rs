//! Compaction sorts as a scan does.

pub(super) use crate::read::Sorter;
