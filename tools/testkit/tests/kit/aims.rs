//! What each mishap of a proxy does to a write, as the client and as Kafka see it.

use std::time::{Duration, Instant};

use odraz_records::BatchBuilder;
use odraz_testkit::*;
use odraz_wire::messages::ProduceRequest;
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::{Records, Request};

const DELAY: Duration = Duration::from_millis(200);

fn one_record(topic: &str) -> ProduceRequest {
    let mut batch = BatchBuilder::new(0);
    batch.push(0, None, Some(b"value"));
    let records = Some(Records::Inline(batch.build().unwrap().into()));
    let partition_data = vec![PartitionProduceData { index: 0, records }];
    let topic_data = vec![TopicProduceData { name: topic.to_owned(), partition_data, ..Default::default() }];
    ProduceRequest { transactional_id: None, acks: -1, timeout_ms: 30_000, topic_data }
}

#[test]
fn a_mishap_strikes_one_call_of_its_api() {
    let kafka = KafkaCluster::shared(Release::V4_4);
    let (proxy, mut direct) = (Proxy::start(&kafka.bootstrap()), RawConnection::connect(&kafka.bootstrap()));
    for (mishap, is_answered, landed, least_wait) in [
        (Mishap::LostReply, false, 1, Duration::ZERO),
        (Mishap::LostRequest, false, 0, Duration::ZERO),
        (Mishap::HeldRequest(DELAY), true, 1, DELAY),
        (Mishap::LateRequest(DELAY), false, 1, DELAY),
    ] {
        let topic = kafka.unique_topic("aimed", 1, &[("retention.ms", "-1")]);
        let (aim, request) = (Aim::new(ProduceRequest::API, mishap), one_record(&topic));
        let mut connection = RawConnection::connect(&proxy.address());
        proxy.aim(&aim);
        connection.metadata(&[&topic]).expect("another API was struck");

        let sent = Instant::now();
        assert_eq!(connection.try_call(&request, 7).is_ok(), is_answered, "{mishap:?}");
        aim.wait_for_hit();
        assert!(sent.elapsed() >= least_wait, "{mishap:?}");
        wait_until("the write to land", || (direct.list_offset(&topic, 0, -1).ok()? >= landed).then_some(()));
        let next = RawConnection::connect(&proxy.address()).call(&request, 7);
        assert_eq!(next.responses[0].partition_responses[0].base_offset, landed, "{mishap:?}");
    }
}
