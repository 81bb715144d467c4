//! Generates the wire messages from Kafka's schemas.
fn main() {}
