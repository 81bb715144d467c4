//! Could a mirror be failed over now, and could what it writes back be switched back?
//!
//! [`facts`] are what this cluster knows, and a [`survey`] is what the source says. [`findings`] judges both.

mod facts;
mod findings;
mod forecast;
mod nodes;
mod outlook;
mod recent;
pub mod rpc;
mod survey;
mod words;

use std::sync::Arc;

use odraz_wire::ApiError;
use odraz_wire::readiness::{CheckMirrorRequest, CheckMirrorResponse, NOT_READY};

use crate::node::Node;
use facts::Facts;
use findings::Audience;
pub use forecast::forecast;
pub use nodes::own_report;
pub use recent::{Readiness, recent_verdict, run};

/// The verdict from answers that were all given after this call, with the names behind each finding.
pub async fn check(node: &Arc<Node>, request: &CheckMirrorRequest) -> CheckMirrorResponse {
    let judged = async {
        let name = &request.mirror_name;
        // The mirror may have just been made or altered through another node.
        node.catch_up().await;
        let survey = Arc::new(survey::take(node, name).await?);
        node.readiness.keep(node, name, &survey);
        // These come last, as a source that hangs makes the survey slow.
        let facts = Facts::collect(node, name).await?;
        findings::judge(&facts, Some(&survey), request, Audience::Operator)
    };
    judged.await.unwrap_or_else(refusal)
}

fn refusal(error: ApiError) -> CheckMirrorResponse {
    CheckMirrorResponse {
        error_code: error.code,
        error_message: Some(error.message),
        verdict: NOT_READY.to_owned(),
        ..Default::default()
    }
}
