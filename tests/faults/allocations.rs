//! The allocator of this test binary, which notes what each thread asks for.
#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    static USAGE: Cell<Usage> = const { Cell::new(Usage { total: 0, peak: 0, held: 0 }) };
}

/// The bytes of this thread's largest allocation since it last asked.
pub fn take_largest() -> usize {
    LARGEST.take()
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// All that was allocated.
    pub total: usize,
    /// The most that was held at once.
    pub peak: usize,
    held: usize,
}

/// What `work` allocates on this thread.
pub fn measure<T>(work: impl FnOnce() -> T) -> Usage {
    USAGE.take();
    work();
    USAGE.get()
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[inline(always)]
fn note_freed(bytes: usize) {
    let usage = USAGE.get();
    // It may have been allocated before the measurement, or on another thread.
    USAGE.set(Usage { held: usage.held.saturating_sub(bytes), ..usage });
}

#[inline(always)]
fn note(bytes: usize) {
    let usage = USAGE.get();
    let held = usage.held.saturating_add(bytes);
    USAGE.set(Usage { total: usage.total.saturating_add(bytes), peak: usage.peak.max(held), held });
    if bytes > 1 << 20 {
        LARGEST.set(LARGEST.get().max(bytes));
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note_freed(layout.size());
        note(size);
        unsafe { System.realloc(old, layout, size) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        note_freed(layout.size());
        unsafe { System.dealloc(old, layout) }
    }
}
