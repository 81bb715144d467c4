//! Keeping Apache Kafka current after a move, and going back to it.

mod after_failover;
mod data;
mod following;
mod kafkas;
mod markers;
mod outages;
mod pair;
mod plans;
mod refusals;
mod rights;
mod round_trips;
mod stray_writers;
