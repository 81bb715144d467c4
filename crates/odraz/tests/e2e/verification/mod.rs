//! `mirror verify`.

mod cluster;
mod records;
mod states;
pub mod support;
mod synced;
mod under_load;
