//! The little language of `tests/scenarios`, which its README describes.

mod outcome;
mod session;
mod syntax;
mod verbs;

pub use outcome::Outcome;
pub use session::Session;
pub use syntax::{Scenario, parse};
pub use verbs::merge;
