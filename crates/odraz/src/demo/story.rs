//! The steps of the demo.

use std::path::Path;

use odraz_settings::Address;

use super::applications::{Consumer, GROUP, ORDERS_PER_BATCH, Producer, Running};
use super::broker::{Broker, PARTITIONS, TOPIC};
use super::narrator::Narrator;
use super::processes::{Node, run_command};
use super::tally::{Notes, Order, Tally, orders_in};
use crate::failure::Failure;

const ORDERS_BEFORE_MIRRORING: usize = 1_500;
const ORDERS_BEFORE_THE_KILL: usize = 2_000;
const BATCHES_AFTER_FAILOVER: usize = 100;

struct Traffic {
    producer: Running,
    consumer: Running,
}

pub async fn tell(narrator: &mut Narrator, folder: &Path) -> Result<(), Failure> {
    narrator.title("Odraz keeps an exact, live copy of a Kafka cluster, and takes over when it dies.")?;
    narrator.step("Start two clusters. The source, an Odraz too, stands in for your Kafka")?;
    let source = Node::start(narrator, folder, "source").await?;
    let copy = Node::start(narrator, folder, "copy").await?;

    narrator.step("Put the source to work")?;
    let mut traffic = start_traffic(narrator, &source.address).await?;

    narrator.step("Mirror it, while the traffic goes on")?;
    let mirror = |arguments: &str| format!("mirror {arguments} -b {}", copy.address);
    run_command(narrator, folder, mirror(&format!("create dr --source {} --all", source.address))).await?;
    let originals = Broker::connect(&source.address).await?.fetch_everything().await?;
    run_command(narrator, folder, mirror("wait dr")).await?;

    narrator.step("Look at the copy")?;
    compare(narrator, &originals, &copy.address).await?;
    try_to_write(narrator, &copy.address).await?;

    narrator.step("Kill the source in the middle of the traffic")?;
    let goal = traffic.producer.orders().len() + ORDERS_BEFORE_THE_KILL;
    traffic.producer.wait_for(|orders| orders.len() >= goal).await?;
    let before = kill(narrator, source, traffic).await?;

    narrator.step("Fail over")?;
    run_command(narrator, folder, mirror("failover dr --all")).await?;

    narrator.step("Point the applications at the copy")?;
    let after = resume(narrator, &copy.address, &before).await?;

    narrator.step("Count every order")?;
    let logs = Broker::connect(&copy.address).await?.fetch_everything().await?;
    // Otherwise a failover that dropped copied batches would pass for a copy that was behind.
    narrator.check(begin_with(&logs, &originals), "The batches that were compared are unchanged.")?;
    count(narrator, &logs, &before, &after)
}

async fn start_traffic(narrator: &Narrator, source: &Address) -> Result<Traffic, Failure> {
    Broker::connect(source).await?.create_topic().await?;
    let mut producer = Producer::connect(source, 0).await?.run(usize::MAX);
    narrator.say(&format!(
        "A producer writes to {TOPIC} ({PARTITIONS} partitions): idempotent, zstd, acks=all."
    ))?;
    let mut consumer = Consumer::join(source).await?.run();
    narrator.say(&format!("Consumer group {GROUP} reads it and commits."))?;
    let read = consumer.wait_for(|orders| orders.len() >= ORDERS_BEFORE_MIRRORING).await?.len();
    let acknowledged = producer.wait_for(|orders| orders.len() >= read).await?.len();
    narrator.say(&format!("So far: {acknowledged} orders acknowledged, {read} read."))?;
    Ok(Traffic { producer, consumer })
}

/// A batch's bytes hold its offset. The copies are longer by what has been written since.
fn begin_with(copies: &[Vec<u8>], originals: &[Vec<u8>]) -> bool {
    copies.iter().zip(originals).all(|(copy, original)| copy.starts_with(original))
}

async fn compare(narrator: &Narrator, originals: &[Vec<u8>], copy: &Address) -> Result<(), Failure> {
    let copies = Broker::connect(copy).await?.fetch_everything().await?;
    let batches: usize = originals.iter().map(|log| odraz_records::batches(log).count()).sum();
    let bytes: usize = originals.iter().map(Vec::len).sum();
    let claim =
        format!("{batches} batches fetched from both are the same {bytes} bytes, at the same offsets.");
    narrator.check(begin_with(&copies, originals) && batches > 0, &claim)
}

async fn try_to_write(narrator: &Narrator, copy: &Address) -> Result<(), Failure> {
    let refusal = match Producer::connect(copy, 0).await?.send().await {
        Ok(_) => None,
        Err(Failure::Refused(error)) => Some(error.message),
        Err(failure) => return Err(failure),
    };
    narrator.check(refusal.is_some(), "A write to the copy is refused:")?;
    narrator.quote(&refusal.unwrap_or_default().replace("; ", ";\n"))
}

async fn kill(narrator: &Narrator, source: Node, traffic: Traffic) -> Result<Notes, Failure> {
    narrator.say(&format!(
        "SIGKILL to process {}. Both applications lose their connection.",
        source.process_id()
    ))?;
    drop(source);
    let (acknowledged, read) = (traffic.producer.lose_broker().await?, traffic.consumer.lose_broker().await?);
    narrator.say(&format!("By then: {} orders acknowledged, {} read.", acknowledged.len(), read.len()))?;
    Ok(Notes { acknowledged, read })
}

async fn resume(narrator: &Narrator, copy: &Address, before: &Notes) -> Result<Notes, Failure> {
    let consumer = Consumer::join(copy).await?;
    let commits =
        consumer.commits.map(|commit| commit.map_or("none".to_owned(), |offset| offset.to_string()));
    narrator.check(
        consumer.commits.iter().all(Option::is_some),
        &format!("Group {GROUP} finds its commits here, and goes on from offsets {}.", commits.join(", ")),
    )?;
    let mut consumer = consumer.run();
    // The batch that was under way at the kill may have been copied, so its numbers are not used again.
    let next_number = before.acknowledged.len() + ORDERS_PER_BATCH;
    let acknowledged =
        Producer::connect(copy, next_number).await?.run(BATCHES_AFTER_FAILOVER).finish().await?;
    let last_orders: Vec<&Order> = (0..PARTITIONS)
        .filter_map(|partition| acknowledged.iter().rfind(|order| order.partition == partition))
        .collect();
    let read = consumer.wait_for(|read| last_orders.iter().all(|last| read.contains(last))).await?;
    narrator.say(&format!(
        "The producer writes {} more orders, and the group reads to the end.",
        acknowledged.len()
    ))?;
    Ok(Notes { acknowledged, read })
}

fn count(narrator: &Narrator, logs: &[Vec<u8>], before: &Notes, after: &Notes) -> Result<(), Failure> {
    let mut stored = Vec::new();
    for (partition, log) in logs.iter().enumerate() {
        stored.extend(orders_in(partition, log)?);
    }
    let Tally { not_copied, missing, stored_twice, skipped, read_twice } = Tally::new(before, after, &stored);
    narrator.check(
        missing == 0 && stored_twice == 0,
        &format!(
            "The copy holds {} orders: {missing} out of place, {stored_twice} stored twice.",
            stored.len()
        ),
    )?;
    narrator.check(skipped == 0, &format!("The group skipped {skipped} of them."))?;
    narrator.say(&format!("Read twice: {read_twice}. Commits are synced about once a second."))?;
    narrator.say(&format!(
        "Acknowledged but not copied: {not_copied}. Mirroring is asynchronous, so the last moment can be lost."
    ))
}
