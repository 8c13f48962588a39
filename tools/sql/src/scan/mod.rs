//! Tables as DataFusion reads them.

mod catalog;
mod exec;
mod provider;
pub mod pushdown;
pub mod statistics;
pub mod stream;

pub use catalog::Catalog;
pub use provider::{Provider, ROW_ID};
