//! Checks in a stopped node's files that every kind of record is there.
//!
//! The kinds come from a `match` without a wildcard, or from asking a decoder which numbers it knows. So a new kind
//! fails here until the writer brings it about.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use odraz_coordinator::{FormatError, GroupShard, Shard, TransactionShard};
use odraz_metadata::{Link, MirrorState, Progress, Record};
use odraz_records::{Batch, BatchHeader, Compression, ControlType};
use odraz_settings::{NodeSettings, Properties};
use odraz_wire::{Decoder, Wire};

use super::journal::{Frame, Journal};
use super::{coordinator_records, files};
use crate::support::{OdrazNode, segment_batches};

/// The names of an enum's variants that none of the items has.
macro_rules! absent {
    ($items:expr, $name:ident: $($variant:ident)*) => {{
        let mut absent = vec![$(stringify!($variant)),*];
        for item in $items {
            let found = match item {
                $($name::$variant(_) => stringify!($variant),)*
            };
            absent.retain(|variant| *variant != found);
        }
        absent
    }};
}

/// Whether one of the records has this kind and meets the condition.
macro_rules! any {
    ($records:expr, $kind:ident($it:ident) if $condition:expr) => {
        $records.iter().any(|record| matches!(record, Record::$kind($it) if $condition))
    };
}

#[derive(Default)]
struct Missing(Vec<String>);

impl Missing {
    fn unless(&mut self, is_there: bool, kind: impl Display) {
        if !is_there {
            self.0.push(kind.to_string());
        }
    }

    fn all_but(&mut self, place: &str, absent: &[&str], excused: &[&str]) {
        for kind in absent {
            self.unless(excused.contains(kind), format!("{kind} in {place}"));
        }
    }
}

pub fn assert_all_are_stored(node: &OdrazNode) {
    let mut missing = Missing::default();
    check_metadata(node, &mut missing);
    check_logs(node, &mut missing);
    check_groups(node, &mut missing);
    check_transactions(node, &mut missing);
    assert!(missing.0.is_empty(), "the folder lacks {:#?}", missing.0);
}

fn check_metadata(node: &OdrazNode, missing: &mut Missing) {
    let journal = Journal::read(node);
    let frames =
        absent!(&journal.frames, Frame: Identity Vote Entries Committed TruncateAfter PurgeThrough Snapshot);
    // Only a voter that another has overruled truncates its log.
    missing.all_but("the journal", &frames, &["TruncateAfter"]);
    let entries = journal.entries();
    missing.unless(entries.iter().any(|entry| entry.membership.is_some()), "an entry with a membership");
    let has_blank = entries.iter().any(|entry| entry.membership.is_none() && entry.command.is_none());
    missing.unless(has_blank, "an entry that opens a term");

    let mut records = decode(&journal.snapshot().expect("the journal has no snapshot").bytes);
    let events = ["RemoveTopic", "RemoveMirror", "Restart", "RemoveBroker", "AdoptAcls"];
    missing.all_but("the snapshot", &absent_records(&records), &events);
    let later = Vec::from_iter(journal.commands().into_iter().flat_map(|command| decode(&command.bytes)));
    missing.all_but("the entries after the snapshot", &absent_records(&later), &[]);
    records.extend(later);
    check_optional_fields(&records, missing);
}

/// The records of a command or a snapshot, which follow its format version.
fn decode(command: &Bytes) -> Vec<Record> {
    Wire::from_bytes(command.slice(2..)).unwrap()
}

fn absent_records(records: &[Record]) -> Vec<&'static str> {
    absent!(records, Record: Cluster Broker Topic Partition RemoveTopic Mirror RemoveMirror Remains Restart
        RemoveBroker GroupConfigs Scram Acl AdoptAcls BrokerConfigs)
}

fn check_optional_fields(records: &[Record], missing: &mut Missing) {
    let (mut links, mut progress) = (Vec::<&Link>::new(), Vec::<&Progress>::new());
    for record in records {
        match record {
            Record::Topic(topic) => links.extend(topic.link.as_ref()),
            Record::Partition(partition) => progress.extend(partition.progress.as_ref()),
            _ => {}
        }
    }
    missing.unless(links.iter().any(|it| !it.clamped.is_empty()), "a clamped offset");
    missing.unless(links.iter().any(|it| !it.configs_before.0.is_empty()), "configs from before a start");
    let write_backs = Vec::from_iter(links.iter().filter_map(|it| it.write_back.as_ref()));
    missing.unless(write_backs.iter().any(|it| it.stopped_at_ms >= 0), "a stopped write-back");
    missing.unless(
        write_backs.iter().flat_map(|it| &it.partitions).any(|it| it.failure.is_some()),
        "a failed write-back",
    );
    missing.unless(
        any!(records, Partition(it) if it.cuts.iter().any(|cut| cut.moves_no_group)),
        "a switchover back",
    );
    missing.unless(progress.iter().any(|it| !it.skipped.is_empty()), "skipped offsets");
    missing.unless(progress.iter().any(|it| it.stop.is_some()), "the end of a copy");
    missing.unless(progress.iter().any(|it| it.alignment.is_some()), "an alignment");
    missing.unless(any!(records, Topic(it) if it.fence.holder.is_some()), "a fence");
    missing.unless(any!(records, Partition(it) if !it.cuts.is_empty()), "a cut");
    missing.unless(any!(records, Partition(it) if !it.owed_cuts.is_empty()), "an owed cut");
    missing
        .unless(any!(records, Partition(it) if !it.insync_mirrors.members.is_empty()), "an in-sync mirror");
    missing.unless(any!(records, Mirror(it) if it.switchover.is_some()), "a switchover");
    missing.unless(any!(records, Mirror(it) if it.had_stopped_topic), "the mark of a deleted topic");
    missing.unless(any!(records, Acl(it) if !it.claims.is_empty()), "a mirror's claim on an ACL");
    // These need a source that holds many elections, or that loses records. They differ from the others in a number.
    let excused = [MirrorState::EpochFencing, MirrorState::UleRecovery];
    for state in MirrorState::ALL {
        missing.unless(excused.contains(state) || progress.iter().any(|it| it.state == *state), state.name());
    }
}

