//! Kafka's protocol in both directions: any request, any reply, and what a mirror makes of a source's.

mod apis;
mod frames;
mod source;

pub use apis::api_names;
use odraz_wire::messages::{
    ConsumerProtocolAssignment as Assignment, ConsumerProtocolSubscription as Subscription,
};

use crate::input::{Part, run_part, seeds_of};

const PARTS: &[Part] = &[
    (frames::request, frames::request_seeds),
    (frames::reply, frames::reply_seeds),
    (frames::payload::<Subscription>, frames::payload_seeds::<Subscription>),
    (frames::payload::<Assignment>, frames::payload_seeds::<Assignment>),
    (source::fetches, source::fetch_seeds),
    (source::topic_config, source::topic_config_seeds),
];

pub fn run(input: &[u8]) {
    run_part(PARTS, input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of(PARTS)
}
