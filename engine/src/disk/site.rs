//! Says which line of the engine is syncing, so that tests can leave out each in turn.

use std::cell::Cell;
use std::panic::Location;

thread_local! {
    static SITE: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) };
}

/// Comes just before each sync.
#[track_caller]
pub(crate) fn note_sync_site() {
    SITE.set(Some(Location::caller()));
}

/// The place that began this thread's latest sync.
pub fn sync_site() -> Option<&'static Location<'static>> {
    SITE.get()
}
