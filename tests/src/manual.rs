//! The Rust examples of the manual, as documentation tests.

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/guide.md")]
struct Guide;

#[doc = include_str!("../../docs/concurrency.md")]
struct Concurrency;

#[doc = include_str!("../../docs/applications.md")]
struct Applications;
