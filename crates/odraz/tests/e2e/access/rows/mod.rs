//! The rows of the table. What is named `shut` is denied to everyone, and what is named `open` depends on the caller.
//!
//! A row changes nothing that another principal's rows can see.

mod cluster;
mod groups;
mod topics;
mod transactions;

use std::collections::BTreeMap;

use odraz_wire::Uuid;
use odraz_wire::messages::*;

use super::support::*;
use super::table::Caller;
use crate::differential::side::{metadata_request, new_topic};

/// SaslHandshake, ApiVersions and SaslAuthenticate.
pub const OPEN_TO_ALL: [i16; 3] = [17, 18, 36];

const BOTH: [&str; 2] = ["open", "shut"];

/// A value with these fields, and defaults for the others.
macro_rules! with {
    ($($path:ident)::+ { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        #[allow(clippy::needless_update)]
        let value = $($path)::+ { $($field $(: $value)?,)* ..Default::default() };
        value
    }};
}
use with;

/// One item for each of [`BOTH`].
fn both<T>(make: impl FnMut(String) -> T) -> Vec<T> {
    BOTH.map(str::to_owned).map(make).into()
}

/// Makes the topics, groups and transactions that the rows name. Returns the IDs of the topics.
pub fn prepare(bootstrap: &str, users: &[&String]) -> BTreeMap<String, Uuid> {
    let mut admin = RawConnection::connect(bootstrap);
    let doomed = users.iter().flat_map(|user| ["name", "id"].map(|kind| format!("doomed-{user}-{kind}")));
    let names: Vec<String> = both(|name| name).into_iter().chain(doomed).collect();
    let topics = names.iter().map(|name| new_topic(name, 1, &[])).collect();
    admin.call(&with!(CreateTopicsRequest { topics }), 7);
    for name in &names {
        wait_until("a leader", || admin.list_offset(name, 0, -1).ok());
    }
    let listed =
        admin.call(&metadata_request(&names.iter().map(String::as_str).collect::<Vec<_>>(), false), 12);
    let ids = listed.topics.into_iter().map(|topic| (topic.name.unwrap(), topic.topic_id)).collect();
    groups::prepare(&mut admin);
    transactions::prepare(&mut admin);
    ids
}

pub fn ask_all(caller: &mut Caller) {
    topics::ask(caller);
    groups::ask(caller);
    transactions::ask(caller);
    cluster::ask(caller);
}
