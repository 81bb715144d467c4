//! Producer IDs and transactions.

use odraz_records::BatchBuilder;

use super::*;

/// No transaction has it, so a request that is allowed changes nothing.
const STRANGER: i64 = 987_654;

fn init(id: Option<&str>) -> InitProducerIdRequest {
    with!(InitProducerIdRequest { transactional_id: id.map(str::to_owned), transaction_timeout_ms: 600_000 })
}

fn add(id: &str, producer_id: i64, names: &[&str]) -> AddPartitionsToTxnRequest {
    let topic = |name: &&str| add_partitions_to_txn::AddPartitionsToTxnTopic {
        name: (*name).into(),
        partitions: vec![0],
    };
    with!(AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: id.into(),
        v3_and_below_producer_id: producer_id,
        v3_and_below_topics: names.iter().map(topic).collect(),
    })
}

/// Leaves a transaction of each name open, in both topics.
pub fn prepare(admin: &mut RawConnection) {
    for id in BOTH {
        let producer = wait_until("a producer ID", || {
            admin.call(&with!(FindCoordinatorRequest { key: id.into(), key_type: 1 }), 1);
            Some(admin.call(&init(Some(id)), 4)).filter(|reply| !reply.error_code.is_error())
        });
        let request = AddPartitionsToTxnRequest {
            v3_and_below_producer_epoch: producer.producer_epoch,
            ..add(id, producer.producer_id, &BOTH)
        };
        let added = admin.call(&request, 3).results_by_topic_v3_and_below;
        assert_eq!(added[0].results_by_partition[0].partition_error_code, ErrorCode::NONE);
    }
    wait_until("every coordinator", || {
        (!admin.call(&ListTransactionsRequest::default(), 0).error_code.is_error()).then_some(())
    });
}

pub fn ask(caller: &mut Caller) {
    let transactional_id = || "open".to_owned();
    caller.ask("idempotent", &init(None));
    caller.ask("transactional", &InitProducerIdRequest { transaction_timeout_ms: -5, ..init(Some("open")) });
    caller.ask("allowed", &add("open", STRANGER, &["open"]));
    caller.ask("mixed", &add("open", STRANGER, &["open", "shut", "absent", "__consumer_offsets"]));
    let group_id = || "open".to_owned();
    caller.ask(
        "",
        &with!(AddOffsetsToTxnRequest {
            transactional_id: transactional_id(),
            producer_id: STRANGER,
            group_id: group_id()
        }),
    );
    caller.ask("", &with!(EndTxnRequest { transactional_id: transactional_id(), producer_id: STRANGER }));
    let topics = both(|name| txn_offset_commit::TxnOffsetCommitRequestTopic {
        topic_id: caller.id(&name),
        name,
        partitions: vec![Default::default()],
    });
    caller.ask(
        "",
        &with!(TxnOffsetCommitRequest {
            transactional_id: transactional_id(),
            group_id: group_id(),
            producer_id: STRANGER,
            topics
        }),
    );
    let batches =
        topics::produce_to_both(caller, || BatchBuilder::new(0).producer(STRANGER, 0, 0).transactional());
    caller.ask_in(
        3..=13,
        "in a transaction",
        &ProduceRequest { transactional_id: Some(transactional_id()), ..batches },
    );

    let topics =
        vec![write_txn_markers::WritableTxnMarkerTopic { name: "absent".into(), partition_indexes: vec![0] }];
    let markers = vec![with!(write_txn_markers::WritableTxnMarker { producer_id: STRANGER, topics })];
    caller.ask("", &WriteTxnMarkersRequest { markers });
    caller.ask("", &ListTransactionsRequest::default());
    caller.ask("", &DescribeTransactionsRequest { transactional_ids: both(|id| id) });
}
