//! `mirror verify`.

mod cluster;
mod records;
mod states;
mod support;
mod synced;
mod under_load;
