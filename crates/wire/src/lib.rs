//! Kafka's wire protocol, with every length bounded.
