use odraz_wire::Uuid;

use super::*;
use crate::cluster::{self, FEATURE_LEVEL, Start};
use crate::reassignment::{finish_if_ready, reassign, widen_internal_topics};
use crate::topics::{add_partitions, add_topic, place};
use crate::{BrokerRecord, BrokerState, TopicRecord};

const ID: PartitionId = PartitionId { topic_id: Uuid([1; 16]), index: 0 };

/// Brokers 1 to 4, and one partition on the first three, with a minimum ISR of 2.
struct Cluster(Image);

impl Cluster {
    fn new() -> Self {
        let mut cluster = Self(Image::default());
        (1..=4).for_each(|id| cluster.start(id, false));
        cluster.change(|draft| {
            add_topic(draft, TopicRecord { id: ID.topic_id, name: "t".into(), ..Default::default() })
                .unwrap();
            add_partitions(draft, ID.topic_id, vec![vec![1, 2, 3]], |_| {});
        });
        cluster
    }

    /// Goes through the stored form, so that every test also covers the records.
    fn change<T>(&mut self, decide: impl FnOnce(&mut Draft) -> T) -> T {
        let mut draft = Draft::new(&self.0);
        let result = decide(&mut draft);
        let command = draft.into_command();
        if !command.is_empty() {
            self.0.replay(self.0.version + 1, &command).unwrap();
        }
        result
    }

    fn register(&mut self, broker: BrokerRecord, is_clean: bool) -> Result<(), ApiError> {
        let clean_stop_epoch = is_clean.then(|| self.epoch(broker.id));
        let broker = BrokerRecord { incarnation: Uuid([self.0.version as u8 + 1; 16]), ..broker };
        self.change(|draft| {
            cluster::register_broker(
                draft,
                &broker,
                Start { clean_stop_epoch, default_min_isr: 2, default_unclean_election: false },
            )
        })
    }

    fn start(&mut self, id: i32, is_clean: bool) {
        let rack = Some(format!("rack-{}", (id + 1) / 2));
        self.register(
            BrokerRecord { id, rack, max_feature_level: FEATURE_LEVEL, ..Default::default() },
            is_clean,
        )
        .unwrap();
    }

    fn epoch(&self, id: i32) -> i64 {
        self.0.brokers[&id].epoch
    }

    fn set(&mut self, id: i32, state: BrokerState) {
        let epoch = self.epoch(id);
        self.change(|draft| cluster::set_broker_state(draft, id, epoch, state));
    }

