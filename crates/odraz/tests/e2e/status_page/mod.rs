//! The status page, in a real browser.

mod cluster;
mod pictures;
mod scale;
mod story;
pub mod support;
