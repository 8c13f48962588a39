//! From a parsed query or expression to DataFusion's logical plan.

mod binder;
mod calls;
mod literals;
mod names;
mod operands;
mod overflow;
mod planner;
mod session;
mod sums;
mod types;
mod using;

pub use names::{find, position};
pub use operands::parse_uuid;
pub use planner::{Planner, View};
pub use session::session;
