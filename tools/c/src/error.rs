//! Errors as C sees them.

use std::ffi::{CStr, CString, c_char};

use bergy::{Error, ErrorKind};
use bergy_binding::catch_panic;

/// What went wrong, sorted by what the caller does next. A later release may add codes.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(clippy::enum_variant_names, reason = "C has one namespace")]
pub enum Code {
    /// No error.
    BergyOk = 0,
    /// Another commit broke an assumption. Nothing was written: read again and retry.
    BergyConflict = 1,
    /// The rows break a rule of the table, such as its key.
    BergyConstraint = 2,
    /// The call makes no sense as given.
    BergyInvalidInput = 3,
    /// No such store, table, version or tag.
    BergyNotFound = 4,
    /// The version is not retained.
    BergyExpired = 5,
    /// The lock time-out passed. Nothing was written: try again.
    BergyBusy = 6,
    /// A file is damaged.
    BergyCorrupt = 7,
    /// The operating system refused. Nothing was written.
    BergyIo = 8,
    /// The disk is full. Nothing was written.
    BergyDiskFull = 9,
    /// The commit is whole or absent, and it is not known which. Repeat it with its commit key.
    BergyOutcomeUnknown = 10,
    /// A newer release wrote the store.
    BergyNewerFormat = 11,
    /// The call was cancelled. Nothing was written.
    BergyInterrupted = 12,
    /// A fault in Bergy itself.
    BergyInternal = 13,
}

/// A code and a message.
pub struct Failure {
    code: Code,
    message: CString,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Conflict => Code::BergyConflict,
            ErrorKind::Constraint => Code::BergyConstraint,
            ErrorKind::InvalidInput => Code::BergyInvalidInput,
            ErrorKind::NotFound => Code::BergyNotFound,
            ErrorKind::Expired => Code::BergyExpired,
            ErrorKind::Busy => Code::BergyBusy,
            ErrorKind::Corrupt => Code::BergyCorrupt,
            ErrorKind::Io => Code::BergyIo,
            ErrorKind::DiskFull => Code::BergyDiskFull,
            ErrorKind::OutcomeUnknown => Code::BergyOutcomeUnknown,
            ErrorKind::NewerFormat => Code::BergyNewerFormat,
            ErrorKind::Interrupted => Code::BergyInterrupted,
            _ => Code::BergyInternal,
        };
        Self { code, message: CString::new(error.to_string().replace('\0', " ")).unwrap_or_default() }
    }
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// The body of every function that can fail. No panic leaves it.
pub fn call(work: impl FnOnce() -> bergy::Result<()>) -> Option<Box<Failure>> {
    catch_panic(work).err().map(|error| Box::new(error.into()))
}

/// The error's code, or `BERGY_OK` for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_error_code(error: Option<&Failure>) -> Code {
    error.map_or(Code::BergyOk, |error| error.code)
}

/// The thing, the cause and the way out, or "" for NULL. It lasts until the error is freed.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_error_message(error: Option<&Failure>) -> *const c_char {
    error.map_or(<&CStr>::default(), |error| &error.message).as_ptr()
}

/// Frees an error. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_error_free(error: Option<Box<Failure>>) {
    drop(error);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let failure = call(|| panic!("a\0b")).unwrap();
        assert!(matches!(failure.code, Code::BergyInternal));
        assert!(failure.message.to_str().unwrap().contains(r#""a\0b""#));
    }
}
