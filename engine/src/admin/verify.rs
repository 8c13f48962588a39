//! Checking a whole store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bergy_format::record::{EntryBody, Head, Location, PieceInfo, TableVersions, Tail};
use bergy_format::{TableId, Version};

use crate::call::CallContext;
use crate::catalog::{Content, Item, Names, Reader, walk};
use crate::disk::{FileName, LockId, file_of};
use crate::piece::{Piece, Place};
use crate::read::{Branch, Hold, PinnedVersion, Versions, load_schema};
use crate::{Error, ErrorKind, Result};

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// Data files and log segments checked.
    pub files: u64,
    /// Bytes checked in them.
    pub bytes: u64,
    /// One for each damaged file. It is empty for a sound store.
    pub damage: Vec<Damage>,
}

/// A damaged or missing file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Its path.
    pub file: PathBuf,
    /// The first thing found wrong with it.
    pub problem: String,
    /// The tables that it touches. Damage to the catalog lists none, and may touch all.
    pub tables: Vec<DamagedTable>,
}

/// The versions of one table that damage touches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DamagedTable {
    /// Its newest name, as `name@branch` on a branch.
    pub name: String,
    /// The first retained version touched.
    pub first: Version,
    /// The last.
    pub last: Version,
}

/// A piece, bitmap or index that a retained version has.
pub(super) struct Reference {
    /// The first entry that names it, and that entry's table.
    table: TableId,
    body: EntryBody,
    /// Clones, branches and restores share a payload, which is still checked only once.
    uses: Vec<Use>,
}

struct Use {
    table: TableId,
    from: Version,
    until: Version,
}

/// Every payload that a retained version has, by file.
pub(super) struct Payloads {
    pub head: Head,
    /// The end of the log. Later bytes of that segment belong to no version.
    tail: Option<Tail>,
    expired: TableVersions,
    names: Names,
    pub files: BTreeMap<FileName, Vec<Reference>>,
}

impl Reference {
    fn new(table: TableId, body: &EntryBody) -> Self {
        let body = match body {
            // Without what the check does not use, since there may be very many.
            EntryBody::Piece(at, info) => {
                EntryBody::Piece(*at, PieceInfo { stats: Vec::new(), partition: Vec::new(), ..*info })
            }
            other => other.clone(),
        };
        Self { table, body, uses: Vec::with_capacity(1) }
    }

    pub fn location(&self) -> Location {
        self.body.location()
    }

    pub fn bytes(&self) -> u64 {
        self.body.location().bytes()
    }

    pub fn check(&self, versions: &Versions) -> Result<()> {
        let files = &versions.files;
        match &self.body {
            EntryBody::Bitmap(bitmap) => files.bitmap(&bitmap.extent, bitmap.rows).map(drop),
            EntryBody::Index(index) => files.check_index(index),
            EntryBody::Piece(location, info) => {
                let schema = versions
                    .catalog
                    .read(|reader| load_schema(files, reader, self.table, info.definition))?;
                files.check(&Piece {
                    id: Default::default(),
                    info: info.clone(),
                    schema,
                    place: Place::Stored(*location),
                    indexes: Vec::new(),
                })
            }
        }
    }
}

