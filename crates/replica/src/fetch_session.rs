//! The fetching side of incremental fetch (KIP-227): a request names only what changed since the last one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use odraz_wire::Uuid;
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic};

/// A partition as the other broker knows it. The ID is zero if that broker has none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemotePartition {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub index: i32,
}

#[derive(Debug, Default)]
pub struct FetchSession {
    id: i32,
    /// 0 asks for a full fetch and a new session.
    epoch: i32,
    wanted: BTreeMap<RemotePartition, FetchPartition>,
    changed: BTreeSet<RemotePartition>,
    removed: BTreeSet<RemotePartition>,
    full_fetches: usize,
    begin_after: Option<RemotePartition>,
}

impl FetchSession {
    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    /// Whether the broker keeps a session that has exactly these partitions.
    pub fn is_settled(&self) -> bool {
        self.epoch > 0 && self.removed.is_empty() && !self.is_empty()
    }

    pub fn contains(&self, partition: &RemotePartition) -> bool {
        self.wanted.contains_key(partition)
    }

    pub fn set(&mut self, partition: &RemotePartition, position: FetchPartition) {
        // The broker would stay silent about an idle partition that it never saw leave.
        if self.removed.remove(partition) {
            self.restart();
        }
        if self.wanted.get(partition) != Some(&position) {
            self.wanted.insert(partition.clone(), position);
            self.changed.insert(partition.clone());
        }
    }

    pub fn remove(&mut self, partition: &RemotePartition) {
        if self.wanted.remove(partition).is_some() {
            self.changed.remove(partition);
            self.removed.insert(partition.clone());
        }
    }

    /// Makes the next request a full one. It still carries the old ID, so that the broker frees that session.
    pub fn restart(&mut self) {
        self.epoch = 0;
    }

    /// Has the next request name the partitions behind this one first, as a broker serves new ones in that order.
    pub fn begin_after(&mut self, partition: &RemotePartition) {
        self.begin_after = Some(partition.clone());
    }

    /// Fills in the session fields and partitions of `request`. Its reply must go to [`Self::accept`].
    pub fn next_request(&mut self, mut request: FetchRequest) -> FetchRequest {
        let (changed, removed) = (std::mem::take(&mut self.changed), std::mem::take(&mut self.removed));
        (request.session_id, request.session_epoch) = (self.id, self.epoch);
        let mut listed: Vec<&RemotePartition> = changed.iter().collect();
        let mut first = 0;
        if self.epoch == 0 {
            // A broker without a free session serves in request order, so the first place must go round.
            listed = self.wanted.keys().collect();
            first = self.full_fetches.checked_rem(listed.len()).unwrap_or(0);
            self.full_fetches += 1;
        } else {
            request.forgotten_topics_data =
                by_topic(&removed.iter().collect::<Vec<_>>(), |first, all| ForgottenTopic {
                    topic: first.topic.to_string(),
                    topic_id: first.topic_id,
                    partitions: all.iter().map(|partition| partition.index).collect(),
                });
        }
        if let Some(last) = self.begin_after.take() {
            first = listed.partition_point(|partition| **partition <= last);
        }
        listed.rotate_left(first);
        request.topics = by_topic(&listed, |first, all| FetchTopic {
            topic: first.topic.to_string(),
            topic_id: first.topic_id,
            partitions: all.iter().filter_map(|partition| self.wanted.get(partition).cloned()).collect(),
        });
        request
    }

    /// Notes a reply, and says whether its partitions can be used.
    pub fn accept(&mut self, response: &FetchResponse) -> bool {
        if response.error_code.is_error() {
            self.restart();
            return false;
        }
        // A throttled reply is empty and names no session, though the broker keeps the one it has.
        self.epoch = if response.session_id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
        self.id = if response.session_id == 0 { self.id } else { response.session_id };
        true
    }
}

fn by_topic<T>(
    partitions: &[&RemotePartition],
    build: impl Fn(&RemotePartition, &[&RemotePartition]) -> T,
) -> Vec<T> {
    let same_topic =
        |a: &&RemotePartition, b: &&RemotePartition| (&a.topic, a.topic_id) == (&b.topic, b.topic_id);
    partitions.chunk_by(same_topic).map(|group| build(group[0], group)).collect()
}

#[cfg(test)]
mod tests {
    use odraz_wire::ErrorCode;

    use super::*;

    fn key(index: i32) -> RemotePartition {
        RemotePartition { topic: "t".into(), topic_id: Uuid::ZERO, index }
    }

    fn set(session: &mut FetchSession, index: i32, fetch_offset: i64) {
        session.set(&key(index), FetchPartition { partition: index, fetch_offset, ..Default::default() });
    }

    /// The epoch, the listed partitions and the forgotten ones of one exchange.
    fn exchange(
        session: &mut FetchSession,
        session_id: i32,
        error_code: ErrorCode,
    ) -> (i32, Vec<i32>, Vec<i32>) {
        let request = session.next_request(FetchRequest::default());
        session.accept(&FetchResponse { session_id, error_code, ..Default::default() });
        let listed =
            request.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.partition);
        let forgotten = request.forgotten_topics_data.into_iter().flat_map(|topic| topic.partitions);
        (request.session_epoch, listed.collect(), forgotten.collect())
    }

    fn opened() -> FetchSession {
        let mut session = FetchSession::default();
        (0..3).for_each(|index| set(&mut session, index, 0));
        assert_eq!(exchange(&mut session, 7, ErrorCode::NONE), (0, vec![0, 1, 2], vec![]));
        session
    }

    #[test]
    fn names_only_what_changed() {
        let mut session = opened();
        set(&mut session, 0, 0);
        set(&mut session, 1, 5);
        session.remove(&key(2));
        assert_eq!(exchange(&mut session, 7, ErrorCode::NONE), (1, vec![1], vec![2]));
        assert_eq!(exchange(&mut session, 7, ErrorCode::NONE), (2, vec![], vec![]));
    }

    #[test]
    fn lost_session_leads_to_full_fetches_in_rotating_order() {
        let mut session = opened();
        exchange(&mut session, 0, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        assert_eq!(exchange(&mut session, 0, ErrorCode::NONE), (0, vec![1, 2, 0], vec![]));
        assert_eq!(exchange(&mut session, 0, ErrorCode::NONE), (0, vec![2, 0, 1], vec![]));
    }

    #[test]
    fn partitions_that_rejoin_take_turns() {
        let mut session = opened();
        (1..3).for_each(|index| session.remove(&key(index)));
        exchange(&mut session, 7, ErrorCode::NONE);
        (1..3).for_each(|index| set(&mut session, index, 0));
        session.begin_after(&key(1));
        assert_eq!(exchange(&mut session, 7, ErrorCode::NONE), (2, vec![2, 1], vec![]));
    }

    #[test]
    fn partition_that_returns_at_once_is_asked_for_afresh() {
        let mut session = opened();
        session.remove(&key(1));
        set(&mut session, 1, 0);
        assert_eq!(exchange(&mut session, 8, ErrorCode::NONE).0, 0);
    }
}
