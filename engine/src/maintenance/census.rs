//! Finding out what needs each file.

use std::collections::{BTreeMap, BTreeSet};

use bergy_format::record::{Entry, Expirations, Expired as VersionSet, TableVersions};
use bergy_format::{TableId, Version};

use super::holds::Kept;
use crate::Result;
use crate::catalog::Item;
use crate::disk::{FileName, LockId, file_of};
use crate::piece::Files;

/// Why a file stays, from the weakest reason to the one that is hardest to give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Retention,
    Cursor,
    Reader,
    Tag,
    Newest,
}

/// The versions that have expired and that nobody has pinned.
pub(super) fn without_pins(files: &Files, expired: &Expirations, newest: Version) -> Result<Expirations> {
    let pinned = pins(files, newest)?;
    Ok(Expirations {
        store: expired.store.without(&pinned),
        tables: expired.tables.map(|versions| versions.without(&pinned)),
    })
}

/// The versions before the newest that a reader or a transaction has open, in any process.
pub(super) fn pins(files: &Files, newest: Version) -> Result<VersionSet> {
    let mut ranges =
        Vec::from_iter(files.locks.pins(LockId::Since, newest)?.first().map(|oldest| (*oldest, newest)));
    ranges.extend(files.locks.pins(LockId::Reader, newest)?.into_iter().map(|pin| (pin, pin)));
    Ok(VersionSet::of(ranges))
}

/// Every reason for which each file stays.
#[derive(Default)]
pub(super) struct Census {
    pub files: BTreeMap<FileName, BTreeSet<Holder>>,
}

impl Census {
    /// Takes in an entry that a walk has found.
    pub fn count(&mut self, item: &Item<'_>, kept: &Kept, table: TableId, entry: &Entry, until: Version) {
        if !item.is_needed {
            return;
        }
        let holders = self.files.entry(file_of(entry.body.location())).or_default();
        if until == Version::LIVE {
            holders.insert(Holder::Newest);
            return;
        }
        let holds = |kept: &TableVersions| kept.of(table).meets(entry.from, until);
        let reasons = [
            (&kept.by_rule, Holder::Retention),
            (&kept.by_cursors, Holder::Cursor),
            (&kept.by_tags, Holder::Tag),
        ];
        let mut found = reasons.into_iter().filter(|(kept, _)| holds(kept)).map(|(_, holder)| holder);
        holders.insert(found.next().unwrap_or(Holder::Reader));
        holders.extend(found);
    }
}
