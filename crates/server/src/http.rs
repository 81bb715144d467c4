//! The HTTP port. It only reads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use odraz_metadata::BrokerState;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

use crate::cluster::membership::own_record;
use crate::metrics::{self, Format};
use crate::node::Node;

const MAX_CONNECTIONS: usize = 100;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Longer than the usual pause between two scrapes.
const MAX_IDLE: Duration = Duration::from_secs(90);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub async fn serve(node: Arc<Node>, socket: TcpListener) {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .merge(crate::page::routes())
        .with_state(node);
    let (mut connections, mut by_age) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        by_age.retain(|connection| !connection.is_finished());
        // The oldest makes way, so that stalled connections cannot shut a probe out.
        if by_age.len() >= MAX_CONNECTIONS {
            by_age.pop_front().inspect(AbortHandle::abort);
        }
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(MAX_IDLE).max_buf_size(MAX_HEAD_BYTES);
        let serving = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        by_age.push_back(connections.spawn(serving));
    }
}

/// Why clients should go to another node. No mirror is a reason: a node is needed most when its source is dead.
pub fn unreadiness(node: &Node) -> Option<&'static str> {
    const CUT_OFF: &str = "it reaches no majority of the voters";
    let view = node.view();
    if !view.is_ready() {
        return Some("it is joining its cluster, or opening its logs");
    }
    if !node.settings.cluster.is_broker {
        return node.metadata.quorum.status().leader.is_none().then_some(CUT_OFF);
    }
    match own_record(node, &view.image).map(|broker| broker.state) {
        Some(BrokerState::Stopped) | None => Some("it is stopping"),
        _ if node.is_cut_off.load(Ordering::Relaxed) => Some(CUT_OFF),
        Some(BrokerState::Fenced) => Some("it has been fenced, as the voters did not hear it"),
        Some(BrokerState::Active) => {
            node.data_dirs.working().next().is_none().then_some("all its data folders have failed")
        }
    }
}

async fn readiness(State(node): State<Arc<Node>>) -> (StatusCode, String) {
    match unreadiness(&node) {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(reason) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {reason}; see `odraz cluster status`\n"))
        }
    }
}

async fn scrape(State(node): State<Arc<Node>>, headers: HeaderMap) -> Result<impl IntoResponse, StatusCode> {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let takes_open_metrics = accepted.any(|types| types.contains("application/openmetrics-text"));
    let format = if takes_open_metrics { Format::OpenMetrics } else { Format::Text };
    let body = metrics::render(&node, format).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, format.content_type()), (VARY, "Accept")], body))
}
