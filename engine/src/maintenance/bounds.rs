//! What keeps pieces apart that a merge would otherwise join.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::{EntryId, TableId};

use super::timeline::Timeline;
use crate::read::{Part, PinnedVersion, TableState};
use crate::{Error, Result};

/// The size cap gives up whole pieces, so a merge makes none that is more than this share of it.
const PIECES_IN_CAP: u64 = 32;

/// Pieces that cannot be read, each with the reason.
pub(super) type Damaged = BTreeMap<EntryId, Error>;

/// What a piece takes with its indexes, which can be larger than rows that compress well.
pub(super) fn disk_bytes(part: &Part) -> u64 {
    part.piece.bytes() + part.piece.index_bytes()
}

#[derive(Default)]
pub(super) struct Bounds {
    /// These stay where they are, and no merge reaches across one.
    pub damaged: Damaged,
    /// Where rows expire, pieces stay narrow in time, so that they go whole.
    pub timeline: Option<Timeline>,
    /// What the inputs of one merge may take on the disk.
    pub piece_bytes: Option<u64>,
}

impl Bounds {
    pub fn of(base: &PinnedVersion, table: TableId, state: &TableState, damaged: &Damaged) -> Result<Self> {
        let (head, properties) =
            base.versions.catalog.read(|reader| Ok((reader.head()?, reader.properties(table)?)))?;
        let timeline =
            properties.expiry.and_then(|expiry| Timeline::new(&state.schema, expiry, head.clock.wall));
        Ok(Self {
            damaged: damaged.clone(),
            timeline,
            piece_bytes: head.max_size.map(|cap| cap / PIECES_IN_CAP),
        })
    }

    pub fn is_damaged(&self, part: &Part) -> bool {
        self.damaged.contains_key(&part.piece.id)
    }

    /// Cuts a partition into the stretches within which pieces may be merged.
    pub fn stretches<'a>(&self, parts: impl Iterator<Item = &'a Arc<Part>>) -> Vec<Vec<Arc<Part>>> {
        let mut stretches = Vec::new();
        let mut current = Vec::new();
        // Only a later period than any so far begins a stretch, so rows that come out of order are still merged.
        let mut latest = None;
        for part in parts {
            let period = self.timeline.as_ref().and_then(|timeline| timeline.period(part));
            if period > latest || self.is_damaged(part) {
                stretches.push(std::mem::take(&mut current));
                latest = latest.max(period);
            }
            if !self.is_damaged(part) {
                current.push(part.clone());
            }
        }
        stretches.push(current);
        stretches.retain(|stretch| !stretch.is_empty());
        stretches
    }

    pub fn allows_bytes(&self, bytes: u64) -> bool {
        self.piece_bytes.is_none_or(|most| bytes <= most)
    }

    /// Cuts neighbours into runs that each stay within the bytes of one merge, or are a single piece.
    pub fn runs<'a>(&self, parts: &'a [Arc<Part>]) -> Vec<&'a [Arc<Part>]> {
        let mut runs = Vec::new();
        let mut start = 0;
        let mut bytes = 0;
        for (at, part) in parts.iter().enumerate() {
            bytes += disk_bytes(part);
            if at > start && !self.allows_bytes(bytes) {
                runs.push(&parts[start..at]);
                start = at;
                bytes = disk_bytes(part);
            }
        }
        runs.extend(Some(&parts[start..]).filter(|run| !run.is_empty()));
        runs
    }
}
