//! What a login reads: SASL messages at both ends, tokens, key stores and certificates.

mod passwords;
mod stores;
mod tokens;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::input::{Part, run_part, seeds_of};

const PARTS: &[Part] = &[
    (passwords::plain, passwords::plain_seeds),
    (passwords::scram_server, passwords::scram_server_seeds),
    (passwords::scram_client, passwords::scram_client_seeds),
    (tokens::message, tokens::message_seeds),
    (tokens::signed, tokens::signed_seeds),
    (tokens::key_set, tokens::key_set_seeds),
    (tokens::fetched, tokens::fetched_seeds),
    (stores::store, stores::store_seeds),
    (stores::certificate, stores::certificate_seeds),
];

/// It has no driver for sockets, so nothing here can reach the network.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

pub fn run(input: &[u8]) {
    run_part(PARTS, input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of(PARTS)
}