fn check_logs(node: &OdrazNode, missing: &mut Missing) {
    let mut files = files(&node.data_dir());
    files.retain(|_, contents| !contents.is_empty());
    let names = "odraz.properties clean-stop partition.metadata leader-epoch-checkpoint recovery-point.0 \
        recovery-point.1 .index .timeindex .txnindex .snapshot";
    for name in names.split(' ') {
        missing.unless(files.keys().any(|path| path.to_string_lossy().ends_with(name)), name);
    }
    missing.unless(node.partition_dir("__rescue.drilled", 0).exists(), "a rescue topic");

    let identities = files.keys().filter(|path| path.ends_with("partition.metadata"));
    let batches = Vec::from_iter(identities.flat_map(|path| segment_batches(path.parent().unwrap())));
    let has = |condition: &dyn Fn(&BatchHeader) -> bool| batches.iter().any(|it| condition(&it.header));
    for codec in Compression::ALL {
        missing.unless(has(&|it| it.compression().is_ok_and(|own| own == codec)), format!("codec {codec}"));
    }
    missing.unless(has(&|it| it.has_producer_id() && !it.is_transactional()), "an idempotent batch");
    missing.unless(has(&|it| it.is_transactional() && !it.is_control()), "a transactional batch");
    missing.unless(has(&|it| it.is_log_append_time()), "a batch with the log's time");
    missing.unless(has(&|it| (1..=it.last_offset_delta).contains(&it.record_count)), "a thinned batch");
    missing.unless(has(&|it| it.is_empty()), "an emptied batch");
    missing.unless(has(&|it| it.delete_horizon_ms().is_some()), "a delete horizon");

    let controls = batches.iter().filter_map(|it| Batch::parse(&it.bytes).unwrap().control().unwrap());
    let stored = Vec::from_iter(controls.map(|control| control.kind));
    for kind in (0..=i16::MAX).map(ControlType::from_id).filter(|it| !matches!(it, ControlType::Other(_))) {
        missing.unless(stored.contains(&kind), format!("control batch {kind:?}"));
    }
}

fn check_groups(node: &OdrazNode, missing: &mut Missing) {
    const OFFSET_KINDS: [i16; 2] = [1, 1012];
    const OFFSET_TAGS: [u32; 11] = [0, 10000, 10001, 10002, 10003, 10004, 10005, 10006, 10007, 10008, 10010];
    let mut shard = GroupShard::new(NodeSettings::parse(&Properties::new()).unwrap().groups);
    let (mut stored, mut tags) = (Vec::new(), Vec::new());
    for record in coordinator_records(node, "__consumer_offsets") {
        shard.replay(&record.key, record.value.as_deref()).unwrap();
        let kind = i16::from_be_bytes([record.key[0], record.key[1]]);
        stored.push((kind, record.value.is_some()));
        if let Some(value) = record.value.filter(|_| OFFSET_KINDS.contains(&kind)) {
            tags.extend(tags_of_offset(&value));
        }
    }
    for kind in 0..=i16::MAX {
        if !matches!(shard.replay(&kind.to_be_bytes(), None), Err(FormatError::Newer { .. })) {
            missing.unless(stored.contains(&(kind, true)), format!("a group record of kind {kind}"));
            missing.unless(stored.contains(&(kind, false)), format!("a group tombstone of kind {kind}"));
        }
    }
    for tag in OFFSET_TAGS {
        missing.unless(tags.contains(&tag), format!("an offset with tag {tag}"));
    }
}

/// The tags tell synced, staged, pending and other offsets apart.
fn tags_of_offset(value: &[u8]) -> Vec<u32> {
    // The version, the offset and the leader epoch come before the metadata, and the time after it.
    let mut decoder = Decoder::new(Bytes::copy_from_slice(&value[2 + 8 + 4..]), 0, true);
    String::decode(&mut decoder).unwrap();
    i64::decode(&mut decoder).unwrap();
    let mut tags = Vec::new();
    let outcome = decoder.tagged_fields(&mut |tag, _| {
        tags.push(tag);
        Ok(())
    });
    outcome.unwrap();
    tags
}

fn check_transactions(node: &OdrazNode, missing: &mut Missing) {
    // After the version, the producer's ID and epoch, and the timeout.
    const STATE_AT: usize = 2 + 8 + 2 + 4;
    let records = coordinator_records(node, "__transaction_state");
    missing.unless(records.iter().any(|record| record.value.is_none()), "a transaction's tombstone");
    let states = Vec::from_iter(records.iter().filter_map(|record| Some(record.value.as_ref()?[STATE_AT])));

    let settings = NodeSettings::parse(&Properties::new()).unwrap();
    let mut shard = TransactionShard::new(settings.transactions, Arc::new(|_| {}));
    let (key, mut value) = (&records[0].key, records[0].value.clone().unwrap());
    shard.replay(key, Some(value.as_slice())).unwrap();
    for state in 0..=u8::MAX {
        value[STATE_AT] = state;
        if shard.replay(key, Some(value.as_slice())).is_ok() {
            missing.unless(states.contains(&state), format!("a transaction in state {state}"));
        }
    }
}
