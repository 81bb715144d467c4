//! The page's files, and the data that it asks for.

use std::sync::Arc;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::query::Query;
use super::reply::Reply;
use super::sampler;
use crate::node::Node;

/// Nothing comes from elsewhere, and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! assets {
    ($($kind:expr => $($name:literal),+;)*) => {
        &[$($((concat!("/page/", $name), $kind, include_str!(concat!("assets/", $name)))),+),*]
    };
}

/// The path, the content type and the content of each.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "text/css; charset=utf-8" => "theme.css", "overview.css", "lists.css";
    "image/svg+xml" => "icon.svg";
    SCRIPT => "main.js", "choices.js", "dom.js", "format.js", "signs.js", "frame.js", "overview.js", "charts.js",
        "widgets.js", "topics.js", "panels.js", "failovers.js";
};

pub fn routes() -> Router<Arc<Node>> {
    let index = ("/", "text/html; charset=utf-8", include_str!("assets/index.html"));
    let data = Router::new().route("/page/status.json", get(status));
    ASSETS
        .iter()
        .copied()
        .chain([index])
        .fold(data, |routes, (path, kind, content)| routes.route(path, get((headers(kind), content))))
}

fn headers(kind: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ]
}

async fn status(State(node): State<Arc<Node>>, RawQuery(query): RawQuery) -> Response {
    let unavailable =
        |reason: String| (StatusCode::SERVICE_UNAVAILABLE, headers(TEXT), reason).into_response();
    if !node.view().is_ready() {
        return unavailable(format!(
            "Node {} is starting, or waits for the other nodes of its cluster.",
            node.id()
        ));
    }
    let Some(snapshot) = sampler::recent(&node).await else {
        return unavailable(format!("Node {} runs, but could not collect the status in time.", node.id()));
    };
    let query = Query::parse(&query.unwrap_or_default());
    match serde_json::to_string(&Reply::new(node.id(), &snapshot, &query)) {
        Ok(json) => (headers("application/json"), json).into_response(),
        Err(error) => unavailable(error.to_string()),
    }
}
