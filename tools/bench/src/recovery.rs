//! How long writes stop when a broker of three is killed.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, ensure};
use odraz_testkit::{Client, ClientKind, NewTopic, Traffic};

use crate::options::{Options, Peer};
use crate::peers::{kafka_builder, odraz_cluster};
use crate::report::{ODRAZ, Spread};

const TOPIC: &str = "orders";
/// Each broker leads one partition, and follows the other two.
const ASSIGNMENT: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
const RECORDS_AROUND_THE_KILL: usize = 1500;

pub fn run(options: &Options) -> Result<String> {
    let mut stalls = BTreeMap::<(String, bool), Vec<f64>>::new();
    for victim in (1..=3).cycle().take(options.repeats as usize) {
        for peer in [Peer::Odraz, Peer::Kafka].into_iter().filter(|peer| options.includes(*peer)) {
            let seconds = if peer == Peer::Odraz {
                let mut cluster = odraz_cluster(options, 3, &[])?;
                longest_stalls(&cluster.bootstrap(), || cluster.kill(victim))?
            } else {
                let mut cluster = kafka_builder().brokers(3).start();
                longest_stalls(&cluster.bootstrap(), || cluster.kill_broker(victim))?
            };
            eprintln!("kill of broker {victim}; {peer:?}: {seconds:.1?} s");
            for (kind, seconds) in ClientKind::ALL.iter().zip(seconds) {
                stalls.entry((format!("{kind:?}"), peer == Peer::Kafka)).or_default().push(seconds);
            }
        }
    }
    let mut table = "\n### Losing a broker\n\n| Client | Program | Longest wait, s | Wait ÷ Odraz |\n\
                     | --- | --- | ---: | ---: |\n"
        .to_owned();
    let spread = |seconds: &Vec<f64>| Spread::of(seconds.iter().copied());
    for ((client, is_kafka), seconds) in &stalls {
        let (own, odraz) = (spread(seconds), stalls.get(&(client.clone(), false)).map(spread));
        let ratio = odraz.map_or("-".to_owned(), |odraz| format!("{:.2}", own.median / odraz.median));
        let program = if *is_kafka { "Kafka" } else { ODRAZ };
        writeln!(table, "| {client} | {program} | {} | {ratio} |", own.with_decimals(1))?;
    }
    Ok(table)
}

/// In seconds, for each of [`ClientKind::ALL`].
fn longest_stalls(bootstrap: &str, kill: impl FnOnce()) -> Result<Vec<f64>> {
    let admin = Client::shared(ClientKind::Java).admin(bootstrap, &[]);
    admin.create_topic(&NewTopic::assigned(TOPIC, &ASSIGNMENT).configs(&[("min.insync.replicas", "2")]))?;
    admin.wait_for_leaders(TOPIC, 3);
    let traffic =
        ClientKind::ALL.map(|kind| Client::shared(kind).producer(bootstrap, &[]).start_traffic(TOPIC, 3));
    traffic.iter().for_each(|one| one.wait_for_more(RECORDS_AROUND_THE_KILL));
    traffic.iter().for_each(Traffic::forget_waits);
    kill();
    traffic.iter().for_each(|one| one.wait_for_more(RECORDS_AROUND_THE_KILL));
    let reports = traffic.map(Traffic::stop);
    ensure!(reports.iter().all(|report| report.failed.is_empty()), "a write failed");
    Ok(reports.iter().map(|report| report.longest_wait.as_secs_f64()).collect())
}
