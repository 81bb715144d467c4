//! How long a planned switchover leaves producers without a cluster to write to.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use odraz_testkit::secured::jaas;
use odraz_testkit::{
    Client, ClientKind, DEADLINE, KafkaCluster, NewTopic, OdrazNode, RawConnection, Start, plain_settings,
    unique_name,
};
use odraz_wire::acl::{Operation, PatternType, Permission, ResourceType};
use odraz_wire::messages::create_acls::{AclCreation, CreateAclsRequest};

use crate::events::single;
use crate::load::{ACKS_ALL, PRODUCE_VERSION, produce_request};
use crate::options::{Options, Peer};
use crate::peers::{kafka_builder, odraz_node};
use crate::report::{ODRAZ, Spread};

const PARTITIONS: i32 = 100;
const GROUPS: usize = 10;
const RECORDS_BEFORE_THE_SWITCH: usize = 10_000;
const PROBE_PAUSE: Duration = Duration::from_millis(5);
/// Kafka's plaintext listener is for super users, whom no fence stops.
const LISTENER: &str = "SASL_PLAINTEXT";
const USER: (&str, &str) = ("app", "app-password");

struct Source {
    /// For the mirror and the set-up.
    address: String,
    /// Where producers log in, if they must.
    login_address: Option<String>,
}

pub fn run(options: &Options) -> Result<String> {
    let mut table = format!(
        "\n### Switchover of {PARTITIONS} partitions\n\n\
         | Source | Last write there to all written here, ms | Fence to writable as reported, ms |\n\
         | --- | ---: | ---: |\n"
    );
    for peer in [Peer::Odraz, Peer::Kafka].into_iter().filter(|peer| options.includes(*peer)) {
        let (name, samples) = if peer == Peer::Odraz {
            let measure_one = || {
                let node = start_node(options)?;
                measure(options, &Source { address: node.bootstrap(), login_address: None })
            };
            (ODRAZ, repeat(options, measure_one)?)
        } else {
            let kafka = guarded_kafka()?;
            let source = Source { address: kafka.bootstrap(), login_address: Some(kafka.listener(LISTENER)) };
            ("Kafka", repeat(options, || measure(options, &source))?)
        };
        let column = |index: usize| Spread::of(samples.iter().map(|sample| sample[index])).with_decimals(0);
        writeln!(table, "| {name} | {} | {} |", column(0), column(1))?;
    }
    Ok(table)
}

fn repeat(options: &Options, measure: impl Fn() -> Result<[f64; 2]>) -> Result<Vec<[f64; 2]>> {
    let mut samples = Vec::new();
    for round in options.rounds(false) {
        let sample = measure()?;
        eprintln!(
            "switchover {}: {:.0} ms for a client, {:.0} ms reported",
            round.number, sample[0], sample[1]
        );
        samples.extend(round.is_measured.then_some(sample));
    }
    Ok(samples)
}

fn start_node(options: &Options) -> Result<OdrazNode> {
    let mut node = odraz_node(options, &[])?;
    node.restart();
    Ok(node)
}

fn guarded_kafka() -> Result<KafkaCluster> {
    let builder = kafka_builder()
        .listener(LISTENER, LISTENER)
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("super.users", "User:ANONYMOUS");
    let settings = plain_settings(LISTENER, &[USER]);
    let settings = settings.iter().filter_map(|setting| setting.split_once('='));
    let kafka = settings.fold(builder, |builder, (key, value)| builder.property(key, value)).start();
    let grant = AclCreation {
        resource_type: ResourceType::TOPIC.0,
        resource_name: "*".to_owned(),
        resource_pattern_type: PatternType::LITERAL.0,
        principal: format!("User:{}", USER.0),
        host: "*".to_owned(),
        operation: Operation::WRITE.0,
        permission_type: Permission::ALLOW.0,
    };
    let request = CreateAclsRequest { creations: vec![grant] };
    let granted = RawConnection::connect(&kafka.bootstrap()).call(&request, 1);
    ensure!(granted.results.iter().all(|result| !result.error_code.is_error()), "Kafka refused an ACL");
    Ok(kafka)
}

