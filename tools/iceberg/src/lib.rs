//! Exports a Bergy table as an Apache Iceberg table of format version 2, with no catalog server.
//!
//! ```no_run
//! let store = bergy::Store::open("plant")?;
//! let options = bergy_iceberg::Options::new().location("s3://lake/readings");
//! let exported = bergy_iceberg::export(&store, "readings", "upload", &options)?;
//! println!("{}", exported.metadata.display());
//! # Ok::<(), bergy::Error>(())
//! ```

mod avro;
mod data;
mod folder;
mod manifest;
mod metadata;
mod metrics;
mod parquet_file;
mod partition;
mod schema;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bergy::layout::Layout;
use bergy::{At, Error, Result, Store, Version};
use uuid::Uuid;

use crate::folder::Folder;
use crate::metadata::Snapshot;
use crate::partition::Specs;
use crate::schema::Schema;

/// How to export. By default: the newest version, sharing the store's files.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    at: Option<At>,
    copy: bool,
    location: Option<String>,
    monitor: Option<Arc<dyn Fn(u64, u64) -> bool + Send + Sync>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Exports the table as it was at a version, tag or time.
    pub fn at(self, at: impl Into<At>) -> Self {
        Self { at: Some(at.into()), ..self }
    }

    /// Makes the export stand alone. It then holds no deleted row and no dropped column.
    pub fn copy(self, copy: bool) -> Self {
        Self { copy, ..self }
    }

    /// Writes the export for the URI that it will be uploaded to. This implies [`copy`](Self::copy).
    pub fn location(self, uri: impl Into<String>) -> Self {
        Self { location: Some(uri.into()), ..self }
    }

    /// Called now and then with the rows done and the rows in all. `false` cancels the export.
    pub fn monitor(self, monitor: impl Fn(u64, u64) -> bool + Send + Sync + 'static) -> Self {
        Self { monitor: Some(Arc::new(monitor)), ..self }
    }

    fn stands_alone(&self) -> bool {
        self.copy || self.location.is_some()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("at", &self.at)
            .field("copy", &self.copy)
            .field("location", &self.location)
            .finish_non_exhaustive()
    }
}

/// A finished export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The absolute path of the metadata file, which is what an Iceberg reader opens.
    pub metadata: PathBuf,
    /// The version that was exported.
    pub version: Version,
    /// The rows that a reader will find.
    pub rows: u64,
    /// The tag that keeps the shared files from vacuum. An export that stands alone has none.
    pub tag: Option<String>,
}

/// Writes `table` as an Iceberg table in `dir`, which must be missing or empty, and outside the store.
///
/// A failed export leaves no file and no tag behind.
pub fn export(store: &Store, table: &str, dir: impl AsRef<Path>, options: &Options) -> Result<Exported> {
    let layout =
        options.at.clone().map_or_else(|| store.table(table), |at| store.table_at(table, at))?.layout()?;
    let folder = Folder::create(dir.as_ref(), options.location.as_deref(), store.path())?;
    let id = Uuid::new_v4();
    let tag = if options.stands_alone() { None } else { Some(keep(store, layout.version, id)?) };
    match write(&layout, folder, id, options) {
        Ok((metadata, rows)) => Ok(Exported { metadata, version: layout.version, rows, tag }),
        Err(error) => {
            // The first error is the one to report; a tag left over only holds space.
            let _ = tag.map(|tag| store.delete_tag(&tag));
            Err(error)
        }
    }
}

/// Each export gets a tag of its own, so that giving up one cannot break another.
fn keep(store: &Store, version: Version, id: Uuid) -> Result<String> {
    let tag = format!("iceberg-{:08x}", id.as_fields().0);
    store.tag(&tag, Some(version.into())).map_err(|error| {
        let message = format!(
            "cannot tag version {version} to keep its files: {error}. An export as a copy needs no tag"
        );
        Error::new(error.kind(), message)
    })?;
    Ok(tag)
}

fn write(layout: &Layout, mut folder: Folder, id: Uuid, options: &Options) -> Result<(PathBuf, u64)> {
    let schema = Schema::of(layout);
    let specs = Specs::of(layout, &schema);
    let files = data::gather(layout, &schema, &specs, &mut folder, options)?;
    let snapshot = Snapshot::new(id, layout.version, &files);
    let list = manifest::write_all(&files, &schema, &specs, snapshot.id, &mut folder)?;
    let metadata = metadata::write(&snapshot, &list, &schema, &specs, !options.stands_alone(), &mut folder)?;
    folder.finish()?;
    Ok((metadata, snapshot.rows()))
}
