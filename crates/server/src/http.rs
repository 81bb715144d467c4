//! The HTTP port. It only reads.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::metrics;
use crate::node::Node;

pub async fn serve(node: Arc<Node>, socket: TcpListener) {
    let routes = Router::new().route("/healthz", get("ok\n")).route("/metrics", get(scrape)).with_state(node);
    if let Err(error) = axum::serve(socket, routes).await {
        tracing::error!("the HTTP port has stopped: {error}");
    }
}

async fn scrape(State(node): State<Arc<Node>>) -> Result<impl IntoResponse, StatusCode> {
    let scraped = node.clone();
    let text = node
        .workers
        .aside(move || metrics::render(scraped))
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
