//! The status page. One task samples the cluster, and every request is answered from its latest snapshot.

mod events;
mod failovers;
mod groups;
mod history;
mod partitions;
mod query;
mod reply;
mod routes;
pub mod rpc;
mod sampler;
mod snapshot;
mod topics;

pub use groups::own_groups;
pub use routes::routes;
pub use sampler::{Page, run};

/// Keeps replies and memory small, whatever a source calls its groups or says in an error.
fn clipped(text: &str) -> String {
    const MAX_BYTES: usize = 1000;
    match text.len() > MAX_BYTES {
        true => format!("{}…", &text[..text.floor_char_boundary(MAX_BYTES)]),
        false => text.to_owned(),
    }
}

fn known(value: i64) -> Option<i64> {
    (value >= 0).then_some(value)
}
