//! What the merge of a branch takes and gives.

use bergy::{MergeOptions, Merged, OnConflict};
use pyo3::prelude::*;

use crate::error::invalid;
use crate::scan::{Read, Scan};
use crate::table::{CommitFields, checked_commit_fields};

/// The fields of `bergy.Commit`, and those of each `bergy.MergeConflict`.
pub type MergedFields = (CommitFields, Vec<(String, String, u64, Option<Scan>)>);

pub fn merge_options(py: Python<'_>, on_conflict: &str, dry_run: bool) -> PyResult<MergeOptions> {
    let on_conflict = match on_conflict {
        "fail" => OnConflict::Fail,
        "main" => OnConflict::Main,
        "branch" => OnConflict::Branch,
        other => {
            return Err(invalid(py, format!(r#"on_conflict is "fail", "main" or "branch", not {other:?}"#)));
        }
    };
    Ok(MergeOptions::new().on_conflict(on_conflict).dry_run(dry_run))
}

pub fn merged_fields(py: Python<'_>, merged: Merged) -> PyResult<MergedFields> {
    let conflicts = merged.conflicts.into_iter().map(|conflict| {
        let rows = (conflict.count() > 0).then(|| Scan(Read::Conflict(conflict.clone())));
        (conflict.table().to_owned(), conflict.problem().to_owned(), conflict.count(), rows)
    });
    Ok((checked_commit_fields(py, merged.commit)?, conflicts.collect()))
}
