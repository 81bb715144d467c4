//! An idempotent `acks=all` producer of unique values.

use std::sync::Arc;

use odraz_records::BatchBuilder;
use odraz_wire::ErrorCode;
use odraz_wire::messages::InitProducerIdRequest;

use super::{Client, produce_request};
use crate::cluster::{Partition, Site};
use crate::history::Sighting;
use crate::tenures::TenureId;
use crate::trace;
use crate::world::World;

/// What a producer of the source does when the applications are switched over.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    /// It keeps its ID and its sequence, and sends its unanswered batch again.
    Survives,
    /// A new producer draws the same ID, and starts at a sequence that the old one has used.
    Collides,
    /// A new producer asks the destination for an ID.
    IsReplaced,
    /// It goes on writing to the source.
    Stays,
}

pub struct Producer {
    world: Arc<World>,
    client: Client,
    name: String,
    partition: Partition,
    /// The same for all its batches, so that those of a collision look like repeats.
    batch_records: i32,
    identity: Option<(i64, i16)>,
    sequence: i32,
    leader: Option<i32>,
    value_count: u64,
    unanswered: Vec<String>,
    tenure: Option<TenureId>,
    /// No batch has been acknowledged since it came to this tenure.
    has_moved: bool,
    met_read_only: bool,
}

impl Producer {
    pub fn new(world: &Arc<World>, site: Site, name: String, partition: Partition) -> Self {
        Self {
            world: world.clone(),
            client: Client::new(world, site),
            name,
            partition,
            batch_records: world.dice.within(1..4) as i32,
            identity: None,
            sequence: 0,
            leader: None,
            value_count: 0,
            unanswered: Vec::new(),
            tenure: None,
            has_moved: false,
            met_read_only: false,
        }
    }

    /// Ends when the world closes and its last batch is acknowledged.
    pub async fn run(mut self, mut fate: Fate) {
        while !self.is_done() {
            if self.world.switched.is_cancelled() {
                self.switch(std::mem::replace(&mut fate, Fate::Stays), Site::DESTINATION);
            }
            self.write().await;
        }
    }

    /// Follows the topic from home to home. If it `lingers`, it moves only once the old one has refused it.
    pub async fn follow(mut self, lingers: bool) {
        while !self.is_done() {
            let (tenure, site) = self.world.history.lock().tenures.home(self.partition.topic);
            let must_move = self.met_read_only || self.tenure.is_none() || self.world.closing.is_cancelled();
            if self.tenure != Some(tenure) && (must_move || !lingers) {
                self.switch(self.world.dice.pick(&[Fate::Survives, Fate::Survives, Fate::IsReplaced]), site);
                (self.tenure, self.has_moved, self.met_read_only) = (Some(tenure), true, false);
            }
            self.write().await;
        }
    }

    /// Writes in this one tenure, for ever.
    pub async fn stay(mut self, tenure: TenureId) {
        self.tenure = Some(tenure);
        loop {
            self.write().await;
        }
    }

    fn is_done(&self) -> bool {
        self.world.closing.is_cancelled() && self.unanswered.is_empty()
    }

    async fn write(&mut self) {
        if self.unanswered.is_empty() {
            let numbers = self.value_count..self.value_count + self.batch_records as u64;
            self.value_count = numbers.end;
            self.unanswered = numbers.map(|number| format!("{}-{number}", self.name)).collect();
        }
        match self.send().await {
            Some(first_offset) => {
                self.acknowledge(first_offset);
                self.world.dice.pause(0..600).await;
            }
            None => self.client.back_off().await,
        }
    }

    fn switch(&mut self, fate: Fate, site: Site) {
        match fate {
            Fate::Stays => return,
            Fate::Survives => self.world.history.lock().sent_across_failover.extend(self.unanswered.clone()),
            Fate::Collides => {
                let batches_back = self.world.dice.within(1..6) as i32;
                self.sequence = (self.sequence - batches_back * self.batch_records).max(0);
                self.unanswered.clear();
            }
            Fate::IsReplaced => (self.identity, self.sequence, self.unanswered) = (None, 0, Vec::new()),
        }
        trace::tell(format!("producer {} {fate:?} at {site:?}", self.name));
        (self.client, self.leader) = (Client::new(&self.world, site), None);
    }

    async fn identify(&mut self) -> Option<(i64, i16)> {
        if self.identity.is_none() {
            let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
            let reply =
                self.client.call_any(4, &request).await.filter(|reply| !reply.error_code.is_error())?;
            self.identity = Some((reply.producer_id, reply.producer_epoch));
        }
        self.identity
    }

    /// One attempt. Gives the offset of the batch.
    async fn send(&mut self) -> Option<i64> {
        let (id, epoch) = self.identify().await?;
        let leader = match self.leader.take() {
            Some(leader) => leader,
            None => self.client.leader(self.partition).await?,
        };
        let mut batch = BatchBuilder::new(0).producer(id, epoch, self.sequence);
        for value in &self.unanswered {
            batch.push(self.world.wall_ms(), None, Some(value.as_bytes()));
        }
        let reply = self.client.produce(leader, &produce_request(None, self.partition, &batch)).await?;
        let (code, site) = (reply.error_code, self.client.site);
        tracing::debug!("{:?} to {}: {code:?} at {}", self.unanswered, site.host(leader), reply.base_offset);
        // A mirror is read-only on the nodes that have not heard of the failover yet.
        let is_early =
            (site == Site::DESTINATION || self.tenure.is_some()) && code == ErrorCode::POLICY_VIOLATION;
        self.met_read_only |= is_early;
        // A cluster whose failback was called off still knows the sequence that the producer had left with.
        if self.has_moved && code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER {
            self.switch(Fate::IsReplaced, site);
        } else if code.is_error() && !code.is_retriable() && !is_early {
            let why = reply.error_message.unwrap_or_default();
            let refusal = format!("{} refused {:?} with {code:?}: {why}", site.host(leader), self.unanswered);
            self.world.history.lock().refusals.push(refusal);
        }
        self.leader = (!code.is_error()).then_some(leader);
        self.leader.map(|_| reply.base_offset)
    }

    fn acknowledge(&mut self, first_offset: i64) {
        let (place, at_ms) = ((self.client.site, self.partition), trace::now_ms());
        let records = self.unanswered.drain(..).zip(first_offset..);
        let mut history = self.world.history.lock();
        let tenure = history.tenures.if_lasting(self.tenure);
        let acknowledged: Vec<_> =
            records.map(|(value, offset)| Sighting { place, offset, value, at_ms, tenure }).collect();
        if tenure != self.tenure {
            // The cluster has been failed over to since the producer came.
            history.sent_across_failover.extend(acknowledged.iter().map(|write| write.value.clone()));
        }
        history.acknowledged.extend(acknowledged);
        self.has_moved = false;
        self.sequence += self.batch_records;
    }
}
