//! Listing and describing transactions.

use odraz_wire::ErrorCode;
use odraz_wire::messages::{
    ListTransactionsRequest, describe_transactions as describe, list_transactions as list,
};
use regex::Regex;

use super::TransactionShard;
use super::stored::{State, Transaction};

impl TransactionShard {
    /// Whether Kafka has a state of this name. The last two are never stored.
    pub fn knows_state(name: &str) -> bool {
        State::ALL.iter().any(|state| state.name() == name) || ["Dead", "PrepareEpochFence"].contains(&name)
    }

    pub fn list(
        &self,
        request: &ListTransactionsRequest,
        pattern: Option<&Regex>,
        wall_ms: i64,
    ) -> Vec<list::TransactionState> {
        let is_wanted = |(id, known): &(&String, &Transaction)| {
            (request.state_filters.is_empty() || request.state_filters.contains(&known.state.name()))
                && (request.producer_id_filters.is_empty()
                    || request.producer_id_filters.contains(&known.producer_id))
                && (request.duration_filter < 0
                    || wall_ms.saturating_sub(known.started_at_ms) > request.duration_filter)
                && pattern.is_none_or(|pattern| pattern.is_match(id))
        };
        let listed = self.transactions.iter().filter(is_wanted).map(|(id, known)| list::TransactionState {
            transactional_id: id.clone(),
            producer_id: known.producer_id,
            transaction_state: known.state.name(),
        });
        listed.collect()
    }

    pub fn describe(&self, id: &str) -> Result<describe::TransactionState, ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
        let topics = known.topics.iter().map(|topic| describe::TopicData {
            topic: topic.topic.clone(),
            partitions: topic.partitions.clone(),
        });
        Ok(describe::TransactionState {
            error_code: ErrorCode::NONE,
            transactional_id: id.to_owned(),
            transaction_state: known.state.name(),
            transaction_timeout_ms: known.timeout_ms,
            transaction_start_time_ms: known.started_at_ms,
            producer_id: known.producer_id,
            producer_epoch: known.producer_epoch,
            topics: topics.collect(),
        })
    }
}
