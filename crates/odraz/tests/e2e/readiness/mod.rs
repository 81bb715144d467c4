//! `mirror check`. Each finding is provoked, and most are mended with what they say to type.

mod access;
mod cluster;
mod copies;
mod disks;
mod doubts;
mod drift;
mod manual;
mod outages;
pub mod support;
