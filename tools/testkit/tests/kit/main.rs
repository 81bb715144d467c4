//! Proves the kit against real Kafka and real clients.

mod clients;
mod clusters;
mod processes;
