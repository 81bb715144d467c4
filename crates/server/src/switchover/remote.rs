//! The calls that a switchover makes to its source.

use std::sync::Arc;

use futures_util::future::try_join_all;
use odraz_client::ClientError;
use odraz_metadata::switchover::Switchover;
use odraz_metadata::{Configs, Image};
use odraz_settings::parts::split_long_values;
use odraz_wire::mirror::MirrorConfig;
use odraz_wire::switchover::{HandOverRequest, HandOverResponse, HandOverStep, Reversal, Ticket};
use odraz_wire::{ApiError, ErrorCode, Request};

use crate::mirror::Source;
use crate::node::Node;

pub struct Remote {
    pub source: Arc<Source>,
}

impl Remote {
    /// It follows a change of the mirror's settings only when it is got anew.
    pub fn of(node: &Node, mirror: &str) -> Result<Self, ApiError> {
        node.sources.get(node, mirror).map(|source| Self { source })
    }

    pub fn unreachable(&self, error: &ClientError) -> ApiError {
        self.source.explain(error)
    }

    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Response, ApiError> {
        self.source.cluster.call_any(request).await.map_err(|error| self.unreachable(&error))
    }

    /// `None` if the broker's release lacks the API.
    pub async fn try_broker<R: Request + Clone>(
        &self,
        broker: i32,
        request: &R,
    ) -> Result<Option<R::Response>, ApiError> {
        match self.source.cluster.call_broker(broker, |_| request.clone()).await {
            Ok(response) => Ok(Some(response)),
            Err(ClientError::Unsupported { .. }) => Ok(None),
            Err(error) => Err(self.unreachable(&error)),
        }
    }

    pub async fn call_broker<R: Request + Clone>(
        &self,
        broker: i32,
        request: &R,
    ) -> Result<R::Response, ApiError> {
        let lack = || ErrorCode::UNSUPPORTED_VERSION.because(format!("the source lacks {}", R::API.name));
        self.try_broker(broker, request).await?.ok_or_else(lack)
    }

    /// Asks each broker that the source lists now.
    pub async fn at_each_broker<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        ask: impl Fn(i32) -> F,
    ) -> Result<Vec<T>, ApiError> {
        let listing = self.source.cluster.metadata(Some(Vec::new())).await;
        let brokers = listing.map_err(|error| self.unreachable(&error))?.brokers;
        if brokers.is_empty() {
            return Err(ErrorCode::BROKER_NOT_AVAILABLE.because("the source lists no brokers yet"));
        }
        try_join_all(brokers.iter().map(|broker| ask(broker.node_id))).await
    }

    pub async fn is_odraz(&self) -> Result<bool, ApiError> {
        let connection = self.source.cluster.connect_any().await.map_err(|error| self.unreachable(&error))?;
        Ok(connection.version::<HandOverRequest>().is_ok())
    }

    pub async fn hand_over(&self, request: &HandOverRequest) -> Result<HandOverResponse, ApiError> {
        let response = self.call(request).await?;
        let message = response.error_message.as_ref().map(|message| format!("the source says: {message}"));
        response.error_code.into_result(message).map(|()| response)
    }
}

pub(super) fn hand_over_request(
    step: HandOverStep,
    image: &Image,
    mirror: &str,
    switchover: &Switchover,
) -> HandOverRequest {
    let cluster_id = image.cluster.cluster_id.to_string();
    let ticket = Ticket { cluster_id, mirror: mirror.to_owned(), number: switchover.number };
    HandOverRequest { step, ticket: Some(ticket), topics: switchover.status.topics.clone(), reversal: None }
}

pub(super) fn reversal(switchover: &Switchover) -> Reversal {
    let sent = |configs: &Configs| {
        let parts = split_long_values(&configs.0).into_iter();
        parts.map(|(name, value)| MirrorConfig { name, value: Some(value) }).collect()
    };
    Reversal {
        mirror_name: switchover.status.reverse_name.clone(),
        config: sent(&switchover.reverse_configs),
        default_config: sent(&switchover.reverse_defaults),
        later_topic_patterns: Vec::new(),
    }
}
