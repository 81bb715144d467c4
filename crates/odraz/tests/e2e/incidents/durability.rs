//! Writes that cannot be replicated, coordinators that die between two requests, and producers that expire.

use odraz_records::BatchBuilder;
use odraz_wire::messages::ProduceRequest;
use odraz_wire::messages::describe_producers::{DescribeProducersRequest, TopicRequest};

use crate::cluster_faults_support::*;
use crate::differential::side::{batch, produce_request};
use crate::failover_support::read_all;
use crate::support::*;
use crate::transactions_faults::{COMPACT_AT_ONCE, clean, write_before_absence, write_during_absence};
use crate::transactions_support::{OK, Protocol, Transactor, create, settled_values};

/// The helpers of `transactions_faults` write to it.
const TOPIC: &str = "table";
const REPLICATED: [&str; 2] = ["min.insync.replicas=2", "default.replication.factor=3"];

#[test]
#[ignore = "full matrix"]
fn write_that_no_follower_holds_is_confirmed_to_no_client_and_to_no_retry() {
    let cluster = three_nodes(&[]);
    create_replicated(&cluster, TOPIC, &SPREAD[..1], "2");
    write_acknowledged(&cluster, TOPIC, 0, &mut TrafficReport::default());
    let idempotent = batch(BatchBuilder::new(0).producer(7, 0, 0), &[now_ms()]);
    let request = ProduceRequest { timeout_ms: 200, ..produce_request(TOPIC, idempotent) };
    let mut leader = RawConnection::connect(&cluster.node(1).bootstrap());
    let mut attempt = || {
        let answer = leader.call(&request, 12).responses.remove(0).partition_responses.remove(0);
        (answer.error_code == OK).then_some(answer.base_offset)
    };
    let once = [("enable.idempotence", "false"), ("retries", "0"), ("request.timeout.ms", "1000")];
    let producers = ClientKind::ALL.map(|kind| Client::shared(kind).producer(&cluster.bootstrap(), &once));

    cluster.broker_link(1).hold_callers([2, 3].map(OdrazCluster::client_id).into());
    // The second is a duplicate of a batch that is in the leader's log alone.
    assert_eq!([attempt(), attempt()], [None, None]);
    for producer in &producers {
        producer.send(TOPIC, &[Record::new("unconfirmed")]).unwrap_err();
    }

    cluster.broker_link(1).hold_callers([].into());
    assert_becomes(Some(10), attempt);
    for (producer, kind) in producers.iter().zip(ClientKind::ALL) {
        let value = format!("{kind:?}");
        let confirmed = wait_until("the same producer to succeed", || {
            producer.send(TOPIC, &[Record::new(value.as_str())]).ok()
        });
        let all = read_all(&cluster.bootstrap(), TOPIC, 1, "read_uncommitted");
        let stored = all.iter().find(|record| record.offset == confirmed[0]);
        assert_eq!(stored.map(ConsumedRecord::text), Some(value));
    }
    let batches = cluster.assert_same_replicas(TOPIC, 0);
    assert_eq!(batches.iter().filter(|stored| stored.header.producer_id == 7).count(), 1);
}

/// Version 1 announces each partition and group in a request of its own.
#[test]
#[ignore = "full matrix"]
fn next_coordinator_knows_the_producer_and_all_that_it_has_only_announced() {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &REPLICATED);
    let bootstrap = cluster.bootstrap();
    create(&bootstrap, TOPIC, 2, &[]);
    let mut producer = Transactor::start(&bootstrap, Protocol::V1, "survivor");
    let steps: [&dyn Fn(&Transactor); 3] = [
        &|producer| assert_eq!(producer.add_partitions(TOPIC, &[0, 1]), [OK, OK]),
        &|producer| {
            assert_eq!(producer.produce(TOPIC, 0, 0, "left"), OK);
            assert_eq!(producer.produce(TOPIC, 1, 0, "right"), OK);
            assert_eq!(producer.add_offsets(), OK);
        },
        &|producer| assert_eq!(producer.commit_offset(TOPIC, 7), OK),
    ];
    for step in steps {
        for topic in [TOPIC, "__transaction_state"] {
            cluster.wait_for_full_isr(topic);
        }
        let coordinator = producer.coordinator();
        cluster.kill(coordinator);
        step(&producer);
        cluster.restart(coordinator);
    }
    assert_eq!(producer.end(true), OK);
    assert_eq!(producer.settled().transaction_state, "CompleteCommit");
    assert_eq!(settled_values(&bootstrap, TOPIC, 2), ["left", "right"]);
    assert_eq!(producer.stable_offset(TOPIC), (OK, 7));
}

#[test]
#[ignore = "full matrix"]
fn markers_wait_for_an_absent_replica_even_when_their_producer_has_expired() -> Outcome {
    let quick = [
        "log.cleaner.backoff.ms=50",
        "producer.id.expiration.ms=200",
        "producer.id.expiration.check.interval.ms=50",
    ];
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[&REPLICATED[..], &quick].concat());
    create(&cluster.bootstrap(), TOPIC, 1, &COMPACT_AT_ONCE);
    cluster.wait_for_full_isr(TOPIC);
    let producer = write_before_absence(&cluster.bootstrap())?;
    let absent = cluster.leader(TOPIC, 0);
    assert!(cluster.terminate(absent).success());
    write_during_absence(&cluster.bootstrap(), &producer)?;

    let topics = vec![TopicRequest { name: TOPIC.into(), partition_indexes: vec![0] }];
    let request = DescribeProducersRequest { topics };
    let mut leader = RawConnection::to_leader(&cluster.bootstrap(), TOPIC, 0)?;
    assert_becomes((OK, 0), || {
        let known = leader.call(&request, 0).topics.remove(0).partitions.remove(0);
        (known.error_code, known.active_producers.len())
    });
    assert_eq!(clean(&cluster.bootstrap()), [2, 3, 4]);

    cluster.restart(absent);
    cluster.wait_for_full_isr(TOPIC);
    admin_of(&cluster).move_leader(TOPIC, 0, absent)?;
    cluster.wait_for_partitions(TOPIC, "its old leader", |all| all[0].leader_id == absent);
    assert_eq!(clean(&cluster.bootstrap()), [4]);
    assert_becomes(["committed", "filler"].map(String::from).to_vec(), || {
        settled_values(&cluster.bootstrap(), TOPIC, 1)
    });
    Ok(())
}
