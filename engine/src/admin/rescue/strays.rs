//! Making pieces of log frames and data files from what they say about themselves.

use std::collections::BTreeSet;
use std::sync::Arc;

use bergy_format::frame::{self, Content, Label};
use bergy_format::record::{Definition, Extent, Location, PieceInfo, RowIds};
use bergy_format::{DefinitionId, Field, FieldId, FileKey, TableId, Version, seal};

use bytes::Bytes;

use super::records::Records;
use crate::Result;
use crate::disk::{DATA, FileName, LOG, Mode, StoreDir};
use crate::log::payload_of;
use crate::piece::{Piece, Place, extent_rows, inspect};
use crate::schema::TableSchema;

pub(super) struct Stray {
    pub table: Option<TableId>,
    pub piece: Piece,
}

fn piece(schema: &Arc<TableSchema>, location: Location, rows: u32, row_ids: RowIds) -> Piece {
    let (partition, stats) = Default::default();
    let info = PieceInfo {
        definition: schema.id,
        rows,
        raw_bytes: 0,
        row_ids,
        sorted: false,
        partition,
        stats,
        written: None,
    };
    Piece {
        id: Default::default(),
        info,
        schema: schema.clone(),
        place: Place::Stored(location),
        indexes: Vec::new(),
    }
}

/// Every frame of rows whose columns are known. The labels among the frames are added to `records`.
pub(super) fn frames(
    dir: &StoreDir,
    names: &BTreeSet<FileName>,
    records: &mut Records,
    problems: &mut Vec<String>,
) -> Vec<Stray> {
    let mut found = Vec::new();
    for &(_, segment) in names.iter().filter(|(folder, _)| *folder == LOG) {
        problems.extend(scan_segment(dir, segment, records, &mut found).err().map(|error| error.problem()));
    }
    let mut unknown = 0;
    let stray = |(table, definition, extent, rows): Found| {
        let schema = records.tables.get(&table).and_then(|table| table.schemas.get(&definition));
        unknown += if schema.is_none() { u64::from(rows) } else { 0 };
        Some(Stray {
            table: Some(table),
            piece: piece(schema?, Location::Log(extent), rows, RowIds::From(0)),
        })
    };
    let strays = found.into_iter().filter_map(stray).collect();
    if unknown > 0 {
        problems.push(format!("{unknown} rows in the log cannot be read, since their columns are not known"));
    }
    strays
}

type Found = (TableId, DefinitionId, Extent, u32);

fn scan_segment(
    dir: &StoreDir,
    segment: FileKey,
    records: &mut Records,
    found: &mut Vec<Found>,
) -> Result<()> {
    let file = dir.open(dir.path((LOG, segment)), Mode::Read)?;
    let bytes = Bytes::from(file.read(0, file.len()? as usize)?);
    let mut offset = 0;
    while let Some(rest) = bytes.get(offset..) {
        // After damage, the next frame may start at any boundary.
        let Ok(frame) = frame::read(rest) else {
            offset += frame::ALIGNMENT;
            continue;
        };
        let table = frame.header.table;
        let payload = &payload_of(&frame, &bytes.slice(offset..)).unwrap_or_default();
        let extent =
            Extent { segment, offset: offset as u64, len: frame.len as u32, checksum: frame.checksum };
        match frame.header.content {
            Content::Rows(definition) => {
                found.extend(extent_rows(payload).map(|rows| (table, definition, extent, rows)))
            }
            Content::Label(id) => {
                if let Ok(Label { name, definition }) = seal::open(&[], payload) {
                    let table = records.table(table);
                    table.schemas.entry(id).or_insert_with(|| TableSchema::new(id, definition));
                    // Any commit's record knows the name better, and so does a later label.
                    table.name =
                        table.name.take().filter(|(version, _)| version.0 > 0).or(Some((Version(0), name)));
                }
            }
            Content::Bitmap(_) | Content::Edit => {}
        }
        offset += frame.len;
    }
    Ok(())
}

/// The data files that no record names. One belongs to a table if no other table has had the same columns.
pub(super) fn data_files(
    dir: &StoreDir,
    names: &BTreeSet<FileName>,
    records: &Records,
    problems: &mut Vec<String>,
) -> Vec<Stray> {
    let stray = |key: FileKey| {
        let Some((file, rows, mut columns)) = inspect(dir, key)? else { return Ok(None) };
        let row_ids = columns
            .pop_if(|last| last.id == FieldId::ROW_ID)
            .map_or(RowIds::From(0), |_| RowIds::Column(0, 0));
        let outline = |field: &Field| {
            (field.id, field.name.clone(), field.required, field.ty.to_string().replace("uuid", "fixed(16)"))
        };
        let is_same =
            |schema: &&Arc<TableSchema>| schema.columns().iter().map(outline).eq(columns.iter().map(outline));
        let owners: Vec<_> = records
            .tables
            .iter()
            .filter_map(|(id, table)| Some((*id, table.schemas.values().find(is_same)?)))
            .collect();
        let (table, columns) = match owners[..] {
            [(id, schema)] => (Some(id), schema.columns().to_vec()),
            _ => (None, columns),
        };
        let schema = TableSchema::new(DefinitionId(0), Definition { columns, ..Definition::default() });
        Result::Ok(Some(Stray { table, piece: piece(&schema, Location::File(file), rows, row_ids) }))
    };
    let unnamed = names.iter().filter(|(folder, key)| *folder == DATA && !records.names_file(*key));
    unnamed
        .filter_map(|(_, key)| stray(*key).inspect_err(|error| problems.push(error.problem())).ok()?)
        .collect()
}
