//! A Kafka-compatible broker that keeps an exact, live copy of another Kafka cluster.
fn main() {}
