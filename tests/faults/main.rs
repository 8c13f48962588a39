//! The store under power cuts, failing and full disks, kills, damage and hostile input.
//!
//! By default each test runs a quick seeded slice. `tests/long.sh` sets the variables that ask for more.
#![cfg(test)]

mod allocations;
mod campaign;
#[cfg(unix)]
mod child;
mod company;
mod damage;
mod edits;
mod failures;
mod fixture;
mod forged;
mod full_disk;
mod fuzz;
mod growth;
#[cfg(unix)]
mod kills;
#[cfg(unix)]
mod limits;
mod power;
#[cfg(unix)]
mod puppet;
mod recovery;
mod rescue;
mod sample;
#[cfg(unix)]
mod sharing;
#[cfg(unix)]
mod soak;
mod state;
mod surroundings;
mod survey;
mod syncs;
mod unattended;
mod workload;
