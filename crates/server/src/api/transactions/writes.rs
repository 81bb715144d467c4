//! The part of Produce that concerns transactions.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_coordinator::Producer;
use odraz_log::Log;
use odraz_records::BatchHeader;
use odraz_wire::acl::Operation;
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::{ApiError, ErrorCode, Records};

use crate::access::Resource;
use crate::api::Call;
use crate::replicas::Replica;
use crate::transactions::{Claim, clear};

const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS: i16 = 12;

/// As in Kafka, one transactional batch that may not be written fails the whole request.
pub fn check_transaction(
    call: &Call<'_>,
    id: Option<&str>,
    topics: &[TopicProduceData],
) -> Result<(), ApiError> {
    let is_transactional = |data: &PartitionProduceData| {
        BatchHeader::parse(&Records::bytes(data.records.clone()))
            .is_ok_and(|header| header.is_transactional())
    };
    match id {
        _ if !topics.iter().flat_map(|topic| &topic.partition_data).any(is_transactional) => Ok(()),
        Some(id) => call.access.require(Operation::WRITE, Resource::transaction(id)),
        None => Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            .because("a transactional batch needs a transactional ID")),
    }
}

/// Clears a request's transactional batches with their coordinator. Returns the refusals, by position.
pub async fn clear_batches(
    call: &Call<'_>,
    transactional_id: &str,
    batches: &[(&Arc<Replica>, &[u8])],
) -> BTreeMap<usize, ApiError> {
    let headers = batches.iter().enumerate().filter_map(|(position, (replica, bytes))| {
        Some((position, *replica, BatchHeader::parse(bytes).ok()?))
    });
    let transactional: Vec<_> = headers.filter(|(_, _, header)| header.is_transactional()).collect();
    let producer_of =
        |header: &BatchHeader| Producer { id: header.producer_id, epoch: header.producer_epoch };
    let Some(producer) = transactional.first().map(|(_, _, header)| producer_of(header)) else {
        return BTreeMap::new();
    };
    let replicas: Vec<_> = transactional.iter().map(|(_, replica, _)| *replica).collect();
    let claim =
        Claim { transactional_id, producer, adds_partitions: call.version >= FIRST_VERSION_THAT_ADDS };
    let Err(code) = clear(call.node, claim, &replicas).await else { return BTreeMap::new() };
    // Partitions that were cleared before go ahead.
    let refused = transactional.iter().filter(|(_, replica, header)| {
        replica.clearances.lock().granted_by(header.producer_id, header.producer_epoch).is_none()
    });
    let refusal = |(position, replica, header): &(usize, &Arc<Replica>, BatchHeader)| {
        if code.is_retriable() {
            replica.postponed.lock().note(header);
        }
        (*position, refusal(code, call.version))
    };
    refused.map(refusal).collect()
}

fn refusal(code: ErrorCode, version: i16) -> ApiError {
    let absent = "the partition is not part of the producer's ongoing transaction";
    match code {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH
            .because("the producer has been fenced, or its transaction has timed out"),
        ErrorCode::TRANSACTION_ABORTABLE if version >= FIRST_VERSION_WITH_ABORTABLE => code.because(absent),
        ErrorCode::TRANSACTION_ABORTABLE => ErrorCode::INVALID_TXN_STATE.because(absent),
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => code.because(
            "this cluster did not give the producer its ID; after a failover, start the producer anew",
        ),
        _ if code.is_retriable() => unconfirmed(code),
        _ => code.into(),
    }
}

/// Every client retries this code.
fn unconfirmed(cause: impl std::fmt::Display) -> ApiError {
    ErrorCode::NOT_ENOUGH_REPLICAS
        .because(format!("the transaction's coordinator has not confirmed the write ({cause})"))
}

/// Where each transaction has its own epoch, sequences start at 0 even for a producer that the partition does not know.
pub fn check_first_sequence(log: &Log, header: &BatchHeader, version: i16) -> Result<(), ApiError> {
    let (id, sequence) = (header.producer_id, header.base_sequence);
    if version >= FIRST_VERSION_THAT_ADDS && sequence != 0 && log.producer(id).is_none() {
        return Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            .because(format!("producer {id} began its transaction at sequence {sequence}, not 0")));
    }
    Ok(())
}

/// The check under the log's lock, where no marker can come between.
pub fn check_cleared(replica: &Replica, log: &Log, header: &BatchHeader) -> Result<(), ApiError> {
    let latest_coordinator = log.producer(header.producer_id).map_or(-1, |known| known.coordinator_epoch);
    let mut clearances = replica.clearances.lock();
    match clearances.granted_by(header.producer_id, header.producer_epoch) {
        Some(coordinator_epoch) if coordinator_epoch >= latest_coordinator => return Ok(()),
        // A coordinator that has been replaced may not know that the transaction is over.
        Some(_) => clearances.void(header.producer_id),
        None => {}
    }
    replica.postponed.lock().note(header);
    Err(unconfirmed("a marker came first"))
}