impl Payloads {
    /// `keep` also gets every record that a retained version needs.
    pub fn list(reader: Reader<'_>, mut keep: impl FnMut(&Item<'_>) -> Result<()>) -> Result<Self> {
        let expired = reader.expirations()?;
        let mut files: BTreeMap<FileName, Vec<Reference>> = BTreeMap::new();
        let mut places: HashMap<Location, usize> = HashMap::new();
        let names = walk(reader, &expired, &mut |item| {
            if let (&Content::Entry { table, until, entry }, true) = (&item.content, item.is_needed) {
                let references = files.entry(file_of(entry.body.location())).or_default();
                let place = *places.entry(entry.body.location()).or_insert(references.len());
                if place == references.len() {
                    references.push(Reference::new(table, &entry.body));
                }
                references[place].uses.push(Use { table, from: entry.from, until });
            }
            if item.is_needed { keep(&item) } else { Ok(()) }
        })?;
        let head = reader.head()?;
        let end = reader.log_position()?.map(|end| Tail { segment: end.segment, len: end.offset });
        Ok(Self { tail: end.or(head.tail), head, expired: expired.tables, names, files })
    }

    /// The tables that have any payload.
    pub fn tables(&self) -> BTreeSet<TableId> {
        self.files.values().flatten().flat_map(|reference| &reference.uses).map(|used| used.table).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().flatten().map(Reference::bytes).sum()
    }

    /// How much of a file a copy takes, at most.
    pub fn committed_len(&self, name: FileName) -> u64 {
        self.tail.filter(|tail| (crate::disk::LOG, tail.segment) == name).map_or(u64::MAX, |tail| tail.len)
    }

    fn touched(&self, references: &[&Reference]) -> Vec<DamagedTable> {
        let mut tables: BTreeMap<TableId, (Version, Version)> = BTreeMap::new();
        for Use { table, from, until } in references.iter().flat_map(|reference| &reference.uses) {
            let expired = self.expired.of(*table);
            let first = expired.range_of(*from).map_or(*from, |(_, last)| Version(last.0 + 1));
            let last = self.head.version.min(Version(until.0.saturating_sub(1)));
            let last = expired.range_of(last).map_or(last, |(first, _)| Version(first.0.saturating_sub(1)));
            let span = tables.entry(*table).or_insert((first, last));
            *span = (span.0.min(first), span.1.max(last));
        }
        let name = |table| self.names.get(&table).cloned().unwrap_or_default();
        tables
            .into_iter()
            .map(|(table, (first, last))| DamagedTable { name: name(table), first, last })
            .collect()
    }
}

/// A file that the disk fails to read counts as damaged. Any other error, such as a denied read, ends the check.
fn as_damage(error: Error) -> Result<Damage> {
    match error.file() {
        Some(file) if error.is_damage() => {
            Ok(Damage { file: file.to_owned(), problem: error.problem(), tables: Vec::new() })
        }
        _ => Err(error),
    }
}

pub(crate) fn verify(versions: &Arc<Versions>, call: &CallContext) -> Result<Verified> {
    let _everything = versions.files.locks.share(LockId::Since(Version(0)))?;
    let mut report = Verified::default();
    let payloads = match versions
        .catalog
        .check_pages(call)
        .and_then(|()| versions.catalog.read(|r| Payloads::list(r, |_| Ok(()))))
    {
        Ok(payloads) => payloads,
        Err(error) => return Ok(Verified { damage: vec![as_damage(error)?], ..report }),
    };
    // An open segment would hide that its file has gone.
    versions.files.log.close_files();
    let total = payloads.bytes();
    for references in payloads.files.values() {
        let (mut first, mut failed) = (None, Vec::new());
        for reference in references {
            call.report(report.bytes, total)?;
            report.bytes += reference.bytes();
            if let Err(error) = reference.check(versions) {
                first.get_or_insert(as_damage(error)?);
                failed.push(reference);
            }
        }
        report.files += 1;
        report.damage.extend(first.map(|damage| Damage { tables: payloads.touched(&failed), ..damage }));
    }
    if report.damage.is_empty() {
        report.damage.extend(check_counts(versions).err().map(as_damage).transpose()?);
    }
    Ok(report)
}

/// The newest version of main, and then of each branch.
pub(super) fn pin_every_line(versions: &Arc<Versions>) -> Result<Vec<Arc<PinnedVersion>>> {
    let branches = versions.catalog.read(|reader| reader.branches())?.into_iter();
    let branches = branches.map(|(id, record)| Branch { id, name: record.name.into() });
    let pins = std::iter::once(Branch::main())
        .chain(branches)
        .map(|line| versions.on_branch(line).pin(None, Hold::Version));
    // A branch may have ended meanwhile.
    pins.filter(|pin| !pin.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)).collect()
}

/// Loading a table checks its count of rows, and that each bitmap fits its piece.
fn check_counts(versions: &Arc<Versions>) -> Result<()> {
    for view in pin_every_line(versions)? {
        for table in view.directory.ids() {
            view.state(table)?.parts.iter().try_for_each(|part| part.positions(&versions.files).map(drop))?;
        }
    }
    Ok(())
}
