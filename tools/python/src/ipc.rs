//! The one part of an Arrow IPC file that pyarrow cannot show.

use pyo3::prelude::*;

use crate::error::invalid;

/// The metadata of a serialized schema, in order and with repeated keys, which a dict would lose.
#[pyfunction]
pub fn schema_metadata<'a>(py: Python<'_>, message: &'a [u8]) -> PyResult<Vec<(&'a str, &'a str)>> {
    // A message starts with a marker and its length, of four bytes each.
    let header = message.get(8..).and_then(|header| arrow_ipc::root_as_message(header).ok());
    let schema = header.and_then(|header| header.header_as_schema());
    let schema = schema.ok_or_else(|| invalid(py, "these bytes are not an Arrow schema"))?;
    let pairs = schema.custom_metadata().into_iter().flatten();
    Ok(pairs.map(|pair| (pair.key().unwrap_or_default(), pair.value().unwrap_or_default())).collect())
}
