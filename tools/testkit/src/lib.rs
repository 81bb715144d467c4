//! Fetches and runs real Kafka, real clients and Odraz for tests and benchmarks.
