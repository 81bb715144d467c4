//! Synchronous mirroring between two Odraz clusters.

mod disaster;
mod distance;
mod leaders;
mod membership;
mod obstacles;
mod pair;
mod transactions;
