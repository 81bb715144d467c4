//! Groups at the source that each have offsets for ten partitions, and how old those are at the copy.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use odraz_testkit::{DEADLINE, RawConnection, unique_name, wait_until};
use odraz_wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use odraz_wire::messages::{FindCoordinatorRequest, OffsetCommitRequest, OffsetFetchRequest};

use crate::topic::Topic;

const PARTITIONS_PER_GROUP: i32 = 10;
/// Every group commits once in this time, as with Kafka's default for automatic commits.
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 32;
const WATCHED_COMMITS: usize = 50;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

struct Group {
    name: String,
    topic: Topic,
    first_partition: i32,
}

pub struct Groups(Vec<Group>);

impl Group {
    /// The offsets stay, as the logs are short. The mark, in their metadata, tells commits apart.
    fn commit(&self, connection: &mut RawConnection, mark: &str) -> Result<()> {
        let offset = |partition_index| OffsetCommitRequestPartition {
            partition_index,
            committed_offset: 1,
            committed_metadata: Some(mark.to_owned()),
            ..Default::default()
        };
        let partitions = (self.first_partition..).take(PARTITIONS_PER_GROUP as usize).map(offset).collect();
        let topics = vec![OffsetCommitRequestTopic {
            name: self.topic.name.clone(),
            partitions,
            ..Default::default()
        }];
        let request = OffsetCommitRequest { group_id: self.name.clone(), topics, ..Default::default() };
        let answers = connection.try_call(&request, 7)?.topics.into_iter().flat_map(|topic| topic.partitions);
        answers
            .into_iter()
            .try_for_each(|answer| answer.error_code.into_result(None))
            .context("a commit failed")
    }

    /// Those of its offsets at a broker, if that has them all.
    fn marks(&self, connection: &mut RawConnection) -> Option<Vec<String>> {
        let request = OffsetFetchRequest { group_id: self.name.clone(), topics: None, ..Default::default() };
        let offsets =
            connection.try_call(&request, 5).ok()?.topics.into_iter().flat_map(|topic| topic.partitions);
        let marks: Vec<_> = offsets.filter_map(|offset| offset.metadata).collect();
        (marks.len() == PARTITIONS_PER_GROUP as usize).then_some(marks)
    }
}

impl Groups {
    pub fn create(topics: &[Topic], per_topic: usize) -> Result<Groups> {
        let group = |topic: &Topic, number: i32| Group {
            name: format!("{}-reader-{number}", topic.name),
            topic: topic.clone(),
            first_partition: number * PARTITIONS_PER_GROUP % topic.partitions,
        };
        let groups: Vec<_> = topics
            .iter()
            .flat_map(|topic| (0..per_topic as i32).map(move |number| group(topic, number)))
            .collect();
        let mut connection = topics[0].connect()?;
        // This makes Kafka create its topic of offsets.
        connection
            .try_call(&FindCoordinatorRequest { key: groups[0].name.clone(), ..Default::default() }, 2)?;
        let groups = Groups(groups);
        groups.for_each(|_, group, connection| {
            wait_until("a group's coordinator", || group.commit(connection, "first").ok());
            Ok(())
        })?;
        Ok(groups)
    }

    /// Over several connections, as Kafka holds each commit for some milliseconds. `work` also gets the group's number.
    fn for_each<'a>(
        &'a self,
        work: impl Fn(usize, &'a Group, &mut RawConnection) -> Result<()> + Sync,
    ) -> Result<()> {
        let take_share = |first: usize| {
            let mut connection = self.0[0].topic.connect()?;
            let mut share = self.0.iter().enumerate().skip(first).step_by(CONNECTIONS);
            share.try_for_each(|(number, group)| work(number, group, &mut connection))
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                (0..CONNECTIONS).map(|first| scope.spawn(move || take_share(first))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a committer panicked"))?)
        })
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn wait_for_offsets(&self, address: &str) {
        let mut connection = RawConnection::connect(address);
        for group in &self.0 {
            wait_until("a group's offsets to be synced", || group.marks(&mut connection));
        }
    }

    /// While every group commits, the longest time that one of a sample of commits takes to show at `address`.
    pub fn oldest_offsets(&self, address: &str) -> Result<Duration> {
        let (mark, (watch, watched)) = (unique_name("mark"), mpsc::channel());
        thread::scope(|scope| {
            let watcher = scope.spawn(|| longest_wait(address, &mark, watched));
            let start = Instant::now();
            let committed = self.for_each(|number, group, connection| {
                let due = start + COMMIT_INTERVAL.mul_f64(number as f64 / self.count() as f64);
                thread::sleep(due.saturating_duration_since(Instant::now()));
                group.commit(connection, &mark)?;
                if number % self.count().div_ceil(WATCHED_COMMITS) == 0 {
                    let _ = watch.send((group, Instant::now()));
                }
                Ok(())
            });
            drop(watch);
            committed?;
            watcher.join().map_err(|_| anyhow!("the watcher panicked"))?
        })
    }
}

fn longest_wait(address: &str, mark: &str, watched: Receiver<(&Group, Instant)>) -> Result<Duration> {
    let (mut connection, mut longest) = (RawConnection::try_connect(address)?, Duration::ZERO);
    // In the order of the commits: one that is looked at late is younger than the one that held it up.
    for (group, committed) in watched {
        while !group.marks(&mut connection).is_some_and(|marks| marks.iter().all(|found| found == mark)) {
            ensure!(committed.elapsed() < DEADLINE, "the offsets of {} were never synced", group.name);
            thread::sleep(POLL_INTERVAL);
        }
        longest = longest.max(committed.elapsed());
    }
    Ok(longest)
}
