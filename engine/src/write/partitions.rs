//! Sorting rows into the partitions of a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use bergy_format::{Cell, Column, Partition, PartitionField, limits};

use crate::definition::partition_text;
use crate::expr::row_text;
use crate::piece::Files;
use crate::read::{Chunks, Part, Parts, ScanLimits};
use crate::schema::TableSchema;
use crate::{Error, Result};

/// The rows of each partition, in their order.
pub(super) fn split_batch(schema: &TableSchema, batch: RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
    if schema.definition.spec.fields.is_empty() {
        return Ok(vec![(Partition::new(), batch)]);
    }
    let gather = |(partition, rows): (Partition, Vec<u32>)| match rows.len() == batch.num_rows() {
        true => Ok((partition, batch.clone())),
        false => Ok((partition, take_record_batch(&batch, &UInt32Array::from(rows))?)),
    };
    rows_by_partition(schema, &batch)?.into_iter().map(gather).collect()
}

/// The rows of each partition. It reads the mixed pieces, and no others.
pub(crate) fn split_parts<'a>(
    files: &Arc<Files>,
    parts: impl IntoIterator<Item = &'a Arc<Part>>,
) -> Result<BTreeMap<(u32, Partition), Parts>> {
    let mut split: BTreeMap<_, Parts> = BTreeMap::new();
    for part in parts {
        let piece = &part.piece;
        let schema = piece.schema.unmixed();
        let spec = schema.definition.spec.id;
        if !piece.schema.is_mixed() {
            split.entry((spec, piece.info.partition.clone())).or_default().insert(part.clone());
            continue;
        }
        let only = Parts::from_iter([part.clone()]);
        for chunk in Chunks::all(files, &only, schema.columns().to_vec(), ScanLimits::full(files)) {
            let chunk = chunk?;
            let positions: Vec<u32> = chunk.positions().collect();
            for (partition, rows) in rows_by_partition(&schema, &chunk.batch(&schema.arrow)?)? {
                let rows = rows.into_iter().map(|row| positions[row as usize]).collect();
                split.entry((spec, partition)).or_default().add(files, Part::only(piece, rows))?;
            }
        }
    }
    Ok(split)
}

fn rows_by_partition(schema: &TableSchema, batch: &RecordBatch) -> Result<Vec<(Partition, Vec<u32>)>> {
    let fields = &schema.definition.spec.fields;
    let sources = schema.positions(fields.iter().map(|field| field.source))?;
    let columns = sources.iter().map(|at| Ok(Column::of(batch.column(*at))?)).collect::<Result<Vec<_>>>()?;
    let fits = |value: &Cell<'_>| !matches!(value, Cell::Bytes(bytes) if bytes.len() > limits::TEXT_BYTES);

    let mut groups: BTreeMap<Vec<Option<Cell<'_>>>, Vec<u32>> = BTreeMap::new();
    let mut key = Vec::new();
    for row in 0..batch.num_rows() {
        key.clear();
        for ((field, column), at) in fields.iter().zip(&columns).zip(&sources) {
            let transform = |cell| {
                let value = field.transform.apply(cell, &schema.columns()[*at].ty).filter(fits);
                value.ok_or_else(|| value_too_large(schema, field, *at, batch, row))
            };
            key.push(column.get(row).map(transform).transpose()?);
        }
        match groups.get_mut(&key) {
            Some(rows) => rows.push(row as u32),
            None => drop(groups.insert(key.clone(), vec![row as u32])),
        }
    }
    let owned = |key: Vec<Option<Cell<'_>>>| key.into_iter().map(|cell| cell.map(Cell::to_datum)).collect();
    Ok(groups.into_iter().map(|(key, rows)| (owned(key), rows)).collect())
}

/// `source` is the position of the column that `field` is computed from.
fn value_too_large(
    schema: &TableSchema,
    field: &PartitionField,
    source: usize,
    batch: &RecordBatch,
    row: usize,
) -> Error {
    let part = partition_text(schema, field);
    let text = row_text(schema.columns(), batch.columns(), row);
    Error::invalid(format!("the partition value {part} of the row with {text} is too large")).of_key(
        &schema.columns()[source..=source],
        &batch.columns()[source..=source],
        row,
    )
}
