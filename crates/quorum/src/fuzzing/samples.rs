//! Valid messages and journal records, from which a fuzzer starts.

use bytes::Bytes;
use odraz_wire::Wire;

use crate::format::*;
use crate::message::*;

const MEMBER: WireMemberId = WireMemberId { node: 1, directory: 1 };
const VOTE: WireVote = WireVote { term: 1, leader: MEMBER, committed: true };

fn id(index: u64) -> WireLogId {
    WireLogId { term: 1, leader: MEMBER, index }
}

fn membership() -> WireMembership {
    let member = WireMember { id: MEMBER, address: "node:1".into(), should_vote: true };
    WireMembership { voter_sets: vec![vec![MEMBER]], members: vec![member] }
}

fn entries() -> Vec<WireEntry> {
    vec![
        WireEntry { id: id(0), command: None, membership: Some(membership()) },
        WireEntry { id: id(1), command: Some(WireCommand::default()), membership: None },
        WireEntry { id: id(2), command: None, membership: None },
    ]
}

fn snapshot() -> WireSnapshot {
    WireSnapshot { last: Some(id(0)), membership: membership(), ..Default::default() }
}

pub fn sample_requests() -> Vec<Bytes> {
    let requests = [
        Request::Append(Append { vote: VOTE, previous: None, entries: entries(), committed: Some(id(1)) }),
        Request::Vote(Candidacy::default()),
        Request::Snapshot(Install { vote: VOTE, snapshot: snapshot() }),
        Request::TakeOver(TakeOver::default()),
        Request::Task(Task::Join(Join::default())),
        Request::Task(Task::Propose(WireCommand::default())),
    ];
    requests.iter().map(|request| encode_request(&Header::default(), request)).collect()
}

pub fn sample_answers() -> Vec<Bytes> {
    let replies = [
        Reply::Failed(Failure::Refused("why".into())),
        Reply::Report(Report { voter_ids: vec![1], leader: Some(WirePeer::default()), ..Default::default() }),
        Reply::Append(Appended::Through(Some(id(1)))),
        Reply::Vote(Ballot::default()),
    ];
    replies.map(Ok).map(encode_answer).into()
}

pub fn sample_payloads() -> Vec<Vec<u8>> {
    let records = [
        Record::Identity(WireIdentity { member: MEMBER, founding: 1 }),
        Record::Vote(VOTE),
        Record::Entries(entries()),
        Record::Committed(Some(id(1))),
        Record::TruncateAfter(Some(id(1))),
        Record::Snapshot(snapshot()),
        Record::PurgeThrough(id(0)),
    ];
    records.iter().map(Wire::to_bytes).collect()
}
