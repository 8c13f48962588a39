//! The one way to call Python code, which is safe while the interpreter exits.
//!
//! Before 3.14, an exiting interpreter ends a daemon thread by unwinding its stack as soon as the thread asks for the
//! GIL. Unwinding through PyO3's frames aborts the process. So such a thread sleeps for good instead, as it does in 3.14.

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
type UnwindingCall = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;

/// Never lets an unwinding thread get past it.
struct Barrier;

impl Drop for Barrier {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// `callable(*arguments)`.
#[allow(unsafe_code)]
pub fn invoke<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = arguments.into_pyobject(callable.py()).map_err(Into::into)?;
    // PyO3 declares that the function never unwinds. If the compiler saw that, it would leave the barrier out.
    let call = std::hint::black_box(ffi::PyObject_CallObject as Call);
    let barrier = Barrier;
    // SAFETY: The two types of function differ only in whether they may unwind. The thread is attached, and both objects
    // outlive the call, which returns a new reference or else sets an exception.
    unsafe {
        let result = std::mem::transmute::<Call, UnwindingCall>(call)(callable.as_ptr(), arguments.as_ptr());
        std::mem::forget(barrier);
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// `object.name()`.
pub fn invoke_method<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    invoke(&object.getattr(name)?, ())
}
