//! The cluster's state, as it is stored and sent: the quorum, the metadata, the coordinators and a folder's identity.

mod coordinators;
mod folder;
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
    (folder::open, folder::seeds),
];

pub fn run(input: &[u8]) {
    run_part(PARTS, input);
}

pub fn seeds() -> Vec<Vec<u8>> {
    seeds_of(PARTS)
}
