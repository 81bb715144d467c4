//! The quorum through its public API, on disks and a network in memory.

mod cluster;
mod faults;
mod harness;
mod membership;
mod single;
