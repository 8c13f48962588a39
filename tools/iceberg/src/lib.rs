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
mod cleanup;
mod data;
mod draft;
mod entry;
mod folder;
mod inventory;
mod location;
mod manifest;
mod metadata;
mod metrics;
mod names;
mod parquet_file;
mod partition;
mod previous;
mod rewrite;
mod schema;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bergy::layout::Layout;
use bergy::{At, Error, ErrorKind, Result, Store, Version};
use uuid::Uuid;

use crate::draft::{Draft, Target};
use crate::folder::Folder;
use crate::inventory::Inventory;
use crate::location::{check_location, local_uri};
use crate::metadata::Snapshot;
use crate::partition::Specs;
use crate::previous::Previous;
use crate::schema::Schema;

/// How to export. By default: the newest version, with hard links to the store's files.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    at: Option<At>,
    copy: bool,
    location: Option<String>,
    update: bool,
    grace: Duration,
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

    /// Adds a snapshot to the export in the directory, or begins one. It writes only what changed, and makes
    /// no tag. The export stays a copy, and keeps its location, without being told again.
    pub fn update(self, update: bool) -> Self {
        Self { update, ..self }
    }

    /// An update keeps the previous snapshot for readers that have begun on it, and removes older ones. This
    /// also keeps each one that was the newest less than `grace` ago.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Called now and then with the rows done and the rows in all. `false` cancels the export.
    pub fn monitor(self, monitor: impl Fn(u64, u64) -> bool + Send + Sync + 'static) -> Self {
        Self { monitor: Some(Arc::new(monitor)), ..self }
    }

    fn stands_alone(&self) -> bool {
        self.copy || self.location.is_some()
    }

    fn report(&self, done: u64, total: u64) -> Result<()> {
        match &self.monitor {
            Some(monitor) if !monitor(done, total) => {
                Err(Error::new(ErrorKind::Interrupted, "the export was cancelled, and left nothing behind"))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("at", &self.at)
            .field("copy", &self.copy)
            .field("location", &self.location)
            .field("update", &self.update)
            .field("grace", &self.grace)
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
    /// The tag that keeps the version from vacuum. A copy has none, and nor has an update.
    pub tag: Option<String>,
}

/// Writes `table` as an Iceberg table in `dir`, which must be outside the store. Unless this is an
/// [`update`](Options::update), it must be missing or empty.
///
/// A failed export leaves no file and no tag behind. After a crash, readers find the old snapshot or the new one.
pub fn export(store: &Store, table: &str, dir: impl AsRef<Path>, options: &Options) -> Result<Exported> {
    let handle = options.at.clone().map_or_else(|| store.table(table), |at| store.table_at(table, at))?;
    let location = options.location.as_deref().map(check_location).transpose()?;
    let mut folder = Folder::open(dir.as_ref(), store.path(), options)?;
    // Under the lock, so that an update that waited does not put an older version over a newer one.
    let layout = handle.layout()?;

    let previous = Previous::find(&folder, handle.name())?;
    let target = match &previous {
        Some(_) if !options.update => return Err(folder.in_use(true)),
        Some(previous) => previous.target(&folder, options, location)?,
        None => Target {
            has_location: location.is_some(),
            location: location.map_or_else(|| local_uri(folder.root()), Ok)?,
            stands_alone: options.stands_alone(),
        },
    };
    let published = previous.as_ref().map_or(0, Previous::sequence);
    cleanup::remove_unpublished(&folder, published)?;
    if previous.is_some() {
        folder.repair_hint(published)?;
    }

    let tag = if target.stands_alone || options.update { None } else { Some(keep(store, layout.version)?) };
    let draft = Draft::new(&mut folder, published + 1, target);
    let written = write(&layout, handle.name(), previous.as_ref(), draft, options).inspect_err(|_| {
        // The first error is the one to report; a tag left over only holds space.
        let _ = tag.as_ref().map(|tag| store.delete_tag(tag));
    })?;
    cleanup::remove_superseded(&folder, written.sequence, options.grace)?;
    let metadata = folder.path(&names::metadata(written.sequence));
    Ok(Exported { metadata, version: layout.version, rows: written.rows, tag })
}

/// Each export gets a tag of its own, so that giving up one does not touch another.
fn keep(store: &Store, version: Version) -> Result<String> {
    let tag = format!("iceberg-{:08x}", Uuid::new_v4().as_fields().0);
    store.tag(&tag, Some(version.into())).map_err(|error| {
        let message = format!("cannot tag version {version}: {error}. A copy or an update needs no tag");
        Error::new(error.kind(), message)
    })?;
    Ok(tag)
}

/// The snapshot that holds the version.
struct Written {
    sequence: i64,
    rows: u64,
}

/// Publishes a snapshot, unless it would be the same as the previous one.
fn write(
    layout: &Layout,
    table: &str,
    previous: Option<&Previous>,
    mut draft: Draft,
    options: &Options,
) -> Result<Written> {
    let old_metadata = previous.map(|previous| &previous.metadata);
    let no_files = Inventory::default();
    let old = previous.map_or(&no_files, |previous| &previous.inventory);
    let schema = Schema::of(layout, old_metadata);
    let specs = Specs::of(layout, &schema, old_metadata);
    let mut inventory = Inventory {
        table: Some(table.to_owned()),
        has_location: draft.target.has_location,
        ..Inventory::default()
    };
    let files = data::gather(layout, &schema, &specs, old, &mut inventory, &mut draft, options)?;

    // With no inventory, nothing is known of the previous snapshot's files.
    let is_known = previous.is_none() || old.table.is_some();
    let only_adds = is_known && old.content().is_subset(&inventory.content());
    let snapshot =
        Snapshot { version: layout.version, schema: &schema, specs: &specs, files: &files, only_adds };
    if let Some(previous) = previous
        && only_adds
        && files.iter().all(|file| file.stored.added != draft.snapshot)
        && previous.metadata.current_schema_id == schema.id
        && previous.metadata.default_spec_id == specs.id(0)
        && old.manifests.iter().all(|manifest| draft.still_has(&manifest.stored))
    {
        return Ok(Written { sequence: previous.sequence(), rows: snapshot.rows() });
    }

    let sequence = draft.snapshot.sequence;
    let manifests = manifest::write_all(&files, &schema, &specs, old, &mut draft)?;
    let parent = old_metadata.map(|metadata| metadata.current_snapshot_id);
    let list = manifest::write_list(&manifests, &specs, parent, &mut draft)?;
    inventory.manifests = manifests.iter().map(|manifest| manifest.listed(&schema, &specs)).collect();
    inventory.write(draft.folder, sequence)?;
    let metadata = snapshot.metadata(&list, old_metadata, &draft);
    draft.folder.publish(sequence, format!("{metadata:#}\n").as_bytes())?;
    Ok(Written { sequence, rows: snapshot.rows() })
}
