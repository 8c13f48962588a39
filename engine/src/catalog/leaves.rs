//! Finding records in a catalog file that redb cannot follow. Any page may be a leaf of its tree, current or
//! freed, and a record counts only if it passes its checksum.

use std::ops::Range;

use bergy_format::edit::{LogPosition, Step};
use bergy_format::keys::{self, TableKey};
use bergy_format::record::{Definition, Entry, Head, TableList, TableName, TableRecord, VersionRecord};
use bergy_format::{DefinitionId, EntryId, TableId, Version, seal};

use super::pages::{PAGE, boundaries};
use crate::disk::{CATALOG, Mode, StoreDir};
use crate::log::Replay;
use crate::{Error, Result};

/// A leaf grows past one page only for a large record.
const LARGEST_LEAF: u64 = 128 << 20;

/// Something that was once true of the store. `until` is the version that retired a record.
pub(crate) enum Finding {
    Head(Head),
    LogEnd(LogPosition),
    Version(Version, VersionRecord),
    TableList(Version, TableList),
    Name {
        table: TableId,
        until: Version,
        name: TableName,
    },
    Definition(TableId, DefinitionId, Definition),
    State {
        table: TableId,
        until: Version,
        record: TableRecord,
    },
    Entry {
        table: TableId,
        until: Version,
        id: EntryId,
        entry: Entry,
    },
    /// The entries with these ids were retired.
    Retired(TableId, Range<u64>),
}

impl Finding {
    pub(super) fn of(key: &[u8], stored: &[u8]) -> Option<Self> {
        Some(match *key.first()? {
            _ if key == keys::HEAD => Self::Head(seal::open(key, stored).ok()?),
            _ if key == keys::POSITION => Self::LogEnd(seal::open(key, stored).ok()?),
            keys::VERSION => Self::Version(keys::version_in(key)?, seal::open(key, stored).ok()?),
            keys::TABLE_LIST => Self::TableList(keys::version_in(key)?, seal::open(key, stored).ok()?),
            keys::NAME => {
                let (table, until) = keys::parse_name(key)?;
                Self::Name { table, until, name: seal::open(key, stored).ok()? }
            }
            keys::DEFINITION => {
                let id = DefinitionId(u32::from_be_bytes(*key.last_chunk()?));
                Self::Definition(keys::table_in(key)?, id, seal::open(key, stored).ok()?)
            }
            _ => match TableKey::parse(key)? {
                TableKey { table, until, entry: TableKey::STATE } => {
                    Self::State { table, until, record: seal::open(key, stored).ok()? }
                }
                TableKey { table, until, entry: id } => {
                    Self::Entry { table, until, id, entry: seal::open(key, stored).ok()? }
                }
            },
        })
    }
}

/// Visits all that the checkpoint file and the edits after it say. Returns the first error, if some was unreadable.
pub(crate) fn salvage(dir: &StoreDir, mut visit: impl FnMut(Finding)) -> Result<()> {
    let mut checkpoint: Option<LogPosition> = None;
    let scanned = scan_leaves(dir, |finding| match finding {
        Finding::LogEnd(end) => {
            checkpoint = checkpoint.filter(|known| known.sequence > end.sequence).or(Some(end))
        }
        other => visit(other),
    });
    let Some(checkpoint) = checkpoint else { return scanned };
    let replay = Replay::from(dir, checkpoint)?;
    for step in replay.edits.iter().flat_map(|edit| &edit.steps) {
        let finding = match step {
            Step::Put { key, body } => Finding::of(key, &seal::seal_body(key, body)),
            Step::Move { from, .. } => TableKey::parse(from)
                .map(|key| Finding::Retired(key.table, key.entry.0..key.entry.0.saturating_add(1))),
            Step::Remove { .. } => None,
        };
        finding.into_iter().for_each(&mut visit);
    }
    visit(Finding::LogEnd(replay.end));
    scanned
}

fn scan_leaves(dir: &StoreDir, mut visit: impl FnMut(Finding)) -> Result<()> {
    let file = dir.open(dir.root.join(CATALOG), Mode::Read)?;
    let len = file.len()?;
    let mut failure = None::<Error>;
    for offset in (0..len).step_by(PAGE as usize) {
        let mut read = |bytes: u64| {
            let bytes = bytes.min(len - offset) as usize;
            file.read(offset, bytes).map_err(|error| failure.get_or_insert(error)).ok()
        };
        let Some(mut page) = read(PAGE) else { continue };
        let Some(bounds) = boundaries(&page) else { continue };
        if let Some(end) =
            bounds.last().map(|end| *end as u64).filter(|end| (PAGE..LARGEST_LEAF).contains(end))
        {
            page = read(end).unwrap_or(page);
        }
        scan_leaf(&page, &bounds, &mut visit);
    }
    failure.map_or(Ok(()), Err)
}

fn scan_leaf(page: &[u8], bounds: &[usize], visit: &mut impl FnMut(Finding)) {
    let count = bounds.len() / 2;
    let part = |at: usize| page.get(bounds[at]..bounds[at + 1]);
    let mut previous: Option<TableKey> = None;
    for at in 0..count {
        let record = part(at).zip(part(count + at)).filter(|(key, stored)| seal::check(key, stored).is_ok());
        record.and_then(|(key, stored)| Finding::of(key, stored)).into_iter().for_each(&mut *visit);
        // Ids are given out in order and never come back, so those between two live neighbours are retired.
        let live = record.and_then(|(key, _)| TableKey::parse(key)).filter(|key| key.until == Version::LIVE);
        if let Some((first, next)) = previous.zip(live).filter(|(first, next)| first.table == next.table) {
            visit(Finding::Retired(first.table, first.entry.0.saturating_add(1)..next.entry.0));
        }
        previous = live;
    }
}
