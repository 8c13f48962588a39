//! The rows of a write.

use std::ffi::c_char;

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_schema::{Schema, SchemaRef};
use bergy::{Input, Result};

use crate::error::invalid;
use crate::json;
use crate::pointers::{optional_text, required};

/// The rows of a write. Set one field, and leave the other NULL.
#[repr(C)]
pub struct Rows {
    /// An object for each row: in an array, or one after another.
    pub json: *const c_char,
    /// The call takes the stream over and releases it, even if it fails.
    pub arrow: *mut FFI_ArrowArrayStream,
}

pub enum Source<'a> {
    Json(&'a str),
    Arrow(RecordBatchStreamReader),
}

impl<'a> Source<'a> {
    /// Comes first in a call, so that no other failure leaves the stream unreleased.
    pub unsafe fn take(rows: Option<&'a Rows>) -> Result<Self> {
        let rows = required(rows, "rows")?;
        // SAFETY: the caller promises a stream, and finds it marked as released.
        let stream = (!rows.arrow.is_null()).then(|| unsafe { FFI_ArrowArrayStream::from_raw(rows.arrow) });
        match (unsafe { optional_text(rows.json, "rows.json") }?, stream) {
            (Some(text), None) => Ok(Self::Json(text)),
            (None, Some(stream)) => RecordBatchStreamReader::try_new(stream)
                .map(Self::Arrow)
                .map_err(|error| invalid(format!("the Arrow stream cannot be read: {error}"))),
            _ => Err(invalid("the rows must have exactly one of `json` and `arrow`")),
        }
    }

    /// JSON has no schema of its own.
    pub fn schema(&self) -> Option<SchemaRef> {
        match self {
            Self::Json(_) => None,
            Self::Arrow(reader) => Some(reader.schema()),
        }
    }

    /// `table` is the schema that the rows are meant for.
    pub fn input(self, table: &Schema) -> Result<Input<'a>> {
        Ok(match self {
            Self::Json(text) => Input::stream(json::Batches::new(text, table)?),
            Self::Arrow(reader) => Input::stream(reader.map(bergy_binding::accept)),
        })
    }

    /// The input of an overwrite.
    pub fn replacement(self, table: &Schema) -> Result<Input<'a>> {
        match self {
            Self::Json(text) if text.trim().is_empty() => {
                Err(invalid("the JSON is empty. To remove rows and add none, give [] or use bergy_delete"))
            }
            Self::Json(_) => self.input(table),
            Self::Arrow(reader) => {
                bergy_binding::replacement(&reader.schema(), reader.map(bergy_binding::accept))
            }
        }
    }
}
