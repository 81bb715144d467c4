//! Proves the kit against real Kafka and real clients.

mod aims;
mod clients;
mod clusters;
mod processes;
