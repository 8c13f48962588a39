//! What the engine's operations mean, tested through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod appender;
mod automatic;
mod bad_input;
mod cap;
mod card;
mod clock_steps;
mod evolve;
mod expiry;
mod feeds;
mod filters;
mod growth;
mod housekeeping;
mod indexes;
mod layers;
mod matrix;
mod merges;
mod model;
mod options;
mod ordering;
mod processes;
mod pruning;
mod readings;
mod redefined;
mod replaced;
mod retained;
mod rows;
mod scenarios;
mod script;
mod seeds;
mod site;
mod spellings;
mod struct_types;
mod structs;
mod transactions;
mod years;