/// In milliseconds: the gap that a client sees, and what the command reports.
fn measure(options: &Options, source: &Source) -> Result<[f64; 2]> {
    let (java, topic, node) = (Client::shared(ClientKind::Java), unique_name("orders"), start_node(options)?);
    let admin = java.admin(&source.address, &[]);
    admin.create_topic(&NewTopic::new(&topic, PARTITIONS))?;
    admin.wait_for_leaders(&topic, PARTITIONS);
    let offsets: Vec<_> = (0..PARTITIONS).map(|partition| (topic.as_str(), partition, 0)).collect();
    (0..GROUPS).try_for_each(|group| admin.alter_group_offsets(&format!("group-{group}"), &offsets))?;
    node.cli(&["mirror", "create", "dr", "--source", &source.address, "--topics", &topic]).success();

    let login = jaas("PLAIN", USER.0, USER.1);
    let login = [("security.protocol", LISTENER), ("sasl.mechanism", "PLAIN"), ("sasl.jaas.config", &login)];
    let (producer, old) = match &source.login_address {
        Some(address) => (java.producer(address, &login), RawConnection::connect_as(address, USER.0, USER.1)),
        None => (java.producer(&source.address, &[]), RawConnection::connect(&source.address)),
    };
    let traffic = producer.start_traffic(&topic, PARTITIONS);
    traffic.wait_for_more(RECORDS_BEFORE_THE_SWITCH);
    let new = RawConnection::connect(&node.bootstrap());
    let (output, gap) = std::thread::scope(|scope| {
        let probe = scope.spawn(|| gap(old, new, &topic));
        (node.cli(&["mirror", "switchover", "dr", "--all", "--json"]), probe.join())
    });
    let report: serde_json::Value = serde_json::from_str(&output.success())?;
    let gap = gap.map_err(|_| anyhow!("the probe panicked"))??;

    let (written, mut consumer) = (traffic.stop(), java.consumer(&node.bootstrap(), &[]));
    consumer.assign(&topic, 0..PARTITIONS, Start::Earliest)?;
    written.assert_all_in(&consumer.read_to_end()?);
    if source.login_address.is_some() {
        admin.delete_topic(&topic)?;
    }
    Ok([gap.as_secs_f64() * 1e3, report["fenceToWritableMs"].as_f64().context("the report has no time")?])
}

/// From when the last write that the source took was sent, until each partition here has acknowledged one.
fn gap(mut old: RawConnection, mut new: RawConnection, topic: &str) -> Result<Duration> {
    let (began, mut last_taken) = (Instant::now(), None);
    loop {
        let sent = Instant::now();
        if !refused(&mut old, topic, &[0].into())?.is_empty() {
            break;
        }
        last_taken = Some(sent);
        ensure!(began.elapsed() < DEADLINE, "the source was never fenced");
        std::thread::sleep(PROBE_PAUSE);
    }
    let last_taken = last_taken.context("the source took no probe")?;
    let mut waiting = (0..PARTITIONS).collect();
    loop {
        waiting = refused(&mut new, topic, &waiting)?;
        if waiting.is_empty() {
            return Ok(last_taken.elapsed());
        }
        ensure!(began.elapsed() < DEADLINE, "the destination never took writes");
        std::thread::sleep(PROBE_PAUSE);
    }
}

/// Writes a record to each partition with `acks=all`, and returns those that did not take it.
fn refused(connection: &mut RawConnection, topic: &str, partitions: &BTreeSet<i32>) -> Result<BTreeSet<i32>> {
    let batch = single(None, b"probe")?;
    let request = produce_request(topic, ACKS_ALL, partitions.iter().map(|&index| (index, batch.clone())));
    let response = connection.try_call(&request, PRODUCE_VERSION)?;
    let results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    Ok(results.filter(|result| result.error_code.is_error()).map(|result| result.index).collect())
}
