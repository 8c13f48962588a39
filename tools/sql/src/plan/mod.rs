//! From a parsed query or expression to DataFusion's logical plan.

mod binder;
mod calls;
mod decimals;
mod fractions;
mod integers;
mod literals;
mod names;
mod operands;
mod overflow;
mod planner;
mod relations;
mod repeats;
mod rounding;
mod session;
mod shifts;
mod sources;
mod sums;
mod types;
mod using;
mod walk;

pub use binder::EXCLUDED;
pub use names::{find, position};
pub use planner::{Call, Planner, View};
pub use rounding::Rounded;
pub use session::session;
