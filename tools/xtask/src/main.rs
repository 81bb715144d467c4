//! The project's chores: tests, checks and benchmarks.
fn main() {}
