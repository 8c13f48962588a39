//! The rules for values that the engine and every tool share: how a value becomes a column's, and how names match.

mod constant;
mod convert;
mod names;
mod refusal;
mod single;
mod views;

pub use constant::constant;
pub use convert::{Policy, convert, convert_fields, rebuild_map};
pub use names::{fold_name, resolve, same_name};
pub use refusal::{Reason, Refusal};
pub use single::{narrow_float, strict_cast};
pub use views::{from_views, text_bytes, view_texts};
