//! What to type once a partition has been found different.

use std::ops::Range;

use odraz_metadata::MirrorState;
use odraz_wire::verification::{ComparedLog, VerifyMirrorRequest};

use super::chunk::Side;
use super::mismatch::{Kind, Mismatch};
use crate::shell::topic_pattern;

/// `archived` are the offsets that the copy holds and the source has deleted.
pub fn remedy(
    request: &VerifyMirrorRequest,
    state: MirrorState,
    log: &ComparedLog,
    mismatch: &Mismatch,
    archived: Range<i64>,
) -> String {
    let VerifyMirrorRequest { mirror_name: mirror, topic_name: topic, partition_index: index, .. } = request;
    let pattern = topic_pattern(topic);
    let select = format!("{mirror} --topics {pattern}");
    let isolation = if log.by_record_from >= 0 { " --isolation-level read_committed" } else { "" };
    let look = format!(
        "read both sides with `kafka-console-consumer.sh --bootstrap-server HOST:PORT --topic {topic} --partition \
         {index} --offset {} --max-messages 1{isolation}`",
        mismatch.offset
    );
    let mut afresh = format!(
        "discard the copy and make it again: `odraz mirror failover {select}`, `kafka-topics.sh --bootstrap-server \
         ODRAZ:PORT --delete --topic {pattern}`, `odraz mirror start {select}`"
    );
    if !archived.is_empty() {
        afresh += &format!(". That loses the offsets below {}, which the source no longer has", archived.end);
    }
    let is_archived = archived.contains(&mismatch.offset);
    let is_stopped = matches!(state, MirrorState::Stopping | MirrorState::Stopped);
    match mismatch.kind {
        Kind::Changed | Kind::LatestValue if log.original_node_id >= 0 && is_archived => format!(
            "the source no longer has this offset, so either node may be right; save the folder {topic}-{index} of \
             both, and look into them with `kafka-dump-log.sh --print-data-log --files FILE`"
        ),
        kind if log.original_node_id >= 0 => {
            let blames_leader =
                kind == Kind::Damaged(Side::Original) || (kind == Kind::Missing(Side::Original) && is_archived);
            let node = if blames_leader { log.original_node_id } else { log.node_id };
            format!(
                "stop node {node}, move the folder {topic}-{index} out of its data folder and start it, so that it \
                 copies the partition again; then run `odraz mirror verify {select}`"
            )
        }
        Kind::Damaged(Side::Original) => {
            "keep the copy, which may be the only good one; have another replica lead the partition at the source, \
             and check that broker's disk"
                .to_owned()
        }
        Kind::Damaged(Side::Copy) if log.by_record_from >= 0 => format!(
            "Kafka does not repair a topic that is written back, and only another replica here can; check the disk of \
             node {}, then run `odraz mirror verify {select}`",
            log.node_id
        ),
        _ if log.by_record_from >= 0 => format!(
            "do not switch back yet; {look}, and stop any other writer at Kafka. If the partition has failed, `odraz \
             mirror write-back {select} --yes` repairs it; otherwise save what you need of Kafka's topic, delete it, \
             and repeat that command"
        ),
        _ if is_stopped => format!("the topic has been failed over, so the source no longer repairs it; {look}"),
        Kind::Damaged(Side::Copy) => {
            let resume = match state {
                MirrorState::Pausing | MirrorState::Paused => format!(" after `odraz mirror resume {select}`"),
                MirrorState::Failed => format!(" after `odraz mirror recover {select}`"),
                _ => String::new(),
            };
            format!(
                "the mirror fetches a damaged batch again by itself{resume}; check the disk of node {}, then run \
                 `odraz mirror verify {select}`. If the damage stays, {afresh}",
                log.node_id
            )
        }
        Kind::Missing(Side::Original) | Kind::Changed if state == MirrorState::Failed => format!(
            "the copy may hold records that the source has lost; `odraz mirror start {select} --dry-run` shows what \
             following the source would cut, and `odraz mirror failover {select}` keeps them"
        ),
        _ => format!("{look}; if the source is right, {afresh}"),
    }
}
