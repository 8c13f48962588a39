//! Which states of a table a change feed compares. Each state names the user commit before its own, so the commits
//! of a range are found by following that chain backwards.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use bergy_format::record::{Cursor, Expired, TableRecord};
use bergy_format::{DefinitionId, TableId, Version};

use super::expired_error;
use crate::Result;
use crate::catalog::Reader;

/// The states that follow a feed's start.
#[derive(Default)]
pub(crate) struct FeedRange {
    /// A retained version for each state, newest first.
    pub steps: Vec<Version>,
    pub definitions: BTreeSet<DefinitionId>,
}

/// What a feed does about a commit that has expired.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gaps {
    Refuse,
    /// Its net change shows with the next state that is retained.
    Fold,
}

/// The user commit before the last of the record that was read at `version`. It is always earlier than both, so a damaged
/// chain still ends.
fn previous_write(record: &TableRecord, version: Version) -> Version {
    record.previous_write.min(Version(record.last_write.min(version).0.saturating_sub(1)))
}

impl FeedRange {
    /// Both ends must be retained, and the table must exist at `end`.
    pub fn find(
        reader: Reader<'_>,
        table: TableId,
        start: Version,
        end: Version,
        gaps: Gaps,
    ) -> Result<Self> {
        let expired = reader.expired_for(table)?;
        let gap_at = |commit: Version| match expired.range_of(commit) {
            Some(_) if gaps == Gaps::Refuse => {
                Err(expired_error(format!("the range includes version {commit}, which")))
            }
            gap => Ok(gap),
        };
        let mut range = Self::default();
        let mut retained = end;
        loop {
            let (record, _) = reader.table_record(table, retained)?;
            if record.last_write <= start {
                return Ok(range);
            }
            range.definitions.insert(record.definition);
            // Only maintenance lies between the commit and `retained`, so either has the commit's rows.
            range.steps.push(if gap_at(record.last_write)?.is_some() { retained } else { record.last_write });

            let previous = previous_write(&record, retained);
            if previous <= start {
                return Ok(range);
            }
            retained = previous;
            if let Some((first, _)) = gap_at(previous)? {
                retained = Version(first.0.saturating_sub(1));
                if retained <= start || !has_table_at(reader, table, retained)? {
                    return Ok(range);
                }
            }
        }
    }
}

fn has_table_at(reader: Reader<'_>, table: TableId, version: Version) -> Result<bool> {
    Ok(reader.table_names(reader.version(version)?.directory)?.iter().any(|(named, _)| *named == table))
}

/// Where the chain of a table's commits ends, when it is followed from the newest back to some version.
struct ChainEnd {
    /// The earliest commit after that version that the chain reached, and that is retained.
    oldest_retained: Option<Version>,
    /// The commit before that one. It is at or before the version, or else it has expired.
    next: Version,
}

fn follow_chain(reader: Reader<'_>, table: TableId, expired: &Expired, back_to: Version) -> Result<ChainEnd> {
    let mut end = ChainEnd { oldest_retained: None, next: reader.newest_table_record(table)?.last_write };
    while end.next > back_to && !expired.contains(end.next) {
        let (record, _) = reader.table_record(table, end.next)?;
        end = ChainEnd { oldest_retained: Some(end.next), next: previous_write(&record, end.next) };
    }
    Ok(end)
}

/// The record of a cursor that comes to `version`, from `old` unless it is new.
///
/// A cursor holds only the versions that changed its table, so the one that it advances to may have expired.
pub(crate) fn cursor_at(
    reader: Reader<'_>,
    table: TableId,
    old: Option<Cursor>,
    version: Version,
) -> Result<Cursor> {
    let expired = reader.expired_for(table)?;
    if !expired.contains(version) {
        return Ok(Cursor { version, anchor: version });
    }
    let last_write = follow_chain(reader, table, &expired, version)?.next;
    let anchor = last_write.max(old.map_or(Version(0), |old| old.anchor));
    Ok(Cursor { version, anchor: anchor.min(version) })
}

/// How a cursor's next read begins.
pub(crate) enum Resumption {
    /// At this retained version, in which the table has the rows that it had at the cursor.
    At(Version),
    /// The changes of these versions are gone. Those after them are whole.
    Missed(RangeInclusive<Version>),
}

pub(crate) fn resume(reader: Reader<'_>, table: TableId, cursor: Cursor) -> Result<Resumption> {
    let expired = reader.expired_for(table)?;
    let first_retained = |from: Version| expired.range_of(from).map_or(from, |(_, last)| Version(last.0 + 1));
    let missed_up_to = |last| Resumption::Missed(Version(cursor.version.0 + 1)..=last);
    let chain = follow_chain(reader, table, &expired, cursor.version)?;
    if chain.next > cursor.version {
        return Ok(missed_up_to(first_retained(chain.next)));
    }
    let start = first_retained(cursor.anchor);
    // A commit's changes are found by comparing it with the state before it.
    Ok(match chain.oldest_retained {
        Some(commit) if commit <= start => missed_up_to(start),
        _ => Resumption::At(start),
    })
}
