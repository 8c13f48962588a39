//! Runs engine work without the GIL, and lets Python's signal handlers stop it.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use bergy::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::exception;
use crate::invoke::invoke;

/// Signals are looked for this seldom, because each look may have to wait for the GIL.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// When to look for signals next. Set only on the main thread, the one that handles them, so
    /// a daemon thread never asks a dying interpreter for the GIL while it holds an engine lock.
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The exception that Python code raised under the current call.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs `work` detached from the interpreter. An exception raised meanwhile wins over its result.
pub fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> bergy::Result<T> + Send) -> PyResult<T> {
    let first_look = on_main_thread(py)?.then(|| Instant::now() + SIGNAL_INTERVAL);
    // Calls nest when a generator that feeds one write reads another table.
    let outer = NEXT_LOOK.replace(first_look);
    let result = py.detach(|| bergy_binding::catch_panic(work));
    NEXT_LOOK.set(outer);
    match RAISED.take() {
        Some(raised) => Err(raised),
        None => result.map_err(|error| exception(py, &error)),
    }
}

/// The engine's monitor: false once a signal handler has raised.
pub fn proceed() -> bool {
    if RAISED.with_borrow(Option::is_some) {
        return false;
    }
    if NEXT_LOOK.get().is_none_or(|due| Instant::now() < due) {
        return true;
    }
    let quiet = in_python(|py| py.check_signals()).is_ok();
    NEXT_LOOK.set(Some(Instant::now() + SIGNAL_INTERVAL));
    quiet
}

/// [`proceed`] for this crate's own loops.
pub fn checkpoint() -> bergy::Result<()> {
    if proceed() { Ok(()) } else { Err(interrupted()) }
}

/// Runs Python code from inside [`call`], which raises that code's exception unchanged.
pub fn in_python<T>(code: impl FnOnce(Python<'_>) -> PyResult<T>) -> bergy::Result<T> {
    Python::try_attach(code).ok_or_else(interrupted)?.map_err(|raised| {
        RAISED.set(Some(raised));
        interrupted()
    })
}

/// Runs a wait that asks no monitor on a thread of its own. A result that comes too late is dropped there.
pub fn abandonable<T: Send + 'static>(
    work: impl FnOnce() -> bergy::Result<T> + Send + 'static,
) -> bergy::Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(work()).is_ok()).map_err(thread_failed)?;
    loop {
        match receiver.recv_timeout(SIGNAL_INTERVAL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => checkpoint()?,
            Err(error) => return Err(thread_failed(error)),
        }
    }
}

pub fn thread_failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("a helper thread failed: {cause}"))
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "the work was interrupted. Nothing was written")
}

fn on_main_thread(py: Python<'_>) -> PyResult<bool> {
    static ASK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    invoke(ASK.import(py, "bergy._callbacks", "on_main_thread")?, ())?.is_truthy()
}
