//! A transactional producer, in version 2 of the protocol. Each transaction writes one value to every partition of
//! its topic, whose name is also its transactional ID.

use std::sync::Arc;

use odraz_records::BatchBuilder;
use odraz_wire::messages::{EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest};

use super::{Client, produce_request};
use crate::cluster::{Partition, Site, Topic, partitions};
use crate::history::{Ending, Sighting, Transaction};
use crate::tenures::TenureId;
use crate::trace;
use crate::world::World;

const TRANSACTION_KEY_TYPE: i8 = 1;
/// Short enough to run out during a fault.
const TIMEOUT_MS: i32 = 3000;
const ATTEMPTS: usize = 4;

#[derive(Clone, Copy)]
struct Session {
    topic: Topic,
    tenure: Option<TenureId>,
    coordinator: i32,
    id: i64,
    epoch: i16,
}

/// After any failure it starts over, which aborts what it had left open. Ends with the world or the tenure,
/// but first tries to finish the transaction that it is in.
pub async fn run(world: Arc<World>, site: Site, topic: Topic, tenure: Option<TenureId>) {
    let mut client = Client::new(&world, site);
    let mut session = None;
    while !world.closing.is_cancelled()
        && tenure.is_none_or(|id| !world.history.lock().tenures[id].ended.is_cancelled())
    {
        session = match session {
            Some(session) => transact(&mut client, session).await,
            None => begin_session(&mut client, topic, tenure).await,
        };
        client.back_off().await;
    }
}

async fn begin_session(client: &mut Client, topic: Topic, tenure: Option<TenureId>) -> Option<Session> {
    let find =
        FindCoordinatorRequest { key: topic.into(), key_type: TRANSACTION_KEY_TYPE, ..Default::default() };
    let coordinator = client.call_any(3, &find).await.filter(|reply| !reply.error_code.is_error())?.node_id;
    let init = InitProducerIdRequest {
        transactional_id: Some(topic.into()),
        transaction_timeout_ms: TIMEOUT_MS,
        ..Default::default()
    };
    let reply = client.call(coordinator, 5, &init).await.filter(|reply| !reply.error_code.is_error())?;
    Some(Session { topic, tenure, coordinator, id: reply.producer_id, epoch: reply.producer_epoch })
}

/// Gives the session for the next transaction.
async fn transact(client: &mut Client, session: Session) -> Option<Session> {
    let (world, site, Session { topic, tenure, .. }) = (client.world.clone(), client.site, session);
    let number = world.history.lock().transactions.len();
    let value = format!("transaction-{number}");
    let transaction =
        Transaction { site, topic, tenure, value: value.clone(), ending: Ending::NeverCommitted };
    world.history.lock().transactions.push(transaction);
    for partition in partitions(topic) {
        write(client, session, partition, &value).await?;
    }

    let committed = world.dice.chance(0.7);
    let note = |ending| {
        if committed {
            let mut history = world.history.lock();
            history.transactions[number].ending = ending;
            history.transactions[number].tenure = history.tenures.if_lasting(tenure);
        }
    };
    let end = EndTxnRequest {
        transactional_id: topic.into(),
        producer_id: session.id,
        producer_epoch: session.epoch,
        committed,
    };
    note(Ending::CommitUnanswered);
    for _ in 0..ATTEMPTS {
        let reply = client.call(session.coordinator, 5, &end).await;
        tracing::debug!("{value} ends with commit {committed}: {reply:?}");
        if let Some(reply) = reply.filter(|reply| !reply.error_code.is_error()) {
            note(Ending::Committed { at_ms: trace::now_ms() });
            return Some(Session { id: reply.producer_id, epoch: reply.producer_epoch, ..session });
        }
        client.back_off().await;
    }
    None
}

async fn write(client: &mut Client, session: Session, partition: Partition, value: &str) -> Option<()> {
    // Each transaction has an epoch of its own, so its sequences begin at zero.
    let mut batch = BatchBuilder::new(0).producer(session.id, session.epoch, 0).transactional();
    batch.push(client.world.wall_ms(), None, Some(value.as_bytes()));
    let request = produce_request(Some(session.topic), partition, &batch);
    for _ in 0..ATTEMPTS {
        if let Some(leader) = client.leader(partition).await
            && client.world.history.lock().tenures.if_lasting(session.tenure) == session.tenure
            && let Some(reply) = client.produce(leader, &request).await
        {
            tracing::debug!("{value} to {partition:?}: {:?} at {}", reply.error_code, reply.base_offset);
            if !reply.error_code.is_error() {
                let (place, offset, at_ms) = ((client.site, partition), reply.base_offset, trace::now_ms());
                let mut history = client.world.history.lock();
                let tenure = history.tenures.if_lasting(session.tenure);
                history.acknowledged.push(Sighting { place, offset, value: value.into(), at_ms, tenure });
                return Some(());
            }
        }
        client.back_off().await;
    }
    None
}