    fn edit<T>(&mut self, edit: impl FnOnce(&mut PartitionRecord, &Rules<'_>) -> T) -> T {
        self.change(|draft| edit_partition(draft, ID, edit)).unwrap()
    }

    fn admit(&mut self, id: i32, epoch: i64) {
        self.edit(|partition, rules| {
            change_isr(partition, &IsrChange { add: vec![(id, epoch)], remove: Vec::new() }, rules)
        });
    }

    fn offer(&mut self, broker: i32, epoch: i32, offset: i64) {
        self.edit(|partition, rules| {
            offer_log(partition, LogEnd { broker, epoch, epoch_start: offset - 1, offset }, rules)
        });
    }

    /// Leader, ISR and eligible replicas.
    fn standing(&self) -> (i32, Vec<i32>, Vec<i32>) {
        let partition = self.0.partition(ID).unwrap();
        (partition.leader, partition.isr.clone(), partition.eligible.clone())
    }
}

#[test]
fn eligible_replica_leads_when_the_last_one_in_sync_lost_its_tail() {
    let mut cluster = Cluster::new();
    cluster.set(2, BrokerState::Fenced);
    cluster.set(3, BrokerState::Fenced);
    assert_eq!(cluster.standing(), (1, vec![1], vec![3]));
    cluster.start(1, false);
    cluster.set(2, BrokerState::Active);
    assert_eq!(cluster.standing(), (NO_LEADER, vec![], vec![3]));
    cluster.set(3, BrokerState::Active);
    assert_eq!(cluster.standing(), (3, vec![3], vec![]));
}

#[test]
fn longest_log_leads_after_all_replicas_stopped_uncleanly() {
    let mut cluster = Cluster::new();
    (1..=3).for_each(|id| cluster.start(id, false));
    cluster.offer(1, 4, 90);
    cluster.offer(3, 3, 500);
    assert_eq!(cluster.standing().0, NO_LEADER);
    cluster.offer(2, 4, 100);
    assert_eq!(cluster.standing(), (2, vec![2], vec![]));
}

#[test]
fn clean_restart_keeps_the_isr_and_raises_the_epoch() {
    let mut cluster = Cluster::new();
    cluster.start(1, true);
    assert_eq!(
        (cluster.standing(), cluster.0.partition(ID).unwrap().leader_epoch.0),
        ((1, vec![1, 2, 3], vec![]), 1)
    );
}

#[test]
fn late_request_cannot_admit_a_broker_that_restarted_since() {
    let mut cluster = Cluster::new();
    let old_epoch = cluster.epoch(3);
    cluster.start(3, false);
    cluster.admit(3, old_epoch);
    assert_eq!(cluster.standing().1, [1, 2]);
    cluster.admit(3, cluster.epoch(3));
    assert_eq!(cluster.standing().1, [1, 2, 3]);
}

#[test]
fn unclean_election_happens_only_on_request() {
    let mut cluster = Cluster::new();
    [3, 2, 1].into_iter().for_each(|id| cluster.set(id, BrokerState::Fenced));
    cluster.set(3, BrokerState::Active);
    assert_eq!(cluster.standing().0, NO_LEADER);
    cluster.edit(elect_unclean).unwrap();
    assert_eq!(cluster.standing(), (3, vec![3], vec![]));
}

#[test]
fn old_replica_stays_until_the_new_one_is_in_sync() {
    let mut cluster = Cluster::new();
    cluster.change(|draft| reassign(draft, ID, Some(&[4, 2, 3]))).unwrap();
    assert_eq!(cluster.0.partition(ID).unwrap().replicas, [4, 2, 3, 1]);
    cluster.admit(4, cluster.epoch(4));
    assert_eq!(
        (cluster.standing(), &cluster.0.partition(ID).unwrap().replicas),
        ((4, vec![4, 2, 3], vec![]), &vec![4, 2, 3])
    );
    assert_eq!(
        cluster.change(|draft| reassign(draft, ID, None)).unwrap_err().code,
        ErrorCode::NO_REASSIGNMENT_IN_PROGRESS
    );
}

#[test]
fn duplicate_id_and_old_release_are_refused() {
    let mut cluster = Cluster::new();
    let twin = BrokerRecord {
        id: 2,
        directory_id: Uuid([9; 16]),
        max_feature_level: FEATURE_LEVEL,
        ..Default::default()
    };
    assert_eq!(
        cluster.register(twin.clone(), false).unwrap_err().code,
        ErrorCode::DUPLICATE_BROKER_REGISTRATION
    );
    cluster.set(2, BrokerState::Fenced);
    let old = BrokerRecord { max_feature_level: FEATURE_LEVEL - 1, ..twin.clone() };
    assert_eq!(cluster.register(old, false).unwrap_err().code, ErrorCode::UNSUPPORTED_VERSION);
    cluster.register(twin, false).unwrap();
}

#[test]
fn feature_level_rises_with_the_last_broker() {
    let mut cluster = Cluster::new();
    let mut draft = Draft::new(&cluster.0);
    for id in 1..=4 {
        assert_eq!(draft.image().cluster.feature_level, FEATURE_LEVEL);
        let broker =
            BrokerRecord { id, max_feature_level: FEATURE_LEVEL + 1, ..cluster.0.brokers[&id].clone() };
        let start = Start { clean_stop_epoch: None, default_min_isr: 1, default_unclean_election: false };
        cluster::register_broker(
            &mut draft,
            &BrokerRecord { incarnation: odraz_wire::Uuid([0xee; 16]), ..broker },
            start,
        )
        .unwrap();
    }
    assert_eq!(draft.image().cluster.feature_level, FEATURE_LEVEL + 1);
    // A node of this release, such as a controller that was left out, must not go on with it.
    let command = draft.into_command();
    let refusal = cluster.0.replay(cluster.0.version + 1, &command).unwrap_err().to_string();
    assert!(refusal.contains("run the newer release"), "{refusal}");
}

#[test]
fn placement_spans_racks_and_spreads_leaders() {
    let placed = place(&Cluster::new().0, 8, 2).unwrap();
    assert!(placed.iter().all(|replicas| (replicas[0] <= 2) != (replicas[1] <= 2)), "{placed:?}");
    for broker in 1..=4 {
        assert_eq!(placed.iter().filter(|replicas| replicas[0] == broker).count(), 2, "{placed:?}");
        assert_eq!(placed.iter().filter(|replicas| replicas[1] == broker).count(), 2, "{placed:?}");
    }
}

#[test]
fn later_epoch_that_was_never_committed_does_not_win_a_comparison() {
    for (outsider_end, winner) in [(11, 1), (12, 3)] {
        let mut cluster = Cluster::new();
        cluster.set(3, BrokerState::Fenced);
        cluster.set(3, BrokerState::Active);
        (1..=2).for_each(|id| cluster.start(id, false));
        cluster.offer(1, 1, 11);
        cluster.offer(2, 1, 11);
        cluster.offer(3, 2, outsider_end);
        assert_eq!(cluster.standing().0, winner);
    }
}

#[test]
fn comparison_does_not_wait_for_a_disk_that_failed_long_before() {
    let mut cluster = Cluster::new();
    cluster.edit(|partition, rules| set_offline(partition, 1, true, rules));
    (2..=3).for_each(|id| cluster.start(id, false));
    cluster.offer(2, 1, 5);
    cluster.offer(3, 1, 6);
    assert_eq!(cluster.standing().0, 3);
}

#[test]
fn last_trusted_replica_that_lost_its_log_waits_for_those_that_are_away() {
    let mut cluster = Cluster::new();
    cluster.set(3, BrokerState::Stopped);
    cluster.set(2, BrokerState::Stopped);
    cluster.edit(|partition, _| lead_alone(partition, 1));
    cluster.edit(|partition, rules| lose(partition, 1, rules));
    cluster.offer(1, -1, 0);
    cluster.start(3, true);
    cluster.offer(3, 0, 5);
    assert_eq!(cluster.standing().0, NO_LEADER);
    cluster.start(2, true);
    cluster.offer(2, 0, 9);
    assert_eq!(cluster.standing(), (2, vec![2], vec![]));
}

#[test]
fn move_to_a_replica_that_was_down_ends_once_it_leads() {
    let mut cluster = Cluster::new();
    [3, 2, 1].into_iter().for_each(|id| cluster.set(id, BrokerState::Fenced));
    cluster.change(|draft| reassign(draft, ID, Some(&[1]))).unwrap();
    cluster.set(1, BrokerState::Active);
    cluster.edit(finish_if_ready);
    assert_eq!(cluster.0.partition(ID).unwrap().replicas, [1]);
}

#[test]
fn internal_topics_widen_to_running_brokers_only() {
    let (mut cluster, id) = (Cluster::new(), Uuid([2; 16]));
    cluster.change(|draft| {
        add_topic(draft, TopicRecord { id, name: "__consumer_offsets".into(), ..Default::default() })
            .unwrap();
        add_partitions(draft, id, vec![vec![1]], |_| {});
    });
    [3, 4].into_iter().for_each(|id| cluster.set(id, BrokerState::Fenced));
    cluster.change(widen_internal_topics);
    assert_eq!(cluster.0.topics[&id].partitions[0].replicas, [1, 2]);
}
