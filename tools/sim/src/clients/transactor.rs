//! A transactional producer, in version 2 of the protocol. Each transaction writes one value to every partition.

use std::sync::Arc;

use odraz_records::BatchBuilder;
use odraz_wire::messages::{EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest};

use super::{Client, produce_request};
use crate::cluster::{PARTITIONS, Site};
use crate::history::{Ending, Transaction};
use crate::trace;
use crate::world::World;

const TRANSACTIONAL_ID: &str = "ledger";
const TRANSACTION_KEY_TYPE: i8 = 1;
/// Short enough to run out during a fault.
const TIMEOUT_MS: i32 = 3000;
const ATTEMPTS: usize = 4;

#[derive(Clone, Copy)]
struct Session {
    coordinator: i32,
    id: i64,
    epoch: i16,
}

/// After any failure it starts over, which aborts what it had left open. Ends when the world closes.
pub async fn run(world: Arc<World>, site: Site) {
    let mut client = Client::new(&world, site);
    let mut session = None;
    while !world.closing.is_cancelled() {
        session = match session {
            Some(session) => transact(&mut client, session).await,
            None => begin_session(&mut client).await,
        };
        client.back_off().await;
    }
}

async fn begin_session(client: &mut Client) -> Option<Session> {
    let find = FindCoordinatorRequest {
        key: TRANSACTIONAL_ID.into(),
        key_type: TRANSACTION_KEY_TYPE,
        ..Default::default()
    };
    let coordinator = client.call_any(3, &find).await.filter(|reply| !reply.error_code.is_error())?.node_id;
    let init = InitProducerIdRequest {
        transactional_id: Some(TRANSACTIONAL_ID.into()),
        transaction_timeout_ms: TIMEOUT_MS,
        ..Default::default()
    };
    let reply = client.call(coordinator, 5, &init).await.filter(|reply| !reply.error_code.is_error())?;
    Some(Session { coordinator, id: reply.producer_id, epoch: reply.producer_epoch })
}

/// Gives the session for the next transaction.
async fn transact(client: &mut Client, session: Session) -> Option<Session> {
    let (world, site) = (client.world.clone(), client.site);
    let number = world.history.lock().transactions.len();
    let value = format!("transaction-{number}");
    let transaction = Transaction { site, value: value.clone(), ending: Ending::NeverCommitted };
    world.history.lock().transactions.push(transaction);
    for partition in PARTITIONS {
        write(client, session, partition, &value).await?;
    }

    let committed = world.dice.chance(0.7);
    let note = |ending| {
        if committed {
            world.history.lock().transactions[number].ending = ending;
        }
    };
    let end = EndTxnRequest {
        transactional_id: TRANSACTIONAL_ID.into(),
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

async fn write(client: &mut Client, session: Session, partition: i32, value: &str) -> Option<()> {
    // Each transaction has an epoch of its own, so its sequences begin at zero.
    let mut batch = BatchBuilder::new(0).producer(session.id, session.epoch, 0).transactional();
    batch.push(client.world.wall_ms(), None, Some(value.as_bytes()));
    let request = produce_request(Some(TRANSACTIONAL_ID), partition, &batch);
    for _ in 0..ATTEMPTS {
        if let Some(leader) = client.leader(partition).await
            && let Some(reply) = client.produce(leader, &request).await
        {
            tracing::debug!(
                "{value} to partition {partition}: {:?} at {}",
                reply.error_code,
                reply.base_offset
            );
            if !reply.error_code.is_error() {
                return Some(());
            }
        }
        client.back_off().await;
    }
    None
}
