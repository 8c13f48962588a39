//! Finding out what needs each file.

use std::collections::{BTreeMap, BTreeSet};

use bergy_format::record::{Entry, Expirations, Expired as VersionSet};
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
    /// The version at which a branch began.
    Fork,
    Tag,
    /// The newest version of a branch.
    Branch,
    /// The newest version of main.
    Main,
}

/// The versions that a reader or a transaction has open, in any process. A pin of the newest may be left out.
pub(super) fn pins(files: &Files, newest: Version) -> Result<VersionSet> {
    let mut ranges =
        Vec::from_iter(files.locks.pins(LockId::Since, newest)?.first().map(|oldest| (*oldest, newest)));
    ranges.extend(files.locks.pins(LockId::Reader, newest)?.into_iter().map(|pin| (pin, pin)));
    Ok(VersionSet::of(ranges))
}

/// The versions that have expired and that nobody has pinned.
pub(super) fn without(expired: &Expirations, pinned: &VersionSet) -> Expirations {
    Expirations {
        store: expired.store.without(pinned),
        tables: expired.tables.map(|versions| versions.without(pinned)),
    }
}

/// What needs one file.
#[derive(Default)]
pub(super) struct Uses {
    pub holders: BTreeSet<Holder>,
    pub tables: BTreeSet<TableId>,
    /// No version from this one on has it.
    pub until: Version,
}

impl Uses {
    pub fn has(&self, holder: Holder) -> bool {
        self.holders.contains(&holder)
    }

    /// Whether the newest version of main or of a branch has it.
    pub fn is_live(&self) -> bool {
        self.has(Holder::Main) || self.has(Holder::Branch)
    }

    /// Whether it stays whatever is deleted, and whatever the size cap gives up.
    pub fn is_held_by_name(&self) -> bool {
        self.has(Holder::Tag) || self.has(Holder::Fork)
    }
}

pub(super) struct Census {
    pub files: BTreeMap<FileName, Uses>,
    pinned: VersionSet,
}

impl Census {
    pub fn new(pinned: VersionSet) -> Self {
        Self { files: BTreeMap::new(), pinned }
    }

    /// Takes in an entry that a walk has found. If it is needed, returns the strongest reason.
    pub fn count(
        &mut self,
        item: &Item<'_>,
        kept: &Kept,
        table: TableId,
        entry: &Entry,
        until: Version,
    ) -> Option<Holder> {
        if !item.is_needed {
            return None;
        }
        let has = |versions: &VersionSet| versions.meets(entry.from, until);
        let reasons = [
            (Holder::Retention, has(kept.by_rule.of(table))),
            (Holder::Cursor, has(kept.by_cursors.of(table))),
            (Holder::Reader, has(&self.pinned)),
            (Holder::Fork, has(kept.by_forks.of(table))),
            (Holder::Tag, has(kept.by_tags.of(table))),
            (
                if kept.on_branches.contains(&table) { Holder::Branch } else { Holder::Main },
                until == Version::LIVE,
            ),
        ];
        let holders = reasons.into_iter().filter(|(_, holds)| *holds).map(|(holder, _)| holder);
        // With no reason, it is only waiting for a vacuum.
        let strongest = holders.clone().next_back().unwrap_or(Holder::Retention);
        let uses = self.files.entry(file_of(entry.body.location())).or_default();
        uses.holders.extend(holders.chain([strongest]));
        uses.tables.insert(table);
        uses.until = uses.until.max(until);
        Some(strongest)
    }
}
