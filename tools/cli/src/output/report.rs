//! Facts about a store, as rows that any output format can carry.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow_json::ReaderBuilder;
use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use serde_json::Value;

use super::Output;
use crate::failure::Result;

const BATCH_ROWS: usize = 1024;

pub const TEXT: DataType = DataType::Utf8;
pub const NUMBER: DataType = DataType::Int64;

/// The type of a column that holds [`microseconds`].
pub fn time() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn microseconds(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_micros() as i64,
        Err(before) => -(before.duration().as_micros() as i64),
    }
}

pub fn fields(columns: &[(&str, DataType)]) -> Fields {
    columns.iter().map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect()
}

impl Output {
    /// Streams `rows`, which are JSON objects with the keys of `columns`.
    pub fn report(
        &self,
        columns: &[(&str, DataType)],
        rows: impl IntoIterator<Item = Result<Value>>,
    ) -> Result {
        let schema = Arc::new(Schema::new(fields(columns)));
        let mut decoder = ReaderBuilder::new(schema.clone()).with_strict_mode(true).build_decoder()?;
        let mut rows = rows.into_iter().fuse();
        let mut next_batch = || -> Result<Option<RecordBatch>> {
            decoder.serialize(&rows.by_ref().take(BATCH_ROWS).collect::<Result<Vec<_>>>()?)?;
            Ok(decoder.flush()?)
        };
        self.write(schema, &mut std::iter::from_fn(|| next_batch().transpose()), "").map(drop)
    }
}
