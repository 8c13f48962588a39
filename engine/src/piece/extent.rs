//! Rows in the log: one Arrow IPC record batch message, then the key index if the table has a key.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::writer::{
    DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions, write_message,
};
use arrow_ipc::{MetadataVersion, root_as_message};
use bergy_format::{ColumnStats, FieldId, key_index};
use bytes::Bytes;
use parking_lot::Mutex;

use super::index::{index_bytes, index_entries};
use super::{Piece, Place, Summary};
use crate::{Error, Result};

/// The continuation marker and the length that start a message.
const PREFIX_BYTES: usize = 8;

pub(crate) struct Rows {
    pub batch: RecordBatch,
    pub index: Bytes,
    /// Other indexes, by their columns, as filters have asked for them.
    pub built_indexes: Mutex<Vec<(Vec<FieldId>, Bytes)>>,
    pub group: (Range<u32>, u64),
}

/// A piece whose payload stays in memory until its commit.
pub(crate) fn encode_rows(batch: &RecordBatch, summary: Summary) -> Result<Piece> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let (mut dictionaries, mut context) = (DictionaryTracker::new(false), IpcWriteContext::default());
    let (_, message) =
        IpcDataGenerator::default().encode(batch, &mut dictionaries, &options, &mut context)?;
    let mut payload = Vec::with_capacity(message.ipc_message.len() + message.arrow_data.len() + 16);
    write_message(&mut payload, message, &options)?;
    let mut index = Vec::new();
    index_entries(&summary.schema, batch, 0, &mut index)?;
    payload.extend(index_bytes(&mut index).flatten());
    Ok(summary.piece(Place::Memory(payload.into()), |at| Some(ColumnStats::of(batch.column(at)))))
}

/// The number of rows in a frame's payload, for when no entry says it.
pub(crate) fn extent_rows(payload: &[u8]) -> Option<u32> {
    root_as_message(payload.get(PREFIX_BYTES..)?).ok()?.header_as_record_batch()?.length().try_into().ok()
}

impl Rows {
    pub(super) fn decode(payload: Bytes, piece: &Piece) -> Result<Self> {
        let malformed = || Error::invalid("a frame's rows are malformed");
        let rows = piece.info.rows;
        let index_len = if piece.schema.has_key() { rows as usize * key_index::ENTRY_BYTES } else { 0 };
        let body_end = payload.len().checked_sub(index_len).ok_or_else(malformed)?;
        let header_len = payload.get(4..).and_then(|rest| rest.first_chunk()).ok_or_else(malformed)?;
        let body_start = PREFIX_BYTES.saturating_add(u32::from_le_bytes(*header_len) as usize);
        let header =
            payload.get(PREFIX_BYTES..body_start).filter(|_| body_start <= body_end).ok_or_else(malformed)?;
        let message = root_as_message(header).ok().and_then(|message| message.header_as_record_batch());
        let batch = arrow_ipc::reader::read_record_batch(
            &Buffer::from(payload.slice(body_start..body_end)),
            message.ok_or_else(malformed)?,
            piece.schema.stored_arrow(piece.has_id_column()),
            &HashMap::new(),
            None,
            &MetadataVersion::V5,
        )?;
        if batch.num_rows() != rows as usize {
            return Err(malformed());
        }
        Ok(Self {
            batch,
            index: payload.slice(body_end..),
            built_indexes: Mutex::default(),
            group: (0..rows, piece.info.raw_bytes),
        })
    }
}
