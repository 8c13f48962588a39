//! The barrier that keeps a panic from another language's code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bergy::{Error, ErrorKind, Result};

/// Runs `work`, and makes a panic an error of the kind `Internal`.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Error::new(ErrorKind::Internal, format!("a fault in Bergy: {text:?}. Please report it")))
    })
}
