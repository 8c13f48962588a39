//! Disks for testing Bergy: one in memory that can lose power, and a tap that sees, fails or skips any I/O.

#[cfg(doctest)]
mod manual;
mod respawn;
mod sim_disk;
mod tap;

pub use respawn::this_test_binary;
pub use sim_disk::{Loss, SimDisk};
pub use tap::{Call, Io, Tap, Verdict};
