//! Text and results across the boundary.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::path::Path;

use bergy::{Error, Result};

use crate::error::invalid;

/// `name` is the parameter's, for messages.
pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| invalid(format!("the argument `{name}` is NULL")))
}

/// Takes the place for a result, and empties it, so that a failed call leaves nothing to free.
pub fn output<'a, T: Default>(place: Option<&'a mut MaybeUninit<T>>, name: &str) -> Result<&'a mut T> {
    Ok(required(place, name)?.write(T::default()))
}

unsafe fn c_text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller promises text that ends with a zero and outlives the call.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

pub unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    let text = unsafe { c_text(pointer) }.map(CStr::to_str).transpose();
    text.map_err(|error| invalid(format!("the argument `{name}` is not UTF-8: {error}")))
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    required(unsafe { optional_text(pointer, name) }?, name)
}

/// On Unix a path is any bytes.
#[cfg(unix)]
pub unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<&'a Path> {
    use std::os::unix::ffi::OsStrExt;
    Ok(std::ffi::OsStr::from_bytes(required(unsafe { c_text(pointer) }, name)?.to_bytes()).as_ref())
}

#[cfg(not(unix))]
pub unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<&'a Path> {
    unsafe { text(pointer, name) }.map(Path::new)
}

/// Text for the caller to give to [`bergy_free`].
pub fn hand_over(text: impl Into<Vec<u8>>) -> Result<*mut c_char> {
    Ok(CString::new(text).map_err(Error::external)?.into_raw())
}

/// Frees text that a call stored through a `char **`. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `hand_over`.
        drop(unsafe { CString::from_raw(text) });
    }
}

/// The library's release, such as "0.1.0". It is not freed.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_release() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
