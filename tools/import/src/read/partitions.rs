//! The columns that `key=value` folders give, as Hive, Spark, pyarrow and DuckDB write them.

use std::path::Path;

use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// What happens where an existing table lacks a column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// The folder lies inside the one being imported, so its column is part of the data.
    Required,
    /// The folder is only on the way to what was named, so its column is left out, with a warning.
    Optional,
}

#[derive(Clone)]
pub(crate) struct PathColumn {
    pub name: String,
    /// Unescaped, and not yet known to be UTF-8.
    pub value: Option<Vec<u8>>,
    pub need: Need,
}

/// From the outermost folder inwards.
pub(super) fn path_columns(folder: &Path, need: Need) -> Vec<PathColumn> {
    let column = |part: &std::ffi::OsStr| {
        let (key, value) = part.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some(PathColumn {
            name: percent_decode_str(key).decode_utf8_lossy().into_owned(),
            value: (value != NULL).then(|| percent_decode_str(value).collect()),
            need,
        })
    };
    folder.iter().filter_map(column).collect()
}
