//! An idempotent `acks=all` producer of unique values.

use std::sync::Arc;

use odraz_records::BatchBuilder;
use odraz_wire::ErrorCode;
use odraz_wire::messages::InitProducerIdRequest;

use super::{Client, produce_request};
use crate::cluster::Site;
use crate::history::Acknowledged;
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
    partition: i32,
    /// The same for all its batches, so that those of a collision look like repeats.
    batch_records: i32,
    identity: Option<(i64, i16)>,
    sequence: i32,
    leader: Option<i32>,
    value_count: u64,
    unanswered: Vec<String>,
}

impl Producer {
    pub fn new(world: &Arc<World>, site: Site, name: String, partition: i32) -> Self {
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
        }
    }

    /// Ends when the world closes and its last batch is acknowledged.
    pub async fn run(mut self, mut fate: Fate) {
        while !(self.world.closing.is_cancelled() && self.unanswered.is_empty()) {
            if self.world.switched.is_cancelled() {
                self.switch(std::mem::replace(&mut fate, Fate::Stays));
            }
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
    }

    fn switch(&mut self, fate: Fate) {
        match fate {
            Fate::Stays => return,
            Fate::Survives => self.world.history.lock().sent_to_both.extend(self.unanswered.clone()),
            Fate::Collides => {
                let batches_back = self.world.dice.within(1..6) as i32;
                self.sequence = (self.sequence - batches_back * self.batch_records).max(0);
                self.unanswered.clear();
            }
            Fate::IsReplaced => (self.identity, self.sequence, self.unanswered) = (None, 0, Vec::new()),
        }
        trace::tell(format!("producer {} {fate:?}", self.name));
        (self.client, self.leader) = (Client::new(&self.world, Site::Destination), None);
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
        let is_early = site == Site::Destination && code == ErrorCode::POLICY_VIOLATION;
        if code.is_error() && !code.is_retriable() && !is_early {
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
        let acknowledged = records.map(|(value, offset)| Acknowledged { place, offset, value, at_ms });
        self.world.history.lock().acknowledged.extend(acknowledged);
        self.sequence += self.batch_records;
    }
}
