//! What holds a store's space just now, and what giving something up would free.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bergy_format::record::Location;
use bergy_format::{TableId, Version};

use crate::Result;
use crate::catalog::{Content, walk};
use crate::disk::{FileName, file_of};
use crate::maintenance::census::{Census, Holder, pins, without};
use crate::maintenance::holds::Kept;
use crate::maintenance::retention::{Overrides, Sacrifice, retained};
use crate::piece::{Levels, Space};
use crate::read::Versions;

/// What an old entry counts against the cap, for each of its bytes. It stands for a state and a version too, and redb
/// leaves pages and files half empty.
const RECORD_WEIGHT: u64 = 16;
/// Old records are added up over so many versions.
const VERSIONS_PER_SUM: u64 = 32;

pub(super) struct Survey {
    pub space: Space,
    pub census: Census,
    /// The tables that have each live payload. Clones and branches share them.
    pub live: HashMap<Location, Vec<TableId>>,
    /// The tables that are not main's.
    pub on_branches: BTreeSet<TableId>,
    /// What old records count against the cap, by a version from which on none of them is needed.
    records: BTreeMap<(TableId, Holder, Version), u64>,
}

impl Survey {
    pub fn take(versions: &Versions) -> Result<Self> {
        let files = &versions.files;
        let space = files.meter.room.measure()?;
        let pinned = pins(files, versions.head()?.version)?;
        let (census, live, on_branches, records) = versions.catalog.read(|reader| {
            let newest = reader.head()?.version;
            let nothing = Sacrifice::default();
            let kept =
                Kept::new(reader, &retained(files, reader, Overrides::default(), &nothing)?, &nothing)?;
            let mut census = Census::new(pinned.clone());
            let mut live: HashMap<Location, Vec<TableId>> = HashMap::new();
            let mut records = BTreeMap::new();
            walk(reader, &without(&reader.expirations()?, &pinned), &mut |item| {
                let Content::Entry { table, until, entry } = item.content else { return Ok(()) };
                match census.count(&item, &kept, table, entry, until) {
                    Some(Holder::Main | Holder::Branch) => {
                        live.entry(entry.body.location()).or_default().push(table)
                    }
                    Some(holder) => {
                        let until = newest.min(Version(until.0.next_multiple_of(VERSIONS_PER_SUM)));
                        *records.entry((table, holder, until)).or_default() += RECORD_WEIGHT * item.bytes();
                    }
                    None => {}
                }
                Ok(())
            })?;
            Ok((census, live, kept.on_branches, records))
        })?;
        Ok(Self { space, census, live, on_branches, records })
    }

    /// What the live payloads of some tables take. One that they share counts once.
    pub fn live_bytes(&self, counts: impl Fn(&TableId) -> bool) -> u64 {
        let counted = self.live.iter().filter(|(_, tables)| tables.iter().any(&counts));
        counted.map(|(location, _)| location.bytes()).sum()
    }

    /// The bytes that the size cap could not free, if it gave up every row of the `expiring` tables.
    pub fn lasting_bytes(&self, expiring: &BTreeSet<TableId>) -> u64 {
        let live = self.live.keys().filter(|location| !self.could_free(**location, expiring));
        live.map(|location| location.bytes()).sum::<u64>()
            + self.held_by(Holder::Tag)
            + self.held_by(Holder::Fork)
    }

    fn len(&self, name: &FileName) -> u64 {
        self.space.payloads.get(name).copied().unwrap_or(0)
    }

    /// The bytes of the files for which this is the reason that is hardest to give up.
    pub fn held_by(&self, holder: Holder) -> u64 {
        let files = self.census.files.iter().filter(|(_, uses)| uses.holders.last() == Some(&holder));
        files.map(|(name, _)| self.len(name)).sum()
    }

    /// What old records that have this holder count against the cap.
    pub fn records_held_by(&self, holder: Holder) -> u64 {
        self.records.iter().filter(|((_, own, _), _)| *own == holder).map(|(_, bytes)| bytes).sum()
    }

    /// Whether deleting a live payload from the `expiring` tables could free its bytes.
    pub fn could_free(&self, location: Location, expiring: &BTreeSet<TableId>) -> bool {
        self.census.files.get(&file_of(location)).is_some_and(|uses| !uses.is_held_by_name())
            && self
                .live
                .get(&location)
                .is_some_and(|tables| tables.iter().all(|table| expiring.contains(table)))
    }

    /// The oldest versions that free `bytes`, or as much as they can, among what `holder` and weaker reasons hold.
    /// There is none if that would free nothing.
    pub fn sacrifice(&self, holder: Holder, bytes: u64, levels: Levels) -> Option<Sacrifice> {
        let mut gains: Vec<(Version, u64, BTreeSet<TableId>)> = Vec::new();
        for (name, uses) in self.census.files.iter().filter(|(_, uses)| uses.holders.last() <= Some(&holder))
        {
            gains.push((uses.until, self.len(name), uses.tables.clone()));
        }
        // A few records free nothing, since the catalog shrinks in large steps.
        let records = || self.records.iter().filter(|((_, own, _), _)| *own <= holder);
        if records().map(|(_, bytes)| bytes).sum::<u64>() > levels.size / 32 {
            gains.extend(
                records().map(|((table, _, until), bytes)| (*until, *bytes, BTreeSet::from([*table]))),
            );
        }
        gains.sort_unstable_by_key(|(until, ..)| *until);

        let mut sacrifice = Sacrifice { includes_cursors: holder == Holder::Cursor, ..Sacrifice::default() };
        let mut freed = 0;
        for (until, gain, tables) in gains {
            if freed >= bytes {
                break;
            }
            freed += gain;
            sacrifice.floor = until;
            sacrifice.tables.extend(tables);
        }
        (freed > 0).then_some(sacrifice)
    }
}
