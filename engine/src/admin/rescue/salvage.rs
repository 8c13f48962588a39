//! Deciding what the tables were, from the records and payloads that survive.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bergy_format::record::{EntryBody, Location, Operation};
use bergy_format::{FieldId, TableId, Version};

use super::copy::{Remains, Remnant, shortened};
use super::records::{Records, TableRecords};
use super::strays::{self, Stray};
use crate::Result;
use crate::catalog::salvage;
use crate::disk::{FileName, file_of};
use crate::piece::{Files, Piece, Place};
use crate::schema::TableSchema;

const INEXACT: &str = "its list of pieces is damaged. Rows may be missing, deleted rows and the old values of \
    updated rows may be back, and it has no primary key, unique index or check now";
const UNLISTED: &str = "these rows lie in files that the catalog does not account for. Some may have been deleted, \
    updated since or never committed, some may be there more than once, and others may be missing";

pub(super) fn tables(files: &Files, problems: &mut Vec<String>) -> Result<Vec<Remains>> {
    let mut records = Records::default();
    problems.extend(salvage(&files.dir, |finding| records.add(finding)).err().map(|error| error.problem()));
    problems.push(match records.version() {
        Version(0) => "no commit could be read from the catalog".to_owned(),
        version => {
            format!("the catalog was pieced together up to version {version}. A later commit may be missing")
        }
    });
    let names: BTreeSet<FileName> = files.dir.payload_files()?.into_iter().collect();
    let frames = strays::frames(&files.dir, &names, &mut records, problems);

    let (mut tables, mut settled) = (Vec::new(), BTreeSet::new());
    let directory = records.directory();
    for (&id, table) in &records.tables {
        let is_dropped = match &directory {
            Some(directory) => !directory.contains(&id),
            None => table.state.as_ref().is_some_and(|state| state.operation == Operation::Drop),
        };
        let remains = (!is_dropped).then(|| remains(records.name(id), table, &names, problems)).flatten();
        if is_dropped || remains.as_ref().is_some_and(|remains| remains.doubt.is_none()) {
            settled.insert(id);
        }
        tables.extend(remains);
    }
    match &directory {
        Some(directory) => problems.extend(
            directory.iter().filter(|id| !records.tables.contains_key(id)).map(|id| lost(&records.name(*id))),
        ),
        None => {
            problems.push("the list of tables is lost. A table may be missing, dropped or renamed".to_owned())
        }
    }

    // A segment also holds frames that a vacuum has forgotten, which a table that adds up does not need.
    let is_wanted = |stray: &Stray| match stray.piece.location() {
        Some(Location::Log(extent)) if !records.names_frame(&extent) => {
            !stray.table.is_some_and(|id| settled.contains(&id)) || records.ends_before(&extent)
        }
        _ => false,
    };
    let mut found: Vec<Stray> = frames.into_iter().filter(is_wanted).collect();
    found.extend(strays::data_files(&files.dir, &names, &records, problems));
    tables.extend(unlisted(found, &records));
    Ok(tables)
}

/// A piece of updated rows has a hidden column, which is none of its table's.
fn without_origins(schema: &Arc<TableSchema>) -> Arc<TableSchema> {
    let mut definition = schema.definition.clone();
    definition.columns.retain(|field| field.id != FieldId::ORIGIN);
    TableSchema::new(schema.id.stored(), definition)
}

fn lost(name: &str) -> String {
    format!("table {name:?} is lost, but for any rows in a table of unlisted ones")
}

fn remains(
    name: String,
    table: &TableRecords,
    names: &BTreeSet<FileName>,
    problems: &mut Vec<String>,
) -> Option<Remains> {
    let (entries, mut exact) = table.entries(|location| names.contains(&file_of(location)));
    let current = table.state.as_ref().and_then(|state| table.schemas.get(&state.definition));
    let Some(schema) =
        current.or(table.newest_schema()).filter(|_| table.state.is_some() || !entries.is_empty())
    else {
        problems.push(lost(&name));
        return None;
    };
    if current.is_none() {
        problems
            .push(format!("table {name:?}: its newest columns are not known, and it may have older ones"));
    }
    let mut remnants = BTreeMap::new();
    for (id, body) in entries {
        match body {
            EntryBody::Piece(location, info) => match table.schemas.get(&info.definition) {
                Some(schema) => {
                    let piece = Piece {
                        id,
                        info: info.clone(),
                        schema: schema.clone(),
                        place: Place::Stored(*location),
                        indexes: Vec::new(),
                    };
                    remnants.insert(id, Remnant { piece: Arc::new(piece), bitmaps: Vec::new() });
                }
                None => exact = false,
            },
            // The copy gets new ones.
            EntryBody::Index(_) => {}
            EntryBody::Bitmap(bitmap) => {
                remnants.get_mut(&bitmap.piece).into_iter().for_each(|r| r.bitmaps.push(*bitmap))
            }
        }
    }
    let (remnants, doubt) = (remnants.into_values().collect(), (!exact).then_some(INEXACT));
    Some(Remains { name, schema: without_origins(schema), state: table.state.clone(), remnants, doubt })
}

/// A table for the strays of each known table, and one for each other set of columns.
fn unlisted(strays: Vec<Stray>, records: &Records) -> Vec<Remains> {
    let mut tables: Vec<(Option<TableId>, Remains)> = Vec::new();
    for Stray { table, piece } in strays {
        let own = without_origins(&piece.schema);
        let fits = |(id, remains): &(Option<TableId>, Remains)| {
            *id == table && (table.is_some() || remains.schema.columns() == own.columns())
        };
        let at = tables.iter().position(fits).unwrap_or_else(|| {
            let name =
                format!("{}_unlisted", shortened(&table.map_or("table".to_owned(), |id| records.name(id))));
            let newest = table.and_then(|id| records.tables.get(&id)?.newest_schema());
            let schema = newest.map_or(own, without_origins);
            tables.push((
                table,
                Remains { name, schema, state: None, remnants: Vec::new(), doubt: Some(UNLISTED) },
            ));
            tables.len() - 1
        });
        tables[at].1.remnants.push(Remnant { piece: Arc::new(piece), bitmaps: Vec::new() });
    }
    tables.into_iter().map(|(_, remains)| remains).collect()
}
