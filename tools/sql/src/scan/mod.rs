//! Tables as DataFusion reads them.

mod catalog;
mod exec;
mod pages;
mod provider;
pub mod pushdown;
pub mod statistics;
pub mod stream;

pub use catalog::Catalog;
pub use pages::Pages;
pub use provider::{Provider, ROW_ID};
