//! The last thing that the size cap gives up: rows of tables that have an expiry, in the order written.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bergy_format::TableId;
use bergy_format::record::Location;

use super::Urgency;
use super::survey::Survey;
use crate::call::CallContext;
use crate::commit::{Committer, Proposal};
use crate::disk::Lock;
use crate::maintenance::bounds::disk_bytes;
use crate::maintenance::census::Holder;
use crate::maintenance::expiry::{deletion, expiring_tables};
use crate::piece::Levels;
use crate::read::{Hold, Part, Parts, PinnedVersion};
use crate::{ErrorKind, Result};

/// One payload, as each of the tables that share it has it. Its bytes go only if all of them let go.
type Shared = Vec<(TableId, Arc<Part>)>;

/// Deletes whole pieces, so far as nothing else could bring the store down to its target. Says whether it did.
///
/// `alone` is the maintenance lock. It stands in for each table's turn, which the writer that needs the room may have.
pub(super) fn evict(
    committer: &Committer,
    alone: &Arc<Lock>,
    levels: Levels,
    urgency: Urgency,
) -> Result<bool> {
    let survey = Survey::take(&committer.versions)?;
    let mut bases = BTreeMap::new();
    for table in expiring_tables(&committer.versions)? {
        bases.extend(committer.versions.pin_table(table, Hold::Base)?.map(|base| (table, base)));
    }
    let chosen = choose(&survey, oldest_first(&bases, &survey)?, levels, urgency);
    for (table, rows) in &chosen {
        let base = &bases[table];
        let message = "rows given up to stay under max-size";
        let proposal = deletion(
            base.clone(),
            &CallContext::default(),
            *table,
            base.state(*table)?,
            rows.clone(),
            message,
        );
        match committer.commit(Proposal { turns: vec![alone.clone()], ..proposal }) {
            // The rows have changed, or their branch has ended. The next round chooses again.
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {}
            result => drop(result?),
        }
    }
    Ok(!chosen.is_empty())
}

/// The pieces that may be given up.
fn oldest_first(bases: &BTreeMap<TableId, Arc<PinnedVersion>>, survey: &Survey) -> Result<Vec<Shared>> {
    let expiring = BTreeSet::from_iter(bases.keys().copied());
    let mut payloads: HashMap<Location, Shared> = HashMap::new();
    for (table, base) in bases {
        for part in base.state(*table)?.parts.iter() {
            if let Some(location) = part.piece.location().filter(|at| survey.could_free(*at, &expiring)) {
                payloads.entry(location).or_default().push((*table, part.clone()));
            }
        }
    }
    let mut pieces = Vec::from_iter(payloads.into_values());
    pieces.sort_by_key(|shared| {
        let (table, part) = &shared[0];
        (part.piece.info.written, part.piece.id_bounds(), *table)
    });
    Ok(pieces)
}

fn choose(
    survey: &Survey,
    pieces: Vec<Shared>,
    levels: Levels,
    urgency: Urgency,
) -> BTreeMap<TableId, Parts> {
    // Rows are not given up for what goes before them, nor for what will go by itself, nor for a write that may fail.
    let passing = [Holder::Retention, Holder::Cursor, Holder::Reader];
    let held: u64 =
        passing.iter().map(|holder| survey.held_by(*holder) + survey.records_held_by(*holder)).sum();
    let unnamed = survey.space.payloads.iter().filter(|(name, _)| !survey.census.files.contains_key(name));
    let mut charged = survey.space.charged().saturating_sub(held + unnamed.map(|(_, len)| len).sum::<u64>());
    let mut live = survey.live_bytes(|_| true);

    let newest = pieces.len().saturating_sub(1);
    let mut chosen: BTreeMap<TableId, Parts> = BTreeMap::new();
    for (at, shared) in pieces.into_iter().enumerate() {
        let bytes = disk_bytes(&shared[0].1);
        live = live.saturating_sub(bytes);
        let enough = match urgency {
            // The newest rows go only for a write that has no other way in.
            Urgency::Ahead if at == newest => u64::MAX,
            Urgency::Write(_) if at == newest => levels.urgent(),
            // Rows may fill half of the cap, even if the store then has to make room more often.
            _ if live < levels.size / 2 => levels.alarm(),
            _ => levels.target(),
        };
        if charged <= enough {
            break;
        }
        charged = charged.saturating_sub(bytes);
        shared.into_iter().for_each(|(table, part)| chosen.entry(table).or_default().insert(part));
    }
    chosen
}
