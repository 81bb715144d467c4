//! The planned move: it loses nothing, or changes nothing.

mod between_odraz;
mod from_kafka;
mod rights;
pub mod support;
mod undo;
