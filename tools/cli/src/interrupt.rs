//! Ctrl-C.
//!
//! Until a command has something to clean up, Ctrl-C simply ends the process, even one that is
//! blocked on a pipe. After [`catch`] it sets a flag instead, which the engine polls up to the
//! moment that it publishes. A second Ctrl-C ends the process at once; the store survives that too.
//!
//! The signal handler itself sets the flag. Ctrl-C also ends the program that feeds a pipe, and a
//! flag set later, by a thread, would let the cut-off input be committed as if it were whole.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};

use signal_hook::consts::SIGINT;
use signal_hook::flag;

static PRESSED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C only makes [`pressed`] true.
pub fn catch() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // Without a handler Ctrl-C still ends the process, which is safe.
        let _ = flag::register_conditional_default(SIGINT, PRESSED.clone())
            .and_then(|_| flag::register(SIGINT, PRESSED.clone()));
    });
}

pub fn pressed() -> bool {
    PRESSED.load(Ordering::SeqCst)
}

/// Forgets a Ctrl-C that has been dealt with.
#[cfg(feature = "sql")]
pub fn clear() {
    PRESSED.store(false, Ordering::SeqCst);
}

/// The answer to a monitor: whether work may go on.
pub fn go_on() -> bool {
    catch();
    !pressed()
}
