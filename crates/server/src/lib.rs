//! The node: listeners, request handlers and the tasks that drive the other crates.
