//! Row expiry: a delete that the store commits by itself.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use bergy_format::TableId;
use bergy_format::record::Operation;

use super::timeline::Timeline;
use crate::call::CallContext;
use crate::commit::{Actions, Assume, Committer, Proposal, TableProposal};
use crate::disk::Lock;
use crate::expr::Predicate;
use crate::piece::Files;
use crate::read::{Hold, Parts, PinnedVersion, TableState, Versions, find, plan};
use crate::{Error, ErrorKind, Result};

/// Rows go once one is late by this share of the age, and the store looks as often. So they lag by at most a tenth.
pub(super) const CHECKS_IN_AGE: u64 = 20;
const MOST_TRIES: u32 = 8;

/// The tables of any line that have an expiry. Some may have been dropped.
pub(super) fn expiring_tables(versions: &Versions) -> Result<BTreeSet<TableId>> {
    let properties = versions.catalog.read(|reader| reader.all_properties())?;
    Ok(properties.into_iter().filter(|(_, own)| own.expiry.is_some()).map(|(table, _)| table).collect())
}

/// Expires the rows of every table. One table's failure does not stop the others.
pub(crate) fn expire_all(committer: &Committer, call: &CallContext) -> Result<()> {
    let tables = expiring_tables(&committer.versions)?;
    let results: Vec<_> = tables.into_iter().map(|table| expire(committer, call, table)).collect();
    results.into_iter().collect()
}

pub(super) fn expire(committer: &Committer, call: &CallContext, table: TableId) -> Result<()> {
    let mut turn = None;
    for _ in 1..MOST_TRIES {
        match try_to_expire(committer, call, table, turn.as_slice()) {
            // A writer keeps changing the old rows.
            Err(error) if error.kind() == ErrorKind::Conflict && turn.is_none() => {
                turn = Some(committer.take_turn(call, table)?);
            }
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            // Its branch has just ended.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            result => return result,
        }
    }
    try_to_expire(committer, call, table, turn.as_slice())
}

fn try_to_expire(
    committer: &Committer,
    call: &CallContext,
    table: TableId,
    turns: &[Arc<Lock>],
) -> Result<()> {
    let Some(base) = committer.versions.pin_table(table, Hold::Base)? else { return Ok(()) };
    let Some(timeline) = timeline_in_force(&base, table)? else { return Ok(()) };
    let state = base.state(table)?;
    let mut search = Search { files: &base.files, call, parts: &state.parts, damage: None };
    let rows = search.expired_rows(&timeline)?;
    let damage = search.damage;
    if !rows.is_empty() {
        let proposal = deletion(base, call, table, state, rows, "rows expired");
        committer.commit(Proposal { turns: turns.to_vec(), ..proposal })?;
    }
    damage.map_or(Ok(()), Err)
}

/// Absent if the table's rows do not expire, or not just now.
fn timeline_in_force(base: &PinnedVersion, table: TableId) -> Result<Option<Timeline>> {
    let (head, properties) =
        base.versions.catalog.read(|reader| Ok((reader.head()?, reader.properties(table)?)))?;
    let Some(expiry) = properties.expiry.filter(|_| base.name_of(table).is_some()) else { return Ok(None) };
    // A leap counts only once a commit has seen it, since that is what begins the wait.
    let now = base.files.dir.now();
    let has_leapt = now.saturating_sub(head.clock.wall) > i64::try_from(expiry.age).unwrap_or(i64::MAX);
    let clock = if has_leapt { head.clock } else { head.clock.observing(now) };
    if properties.expiry_waits_until.is_some_and(|end| clock.steady < end) {
        return Ok(None);
    }
    Ok(Timeline::new(&base.table(table)?.1, expiry, clock.wall))
}

/// A delete of the store's own. It is dropped if the rows, or the rule that chose them, have changed meanwhile.
pub(super) fn deletion(
    base: Arc<PinnedVersion>,
    call: &CallContext,
    table: TableId,
    state: TableState,
    rows: Parts,
    message: &str,
) -> Proposal {
    let table = TableProposal {
        id: table,
        name: base.name_of(table).cloned().unwrap_or_default(),
        is_new: false,
        seen: Some(state),
        assumes: vec![Assume::RowsPresent, Assume::SameSchema],
        actions: Actions { operation: Some(Operation::Delete), remove: rows, ..Actions::default() },
    };
    Proposal::of_table(base, CallContext { message: Some(message.to_owned()), ..call.unlabelled() }, table)
}

/// A look at a table's times that leaves out damaged pieces.
struct Search<'a> {
    files: &'a Arc<Files>,
    call: &'a CallContext,
    parts: &'a Parts,
    /// The first that it met.
    damage: Option<Error>,
}

impl Search<'_> {
    /// Nothing, until some row is late enough to be worth a commit.
    fn expired_rows(&mut self, timeline: &Timeline) -> Result<Parts> {
        let Some(present) = self.present(timeline)? else { return Ok(Parts::default()) };
        let cutoff = present - timeline.age;
        let late = timeline.before(cutoff - timeline.age / i128::from(CHECKS_IN_AGE))?;
        match late.zip(timeline.before(cutoff)?) {
            Some((late, expired)) if !self.matching(&late)?.is_empty() => self.matching(&expired),
            _ => Ok(Parts::default()),
        }
    }

    /// The earlier of the clock and the table's newest time.
    fn present(&mut self, timeline: &Timeline) -> Result<Option<i128>> {
        let bound = |part| timeline.upper_bound(part).unwrap_or(i128::MAX);
        let mut parts: Vec<_> = self.parts.iter().map(|part| (bound(part), part)).collect();
        parts.sort_unstable_by_key(|(bound, _)| Reverse(*bound));
        let mut newest = None;
        for (bound, part) in parts {
            if newest >= Some(bound.min(timeline.clock)) {
                break;
            }
            newest = newest.max(self.unless_damaged(timeline.newest(self.files, part))?);
        }
        Ok(newest.map(|newest| newest.min(timeline.clock)))
    }

    fn matching(&mut self, filter: &Arc<Predicate>) -> Result<Parts> {
        let mut rows = Parts::default();
        for candidate in plan(std::slice::from_ref(self.parts), filter) {
            let found = find(self.files, self.call, &[Parts::from_iter([candidate.part])], filter);
            self.unless_damaged(found)?.iter().for_each(|part| rows.insert(part.clone()));
        }
        Ok(rows)
    }

    fn unless_damaged<T: Default>(&mut self, read: Result<T>) -> Result<T> {
        read.or_else(|error| {
            if error.kind() != ErrorKind::Corrupt {
                return Err(error);
            }
            self.damage.get_or_insert(error);
            Ok(T::default())
        })
    }
}
