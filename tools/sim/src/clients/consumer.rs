//! A consumer of one partition. It reads from leaders and followers, commits, and often starts over from its commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use odraz_records::{ControlType, batches};
use odraz_wire::Records;
use odraz_wire::messages::FindCoordinatorRequest;
use odraz_wire::messages::fetch::{AbortedTransaction, FetchPartition, FetchRequest, FetchTopic};
use odraz_wire::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use odraz_wire::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestTopic};

use super::Client;
use crate::checks::logs::batch_values;
use crate::cluster::{BROKERS, Site};
use crate::history::{CommittedRead, Place, Resume, Sighting};
use crate::tenures::TenureId;
use crate::trace;
use crate::world::World;

/// Reads the source, and after a failover the destination too.
pub const MIRRORED_GROUP: &str = "billing";
/// Reads the destination from the beginning of the run.
pub const STANDBY_GROUP: &str = "reports";

struct Consumer {
    world: Arc<World>,
    client: Client,
    group: &'static str,
    place: Place,
    tenure: Option<TenureId>,
    position: i64,
}

pub async fn run(world: Arc<World>, group: &'static str, place: Place, tenure: Option<TenureId>) {
    // From now on, the group must be able to commit.
    world.history.lock().commits.entry((group, place)).or_default();
    let mut consumer =
        Consumer { client: Client::new(&world, place.0), world, group, place, tenure, position: 0 };
    loop {
        let coordinator = consumer.resume().await;
        // Reading from the beginning would hide what the group has skipped.
        if tenure.is_some() && coordinator.is_none() {
            consumer.client.back_off().await;
            continue;
        }
        let broker = consumer.world.dice.pick(&BROKERS);
        for _ in 0..3 {
            consumer.world.dice.pause(100..600).await;
            if consumer.fetch(broker).await.is_none() {
                break;
            }
        }
        if let Some(coordinator) = coordinator {
            consumer.commit(coordinator).await;
        }
    }
}

impl Consumer {
    /// Moves to the group's offset, and gives its coordinator.
    async fn resume(&mut self) -> Option<i32> {
        let (group, place) = (self.group, self.place);
        let find = FindCoordinatorRequest { key: group.into(), ..Default::default() };
        let coordinator =
            self.client.call_any(3, &find).await.filter(|reply| !reply.error_code.is_error())?.node_id;
        let topics = vec![OffsetFetchRequestTopic {
            name: place.1.topic.into(),
            partition_indexes: vec![place.1.index],
        }];
        let request =
            OffsetFetchRequest { group_id: group.into(), topics: Some(topics), ..Default::default() };
        let mut reply =
            self.client.call(coordinator, 7, &request).await.filter(|reply| !reply.error_code.is_error())?;
        let found = reply.topics.pop()?.partitions.pop().filter(|found| !found.error_code.is_error())?;
        let offset = Some(found.committed_offset).filter(|offset| *offset >= 0);
        tracing::debug!("{group} resumes {place:?} at {offset:?}, says broker {coordinator}");
        let mut history = self.world.history.lock();
        let commits = |site| history.commits.get(&(group, (site, place.1))).copied().unwrap_or_default();
        let resume = Resume {
            group,
            place,
            offset,
            at_ms: trace::now_ms(),
            tenure: self.tenure,
            here: commits(place.0),
            at_source: commits(Site::SOURCE),
        };
        history.resumes.push(resume);
        self.position = offset.unwrap_or(0);
        Some(coordinator)
    }

    async fn fetch(&mut self, broker: i32) -> Option<()> {
        let (site, partition) = self.place;
        let wanted = FetchPartition {
            partition: partition.index,
            fetch_offset: self.position,
            partition_max_bytes: 1 << 20,
            ..Default::default()
        };
        let topics = vec![FetchTopic {
            topic: partition.topic.into(),
            partitions: vec![wanted],
            ..Default::default()
        }];
        let is_read_committed = self.world.dice.chance(0.5);
        let request = FetchRequest {
            isolation_level: is_read_committed.into(),
            max_wait_ms: 500,
            min_bytes: 1,
            topics,
            rack_id: site.host(broker).into(),
            ..Default::default()
        };
        let data = self.client.call(broker, 12, &request).await?.responses.pop()?.partitions.pop()?;
        let (bytes, mut history) = (Records::bytes(data.records), self.world.history.lock());
        if is_read_committed {
            let listed = data.aborted_transactions.unwrap_or_default();
            history.committed_reads.extend(filter_aborts(&bytes, listed).map(|read| (self.place, read)));
        }
        for batch in batches(&bytes).map_while(Result::ok) {
            history
                .seen
                .entry((self.place, batch.header.base_offset))
                .or_default()
                .insert(bytes.slice_ref(batch.bytes));
            if let (place, at_ms, tenure @ Some(_)) = (self.place, trace::now_ms(), self.tenure) {
                let values = batch_values(batch.bytes).into_iter();
                history.consumed.extend(values.map(|(offset, value)| Sighting {
                    place,
                    offset,
                    value,
                    at_ms,
                    tenure,
                }));
            }
            self.position = batch.header.next_offset();
        }
        (!data.error_code.is_error()).then_some(())
    }

    async fn commit(&mut self, coordinator: i32) -> Option<()> {
        let key = (self.group, self.place);
        {
            let mut history = self.world.history.lock();
            let commits = history.commits.entry(key).or_default();
            commits.highest_sent = commits.highest_sent.max(Some(self.position));
        }
        let offset = OffsetCommitRequestPartition {
            partition_index: self.place.1.index,
            committed_offset: self.position,
            ..Default::default()
        };
        let topics = vec![OffsetCommitRequestTopic {
            name: self.place.1.topic.into(),
            partitions: vec![offset],
            ..Default::default()
        }];
        let request = OffsetCommitRequest { group_id: self.group.into(), topics, ..Default::default() };
        let reply = self.client.call(coordinator, 8, &request).await?.topics.pop()?.partitions.pop()?;
        tracing::debug!("{key:?} commits {} to broker {coordinator}: {:?}", self.position, reply.error_code);
        if !reply.error_code.is_error() {
            self.world.history.lock().commits.entry(key).or_default().last_acknowledged_ms =
                Some(trace::now_ms());
        }
        Some(())
    }
}

/// What a `read_committed` client makes of each transactional batch in a reply.
fn filter_aborts(bytes: &Bytes, mut listed: Vec<AbortedTransaction>) -> impl Iterator<Item = CommittedRead> {
    let mut aborting = BTreeSet::new();
    let transactional = batches(bytes).map_while(Result::ok).filter(|batch| batch.header.is_transactional());
    transactional.filter_map(move |batch| {
        let begun = listed.extract_if(.., |aborted| aborted.first_offset <= batch.header.last_offset());
        aborting.extend(begun.map(|aborted| aborted.producer_id));
        if batch.control().ok().flatten().is_some_and(|control| control.kind == ControlType::Abort) {
            aborting.remove(&batch.header.producer_id);
        }
        let is_delivered = !aborting.contains(&batch.header.producer_id);
        (!batch.header.is_control())
            .then(|| CommittedRead { batch: bytes.slice_ref(batch.bytes), is_delivered })
    })
}
