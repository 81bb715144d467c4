//! ListTransactions, DescribeTransactions and WriteTxnMarkers.

use std::sync::Arc;

use futures_util::future::join_all;
use odraz_coordinator::TransactionShard;
use odraz_wire::ErrorCode;
use odraz_wire::messages::describe_transactions::TransactionState;
use odraz_wire::messages::*;
use regex::RegexBuilder;

use crate::api::Call;
use crate::transactions;

const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;

pub async fn list(call: &Call<'_>, request: ListTransactionsRequest) -> ListTransactionsResponse {
    let refusal = |error_code| ListTransactionsResponse { error_code, ..Default::default() };
    let compile = |pattern: &String| {
        RegexBuilder::new(&format!("^(?:{pattern})$")).size_limit(MAX_COMPILED_PATTERN_BYTES).build()
    };
    let Ok(pattern) = request
        .transactional_id_pattern
        .as_ref()
        .filter(|pattern| !pattern.is_empty())
        .map(compile)
        .transpose()
    else {
        return refusal(ErrorCode::INVALID_REGULAR_EXPRESSION);
    };
    let unknown_state_filters =
        request.state_filters.iter().filter(|name| !TransactionShard::knows_state(name)).cloned().collect();
    let (request, wall_ms) = (Arc::new(request), call.node.env.wall_ms());
    let shards = call
        .node
        .transactions
        .read_all(call.node, move |shard| shard.list(&request, pattern.as_ref(), wall_ms))
        .await;
    match shards.into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(lists) => ListTransactionsResponse {
            unknown_state_filters,
            transaction_states: lists.concat(),
            ..Default::default()
        },
        Err(_) => refusal(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    }
}

pub async fn describe(
    call: &Call<'_>,
    mut request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut seen = std::collections::BTreeSet::new();
    request.transactional_ids.retain(|id| seen.insert(id.clone()));
    let states = request.transactional_ids.into_iter().map(|transactional_id| async move {
        let described =
            transactions::ask(call.node, &transactional_id, |shard, id, _| shard.describe(id)).await;
        described.unwrap_or_else(|error_code| TransactionState {
            error_code,
            transactional_id,
            ..Default::default()
        })
    });
    DescribeTransactionsResponse { transaction_states: join_all(states).await, ..Default::default() }
}

/// Comes from coordinators, and from Kafka's tool when it aborts a hanging transaction.
pub async fn write_markers(call: &Call<'_>, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    transactions::write_markers(call.node, request).await
}
