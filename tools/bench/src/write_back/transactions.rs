//! A backlog of small transactions, in which every batch must wait for the marker before it.

use std::time::Duration;

use anyhow::{Context, Result};
use odraz_records::BatchBuilder;
use odraz_testkit::{RawConnection, wait_until};
use odraz_wire::messages::{EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest, ProduceRequest};
use odraz_wire::{ErrorCode, Request};

use super::{Bench, progress};
use crate::events::{events, now_ms};
use crate::load::{ACKS_ALL, produce_request};
use crate::meter::{settle_disk, watch_copy};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::{PARTITIONS, Topic};

const TRANSACTIONS_PER_GIGABYTE: f64 = 1000.0;
const EVENTS_PER_BATCH: usize = 10;
/// The copy takes only a second or two.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const TRANSACTIONAL_ID: &str = "bench";
const TRANSACTION_KEY_TYPE: i8 = 1;
/// With these the broker adds the partitions, and each transaction has an epoch of its own.
const PRODUCE_VERSION: i16 = 12;
const END_VERSION: i16 = 5;
const COLUMNS: &[Column] =
    &[Column::new("Transactions a second", 0), Column::new("Node's CPU-µs a transaction", 0)];

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = Table::new("Write-back of transactions", COLUMNS);
    let count = bench.options.scaled(TRANSACTIONS_PER_GIGABYTE);
    for (case, partitions) in [("On 1 partition", 1), ("Each on 12 partitions", PARTITIONS)] {
        for round in bench.options.warmed_once(table.rows.is_empty()) {
            table.record(round, case, ODRAZ, &copy(bench, partitions, count)?);
        }
    }
    Ok(table)
}

fn copy(bench: &Bench, partitions: i32, count: usize) -> Result<[f64; 2]> {
    let origin = bench.origin(partitions)?;
    fill(&origin.topic, count).context("cannot fill a topic with transactions")?;
    let offset_count = (count * (EVENTS_PER_BATCH + 1)) as u64 * partitions as u64;
    wait_until("the last markers", || origin.topic.serves(offset_count).then_some(()));
    settle_disk()?;
    let (copy, pids) = (bench.link(&origin), [origin.node.pid()]);
    // The command may return only after much is copied.
    let sample = std::thread::scope(|scope| {
        scope.spawn(|| origin.write_back());
        watch_copy(&pids, count as u64, POLL_INTERVAL, progress(&copy, offset_count)?)
    })?;
    bench.end_write_back(origin, &copy)?;
    // Its unit of work is the transaction here.
    Ok([sample.bytes / sample.elapsed.as_secs_f64(), sample.cpu.as_secs_f64() * 1e6 / sample.bytes])
}

/// Commits transactions that each have one batch in every partition. The topic's broker is the only one.
fn fill(topic: &Topic, count: usize) -> Result<()> {
    let (connection, id) = (&mut topic.connect()?, || TRANSACTIONAL_ID.to_owned());
    let find = FindCoordinatorRequest { key: id(), key_type: TRANSACTION_KEY_TYPE, ..Default::default() };
    call(connection, &find, 3, |reply| reply.error_code)?;
    let init = InitProducerIdRequest {
        transactional_id: Some(id()),
        transaction_timeout_ms: 60_000,
        producer_epoch: -1,
        ..Default::default()
    };
    let begun = call(connection, &init, 5, |reply| reply.error_code)?;
    let (mut producer_id, mut producer_epoch, mut events) =
        (begun.producer_id, begun.producer_epoch, events());
    for _ in 0..count {
        let mut batch = BatchBuilder::new(0).producer(producer_id, producer_epoch, 0).transactional();
        for event in events.by_ref().take(EVENTS_PER_BATCH) {
            batch.push(now_ms(), None, Some(event.as_bytes()));
        }
        let batches = (0..topic.partitions).zip(std::iter::repeat(batch.build()?.into()));
        let write = ProduceRequest {
            transactional_id: Some(id()),
            ..produce_request(&topic.name, ACKS_ALL, batches)
        };
        call(connection, &write, PRODUCE_VERSION, |reply| {
            let answers = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
            answers.map(|answer| answer.error_code).find(|code| code.is_error()).unwrap_or(ErrorCode::NONE)
        })?;
        let end = EndTxnRequest { transactional_id: id(), producer_id, producer_epoch, committed: true };
        let ended = call(connection, &end, END_VERSION, |reply| reply.error_code)?;
        (producer_id, producer_epoch) = (ended.producer_id, ended.producer_epoch);
    }
    Ok(())
}

/// Repeats the request while the coordinator is loading, or still ending the transaction before.
fn call<R: Request>(
    connection: &mut RawConnection,
    request: &R,
    version: i16,
    code: impl Fn(&R::Response) -> ErrorCode,
) -> Result<R::Response> {
    let is_passing = |code: ErrorCode| code.is_retriable() || code == ErrorCode::CONCURRENT_TRANSACTIONS;
    let reply = wait_until(&format!("a definite answer to {}", R::API.name), || {
        Some(connection.try_call(request, version))
            .filter(|reply| !reply.as_ref().is_ok_and(|it| is_passing(code(it))))
    })?;
    code(&reply).into_result(None).with_context(|| format!("{} was refused", R::API.name))?;
    Ok(reply)
}
