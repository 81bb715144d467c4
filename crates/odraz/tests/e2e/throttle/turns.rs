//! Odraz as the source of a reader that asks for little at a time, as a throttled mirror does.

use odraz_wire::Records;
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};

use crate::support::*;

#[test]
fn a_large_batch_is_not_crowded_out_by_small_ones_behind_it() -> Outcome {
    let node = OdrazNode::start(ODRAZ, &[]);
    let (producer, topics) = (java().producer(&node.bootstrap(), &[]), [("a", 1000), ("b", 1000), ("c", 10)]);
    for (topic, size) in topics {
        producer.send(topic, &Record::generate(0, 0..1, size))?;
    }
    let whole = |(topic, _): (&str, usize)| FetchTopic {
        topic: topic.to_owned(),
        partitions: vec![FetchPartition { partition_max_bytes: 1 << 20, ..Default::default() }],
        ..Default::default()
    };
    let served = |response: &FetchResponse| -> Vec<String> {
        let topics = response.responses.iter();
        let with_batches =
            topics.filter(|topic| !Records::bytes(topic.partitions[0].records.clone()).is_empty());
        with_batches.map(|topic| topic.topic.clone()).collect()
    };
    // The offsets stay, so each partition has a batch to send every time.
    let (mut reader, small) =
        (RawConnection::connect(&node.bootstrap()), FetchRequest { max_bytes: 1500, ..Default::default() });
    let first = reader
        .call(&FetchRequest { session_epoch: 0, topics: topics.map(whole).into(), ..small.clone() }, 12);
    assert_eq!(served(&first), ["a", "c"]);
    let second = reader.call(&FetchRequest { session_id: first.session_id, session_epoch: 1, ..small }, 12);
    assert_eq!(served(&second), ["b", "c"]);
    Ok(())
}
