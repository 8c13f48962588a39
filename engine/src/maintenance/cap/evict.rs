//! The last thing that the size cap gives up: rows of tables that have an expiry, in the order written.

use std::collections::BTreeMap;
use std::sync::Arc;

use bergy_format::TableId;

use super::Urgency;
use super::survey::Survey;
use crate::call::CallContext;
use crate::commit::{Committer, Proposal};
use crate::disk::{DATA, Lock};
use crate::maintenance::census::Holder;
use crate::maintenance::expiry::deletion;
use crate::piece::Levels;
use crate::read::{Hold, Part, Parts, PinnedVersion};
use crate::{ErrorKind, Result};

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
    let base = committer.versions.pin(None, Hold::Base)?;
    let chosen = choose(&survey, oldest_first(&base, &survey)?, levels, urgency);
    for (table, rows) in &chosen {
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
            // The next round chooses again.
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            result => drop(result?),
        }
    }
    Ok(!chosen.is_empty())
}

/// The pieces that may be given up.
fn oldest_first(base: &PinnedVersion, survey: &Survey) -> Result<Vec<(TableId, Arc<Part>)>> {
    let mut pieces = Vec::new();
    for (table, properties) in base.versions.catalog.read(|reader| reader.all_properties())? {
        if properties.expiry.is_some() && base.name_of(table).is_some() {
            let parts = base.state(table)?.parts;
            let useful =
                parts.iter().filter(|part| part.piece.location().is_some_and(|at| survey.could_free(at)));
            pieces.extend(useful.map(|part| (table, part.clone())));
        }
    }
    pieces.sort_by_key(|(_, part)| (part.piece.info.written, part.piece.id_bounds()));
    Ok(pieces)
}

fn choose(
    survey: &Survey,
    pieces: Vec<(TableId, Arc<Part>)>,
    levels: Levels,
    urgency: Urgency,
) -> BTreeMap<TableId, Parts> {
    // Rows are not given up for what goes before them, nor for what will go by itself, nor for a write that may fail.
    let passing = [Holder::Retention, Holder::Cursor, Holder::Reader];
    let held: u64 =
        passing.iter().map(|holder| survey.held_by(*holder) + survey.records_held_by(*holder)).sum();
    let staged = survey
        .space
        .payloads
        .iter()
        .filter(|(name, _)| name.0 == DATA && !survey.census.files.contains_key(name));
    let mut charged = survey.space.charged().saturating_sub(held + staged.map(|(_, len)| len).sum::<u64>());
    let mut live = survey.live;

    let newest = pieces.len().saturating_sub(1);
    let mut chosen: BTreeMap<TableId, Parts> = BTreeMap::new();
    for (at, (table, part)) in pieces.into_iter().enumerate() {
        live = live.saturating_sub(part.piece.bytes());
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
        charged = charged.saturating_sub(part.piece.bytes());
        chosen.entry(table).or_default().insert(part);
    }
    chosen
}
