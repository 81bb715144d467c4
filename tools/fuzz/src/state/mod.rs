//! The cluster's replicated state, as it is stored and sent: the quorum, the metadata and the coordinators.

mod coordinators;
mod metadata;
mod quorum;

use crate::input::{Part, run_part, seeds_of};

const PARTS: &[Part] = &[
    (quorum::request, quorum::request_seeds),
    (quorum::answer, quorum::answer_seeds),
    (quorum::journal, quorum::journal_seeds),
    (metadata::command, metadata::seeds),
    (coordinators::groups, coordinators::group_seeds),
    (coordinators::transactions, coordinators::transaction_seeds),
];

pub fn run(input: &[u8]) {
    run_part(PARTS, input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of(PARTS)
}
