//! The URIs by which readers find an export.

use std::fs;
use std::path::{Path, PathBuf};

use bergy::{Error, ErrorKind, Result};

use crate::folder::failed;

pub fn check_location(location: &str) -> Result<String> {
    let trimmed = location.trim_end_matches('/');
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let is_uri = trimmed.split_once(":/").is_some_and(|(scheme, _)| is_scheme(scheme));
    if (is_uri || trimmed.starts_with('/')) && !trimmed.contains(char::is_control) {
        return Ok(trimmed.to_owned());
    }
    let message = format!("the location {location:?} is not absolute: write a URI such as s3://bucket/table");
    Err(Error::new(ErrorKind::InvalidInput, message))
}

/// Without links or `..`, which some readers resolve and some do not.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    // On Windows the canonical form is a `\\?\` path, which no reader takes.
    if cfg!(windows) { std::path::absolute(path) } else { fs::canonicalize(path) }.map_err(failed(path))
}

/// How Iceberg's readers name a file of this machine.
pub fn local_uri(path: &Path) -> Result<String> {
    let path = real_path(path)?;
    let Some(text) = path.to_str() else {
        let message = format!("Iceberg cannot name {path:?}, which is not Unicode: export to another place");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    };
    let text = text.replace(std::path::MAIN_SEPARATOR, "/");
    // Readers decode no percent signs, yet some cut a URI at these two. All take a bare path.
    if text.contains(['#', '?']) {
        return Ok(text);
    }
    Ok(format!("file:///{}", text.trim_start_matches('/')))
}
