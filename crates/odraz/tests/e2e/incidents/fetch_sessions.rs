//! An incremental fetch tells each kind of change, also in a partition that gets no new record.

use std::collections::BTreeMap;

use odraz_wire::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic, PartitionData,
};

use crate::cluster_faults_support::*;
use crate::support::*;
use crate::transactions_support::{OK, Protocol, Transactor};

const TOPIC: &str = "orders";
const PARTITIONS: i32 = 20;
/// The last that names its topics.
const VERSION: i16 = 12;

/// Node 1 leads every partition, and each holds one record.
fn idle_cluster() -> Outcome<OdrazCluster> {
    let cluster = three_nodes(&[]);
    create_replicated(&cluster, TOPIC, &[SPREAD[0]; PARTITIONS as usize], "2");
    let records = Vec::from_iter((0..PARTITIONS).flat_map(|index| Record::generate(index, 0..1, 100)));
    java().producer(&cluster.bootstrap(), &[]).send(TOPIC, &records)?;
    Ok(cluster)
}

#[track_caller]
fn partitions_of(response: FetchResponse) -> Vec<PartitionData> {
    assert_eq!(response.error_code, OK);
    response.responses.into_iter().flat_map(|topic| topic.partitions).collect()
}

/// A `read_committed` consumer's session at node 1, behind the first record of each partition.
struct Session {
    connection: RawConnection,
    request: FetchRequest,
}

impl Session {
    /// Returns it with the reply to its full fetch.
    #[track_caller]
    fn open(cluster: &OdrazCluster, rack: &str) -> (Session, Vec<PartitionData>) {
        let position = |partition| FetchPartition {
            partition,
            fetch_offset: 1,
            partition_max_bytes: 1 << 20,
            ..Default::default()
        };
        let partitions = (0..PARTITIONS).map(position).collect();
        let mut request = FetchRequest {
            isolation_level: 1,
            session_epoch: 0,
            rack_id: rack.to_owned(),
            topics: vec![FetchTopic { topic: TOPIC.to_owned(), partitions, ..Default::default() }],
            ..Default::default()
        };
        let mut connection = RawConnection::connect(&cluster.node(1).bootstrap());
        let response = connection.call(&request, VERSION);
        assert_ne!(response.session_id, 0);
        request.session_id = response.session_id;
        request.topics.clear();
        let all = partitions_of(response);
        assert_eq!(all.len(), PARTITIONS as usize);
        (Session { connection, request }, all)
    }

    fn fetch(&mut self) -> FetchResponse {
        self.request.session_epoch += 1;
        let response = self.connection.call(&self.request, VERSION);
        self.request.forgotten_topics_data.clear();
        response
    }

    /// Waits for news of one partition, beside which no other may appear. It then leaves the session.
    #[track_caller]
    fn wait_for_news(&mut self, index: i32, condition: impl Fn(&PartitionData) -> bool) {
        wait_until(&format!("the news of partition {index}"), || {
            let mut news = partitions_of(self.fetch());
            assert!(news.iter().all(|data| data.partition_index == index), "{news:?}");
            news.pop().filter(&condition)
        });
        let done = ForgottenTopic { topic: TOPIC.to_owned(), partitions: vec![index], ..Default::default() };
        self.request.forgotten_topics_data.push(done);
    }
}

#[test]
#[ignore = "full matrix"]
fn log_start_stable_offset_and_leader_are_each_news_and_a_restart_asks_for_a_full_fetch() -> Outcome {
    let mut cluster = idle_cluster()?;
    let admin = admin_of(&cluster);
    let mut producer = Transactor::start(&cluster.bootstrap(), Protocol::V2, "writer");
    producer.write(TOPIC, 7, 0, "open");
    let (mut session, all) = Session::open(&cluster, "");
    assert!(all.iter().all(|data| (data.log_start_offset, data.last_stable_offset) == (0, 1)), "{all:?}");
    assert_eq!(partitions_of(session.fetch()), []);

    admin.delete_records(TOPIC, 5, 1)?;
    session.wait_for_news(5, |data| data.log_start_offset == 1);
    assert_eq!(producer.end(true), OK);
    session.wait_for_news(7, |data| data.last_stable_offset == 3);
    admin.move_leader(TOPIC, 9, 2)?;
    session.wait_for_news(9, |data| data.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(partitions_of(session.fetch()), []);

    cluster.terminate(1);
    cluster.restart(1);
    session.connection = RawConnection::connect(&cluster.node(1).bootstrap());
    assert_eq!(session.fetch().error_code, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    Session::open(&cluster, "");
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn preferred_replica_alone_is_news() -> Outcome {
    let mut cluster = idle_cluster()?;
    cluster.terminate(3);
    wait_until_dropped(&cluster, TOPIC, 3);
    let mut session = wait_until("a session without a preferred replica", || {
        let (session, all) = Session::open(&cluster, "rack-3");
        all.iter().all(|data| (data.error_code, data.preferred_read_replica) == (OK, -1)).then_some(session)
    });
    assert_eq!(partitions_of(session.fetch()), []);

    cluster.restart(3);
    let mut told: BTreeMap<i32, i32> = BTreeMap::new();
    assert_becomes(BTreeMap::from_iter((0..PARTITIONS).map(|index| (index, 3))), || {
        let news = partitions_of(session.fetch());
        told.extend(news.iter().map(|data| (data.partition_index, data.preferred_read_replica)));
        told.clone()
    });
    Ok(())
}
