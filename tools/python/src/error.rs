//! The engine's errors as the exceptions of `bergy._errors`.

use bergy::{Error, ErrorKind};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::invoke::invoke;

/// The exception of the error's kind, with its details as attributes.
pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::Constraint => "ConstraintError",
        ErrorKind::InvalidInput => "InvalidInputError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Expired => "ExpiredError",
        ErrorKind::Busy => "BusyError",
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Io => "IoError",
        ErrorKind::DiskFull => "DiskFullError",
        ErrorKind::OutcomeUnknown => "OutcomeUnknownError",
        ErrorKind::NewerFormat => "NewerFormatError",
        ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(error.to_string()),
        // `Internal` is a fault of Bergy's own. A program can do nothing special about it, so it has no class.
        _ => "Error",
    };
    let build = || {
        let value = invoke(&py.import("bergy._errors")?.getattr(class)?, (error.to_string(),))?;
        if let Some(conflict) = error.conflict() {
            value.setattr("table", &conflict.table)?;
            value.setattr("assumption", format!("{:?}", conflict.assumption))?;
            value.setattr("version", conflict.version.0)?;
        }
        if let Some(file) = error.file() {
            value.setattr("file", file)?;
        }
        Ok(PyErr::from_value(value))
    };
    build().unwrap_or_else(|failure: PyErr| failure)
}

/// An `InvalidInputError`.
pub fn invalid(py: Python<'_>, message: impl Into<String>) -> PyErr {
    exception(py, &Error::new(ErrorKind::InvalidInput, message.into()))
}
